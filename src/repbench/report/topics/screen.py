"""`screen`: what each arm's tokens keep, without training. `screen_gaps`: the two parts of its gap to the trees."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from repbench.evaluation.tables import IS_HEADLINE, SCREEN_SCORES, build_table, columns
from repbench.io.frames import read_table
from repbench.io.schemas import METRICS
from repbench.report.canvas import Figure, banded_rows, empty_figure, new_figure
from repbench.report.printing import Cells, PrintedTable
from repbench.report.scope import Scope
from repbench.report.style import BLACK, GREEN, ORANGE, SKY, Style
from repbench.report.topic import Job, Plot, Section, Table, Tables, Topic, read_joined
from repbench.report.topics.baselines import TREES
from repbench.report.view import View
from repbench.report.wording import NO_MEAN, score

COLUMNS = (
    columns(pl.String, "arm outcome metric")
    | columns(pl.Float64, "value exact_value tuning_score")
    | {"case_patients": pl.Int64, "note": pl.String}
)
GAP_COLUMNS = (
    columns(pl.String, "experiment arm")
    | columns(pl.Int64, "outcomes")
    | columns(pl.Float64, "model tokens exact trees lost_by_tokenizer not_learned")
)
MODEL, NOT_LEARNED, LOST, TREES_MARK = Style(BLACK, "o"), Style(SKY, "s"), Style(ORANGE, "s"), Style(GREEN, "|")


def screen_files(scope: Scope) -> dict[str, dict[str, list[str]]]:
    """For each arm, the scores of its screen and of the exact values. Those also get rows of their own."""
    screens = {arm: scope.settings.screen_of(arm) for arm in scope.arms}
    screens |= {screen.exact.name.replace("exact", "exact_values", 1): screen.exact for screen in screens.values()}
    paths = {
        arm: [f"results/screen/{each.name}.csv" for each in (screen, screen.exact)] for arm, screen in screens.items()
    }
    return {"screens": paths}


def screen_table(screens: dict[str, tuple[Path, Path]]) -> Tables:
    parts = []
    for arm, paths in screens.items():
        own, exact = (read_table(path, SCREEN_SCORES) for path in paths)
        parts.append(own.with_columns(arm=pl.lit(arm), exact_value=exact["value"]).select(list(COLUMNS)))
    return {"screen": pl.concat(parts)}


def gap_table(screen: Path, metrics: list[Path], view: View) -> Tables:
    """Means over the outcomes with enough cases that the arm, the trees and both probes can all score."""
    scores = read_joined(metrics, METRICS).filter(IS_HEADLINE, ~view.few_cases)
    by_seed = pl.when(pl.col("value").is_not_null().all()).then(pl.mean("value"))
    models = scores.group_by("experiment", "arm", "outcome", maintain_order=True).agg(model=by_seed)
    trees = models.filter(arm=TREES).select("experiment", "outcome", trees="model")
    screened = read_table(screen, COLUMNS).select("arm", "outcome", tokens="value", exact="exact_value")
    joined = models.join(trees, on=["experiment", "outcome"], maintain_order="left")
    joined = joined.join(screened, on=["arm", "outcome"], maintain_order="left").drop_nulls()
    means = joined.group_by("experiment", "arm", maintain_order=True).agg(
        pl.mean("model", "tokens", "exact", "trees"), outcomes=pl.len()
    )
    lost = pl.col("exact") - pl.col("tokens")
    means = means.with_columns(lost_by_tokenizer=lost, not_learned=pl.col("trees") - pl.col("model") - lost)
    return {"screen_gaps": build_table(GAP_COLUMNS, means.to_dicts())}


def print_gaps(table: pl.DataFrame, view: View) -> PrintedTable:
    cells: Cells = {
        "Experiment": table["experiment"],
        "Arm": table["arm"],
        "Outcomes": table["outcomes"],
        **{name.capitalize(): map(score, table[name]) for name in ("model", "tokens", "exact", "trees")},
        "Lost by the tokenizer": [score(value, sign="+") for value in table["lost_by_tokenizer"]],
        "Not learned": [score(value, sign="+") for value in table["not_learned"]],
    }
    caption = (
        "Mean held-out scores over the outcomes with enough cases. Tokens is a linear probe on each code's count and "
        "its last, lowest and highest value as the arm's tokens keep them, and Exact is the same on the exact values. "
        "Their difference is what the tokenizer lost. The rest of the gap to the trees was not learned."
    )
    return PrintedTable.from_columns("The gap to the trees", caption, cells)


def draw_gaps(table: pl.DataFrame, view: View) -> Figure:
    if table.is_empty():
        return empty_figure(view, view.title, NO_MEAN)
    caption = (
        "Mean held-out AUROC and Spearman correlation. What the tokenizer lost is the fall in a linear probe's score "
        "when it reads the arm's tokens in place of exact values. The rest of the way to the trees is what the model "
        "failed to learn. A negative part is not drawn. Nothing is tested here."
    )
    legend = {"the model": MODEL, "not learned": NOT_LEARNED, "lost by the tokenizer": LOST, TREES: TREES_MARK}
    experiments = table.partition_by("experiment", maintain_order=True)
    figure, body = new_figure(view, view.title, 0.5 * len(experiments) + 0.2 * len(table) + 0.3, caption, legend)
    heights = [len(rows) for rows in experiments]
    grid = body.subplots(len(experiments), squeeze=False, sharex=True, height_ratios=heights)
    for axes, rows in zip(grid[:, 0], experiments, strict=True):
        y = range(len(rows))
        axes.use_sticky_edges = False
        axes.barh(y, rows["not_learned"].clip(0), 0.6, rows["model"], color=NOT_LEARNED.colour)
        axes.barh(y, -rows["lost_by_tokenizer"].clip(0), 0.6, rows["trees"], color=LOST.colour)
        axes.plot(rows["model"], y, MODEL.marker, color=MODEL.colour, ms=4)
        axes.plot(rows["trees"], y, TREES_MARK.marker, color=TREES_MARK.colour, ms=12, mew=1.5)
        banded_rows(axes, rows["arm"].to_list())
        axes.set_title(rows["experiment"][0])
    axes.set_xlabel("Mean score")
    return figure


def findings(tables: Tables, view: View) -> Iterator[str]:
    for row in tables["screen_gaps"].filter(experiment=view.experiment, arm=view.reference).to_dicts():
        if row["trees"] > row["model"]:
            yield (
                f"{row['arm']} scored {score(row['trees'] - row['model'])} below the trees. Its tokenizer accounts "
                f"for {score(row['lost_by_tokenizer'])} of that, and the model did not learn the rest."
            )


SCORES = Topic(title="The screen", tables={"screen": Table()}, job=Job(screen_table, screen_files))
GAPS = Topic(
    title="Each arm's gap to the trees",
    tables={"screen_gaps": Table(GAP_COLUMNS, print_gaps)},
    job=Job(
        gap_table,
        inputs=lambda scope: {"screen": scope.table("screen"), "metrics": scope.evaluation_files("metrics.csv")},
        params=lambda scope: {"view": scope.view.model_copy(update={"arms": {}})},
    ),
    plot=Plot("screen", draw_gaps, GAP_COLUMNS, sources=lambda scope: [scope.table("screen_gaps")]),
    skip_reason=lambda scope: None if TREES in scope.settings.baselines else "the baselines lack the trees",
    section=Section("Did the tokenizer lose it, or did the model not learn it?"),
    findings=findings,
)
