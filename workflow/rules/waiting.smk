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
