from pathlib import Path

import polars as pl

from _job import job
from repbench.cohort.admissions import build_cohort, check_training_split
from repbench.cohort.events import code_table
from repbench.config.site import Coding
from repbench.io.frames import write_frame, write_table
from repbench.sources.layout import IS_DATE, read_code_descriptions, read_date_codes

with job(snakemake):
    params, output, meds = snakemake.params, snakemake.output, Path(snakemake.input.meds)
    pretraining = params.pretraining
    cohort = build_cohort(meds, Coding(**params.coding), pretraining["hours"], pretraining["keep_settled"])
    if pretraining["needs_admissions"]:
        check_training_split(cohort, params.data)
    for name in ("admissions", "stays", "patients"):
        write_frame(getattr(cohort, name), output[name], name, params.data)
    codes = code_table(cohort.descriptions)
    # An export and `repbench show` need these, and results/meds may have been deleted by then to save room.
    codes = codes.with_columns(
        codes["code"].is_in(list(read_date_codes(meds))).alias(IS_DATE),
        description=codes["code"].replace_strict(read_code_descriptions(meds), default=None, return_dtype=pl.String),
    )
    write_frame(codes, output.codes, "codes", params.data)
    write_table(cohort.attrition, output.attrition, params.data)
