"""The rules finetune_search and finetune."""

import numpy as np
import polars as pl

from _job import job, job_devices, training_job
from repbench.cohort.labels import OUTCOME_SUMMARY
from repbench.errors import RepbenchError
from repbench.evaluation.prediction import feature_rows, reasons_unlabelled
from repbench.io.frames import read_frame, read_table, write_frame, write_table
from repbench.io.storage import read_json, write_json
from repbench.io.timelines import Timelines
from repbench.model.finetune import FinetuningSpec
from repbench.model.sizing import with_matched_width
from repbench.studies.finetuned import finetuned_predictions
from repbench.training.search import best_rate, extend_search

inputs, output, params = snakemake.input, snakemake.output, snakemake.params


def search(spec: FinetuningSpec, devices: list) -> None:
    def tuning_loss(rate: float) -> float | None:
        return training_job(snakemake, spec, rate, params.seed, params.resume).run_trial(devices)["tuning_loss"]

    grid = {rate: tuning_loss(rate) for rate in params.search["rates"]}
    losses = extend_search(grid, params.search["extensions"], tuning_loss)
    if all(loss is None for loss in losses.values()):
        raise RepbenchError("Fine-tuning diverged at every rate. Lower finetuning.learning_rates.")
    trials = [{"learning_rate": rate, "tuning_loss": losses[rate]} for rate in sorted(losses)]
    write_json({"learning_rate": best_rate(losses), "trials": trials}, output[0], "search", params.data)


def finetune(spec: FinetuningSpec, devices: list) -> None:
    rate, timelines = read_json(inputs.search, "search")["learning_rate"], spec.timelines
    tuned = training_job(snakemake, spec, rate, params.seed, params.resume).run(devices)
    scored = np.flatnonzero(timelines.splits != "train")
    outputs = np.full(spec.targets.values.shape, np.nan, np.float32)
    outputs[scored] = tuned.outputs(scored.tolist()).cpu().numpy()
    why_missing = dict.fromkeys(params.all_tasks, "not among finetuning.outcomes")
    why_missing |= dict.fromkeys(spec.tasks, "the train split has no two different labels")
    predicted = finetuned_predictions(
        dict(zip(spec.targets.outcomes, outputs.T, strict=True)),
        feature_rows(pl.Series(timelines.ids), read_frame(inputs.samples, "samples")),
        read_frame(inputs.labels, "labels"),
        params.all_tasks,
        why_missing | reasons_unlabelled(read_table(inputs.summary, OUTCOME_SUMMARY)),
    )
    write_frame(predicted.predictions, output.predictions, "predictions", params.data)
    write_table(predicted.probes, output.probes, params.data)
    write_json(tuned.evaluate(), output.summary, "finetuning", params.data)


with job(snakemake), job_devices(snakemake) as claimed:
    model = with_matched_width(params.model, Timelines.open([inputs.timelines]).layout)
    files = {
        "samples": str(inputs.timelines),
        "labels": str(inputs.labels),
        "checkpoint": str(inputs.checkpoint) or None,
    }
    task = FinetuningSpec(**files, tasks=params.tasks, model=model, **params.schedule)
    if not task.labelled_rows("tuning"):
        raise RepbenchError(
            "No outcome has labels in both the train and the tuning split, so there is nothing to fine-tune on. "
            "Check finetuning.outcomes, or take finetune out of readouts."
        )
    (search if snakemake.rule == "finetune_search" else finetune)(task, claimed)
