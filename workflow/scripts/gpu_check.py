from _job import job, job_devices
from repbench.io.storage import write_json
from repbench.model.gpu_check import check_device
from repbench.model.settings import Training

with job(snakemake), job_devices(snakemake) as devices:
    settings = snakemake.params.settings
    trainings = {recipe: Training.from_dict(training) for recipe, training in settings["trainings"].items()}
    found = check_device(trainings, devices[0])
    write_json({**found, "settings": settings}, snakemake.output[0], "gpu_check", "synthetic")
