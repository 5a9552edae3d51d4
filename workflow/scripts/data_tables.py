from pathlib import Path

from repbench.frames import read_table, write_table
from repbench.job import job
from repbench.report.tables import FATES, events_table, skipped_table, tokenizations_table
from repbench.sources.layout import read_description
from repbench.storage import read_json

with job(snakemake.log[0]):
    inputs, output, data = snakemake.input, snakemake.output, snakemake.params.data
    read = read_description(Path(inputs.meds))["event_counts"]
    write_table(events_table(read, [read_table(path, FATES) for path in inputs.fates]), output.events, data)
    summaries = [read_json(path, "timeline_summary") for path in inputs.summaries]
    write_table(tokenizations_table(summaries), output.tokenizations, data)
    write_table(skipped_table(snakemake.params.skipped), output.skipped, data)
