"""`EXP_differences`: each arm's score on each outcome, with its difference from the reference's and its verdict."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from repbench.evaluation.tables import DIFFERENCES, VERDICTS, differences_table
from repbench.evaluation.terms import BETTER, DIFFERS, EQUIVALENT, ONE_SEED, WORSE
from repbench.io.frames import read_table
from repbench.io.schemas import IS_BASELINE
from repbench.report.canvas import Axes, Figure, banded_rows, empty_figure, new_figure
from repbench.report.masking import SOME_UNDEFINED, masked_note
from repbench.report.printing import Cells, PrintedTable, difference_cells, score_cells
from repbench.report.scope import Scope
from repbench.report.style import BLACK, GREY
from repbench.report.topic import Job, Plot, Table, Tables, Topic
from repbench.report.topics.metrics import outcomes_adjusted_apart, read_evaluations
from repbench.report.view import SHORT_METRIC_TITLES, View
from repbench.report.wording import DAGGER, DASH, listed, p_value

ARMS_PER_BLOCK = 13


def compute_tables(metrics: list[Path], comparisons: list[Path], verdicts: Path, adjusted_apart: list[str]) -> Tables:
    tables = read_evaluations(metrics, comparisons, adjusted_apart)
    return {"differences": differences_table(**tables, verdicts=read_table(verdicts, VERDICTS))}


def print_scores(table: pl.DataFrame, view: View) -> PrintedTable:
    cells: Cells = {
        "Outcome": view.flagged_outcomes(table),
        "Arm": table["arm"],
        "Seed": table["seed"],
        "Metric": map(SHORT_METRIC_TITLES.get, table["metric"]),
        "Score": score_cells(table),
        f"Less {view.reference}": difference_cells(table),
        "Adjusted p": map(p_value, table["p_adjusted"]),
        "Note": (masked_note(note, view.min_count) for note in table["note"]),
    }
    caption = (
        f"Held-out scores with {view.interval}. Each p compares two trained models, and supports no claim about how "
        f"they were made: for that, see the verdicts. {view.dagger_note}"
    )
    return PrintedTable.from_columns(f"{view.title}, every score", caption, cells)


def findings(tables: Tables, view: View) -> Iterator[str]:
    scores = tables["differences"].filter(~IS_BASELINE)
    enough_cases = f"{view.min_cases} or more held-out cases"
    if count := scores.filter(~view.few_cases).drop_nulls("value")["outcome"].n_unique():
        yield f"Outcomes with a score and {enough_cases}: {count} of {scores['outcome'].n_unique()}."
    else:
        yield f"No scored outcome has {enough_cases}, so every score is very uncertain."
    if len(recipes := {arm.recipe for arm in view.arms.values()}) > 1:
        yield f"The arms trained by different recipes ({listed(sorted(recipes))}), which may explain a difference."


def weak_outcomes(scores: pl.DataFrame, view: View) -> Iterator[tuple[str, str]]:
    """Each reason for which scores are missing or uncertain, with the outcomes that it applies to."""
    outcomes_by_reason: dict[str, dict[str, None]] = {}
    for row in scores.with_columns(few_cases=view.few_cases).to_dicts():
        notes = [note for note in (masked_note(row["note"], view.min_count) or "").split("; ") if note]
        if row["value"] is None:
            reasons = [f"no score: {'; '.join(notes)}"]
        else:
            reasons = [f"fewer than {view.min_cases} held-out cases"] if row["few_cases"] else []
            reasons += [note for note in notes if note != SOME_UNDEFINED]
        for reason in reasons:
            outcomes_by_reason.setdefault(reason, {})[view.outcome(row["outcome"])] = None
    yield from ((reason, ", ".join(outcomes)) for reason, outcomes in outcomes_by_reason.items())


def draw_differences(table: pl.DataFrame, view: View) -> Figure:
    title, arms = f"{view.title}, against {view.reference}", [arm for arm in view.arms if arm != view.reference]
    table = table.filter(~IS_BASELINE)
    if not table["delta"].count():
        return empty_figure(view, title, "no outcome has a score in both an arm and the reference")
    cells = table.group_by("arm", "outcome", maintain_order=True).agg(pl.mean("delta"), pl.first("verdict"))
    outcomes = table.sort("metric", maintain_order=True).unique("outcome", keep="first", maintain_order=True)
    per_block = math.ceil(len(arms) / math.ceil(len(arms) / ARMS_PER_BLOCK))
    blocks = [arms[start : start + per_block] for start in range(0, len(arms), per_block)]
    marks = (
        "Numbers are means over seeds. A shaded cell with * has the verdict better (purple) or worse (orange), and one "
        "with = the verdict equivalent."
        if table["seed"].n_unique() > 1
        else f"There is no verdict: {ONE_SEED}."
    )
    caption = (
        "The arm's held-out score less the reference's: AUROC for binary outcomes, then Spearman correlation. "
        f"{marks} {DAGGER} marks the cases of under {view.min_cases} patients."
    )
    slant = 0.25 + 0.04 * max(map(len, arms))
    figure, body = new_figure(view, title, len(blocks) * (0.185 * len(outcomes) + slant), caption)
    for axes, block in zip(body.subplots(len(blocks), 1, squeeze=False)[:, 0], blocks, strict=True):
        _draw_block(axes, cells, block, outcomes, view)
    return figure


def _draw_block(axes: Axes, cells: pl.DataFrame, arms: Sequence[str], outcomes: pl.DataFrame, view: View) -> None:
    """Draw the grid of some of the arms, with a row for each outcome."""
    from matplotlib import colormaps
    from matplotlib.patches import Rectangle

    largest = max(cells.filter(DIFFERS)["delta"].abs(), default=1)
    row_of = {name: row for row, name in enumerate(outcomes["outcome"])}
    for arm, outcome, delta, verdict in cells.filter(pl.col("arm").is_in(arms)).rows():
        x, y, text = arms.index(arm), row_of[outcome], DASH if delta is None else f"{delta:+.3f}"
        colour = GREY
        if verdict == EQUIVALENT:
            text, colour = f"{text}=", BLACK
        elif verdict in (BETTER, WORSE):
            # The middle of the scale is too pale to see, and its ends are too dark to write on.
            shade = colormaps["PuOr"](0.5 + math.copysign(0.09 + 0.16 * abs(delta) / largest, delta))
            axes.add_patch(Rectangle((x - 0.48, y - 0.46), 0.96, 0.92, color=shade, lw=0))
            text, colour = f"{text}*", BLACK
        axes.text(x, y, text, ha="center", va="center", fontsize=6.5, color=colour, in_layout=False)
    banded_rows(axes, view.flagged_outcomes(outcomes))
    if 0 < (binary := len(outcomes.filter(metric="auroc"))) < len(outcomes):
        axes.axhline(binary - 0.5, color=GREY, lw=0.8)
    axes.grid(False)
    axes.set_xlim(-0.5, len(arms) - 0.5)
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if len(arms) > 4 else {}
    axes.set_xticks(range(len(arms)), arms, **slant)
    axes.tick_params(labelsize=7)


# Two topics, since an experiment with nothing to compare still has the table of its scores.
TABLE = Topic(
    title="Every score of {experiment}",
    per_experiment=True,
    tables={"differences": Table(DIFFERENCES, print_scores)},
    job=Job(
        compute_tables,
        inputs=lambda scope: {
            "metrics": scope.evaluation_files("metrics.csv"),
            "comparisons": scope.evaluation_files("comparisons.csv"),
            "verdicts": scope.table("verdicts"),
        },
        params=lambda scope: {"adjusted_apart": outcomes_adjusted_apart(scope.settings)},
    ),
    findings=findings,
)
FIGURE = Topic(
    title="The differences figure of {experiment}",
    per_experiment=True,
    plot=Plot("differences", draw_differences, DIFFERENCES, values="delta"),
    skip_reason=Scope.why_no_comparison,
)
