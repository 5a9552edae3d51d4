from pathlib import Path

from _job import job
from repbench.cohort.descriptions import Descriptions
from repbench.cohort.events import count_table
from repbench.cohort.histories import HistoryBuilder
from repbench.config.site import Coding
from repbench.io.frames import read_frame, write_table
from repbench.sources.exclusions import RowCounts

with job(snakemake):
    inputs, params, meds = snakemake.input, snakemake.params, Path(snakemake.input.meds)
    tables = (read_frame(inputs[name], name) for name in ("stays", "patients", "codes"))
    builder = HistoryBuilder(meds, *tables, Descriptions.read(meds, Coding(**params.coding)), **params.delay)
    counts = RowCounts()
    for shard, path in enumerate(snakemake.output.events):
        builder.write(shard, path, params.data, counts)
    write_table(count_table(counts), snakemake.output.counts, params.data)
