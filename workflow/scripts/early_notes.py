from datetime import timedelta
from pathlib import Path

from _job import job
from repbench.cohort.admissions import in_cohort
from repbench.io.frames import read_frame, write_table
from repbench.sources.clock import Clock
from repbench.sources.layout import read_description
from repbench.studies.notes_with_events.early_notes import EarlyNotes, with_recorded_deaths, write_early_notes

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    stays, samples = read_frame(inputs.stays, "stays"), in_cohort(read_frame(inputs.samples, "samples"), params.cohort)
    admissions = stays.join(samples.drop_nulls("hours"), on="admission_id", how="semi").sort("admission_id")
    admissions = with_recorded_deaths(admissions, Path(inputs.meds), params.death_codes)
    early = EarlyNotes(stays, admissions, timedelta(hours=params.observation_hours))
    files = {role: Path(path) for role, path in snakemake.config["notes_files"].items()}
    clock = Clock.from_description(read_description(Path(inputs.meds)))
    counts = write_early_notes(early, params.kind, files, snakemake.output.notes, params.data, clock, params.encoding)
    write_table(counts, snakemake.output.counts, params.data)
