from snakemake.persistence import ParamsChange
from snakemake.persistence.file import FilePersistence

from repbench.runs.superseded import LEDGER


class Ledger(FilePersistence):
    """Snakemake's notes on how each file was made. On its own, it takes a file without a note for up to date."""

    def __init__(self, **settings):
        super().__init__(**settings)
        # It would ask this of the ledger's folder, which a dry run must not create.
        self._max_len = os.pathconf(self.path, "PC_NAME_MAX")
        # Beside the results, they survive a move, and the loss of .snakemake/.
        self._metadata_path = str(RESULTS.resolve() / LEDGER / "metadata")
        self._incomplete_path = str(RESULTS.resolve() / LEDGER / "incomplete")

    def started(self, job, external_jobid=None):
        # A cluster job can outlive Snakemake, and its file would then stand under the note of the one before.
        for file in job.output:
            self.cleanup_metadata(file)
        super().started(job, external_jobid)

    def has_metadata(self, job):
        return True

    def params_changed(self, job, file=None):
        if super().has_metadata(job):
            return super().params_changed(job, file)
        return ParamsChange(only_old={"no record of how this was made"}, files=set(job.output))


sys.modules["snakemake.workflow"].FilePersistence = Ledger
