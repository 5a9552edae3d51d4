from pathlib import Path

from _job import job
from repbench.cohort.admissions import build_cohort
from repbench.cohort.events import code_table
from repbench.config.site import Coding
from repbench.io.frames import write_frame, write_table
from repbench.sources.layout import IS_DATE, read_codes, read_date_codes

with job(snakemake):
    params, output = snakemake.params, snakemake.output
    meds, coding = Path(snakemake.input.meds), Coding(**params.coding)
    cohort = build_cohort(meds, coding, params.observation_hours, keep_settled=params.keep_settled)
    write_frame(cohort.admissions, output.admissions, "admissions", params.data)
    write_frame(cohort.stays, output.stays, "stays", params.data)
    codes = code_table(read_codes(meds), cohort, coding)
    # An export needs this, and results/meds may have been deleted by then to save room.
    codes = codes.with_columns(codes["code"].is_in(list(read_date_codes(meds))).alias(IS_DATE))
    write_frame(codes, output.codes, "codes", params.data)
    write_table(cohort.attrition, output.attrition, params.data)
