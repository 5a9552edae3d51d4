import polars as pl

from _job import job
from repbench.io.frames import read_table, write_table
from repbench.io.storage import read_json
from repbench.report.topics.note_tables import NOTE_VERDICTS, epochs_table, gathered, models_table

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    runs = [read_json(path, "note_training") for path in inputs.runs]
    tables = dict(zip(("metrics", "comparisons"), gathered(inputs.metrics, inputs.comparisons), strict=True))
    skipped = pl.DataFrame(params.skipped, schema=["experiment", "task", "reason"], orient="row")
    for name, table in {
        **tables,
        "verdicts": pl.concat(read_table(path, NOTE_VERDICTS) for path in inputs.verdicts),
        "models": models_table(runs),
        "epochs": epochs_table(runs),
        "skipped": skipped,
    }.items():
        write_table(table, snakemake.output[name], params.data)
