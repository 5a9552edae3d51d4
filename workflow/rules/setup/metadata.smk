# Keep track of how the results were made: Snakemake's metadata and lock, our provenance, and the record of each run.

import re
import socket
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext

from snakemake.persistence import ParamsChange
from snakemake.persistence.file import FilePersistence

from repbench.pipeline.provenance import LEDGER, Provenance
from repbench.pipeline.run_records import begin_record, end_record
from repbench.pipeline.safety import OTHER_USERS, lock_results, refuse_foreign_files
from repbench.pipeline.superseded import SUPERSEDED, other_data_or_size, other_release, remove_summaries, set_aside

THIS_HOST = f"host {socket.gethostname()}"

provenance = Provenance(RESULTS)
held_until_exit = ExitStack()
open_records = []  # For each results folder that this run writes to: the folder, its record, and the jobs to run.


class JobMetadata(FilePersistence):
    """Replaces Snakemake's store of how each output was made. It differs in five ways:

    - It lies in results/ledger, so it survives a move of the results and the loss of .snakemake/.
    - It locks the whole results folder, and refuses to delete a file that repbench didn't make.
    - It records each output's provenance.
    - An output without metadata is made again, where Snakemake would take it for up to date.
    - An `ancient` input, such as the audit or the GPU check, is waited for but never decides whether a job runs.
    """

    def __init__(self, **settings):
        super().__init__(**settings)
        # Snakemake would ask this of the metadata's folder, which a dry run must not create.
        self._max_len = os.pathconf(self.path, "PC_NAME_MAX")
        self._metadata_path = str(RESULTS.resolve() / LEDGER / "metadata")
        self._incomplete_path = str(RESULTS.resolve() / LEDGER / "incomplete")
        self._update_needrun = self.dag.update_needrun
        self.dag.update_needrun = self.update_needrun
        self._is_running = workflow.executor_plugin is not None and not workflow.dryrun
        if self._is_running:
            os.umask(OTHER_USERS)
        if workflow.is_main_process:
            # Lock before the DAG is built, so that no other run can change what it finds.
            if self._is_running:
                self.lock_folder()
            # Our checks take the place of two of Snakemake's methods, and call them.
            self._lock_files = self.lock if self._is_running else nullcontext
            self._clean = self.dag.clean
            self.lock, self.dag.clean = self.check_and_lock, self.check_and_clean

    def lock_folder(self):
        with exit_on_error():
            has_locks = held_until_exit.enter_context(lock_results(RESULTS))
        # Snakemake's lock outlives a kill, so it is cleared. One from another host stays: ours may not reach there.
        hosts = {key for _, key in self._read_locks() if key.startswith("host ")}
        if has_locks and hosts <= {THIS_HOST}:
            self.cleanup_locks()
            os.makedirs(self._lockdir, exist_ok=True)

    def all_outputfiles(self):
        """What Snakemake's lock covers: the results folder, so that any two runs clash, and the name of the host."""
        return [RESULTS, THIS_HOST]

    @contextmanager
    def check_and_lock(self):
        """Check the jobs before the first one starts. Every run and dry run passes here, even with --no-hooks."""
        with self._lock_files():
            with exit_on_error():
                refuse_foreign_files(provenance, files_of_jobs(self.dag.needrun_jobs()))
                if self._is_running and workflow.execution_settings.no_hooks:
                    refuse_superseded_results()
            yield

    async def check_and_clean(self, only_temp=False, dryrun=False):
        """Make the same check for --delete-all-output. No output is temporary."""
        if not only_temp:
            if not dryrun:
                self.lock_folder()
            with exit_on_error():
                refuse_foreign_files(provenance, [Path(file) for job in self.dag.jobs for file in job.output])
        await self._clean(only_temp=only_temp, dryrun=dryrun)

    def started(self, job, external_jobid=None):
        if not workflow.touch:
            provenance.begin(map(Path, job.output))
        # A cluster job can outlive Snakemake, and its output would then have the metadata of the job before.
        for file in job.output:
            self.cleanup_metadata(file)
        super().started(job, external_jobid)

    async def finished(self, job):
        if workflow.touch:
            provenance.touch(map(Path, job.output))
        elif job.output and workflow.is_main_process and not workflow.remote_execution_settings.immediate_submit:
            provenance.finish(map(Path, job.output), [Path(file) for file in job.input if not file.is_ancient])
        await super().finished(job)

    def has_metadata(self, job):
        """Always true, so that Snakemake asks `params_changed` about an output without any."""
        return True

    def params_changed(self, job, file=None):
        # The first release kept no provenance. Reading the source again gives it to all that follows.
        lacks_provenance = job.name == "meds" and not provenance.entry_of(Path(job.output[0]))
        if lacks_provenance or not super().has_metadata(job):
            return ParamsChange(only_old={"no record of how this was made"}, files=set(job.output))
        change = super().params_changed(job, file)
        change.only_old, change.only_new = without_file_names(change.only_old), without_file_names(change.only_new)
        return change

    async def update_needrun(self, *arguments, **options):
        """Find the jobs to run, without following the edges of ancient inputs.

        Snakemake would rerun a job whose ancient input is missing, and skip a changed job if that input will be made.
        """
        ancient_edges = [
            (consumers, job, files)
            for consumers in self.dag.depending.values()
            for job, files in consumers.items()
            if files and all(file.is_ancient for file in files)
        ]
        # The edges the other way stay, so a job that will run still asks for the file and waits for it.
        for consumers, job, _ in ancient_edges:
            del consumers[job]
        try:
            await self._update_needrun(*arguments, **options)
        finally:
            for consumers, job, files in ancient_edges:
                consumers[job] = files
        # Snakemake would also say that the params have changed, of a job that has simply not run yet.
        for job in self.dag.needrun_jobs():
            if self.dag.reason(job).missing_output and not super().has_metadata(job):
                self.dag.reason(job).params_changed = ParamsChange()

    def _input(self, job):
        """The inputs to record. The GPU check comes and goes with the hardware, which must retrain nothing."""
        ancient = {file for file in job.input if file.is_ancient}
        return [file for file in super()._input(job) if file not in ancient]


