"""`EXP_gains`: what each arm gains and why, in an experiment that has one of our own inputs or objectives."""

from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

import polars as pl

from repbench.config.arms import Arm
from repbench.evaluation.tables import build_table, columns
from repbench.evaluation.terms import UNDETERMINED, UNTRAINED
from repbench.io.schemas import IS_BASELINE
from repbench.report.canvas import Figure, banded_rows, empty_figure, new_figure, panels
from repbench.report.job_inputs import ArmFiles, read_scores, read_trainings, scoring_params
from repbench.report.printing import PrintedTable, difference_cells
from repbench.report.scope import SAMPLES, Scope, find_variant
from repbench.report.style import BLUE, GREEN, GREY, ORANGE, Style
from repbench.report.topic import Job, Plot, Section, Table, Tables, Topic
from repbench.report.topics.baselines import TREES
from repbench.report.topics.verdicts import VERDICT_WORDS
from repbench.report.view import View
from repbench.report.wording import NO_MEAN, counted, integer, listed, number, score

ALL, REHEARSED, UNREHEARSED = "all", "rehearsed", "not rehearsed"
GROUP_TITLES = {ALL: "All outcomes", REHEARSED: "Rehearsed by a forecast", UNREHEARSED: "Not rehearsed"}
GROUP_WORDS = {
    ALL: "the mean of {}",
    REHEARSED: "the {} that a forecast rehearses",
    UNREHEARSED: "the {} that it does not",
}
CAUSE_WORDS = {"from_input": "its input", "from_objective": "its objective", "from_budget": "its budget"}
OTHER_CAUSES = ("recipe", "learning_rate", "backbone", "model", "as_large_as")
KINDS = ("reference", "untrained", "trees")
COLUMNS = (
    columns(pl.String, "arm group")
    | columns(pl.Int64, "outcomes parameters")
    | columns(pl.Float64, "flops value ci_low ci_high untrained")
    | {f"over_{kind}{end}": pl.Float64 for kind, end in product(KINDS, ("", "_low", "_high"))}
    | {f"over_{kind}_verdict": pl.String for kind in KINDS}
    | {f"{cause}{end}": pl.Float64 for cause, end in product(CAUSE_WORDS, ("", "_low", "_high"))}
)
OURS, PAPERS, NOT_TRAINED, LINE = Style(BLUE, "o"), Style(ORANGE, "s"), Style(GREY, "x"), Style(GREEN, "|")


def groups_note(view: View) -> str:
    exception = " The exception is a whole history, where a discharge is an event like any other."
    return (
        "A forecast rehearses outcomes that are read off later events, such as labs and vitals. None of its targets "
        "says how or when a stay ends, so death and length of stay are the fair test of it."
    ) + exception * any(arm.history == "patient" for arm in view.arms.values())


def causes_of_gain(arms: Mapping[str, Arm], name: str, reference: str) -> dict[str, list[str]]:
    """A path from the reference to the arm that changes one thing at a time. Empty if the experiment has none."""
    first = arms[reference]
    end = find_variant(arms, name, budget=first.budget)
    if name == reference or not end or any(getattr(arms[end], key) != getattr(first, key) for key in OTHER_CAUSES):
        return {}
    if middle := find_variant(arms, end, objective=first.objective):
        steps = {"from_input": [middle, reference], "from_objective": [end, middle]}
    elif middle := find_variant(arms, reference, objective=arms[end].objective):
        steps = {"from_objective": [middle, reference], "from_input": [end, middle]}
    else:
        return {}
    return {cause: pair for cause, pair in (steps | {"from_budget": [name, end]}).items() if pair[0] != pair[1]}


def untrained_folders(scope: Scope) -> dict[str, str]:
    """The results of each arm's input at its initial weights. Arms with one input share them."""
    folders = {scope.arms[name].untrained: f"untrained/{name}" for name in reversed(scope.arms)}
    if UNTRAINED in scope.settings.baselines:
        folders[scope.arms[scope.definition.reference].untrained] = f"arms/{UNTRAINED}_{scope.experiment}"
    return {name: folders[arm.untrained] for name, arm in scope.arms.items()}


def inputs(scope: Scope) -> dict[str, Any]:
    predictions = scope.predictions_with_baselines()
    # Each arm is compared with its own untrained weights, which go by the name of their folder.
    predictions.pop(UNTRAINED, None)
    predictions |= {folder: scope.predictions_in(folder) for folder in untrained_folders(scope).values()}
    return {"predictions": predictions, "samples": SAMPLES, "trainings": scope.arm_files("training.json")}


def params(scope: Scope) -> dict[str, Any]:
    rehearsed = [name for name, outcome in scope.outcomes.items() if outcome.is_rehearsed]
    # What a label file holds is unknown, so it counts among all outcomes alone.
    others = [name for name, outcome in scope.outcomes.items() if name not in rehearsed and not outcome.file]
    groups = {ALL: list(scope.outcomes), REHEARSED: rehearsed, UNREHEARSED: others}
    return scoring_params(scope) | {"groups": groups, "untrained": untrained_folders(scope)}


def compute_tables(
    predictions: ArmFiles,
    samples: Path,
    trainings: ArmFiles,
    scoring: dict[str, Any],
    view: View,
    groups: dict[str, list[str]],
    untrained: dict[str, str],
) -> Tables:
    from repbench.evaluation.gains import gain_rows

    scores, resampler = read_scores(predictions, samples, scoring)
    baselines = [name for name in predictions if name not in (*view.arms, *untrained.values())]
    against = {
        "reference": {arm: view.reference for arm in view.arms if arm != view.reference},
        "untrained": untrained,
        "trees": dict.fromkeys(view.arms, TREES) if TREES in baselines else {},
    }
    causes = {arm: causes_of_gain(view.arms, arm, view.reference) for arm in view.arms}
    table = build_table(COLUMNS, gain_rows(scores, groups, causes, against, baselines, resampler))
    runs = pl.DataFrame(read_trainings(trainings))
    spent = runs.group_by("arm").agg(pl.mean("parameters").cast(pl.Int64), pl.mean("flops"))
    return {"gains": table.update(spent, on="arm").with_columns(untrained=pl.col("value") - pl.col("over_untrained"))}


