import re
from contextlib import ExitStack, contextmanager, nullcontext

from snakemake.persistence import ParamsChange
from snakemake.persistence.file import FilePersistence

from repbench.pipeline.access import OTHER_USERS, host_key, is_other_host, locked
from repbench.pipeline.ownership import refuse_foreign_files
from repbench.pipeline.provenance import LEDGER, Provenance

provenance = Provenance(RESULTS)
held_until_exit = ExitStack()


class Ledger(FilePersistence):
    """Snakemake's notes on how each file was made, and its lock. It takes a file without a note for up to date."""

    def __init__(self, **settings):
        super().__init__(**settings)
        # It would ask this of the ledger's folder, which a dry run must not create.
        self._max_len = os.pathconf(self.path, "PC_NAME_MAX")
        # Beside the results, they survive a move, and the loss of .snakemake/.
        self._metadata_path = str(RESULTS.resolve() / LEDGER / "metadata")
        self._incomplete_path = str(RESULTS.resolve() / LEDGER / "incomplete")
        is_running = workflow.executor_plugin is not None and not workflow.dryrun
        if is_running:
            os.umask(OTHER_USERS)
        if workflow.is_main_process:
            # Before the DAG is built, so that no other run can change what it finds.
            if is_running:
                self.lock_folder()
            self._lock_files, self.lock = self.lock if is_running else nullcontext, self.check_and_lock
            self._clean, self.dag.clean = self.dag.clean, self.check_and_clean

    def lock_folder(self):
        with exit_on_error():
            has_locks = held_until_exit.enter_context(locked(RESULTS))
        # Snakemake's own lock outlives a kill. It still counts where ours may not reach.
        if has_locks and not any(is_other_host(key) for _, key in self._read_locks()):
            self.cleanup_locks()
            os.makedirs(self._lockdir, exist_ok=True)

    def all_outputfiles(self):
        """What Snakemake's own lock covers. Any two runs have the first in common."""
        return [RESULTS, host_key()]

    @contextmanager
    def check_and_lock(self):
        """Every run and dry run passes here between its DAG and its first job, even with --no-hooks."""
        with self._lock_files():
            with exit_on_error():
                due = [Path(file) for job in self.dag.needrun_jobs() for file in [*job.output, *job.log]]
                refuse_foreign_files(provenance, due)
            yield

    async def check_and_clean(self, only_temp=False, dryrun=False):
        """For --delete-all-output. No output is temporary."""
        if not only_temp:
            if not dryrun:
                self.lock_folder()
            with exit_on_error():
                refuse_foreign_files(provenance, [Path(file) for job in self.dag.jobs for file in job.output])
        await self._clean(only_temp=only_temp, dryrun=dryrun)

    def started(self, job, external_jobid=None):
        if not workflow.touch:
            provenance.begin(map(Path, job.output))
        # A cluster job can outlive Snakemake, and its file would then stand under the note of the one before.
        for file in job.output:
            self.cleanup_metadata(file)
        super().started(job, external_jobid)

    async def finished(self, job):
        if workflow.touch:
            provenance.touch(map(Path, job.output))
        elif job.output and workflow.is_main_process and not workflow.remote_execution_settings.immediate_submit:
            # A job only waits for an ancient input, such as the audit.
            provenance.finish(map(Path, job.output), [Path(file) for file in job.input if not file.is_ancient])
        await super().finished(job)

    def has_metadata(self, job):
        return True

    def params_changed(self, job, file=None):
        # The first release kept no provenance. Reading the source again gives it to all that follows.
        lacks_provenance = job.name == "meds" and not provenance.entry_of(Path(job.output[0]))
        if super().has_metadata(job) and not lacks_provenance:
            change = super().params_changed(job, file)
            # Snakemake logs the params that differ, and input files are often named after patients.
            change.only_old, change.only_new = (
                {"[input files]" if re.search("'[0-9a-f]{64}'", str(param)) else param for param in params}
                for params in (change.only_old, change.only_new)
            )
            return change
        return ParamsChange(only_old={"no record of how this was made"}, files=set(job.output))


sys.modules["snakemake.workflow"].FilePersistence = Ledger


# A job only waits for an ancient input, such as the audit or the GPU check. Whether it runs must not depend on one.


class WaitingLedger(Ledger):
    def __init__(self, **settings):
        super().__init__(**settings)
        self._update_needrun, self.dag.update_needrun = self.dag.update_needrun, self.update_needrun

    async def update_needrun(self, *arguments, **options):
        """Snakemake would rerun a job whose ancient input is missing, and skip a changed job if that input is due."""
        waiting = [
            (consumers, job, files)
            for consumers in self.dag.depending.values()
            for job, files in consumers.items()
            if files and all(file.is_ancient for file in files)
        ]
        # The edges the other way stay, so a job that is due still asks for the file and waits for it.
        for consumers, job, _ in waiting:
            del consumers[job]
        try:
            await self._update_needrun(*arguments, **options)
        finally:
            for consumers, job, files in waiting:
                consumers[job] = files

    def _input(self, job):
        """The recorded inputs. The GPU check comes and goes with the hardware, which must retrain nothing."""
        ancient = {file for file in job.input if file.is_ancient}
        return [file for file in super()._input(job) if file not in ancient]


sys.modules["snakemake.workflow"].FilePersistence = WaitingLedger
