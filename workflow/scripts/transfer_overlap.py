import polars as pl

from _job import job
from repbench.io.frames import read_frame, write_table
from repbench.studies.transfer.overlap import Records, refuse_shared_admissions

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    source, target = (
        Records(
            name,
            read_frame(admissions, "admissions"),
            read_frame(codes, "codes"),
            (read_frame(path, "events") for path in events),
        )
        for name, admissions, codes, events in (
            (params.first_data, inputs.first_admissions, inputs.first_codes, inputs.first_events),
            (params.data, inputs.admissions, inputs.codes, inputs.events),
        )
    )
    refuse_shared_admissions(source, target)
    compared = pl.DataFrame({"first_admissions": len(source.admissions), "admissions": len(target.admissions)})
    write_table(compared, snakemake.output[0], params.data)
