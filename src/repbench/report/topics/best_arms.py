"""`best_binary` and `best_regression`: the arm with the highest score on each outcome. The paper's Tables 1 and 2."""

from functools import partial
from pathlib import Path

import polars as pl

from repbench.evaluation.tables import VERDICTS, columns
from repbench.io.frames import read_table
from repbench.io.schemas import IS_BASELINE, MAIN_METRIC_BY_TASK, METRICS
from repbench.report.printing import Cells, PrintedTable
from repbench.report.topic import Job, Section, Table, Tables, Topic
from repbench.report.view import METRIC_TITLES, SHORT_METRIC_TITLES, View
from repbench.report.wording import DASH, score

COLUMNS = (
    columns(pl.String, "experiment outcome arm")
    | columns(pl.Int64, "tied seeds cases")
    | columns(pl.Float64, "value ci_low ci_high lowest highest")
    | columns(pl.String, "against_reference")
    | columns(pl.Int64, "case_patients")
)
UNTESTED = "not tested"


def compute_tables(metrics: Path, verdicts: Path) -> Tables:
    tables = read_table(metrics, METRICS), read_table(verdicts, VERDICTS)
    return {f"best_{task}": best_arms(*tables, metric) for task, metric in MAIN_METRIC_BY_TASK.items()}


def best_arms(metrics: pl.DataFrame, verdicts: pl.DataFrame, metric: str) -> pl.DataFrame:
    """The best arm of each experiment and outcome. Several seeds are ranked by their mean, which has no interval."""
    keys, value = ["experiment", "outcome", "arm"], pl.col("value")
    scores = (
        metrics.filter(~IS_BASELINE, metric=metric)
        .group_by(keys, maintain_order=True)
        .agg(
            pl.col("cases", "case_patients").first(),
            pl.when(pl.len() == 1).then(pl.col("ci_low", "ci_high").first()),
            value=pl.when(value.is_not_null().all()).then(value.mean()),
            lowest=value.min(),
            highest=value.max(),
            seeds=pl.len(),
        )
    )
    is_best = (value.round(12) == value.round(12).max()) | value.is_null().all()
    best = scores.group_by("experiment", "outcome", maintain_order=True).agg(
        pl.all().filter(is_best).first(), tied=value.filter(is_best).count()
    )
    best = best.join(verdicts.select(*keys, "verdict"), on=keys, how="left", maintain_order="left")
    references = verdicts.select("experiment", "reference").unique()
    best = best.join(references, on="experiment", how="left", maintain_order="left")
    against = pl.when(pl.col("arm") == pl.col("reference")).then(pl.lit("is the reference")).otherwise("verdict")
    return best.with_columns(
        pl.when(value.is_not_null())
        .then(pl.struct("arm", against_reference=against.fill_null(UNTESTED)))
        .struct.unnest()
    ).select(list(COLUMNS))


def print_best(table: pl.DataFrame, view: View, metric: str) -> PrintedTable:
    has_seeds = (table["seeds"] > 1).any()
    table = table.with_row_index().sort(pl.col("index").min().over("outcome"), "index")
    ends = ("lowest", "highest") if has_seeds else ("ci_low", "ci_high")
    cells: Cells = {
        "Outcome": view.flagged_outcomes(table),
        "Experiment": table["experiment"],
        "Arm": (f"{arm} (tied with {n - 1} more)" if n > 1 else arm or DASH for arm, n in table["arm", "tied"].rows()),
        SHORT_METRIC_TITLES[metric]: map(score, *table.select("value", *ends)),
        "Verdict": table["against_reference"].fill_null(DASH),
    }
    spread = "The mean over seeds, with their range." if has_seeds else f"With {view.interval}."
    caption = (
        f"{spread} The arm is picked on the held-out split, so its score flatters it, and it is not shown to be "
        f"better than the next. Only its verdict says how it stands to the reference. {view.dagger_note}"
    )
    return PrintedTable.from_columns(f"Highest {METRIC_TITLES[metric]} for each outcome", caption, cells)


TOPIC = Topic(
    title="The highest score on each outcome",
    tables={
        f"best_{task}": Table(COLUMNS, partial(print_best, metric=metric))
        for task, metric in MAIN_METRIC_BY_TASK.items()
    },
    job=Job(compute_tables, inputs=lambda scope: {name: scope.table(name) for name in ("metrics", "verdicts")}),
    section=Section(
        "Which arm scores highest on each outcome?",
        lambda _: "Experiments may differ in cohort and training recipe, so compare arms only within one.",
    ),
)
