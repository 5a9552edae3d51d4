"""`EXP_axes`: mean scores along one axis at a time, with a verdict on each level. The paper's Figures 4, 5 and 7."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from repbench.config.arms import Arm
from repbench.evaluation.tables import build_table, columns
from repbench.evaluation.terms import BETTER, ONE_SEED, UNDETERMINED, WORSE
from repbench.io.schemas import MAIN_METRIC_BY_TASK
from repbench.report.canvas import (
    Figure,
    banded_rows,
    draw_interval,
    empty_figure,
    new_figure,
    panels,
    rows_by_metric,
)
from repbench.report.contrasts import Contrast, axis_title, contrasts
from repbench.report.job_inputs import ArmFiles, read_scores, scoring_inputs, scoring_params
from repbench.report.printing import Cells, PrintedTable, score_cells
from repbench.report.style import GREY, GUIDE_LINE, Style, arm_styles, level_style
from repbench.report.topic import Job, Plot, Table, Tables, Topic
from repbench.report.view import METRIC_TITLES, SHORT_METRIC_TITLES, View
from repbench.report.wording import NO_MEAN, counted, p_value, score

if TYPE_CHECKING:
    from repbench.evaluation.resampling import Resampler
    from repbench.evaluation.scores import OutcomeScores
    from repbench.evaluation.verdicts import Comparison


COLUMNS = (
    columns(pl.String, "axis level baseline metric arms")
    | columns(pl.Int64, "outcomes thin_outcomes")
    | columns(pl.Float64, "value ci_low ci_high delta delta_low delta_high p p_adjusted verdict_low verdict_high")
    | columns(pl.String, "verdict note")
)


def compute_tables(
    predictions: ArmFiles, samples: Path, scoring: dict[str, Any], view: View, include_few_cases: bool
) -> Tables:
    scores, resampler = read_scores(predictions, samples, scoring)
    tasks = scoring["tasks"].values()
    return {"axes": axis_means(scores, view.arms, view.reference, resampler, include_few_cases, tasks)}


def axis_means(
    scores: Sequence[OutcomeScores],
    arms: Mapping[str, Arm],
    reference: str,
    resampler: Resampler,
    include_few_cases: bool,
    tasks: Collection[str],
) -> pl.DataFrame:
    """Each level's mean score, and its verdict against the reference's level. The last axis, `arm`, has each arm."""
    from repbench.evaluation.scores import fill_undefined_resamples
    from repbench.evaluation.verdicts import with_verdicts

    usable = [
        filled
        for each in scores
        if (include_few_cases or not each.too_few_cases) and (filled := fill_undefined_resamples(each))
    ]
    comparisons: list[Comparison] = []
    for contrast in [*contrasts(arms), Contrast("arm", {name: [name] for name in arms}, [])]:
        with_reference = (level for level, names in contrast.levels.items() if reference in names)
        baseline = next(with_reference, next(iter(contrast.levels)))
        for metric in (metric for task, metric in MAIN_METRIC_BY_TASK.items() if task in tasks):
            of_metric = [each for each in usable if each.metric == metric]
            comparisons += _compare_levels(contrast, baseline, metric, of_metric, list(arms), resampler)
    return build_table(COLUMNS, map(_table_row, comparisons, with_verdicts(comparisons, resampler.settings)))


def _table_row(comparison: Comparison, test: Mapping[str, Any]) -> dict[str, Any]:
    """Add the verdict to a level's row. Its interval is renamed, since `ci_low` and `ci_high` belong to the mean."""
    if "delta" not in test:
        return comparison.row
    ends = {f"verdict_{end}": test[f"ci_{end}"] for end in ("low", "high") if comparison.difference}
    return {**test, **comparison.row, **ends}


