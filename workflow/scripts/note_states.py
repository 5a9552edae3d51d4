from pathlib import Path

from repbench.job import job
from repbench.frames import write_frame
from repbench.model.device import devices_of
from repbench.notes.states import note_states

with job(snakemake), devices_of(snakemake) as devices:
    states = note_states(snakemake.input.notes, Path(snakemake.input.pretrained[0]).parent, devices[0])
    write_frame(states, snakemake.output[0], "hidden", snakemake.params.data)
