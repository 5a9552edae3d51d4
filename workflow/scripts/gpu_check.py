from _job import job
from repbench.io.storage import write_json
from repbench.model.gpu_check import check_device
from repbench.model.settings import Training
from repbench.training.device import devices_of

with job(snakemake), devices_of(snakemake) as devices:
    settings = snakemake.params.settings
    trainings = {recipe: Training.from_plain(plain) for recipe, plain in settings["trainings"].items()}
    found = check_device(trainings, devices[0])
    write_json({**found, "settings": settings}, snakemake.output[0], "gpu_check", "synthetic")