def _compare_levels(
    contrast: Contrast,
    baseline: str,
    metric: str,
    scores: Sequence[OutcomeScores],
    arms: Sequence[str],
    resampler: Resampler,
) -> Iterator[Comparison]:
    from repbench.evaluation.scores import mean_over_outcomes
    from repbench.evaluation.verdicts import Comparison, compare_arms

    # The arms one by one ask the axes' questions again, so they are a family of their own.
    family = contrast.axis == "arm"
    companions = " and ".join(axis_title(axis).lower() for axis in contrast.also_differs)
    notes = [f"the levels also differ in {companions}"] if companions else []
    notes += [f"this axis leaves out {', '.join(contrast.left_out)}"] if contrast.left_out else []
    for level, names in contrast.levels.items():
        row: dict[str, Any] = {
            "axis": contrast.axis,
            "level": level,
            "baseline": baseline,
            "metric": metric,
            "arms": " ".join(names),
            "outcomes": len(scores),
            "thin_outcomes": sum(each.too_few_cases for each in scores),
            "note": "; ".join(notes) or None,
        }
        if not scores:
            yield Comparison(row | {"note": NO_MEAN}, family)
            continue
        mean, difference = mean_over_outcomes(scores, *names), None
        row["value"], row["ci_low"], row["ci_high"] = mean.value, *resampler.interval(mean)
        if level != baseline:
            found, difference = compare_arms(names, contrast.levels[baseline], scores, arms, resampler)
            row |= {"delta": found["delta"], "delta_low": found["patients_low"], "delta_high": found["patients_high"]}
        yield Comparison(row, family, difference)


def print_axes(table: pl.DataFrame, view: View) -> PrintedTable:
    has_verdicts = bool(table["verdict_low"].count())
    cells: Cells = {
        "Axis": map(axis_title, table["axis"]),
        "Level": map(_level_name, table.to_dicts()),
        "Metric": map(SHORT_METRIC_TITLES.get, table["metric"]),
        "Arms": table["arms"].str.split(" ").list.len(),
        "Outcomes": table["outcomes"],
        "Mean": score_cells(table),
        "Less the baseline": score_cells(table, "delta", "verdict" if has_verdicts else "delta", "+"),
        **({"Adjusted p": map(p_value, table["p_adjusted"]), "Verdict": table["verdict"]} if has_verdicts else {}),
        "Note": table["note"],
    }
    caption = f"Means over outcomes, seeds and matched arms, with {view.interval}. "
    if has_verdicts:
        caption += f"Differences have {view.verdict_interval}. Marked rows have a verdict."
    else:
        caption += f"There is no verdict{f': {ONE_SEED}' if table['delta'].count() else ''}."
    if table["thin_outcomes"].sum():
        caption += f" Some rest on the cases of under {view.min_cases} patients, so the intervals may be too narrow."
    marked = table["verdict"] != UNDETERMINED
    return PrintedTable.from_columns(f"{view.title}, means along each axis", caption, cells, marked)


def draw_axes(table: pl.DataFrame, view: View) -> Figure:
    from matplotlib.ticker import MaxNLocator

    # The arms are drawn one by one only if they can be compared along no axis.
    if len(along_axes := table.filter(pl.col("axis") != "arm")):
        table = along_axes
    title, shown = f"{view.title}, one axis at a time", rows_by_metric(table)
    if not shown:
        return empty_figure(view, title, table["note"][0])
    levels = next(iter(shown.values())).to_dicts()
    figure, body = new_figure(view, title, 0.9 + 0.24 * len(levels), _caption(table, view))
    grid = panels(body, 2 * len(shown))
    for means, deltas, (metric, rows) in zip(grid[::2], grid[1::2], shown.items(), strict=True):
        for y, row in enumerate(rows.to_dicts()):
            style = _row_style(row, view)
            draw_interval(means, y, row["value"], row["ci_low"], row["ci_high"], style, lw=1, ms=4.5)
            if row["delta"] is not None:
                ends = "delta" if row["verdict_low"] is None else "verdict"
                low, high, differs = row[f"{ends}_low"], row[f"{ends}_high"], row["verdict"] in (BETTER, WORSE)
                draw_interval(deltas, y, row["delta"], low, high, style, lw=1, ms=4.5, filled=differs)
        deltas.axvline(0, **GUIDE_LINE)
        means.set(title=f"Mean {SHORT_METRIC_TITLES[metric]}", xlabel=f"over {counted(rows['outcomes'][0], 'outcome')}")
        deltas.set(title="Difference", xlabel="from the baseline")
        deltas.set_visible(len(levels) > 1)
    prefixes = ["" if row["axis"] == "arm" else f"{axis_title(row['axis'])}: " for row in levels]
    labels = [textwrap.fill(prefix + _level_name(row), 34) for prefix, row in zip(prefixes, levels, strict=True)]
    for number, axes in enumerate(grid):
        banded_rows(axes, labels if number == 0 else [""] * len(labels))
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.tick_params(axis="x", labelsize=7)
        for y in range(1, len(levels)):
            if levels[y]["axis"] != levels[y - 1]["axis"]:
                axes.axhline(y - 0.5, color=GREY, lw=0.6)
    return figure


