from pathlib import Path

from _job import job
from repbench.cohort.admissions import build_cohort, check_training_split
from repbench.cohort.events import code_table
from repbench.config.site import Coding
from repbench.io.frames import write_frame, write_table
from repbench.sources.layout import IS_DATE, read_date_codes

with job(snakemake):
    params, output, meds = snakemake.params, snakemake.output, Path(snakemake.input.meds)
    pretraining = params.pretraining
    cohort = build_cohort(meds, Coding(**params.coding), pretraining["hours"], pretraining["keep_settled"])
    if pretraining["needs_admissions"]:
        check_training_split(cohort, params.data)
    for name in ("admissions", "stays", "patients"):
        write_frame(getattr(cohort, name), output[name], name, params.data)
    codes = code_table(cohort.descriptions)
    # An export needs this, and results/meds may have been deleted by then to save room.
    codes = codes.with_columns(codes["code"].is_in(list(read_date_codes(meds))).alias(IS_DATE))
    write_frame(codes, output.codes, "codes", params.data)
    write_table(cohort.attrition, output.attrition, params.data)
