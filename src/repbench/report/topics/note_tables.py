"""Gather the results of the models of notes into their tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from repbench.evaluation.multiplicity import with_adjusted_p
from repbench.io.files import StrPath
from repbench.io.frames import read_table
from repbench.io.schemas import COMPARISONS, MACRO, METRICS
from repbench.report.schemas import VERDICTS

NOTE_METRICS = {**METRICS, "task": pl.String}
NOTE_COMPARISONS = {**COMPARISONS, "task": pl.String}
NOTE_VERDICTS = VERDICTS | {"task": pl.String}
KEY = ["experiment", "task", "arm", "outcome", "metric"]
DIFFERENCES = {
    "delta": pl.Float64,
    "delta_low": pl.Float64,
    "delta_high": pl.Float64,
    "p": pl.Float64,
    "p_adjusted": pl.Float64,
}
SCORES = {**NOTE_METRICS, **DIFFERENCES, "verdict": pl.String}
RUN = {"task": pl.String, "arm": pl.String, "seed": pl.Int64}
MODELS = {
    **RUN,
    "parameters": pl.Int64,
    "learning_rate": pl.Float64,
    "epochs": pl.Int64,
    "best_epoch": pl.Int64,
    "tokens_read": pl.Int64,
    "tokens_cropped": pl.Int64,
}
EPOCHS = {**RUN, "epoch": pl.Int64, "loss": pl.Float64, "tuning_loss": pl.Float64}

# The descriptive tables that are printed.
SCHEMAS: dict[str, dict[str, type[pl.DataType]]] = {
    "cohorts": {
        **dict.fromkeys(("task", "unit", "within"), pl.String),
        "total": pl.Int64,
        **dict.fromkeys(("mean", "median", "percentile_80"), pl.Float64),
    },
    "labels": {
        **dict.fromkeys(("task", "outcome", "title", "icd9", "course"), pl.String),
        **dict.fromkeys(("patients", "positives"), pl.Int64),
    },
    "parameters": {"bert": pl.String, **dict.fromkeys(("bert_parameters", "layers", "parameters"), pl.Int64)},
}


def gathered(metrics: Sequence[StrPath], comparisons: Sequence[StrPath]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The macro averages are a family of tests of their own, since they sum up the others."""
    tests = pl.concat(read_table(path, NOTE_COMPARISONS) for path in comparisons)
    return pl.concat(read_table(path, NOTE_METRICS) for path in metrics), with_adjusted_p(tests, [MACRO])


def scores_table(metrics: pl.DataFrame, comparisons: pl.DataFrame, verdicts: pl.DataFrame) -> pl.DataFrame:
    """Each score beside its difference from the reference's. All seeds of an arm share its verdict on AUROC."""
    differences = comparisons.rename({"ci_low": "delta_low", "ci_high": "delta_high"})
    scores = metrics.join(differences.select(*KEY, "seed", *DIFFERENCES), [*KEY, "seed"], "left", maintain_order="left")
    return scores.join(verdicts.select(*KEY, "verdict"), KEY, "left", maintain_order="left")


def models_table(runs: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    return pl.DataFrame([{name: run.get(name) for name in MODELS} for run in runs], schema=MODELS)


def epochs_table(runs: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    rows = [{**{name: run[name] for name in RUN}, **epoch} for run in runs for epoch in run.get("curve", ())]
    return pl.DataFrame(rows, schema=EPOCHS)
