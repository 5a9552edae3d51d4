"""The metrics, comparisons and verdicts of all experiments on notes, and what each of their trainings did."""

from itertools import product
from pathlib import Path

import polars as pl

from repbench.evaluation.tables import NOTE_VERDICTS, columns
from repbench.io.schemas import COMPARISONS, MACRO, METRICS
from repbench.io.storage import read_json
from repbench.report.scope import NotesScope
from repbench.report.topic import Job, Table, Tables, Topic, read_joined

NOTE_METRICS = METRICS | columns(pl.String, "task")
NOTE_COMPARISONS = COMPARISONS | columns(pl.String, "task")
RUN_COLUMNS = columns(pl.String, "task arm") | columns(pl.Int64, "seed")
MODEL_COLUMNS = (
    RUN_COLUMNS
    | columns(pl.Int64, "parameters")
    | columns(pl.Float64, "learning_rate")
    | columns(pl.Int64, "epochs best_epoch tokens_read tokens_cropped")
)
EPOCH_COLUMNS = RUN_COLUMNS | columns(pl.Int64, "epoch") | columns(pl.Float64, "loss tuning_loss")
TRAINING = "results/notes/arms/{task}/{notes_arm}/seed-{seed}/training.json"


def evaluation_inputs(scope: NotesScope) -> dict[str, list[str]]:
    folders = [
        f"results/notes/evaluation/{experiment}/{task}/seed-{seed}"
        for experiment, tasks in scope.experiments.items()
        for task, seed in product(tasks, scope.settings.seeds)
    ]
    files = {name: [f"{folder}/{name}.csv" for folder in folders] for name in ("metrics", "comparisons")}
    return files | {"verdicts": [f"results/notes/tables/{experiment}_verdicts.csv" for experiment in scope.experiments]}


def read_evaluations(metrics: list[Path], comparisons: list[Path], verdicts: list[Path]) -> dict[str, pl.DataFrame]:
    """Gather the three kinds of table, and adjust the p-values. The macro averages are a family of their own."""
    from repbench.evaluation.multiplicity import with_adjusted_p

    return {
        "metrics": read_joined(metrics, NOTE_METRICS),
        "comparisons": with_adjusted_p(read_joined(comparisons, NOTE_COMPARISONS), [MACRO]),
        "verdicts": read_joined(verdicts, NOTE_VERDICTS),
    }


def compute_tables(
    metrics: list[Path], comparisons: list[Path], verdicts: list[Path], trainings: list[Path], skipped: list[list[str]]
) -> Tables:
    runs = [read_json(path, "note_training") for path in trainings]
    epochs = [{name: run[name] for name in RUN_COLUMNS} | epoch for run in runs for epoch in run.get("curve", ())]
    return read_evaluations(metrics, comparisons, verdicts) | {
        "models": pl.DataFrame([{name: run.get(name) for name in MODEL_COLUMNS} for run in runs], MODEL_COLUMNS),
        "epochs": pl.DataFrame(epochs, EPOCH_COLUMNS),
        "skipped": pl.DataFrame(skipped, ["experiment", "task", "reason"], orient="row"),
    }


TOPIC = Topic(
    title="All results on notes",
    for_notes=True,
    tables={
        "metrics": Table(folder="."),
        "comparisons": Table(folder="."),
        **dict.fromkeys(("verdicts", "models", "epochs", "skipped"), Table()),
    },
    job=Job(
        compute_tables,
        inputs=lambda scope: (
            evaluation_inputs(scope) | {"trainings": [TRAINING.format(**run) for run in scope.trainings]}
        ),
        params=lambda scope: {"skipped": scope.skipped},
    ),
)