def _caption(table: pl.DataFrame, view: View) -> str:
    sentences = [f"Means over outcomes, seeds and the arms that are alike on the other axes, with {view.interval}."]
    if table["verdict_low"].count():
        sentences.append(f"Differences have {view.verdict_interval}. A filled one has the verdict better or worse.")
    elif table["delta"].count():
        sentences.append(f"There is no verdict: {ONE_SEED}.")
    few_cases = f"the cases of fewer than {view.min_cases} patients"
    if table["thin_outcomes"].sum():
        sentences.append(f"Some outcomes rest on {few_cases}, so the intervals can be too narrow.")
    else:
        sentences.append(f"No outcome in a mean rests on {few_cases}.")
    for row in table.drop_nulls("note").to_dicts():
        subject = METRIC_TITLES[row["metric"]] if row["value"] is None else axis_title(row["axis"])
        sentences.append(f"{subject}: {row['note']}.")
    return " ".join(dict.fromkeys(sentences))


def _level_name(row: dict[str, Any]) -> str:
    return f"{row['level']} (baseline)" if row["level"] == row["baseline"] else str(row["level"])


def _row_style(row: dict[str, Any], view: View) -> Style:
    if row["axis"] == "arm":
        return arm_styles(view.arms)[row["level"]]
    return level_style(view.arms[row["arms"].split()[0]], row["axis"])


def findings(tables: Tables, view: View) -> Iterator[str]:
    tested = tables["axes"].filter(pl.col("axis") != "arm").drop_nulls("verdict_low")
    for (axis, baseline), rows in tested.group_by("axis", "baseline", maintain_order=True):
        decided = rows.filter(pl.col("verdict") != UNDETERMINED)
        parts = [
            f"In mean {METRIC_TITLES[row['metric']]} over {counted(row['outcomes'], 'outcome')}, {row['level']} is "
            f"{row['verdict']}: {score(row['delta'], row['verdict_low'], row['verdict_high'], '+')}."
            for row in decided.to_dicts()
        ]
        if len(decided) < len(rows):
            parts.append(f"Every {'other ' * bool(parts)}verdict on the mean scores is undetermined.")
        if decided["thin_outcomes"].sum():
            parts.append("Some of these outcomes have few cases, so the intervals may be too narrow.")
        if len(decided) and (note := decided["note"][0]):
            parts.append(f"But {note}.")
        yield f"{axis_title(axis)}, against {baseline}. {' '.join(parts)}"


TOPIC = Topic(
    title="The axes figure of {experiment}",
    per_experiment=True,
    tables={"axes": Table(COLUMNS, print_axes)},
    job=Job(
        compute_tables,
        scoring_inputs,
        lambda scope: scoring_params(scope) | {"include_few_cases": scope.settings.report.thin_outcomes_in_means},
        size="analysis",
    ),
    plot=Plot("axes", draw_axes, COLUMNS, values="value"),
    findings=findings,
)
