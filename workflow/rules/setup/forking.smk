# On one machine, start jobs by forking a process that has imported torch and the other slow libraries.

import subprocess

from snakemake.script import PythonScript

from repbench.pipeline import forking


def fork_jobs():
    if workflow.touch or len(list(workflow.dag.needrun_jobs())) < forking.MIN_JOBS or not forking.start_server():
        return
    start_anew = PythonScript.execute_script

    def execute_script(script, path, edit=False):
        has_own_software = script.conda_env or script.container_img or script.env_modules
        if has_own_software or not forking.can_fork(script.threads, script.resources.get("gpu", 0)):
            start_anew(script, path, edit)
        elif status := forking.run_forked(Path(path), {"TMPDIR": script.resources.tmpdir}):
            raise subprocess.CalledProcessError(status, path)

    PythonScript.execute_script = execute_script
