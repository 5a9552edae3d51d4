"""What the workflow does around its jobs.

planning/       the arms, datasets and outputs of a run, worked out before any job starts
fingerprints    digests of each script's code, which decide what reruns
run_records     a record of each run's config, versions and inputs
provenance      what each output was made from, and whether it is stale
safety          the folder's lock, and the checks that keep a run from deleting the user's files
superseded      moves aside the results of other data, another size or another release
journal         the state of each job of the latest run
status          that state in words, with the time left: `repbench status`
console         what a run prints
forking         starts local jobs from a process that has imported the slow libraries
slurm           the states of cluster jobs
project         `repbench init` and `repbench run`
"""