sys.modules["snakemake.workflow"].FilePersistence = JobMetadata


def without_file_names(params):
    """Hide the params that list input files. Snakemake logs them, and files are often named after patients."""
    return {"[input files]" if re.search("'[0-9a-f]{64}'", str(param)) else param for param in params}


def files_of_jobs(jobs):
    return [Path(file) for job in jobs for file in [*job.output, *job.log]]


def jobs_in(folder):
    """The DAG's jobs that write to this results folder: those that will run, and those that are up to date."""
    jobs = [job for job in workflow.dag.jobs if job.output and folder.contains(Path(job.output[0]))]
    return [job for job in jobs if workflow.dag.needrun(job)], [job for job in jobs if not workflow.dag.needrun(job)]


def superseded_by(folder):
    """What the folder was made with, if this run must first move that aside."""
    release = None if workflow.touch else other_release(folder, this_run.code)
    return other_data_or_size(folder, settings.size, settings.max_patients) or release


def refuse_superseded_results():
    for folder in this_run.results_folders:
        if jobs_in(folder)[0] and (difference := superseded_by(folder)):
            raise RepbenchError(
                f"{folder.path}/ was made with {difference}, and --no-hooks would overwrite it. Leave that option "
                f"out, and the run first moves it to {folder.path / SUPERSEDED}."
            )


def warn_before_start():
    # Snakemake has not told us the targets yet, and a dry run should warn too.
    named = [word for word in sys.argv if word in ("all", "notes") or word.startswith(f"{RESULTS}/")]
    targets = [RESULTS / name if name == "notes" else Path(name) for name in named or ["all"]]
    for folder, warnings in zip(this_run.results_folders, (plan.warnings, this_run.notes.warnings)):
        if any(map(folder.contains, targets)):
            for warning in warnings:
                logger.warning(warning)
            other_settings = other_data_or_size(folder, settings.size, settings.max_patients)
            if difference := other_settings or other_release(folder, this_run.code):
                moved = folder.path / SUPERSEDED
                logger.warning(f"{folder.path}/ was made with {difference}. A run first moves that to {moved}.")


def begin_records():
    """Clear each results folder of what this run supersedes, and start its record."""
    for folder in this_run.results_folders:
        to_run, up_to_date = jobs_in(folder)
        if not to_run:
            continue
        if superseded_by(folder):
            moved = set_aside(folder.path, files_of_jobs(up_to_date), provenance)
            logger.warning(f"Moved the earlier results to {moved}.")
        if not workflow.touch:
            remove_summaries(folder.path, [list(map(Path, job.output)) for job in to_run])
        counts = Counter(job.name for job in to_run)
        record = begin_record(folder.path, folder.data_name, this_run.describe(folder), counts, workflow.touch)
        open_records.append((folder, record, to_run))
    if open_records:
        this_run.save_for_jobs(record.stem)


def end_records(succeeded):
    for folder, record, jobs in open_records:
        outputs = provenance.entries(Path(file) for job in jobs for file in job.output)
        end_record(record, succeeded, outputs, this_run.download_digests(folder))


if workflow.is_main_process:
    warn_before_start()