def print_gains(table: pl.DataFrame, view: View) -> PrintedTable:
    def with_verdicts(kind: str) -> list[str]:
        cells = difference_cells(table, f"over_{kind}")
        verdicts = table[f"over_{kind}_verdict"].replace(UNDETERMINED, None)
        return [f"{cell} {verdict or ''}".strip() for cell, verdict in zip(cells, verdicts, strict=True)]

    cells: dict[str, Any] = {
        "Outcomes": [f"{group} ({count})" for group, count in table.select("group", "outcomes").rows()],
        "Arm": table["arm"],
        "Parameters": map(integer, table["parameters"]),
        "TFLOP": [number(flops, 3) for flops in table["flops"] / 1e12],
        "Score": map(score, table["value"]),
        "Untrained": map(score, table["untrained"]),
        "Over the reference": with_verdicts("reference"),
        "Over its untrained": with_verdicts("untrained"),
        "Over the trees": with_verdicts("trees"),
    }
    for cause in filter(lambda cause: table[cause].count(), CAUSE_WORDS):
        cells[cause.replace("_", " ").capitalize()] = [score(share, sign="+") for share in table[cause]]
    caption = (
        f"Mean held-out AUROC and Spearman correlation. {groups_note(view)} Untrained is the arm's own input at its "
        f"initial weights. Brackets hold {view.verdict_interval}, or with one seed {view.interval}. The gain over the "
        "reference is split where the experiment has arms that change one thing at a time. TFLOP are those of one "
        "pretraining."
    )
    return PrintedTable.from_columns(f"{view.title}, gains", caption, cells)


def draw_gains(table: pl.DataFrame, view: View) -> Figure:
    if not table["value"].count():
        return empty_figure(view, view.title, NO_MEAN)
    ranked = table.filter(group=ALL).filter(~IS_BASELINE).sort("value", descending=True)["arm"].to_list()
    caption = (
        f"Mean held-out AUROC and Spearman correlation over outcomes and seeds, with {view.interval}. Neighbours whose "
        f"intervals overlap may still differ: the table has the paired tests. {groups_note(view)}"
    )
    legend = {"ours": OURS, "the paper's": PAPERS, "the same input, untrained": NOT_TRAINED}
    figure, body = new_figure(view, view.title, 0.9 + 0.25 * len(ranked), caption, legend | {TREES: LINE})
    groups = table.partition_by("group", maintain_order=True)
    for axes, rows in zip(panels(body, len(groups)), groups, strict=True):
        for row in rows.filter(~IS_BASELINE).to_dicts():
            y, style = ranked.index(row["arm"]), PAPERS if view.arms[row["arm"]].is_the_papers else OURS
            axes.plot(row["untrained"], y, NOT_TRAINED.marker, color=NOT_TRAINED.colour, ms=4)
            axes.plot([row["ci_low"], row["ci_high"]], [y, y], color=style.colour, lw=1.2)
            axes.plot(row["value"], y, style.marker, color=style.colour, ms=4.5)
        for value in rows.filter(arm=TREES)["value"]:
            axes.axvline(value, color=LINE.colour, lw=1)
        banded_rows(axes, ranked if rows is groups[0] else [""] * len(ranked))
        axes.locator_params(axis="x", nbins=4)
        axes.set(title=f"{GROUP_TITLES[rows['group'][0]]} ({rows['outcomes'][0]})", xlabel="Mean score")
    return figure


def findings(tables: Tables, view: View) -> Iterator[str]:
    """What the tuning split's choice owes its score to, and how it stands to the trees."""
    chosen = tables["recommended"].filter(experiment=view.experiment)["candidate"].drop_nulls()
    for row in tables["gains"].filter(pl.col("arm").is_in(chosen.implode())).to_dicts():
        standings = []
        for kind, name in (("over_untrained", "its own untrained weights"), ("over_trees", "the trees")):
            if row[kind] is not None:
                lead = score(row[kind], row[f"{kind}_low"], row[f"{kind}_high"], "+")
                standings.append(f"{VERDICT_WORDS[row[f'{kind}_verdict']]} {name} ({lead})")
        which = GROUP_WORDS[row["group"]].format(counted(row["outcomes"], "outcome"))
        text = f"On {which}, {row['arm']} is {listed(standings)}."
        shares = [f"{row[cause]:+.3f} from {words}" for cause, words in CAUSE_WORDS.items() if row[cause] is not None]
        gain = f" Of its {score(row['over_reference'], sign='+')} over {view.reference}"
        yield f"{text}{gain}, it has {listed(shares)}." if shares else text


TOPIC = Topic(
    title="The gains of {experiment}",
    per_experiment=True,
    tables={"gains": Table(COLUMNS, print_gains)},
    job=Job(compute_tables, inputs, params, size="analysis"),
    plot=Plot("gains", draw_gains, COLUMNS, values="value"),
    is_wanted=lambda scope: any(arm.has_frontier_axes for arm in scope.arms.values()),
    skip_reason=Scope.why_no_comparison,
    section=Section("What do our inputs and objectives gain?"),
    findings=findings,
)
