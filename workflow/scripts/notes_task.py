from pathlib import Path

from _job import job
from repbench.config.notes import NotesTask
from repbench.notes.tasks import write_task
from repbench.sources.reading import SourceReading

with job(snakemake):
    params, files = snakemake.params, {role: Path(path) for role, path in snakemake.config["notes_files"].items()}
    folders = Path(snakemake.input[0]), Path(snakemake.output[0])
    task, phenotypes = NotesTask(**params.task), dict(params.phenotypes)
    reading = SourceReading(**params.reading)
    write_task(
        task, phenotypes, params.cut_hours, (params.kind, files), *folders, params.data, params.whole_stay, reading
    )
