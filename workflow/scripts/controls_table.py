from itertools import product

from repbench.job import job
from repbench.analysis.control_tests import against_controls
from repbench.analysis.controls import controls_table
from repbench.evaluation.experiment import ArmResults
from repbench.evaluation.held_out import held_out_resampler
from repbench.evaluation.schemas import PROBES
from repbench.frames import read_frame, read_table, write_table

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    files = zip(product(params.arms, params.seeds), inputs.predictions, inputs.probes, strict=True)
    runs = {run: ArmResults(read_frame(own, "predictions"), read_table(probes, PROBES)) for run, own, probes in files}
    resampler, unit = held_out_resampler(read_frame(inputs.admissions, "admissions"), **params.resampling)
    mapped, *controls = params.arms
    tests = against_controls(runs, mapped, params.tasks, resampler, unit, params.adjusted_apart)
    write_table(controls_table(tests, *controls, resampler.settings.confidence), snakemake.output[0], params.data)
