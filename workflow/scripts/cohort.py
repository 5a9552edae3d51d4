from pathlib import Path

from repbench.job import job
from repbench.cohort.admissions import build_cohort
from repbench.cohort.events import code_table
from repbench.config.site import Coding
from repbench.frames import write_frame, write_table
from repbench.sources.layout import read_codes

with job(snakemake):
    params, output = snakemake.params, snakemake.output
    meds, coding = Path(snakemake.input.meds), Coding(**params.coding)
    cohort = build_cohort(meds, coding, params.observation_hours, keep_settled=params.keep_settled)
    write_frame(cohort.admissions, output.admissions, "admissions", params.data)
    write_frame(cohort.stays, output.stays, "stays", params.data)
    write_frame(code_table(read_codes(meds), cohort, coding), output.codes, "codes", params.data)
    write_table(cohort.attrition, output.attrition, params.data)
