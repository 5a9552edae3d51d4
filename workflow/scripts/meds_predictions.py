from pathlib import Path

from _job import job
from repbench.export.meds_predictions import write_meds_predictions
from repbench.io.frames import read_frame
from repbench.sources.clock import Clock
from repbench.sources.layout import read_description

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    write_meds_predictions(
        read_frame(inputs.predictions, "predictions"),
        read_frame(inputs.weights, "probe_weights"),
        Clock.from_description(read_description(Path(inputs.meds))),
        Path(snakemake.output[0]),
        params.data,
    )
