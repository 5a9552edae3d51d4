from pathlib import Path

from _job import job, job_devices
from repbench.io.frames import write_frame
from repbench.studies.notes_with_events.note_states import note_states

with job(snakemake), job_devices(snakemake) as devices:
    states = note_states(snakemake.input.notes, Path(snakemake.input.pretrained[0]).parent, devices[0])
    write_frame(states, snakemake.output[0], "hidden", snakemake.params.data)
