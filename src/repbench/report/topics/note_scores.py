"""One experiment on notes: each arm's five scores on each task. The paper's Tables 2 to 5, A.4 and A.6."""

import textwrap
from collections.abc import Iterator, Mapping
from itertools import cycle
from pathlib import Path
from typing import Any

import polars as pl

from repbench.evaluation.tables import columns
from repbench.evaluation.terms import BETTER, EQUIVALENT, WORSE
from repbench.io.schemas import MACRO
from repbench.report.canvas import Figure, SubFigure, banded_rows, new_figure
from repbench.report.printing import PrintedTable
from repbench.report.style import ALL_STYLES, BLACK, BLUE, GREEN, GREY, ORANGE, PURPLE, Style
from repbench.report.topic import Job, Plot, Table, Tables, Topic
from repbench.report.topics.note_results import NOTE_METRICS, evaluation_inputs, read_evaluations
from repbench.report.topics.sweep import draw_panel
from repbench.report.topics.verdicts import VERDICT_WORDS
from repbench.report.view import NotesView, View
from repbench.report.wording import DAGGER, DASH, listed, score

KEY = ["experiment", "task", "arm", "outcome", "metric"]
TEST_COLUMNS = columns(pl.Float64, "delta delta_low delta_high p p_adjusted")
COLUMNS = NOTE_METRICS | TEST_COLUMNS | columns(pl.String, "verdict")
METRIC_NAMES = {"auroc": "AUROC", "auprc": "AUPRC", "precision": "Precision", "recall": "Recall", "f1": "F1"}
MODEL_STYLES = {
    "htn": Style(BLUE, "o"),
    "bertlstm": Style(ORANGE, "s"),
    "han": Style(GREEN, "D"),
    "bigbird": Style(PURPLE, "^"),
    "tfidf": Style(BLACK, "v"),
}
VERDICT_MARKS = {BETTER: ">", WORSE: "<", EQUIVALENT: "="}
MAX_OUTCOMES = 30
INCHES_PER_ARM, INCHES_PER_MARK, MARGIN = 0.17, 0.05, 0.55


def compute_tables(metrics: list[Path], comparisons: list[Path], verdicts: list[Path]) -> Tables:
    return {"scores": scores_table(**read_evaluations(metrics, comparisons, verdicts))}


def scores_table(metrics: pl.DataFrame, comparisons: pl.DataFrame, verdicts: pl.DataFrame) -> pl.DataFrame:
    """Each score beside its difference from the reference's. All seeds of an arm share its verdict on AUROC."""
    tests = comparisons.rename({"ci_low": "delta_low", "ci_high": "delta_high"}).select(*KEY, "seed", *TEST_COLUMNS)
    scores = metrics.join(tests, [*KEY, "seed"], "left", maintain_order="left")
    return scores.join(verdicts.select(*KEY, "verdict"), KEY, "left", maintain_order="left")


def print_scores(scores: pl.DataFrame, view: NotesView) -> PrintedTable:
    lengths = {name: f"{arm.documents}/{arm.sentences}/{arm.wordpieces}" for name, arm in view.note_arms.items()}
    rows = []
    for (task, outcome), of_outcome in scores.group_by("task", "outcome", maintain_order=True):
        name = _row_name(task, outcome, scores.filter(task=task)["outcome"], view)
        for (arm, seed), of_run in of_outcome.group_by("arm", "seed", maintain_order=True):
            by_metric = {row["metric"]: row for row in of_run.to_dicts()}
            auroc = by_metric["auroc"]
            has_few_cases = auroc["value"] is not None and auroc["cases"] < view.min_cases
            row = {"Outcome": f"{name} {DAGGER}" if has_few_cases else name, "Arm": arm, "Input": lengths[arm]}
            row |= {"Seed": str(seed), "Verdict": auroc["verdict"] or ""}
            rows.append(row | {title: _format_score(by_metric[metric]) for metric, title in METRIC_NAMES.items()})
    caption = (
        f"Held-out scores, with {view.interval}. {_verdict_caption(scores, view)} {DAGGER} marks fewer than "
        f"{view.min_cases} cases, and a dash an undefined score. {_macro_caption(scores, view)}{view.caveats}"
    )
    headings = ["Outcome", "Arm"]
    if len(set(lengths.values())) > 1:
        headings.append("Input")
        caption += " The input is the most documents, sentences in each, and wordpieces in each."
    metrics = list(METRIC_NAMES.values())
    headings += ["Seed", *metrics, "Verdict"] if scores["seed"].n_unique() > 1 else metrics
    return PrintedTable(view.title, caption, headings, [[row[heading] for heading in headings] for row in rows])


def _row_name(task: str, outcome: str, outcomes_of_task: pl.Series, view: NotesView) -> str:
    """A task with one outcome goes by its own title. Otherwise only its first row names it, among several tasks."""
    if outcomes_of_task.n_unique() == 1:
        return view.task_titles[task]
    if len(view.task_titles) > 1 and outcome == outcomes_of_task[0]:
        return f"{view.task_titles[task]}: {view.outcome(outcome).lower()}"
    return view.outcome(outcome)


def _format_score(row: Mapping[str, Any]) -> str:
    if row["metric"] in ("auroc", "auprc"):
        return score(row["value"], row["ci_low"], row["ci_high"])
    return score(row["value"])


def _macro_caption(scores: pl.DataFrame, view: NotesView) -> str:
    if (macro := scores.filter(outcome=MACRO)).is_empty():
        return ""
    if (macro["case_patients"] < view.min_cases).any():
        return "A macro average includes outcomes with few cases, which its verdict leaves out. "
    return f"A macro average is over the outcomes with {view.min_cases} or more cases. "


def _verdict_caption(scores: pl.DataFrame, view: NotesView, marks: str = "") -> str:
    if scores["seed"].n_unique() == 1:
        return "There is no verdict: one seed can't tell a model from the luck of its training."
    return (
        f"A verdict is on the mean AUROC over seeds, against {view.reference}, and rests on "
        f"{view.verdict_interval}. {marks}Equivalent means shown to lie within {view.margin:g}."
    )


def draw_scores(scores: pl.DataFrame, view: NotesView) -> Figure:
    """Each task's five scores, and below them AUROC and AUPRC by outcome for each task that has several."""
    styles, tasks = _styles(view), {task: scores.filter(task=task) for task in view.task_titles}
    detailed = {task: _commonest_outcomes(rows) for task, rows in tasks.items() if rows["outcome"].n_unique() > 1}
    per_outcome = max(0.28, INCHES_PER_MARK * len(styles))
    heights = [MARGIN + 0.15 + INCHES_PER_ARM * len(styles)] * len(tasks)
    heights += [MARGIN + 0.15 + per_outcome * rows["outcome"].n_unique() for rows in detailed.values()]
    figure, body = new_figure(view, view.title, sum(heights), _caption(scores, view), styles if detailed else None)
    blocks = iter(body.subfigures(len(heights), 1, height_ratios=heights, squeeze=False)[:, 0])
    for (task, rows), block in zip(tasks.items(), blocks, strict=False):
        is_mean = task in detailed
        block.suptitle(view.task_titles[task] + (", macro average" if is_mean else ""), fontsize=9)
        _draw_summary(block, rows.filter(outcome=MACRO) if is_mean else rows, styles, view)
    for (task, rows), block in zip(detailed.items(), blocks, strict=False):
        is_shortened = tasks[task]["outcome"].n_unique() - 1 > MAX_OUTCOMES
        shown = f"the {MAX_OUTCOMES} outcomes with most cases" if is_shortened else "by outcome"
        block.suptitle(f"{view.task_titles[task]}, {shown}", fontsize=9)
        for axes, metric in zip(block.subplots(1, 2), ("auroc", "auprc"), strict=True):
            draw_panel(axes, rows.filter(metric=metric), metric, styles, view, label_width=28)
            axes.set_xlabel(METRIC_NAMES[metric])
            axes.tick_params(labelleft=metric == "auroc")
    return figure


def _styles(view: NotesView) -> dict[str, Style]:
    taken = [MODEL_STYLES[arm] for arm in view.note_arms if arm in MODEL_STYLES]
    spares = cycle(style for style in ALL_STYLES if style not in taken)
    return {arm: MODEL_STYLES.get(arm) or next(spares) for arm in view.note_arms}


def _commonest_outcomes(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.filter(pl.col("outcome") != MACRO)
    ranked = rows.sort("cases", descending=True, nulls_last=True, maintain_order=True)["outcome"]
    return rows.filter(pl.col("outcome").is_in(ranked.unique(maintain_order=True).head(MAX_OUTCOMES).implode()))


def _caption(scores: pl.DataFrame, view: NotesView) -> str:
    sentences = [
        f"Held-out scores for seed {scores['seed'][0]}, with {view.interval}.",
        _verdict_caption(scores, view, "Beside a task's AUROC, > marks better, < worse and = equivalent. "),
        "A dash is an undefined score.",
    ]
    if scores["seed"].n_unique() > 1:
        sentences.append("Ticks are the other seeds.")
    if (scores["cases"] < view.min_cases).any():
        sentences.append(f"Open markers rest on fewer than {view.min_cases} cases.")
    return " ".join([*sentences, _macro_caption(scores, view) + view.caveats])


def _draw_summary(block: SubFigure, rows: pl.DataFrame, styles: Mapping[str, Style], view: NotesView) -> None:
    from matplotlib.ticker import MaxNLocator

    for axes, (metric, name) in zip(block.subplots(1, len(METRIC_NAMES)), METRIC_NAMES.items(), strict=True):
        for y, (arm, style) in enumerate(styles.items()):
            main, *others = rows.filter(metric=metric, arm=arm).to_dicts()
            ticks = [row["value"] for row in others if row["value"] is not None]
            axes.plot(ticks, [y] * len(ticks), "|", color=style.colour, ms=5, mew=0.6)
            if main["value"] is None:
                axes.text(0.5, y, DASH, color=GREY, ha="center", va="center", transform=axes.get_yaxis_transform())
                continue
            if main["ci_low"] is not None:
                axes.hlines(y, main["ci_low"], main["ci_high"], color=style.colour, lw=1)
            fill = "white" if main["cases"] < view.min_cases else style.colour
            axes.plot(main["value"], y, style.marker, mec=style.colour, mfc=fill, ms=4)
            if main["verdict"] in VERDICT_MARKS:
                axes.text(1, y, VERDICT_MARKS[main["verdict"]], va="center", transform=axes.get_yaxis_transform())
        low, high = axes.get_xlim() if rows.filter(metric=metric)["value"].count() else (0, 1)
        axes.set_xlim(max(low, -0.05), min(high, 1.05))
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.tick_params(axis="x", labelsize=7)
        axes.set_xlabel(name)
        banded_rows(axes, [textwrap.shorten(arm, 40) if metric == "auroc" else "" for arm in styles])


def findings(tables: Tables, view: View) -> Iterator[str]:
    """Each task's arms by their mean AUROC over seeds, with any verdict against the reference."""
    assert isinstance(view, NotesView)
    aurocs = tables["scores"].filter(metric="auroc")
    for (task,), rows in aurocs.group_by("task", maintain_order=True):
        rows = (rows.filter(outcome=MACRO) if MACRO in rows["outcome"] else rows).drop_nulls("value")
        if rows.is_empty():
            yield f"{view.task_titles[task]}: no outcome has enough held-out cases to compare the models."
            continue
        means = rows.group_by("arm", maintain_order=True).agg(pl.mean("value"), pl.first("verdict"))
        arms = [
            f"{arm} {score(value)}"
            + (f" ({VERDICT_WORDS[verdict]} {view.reference})" if verdict in VERDICT_MARKS else "")
            for arm, value, verdict in means.sort("value", descending=True, maintain_order=True).rows()
        ]
        few = " It rests on few cases." * bool((rows["cases"] < view.min_cases).any())
        unsettled = " No difference is settled." * (len(means) > 1 and not set(means["verdict"]) & set(VERDICT_MARKS))
        yield f"{view.task_titles[task]}, held-out AUROC: {listed(arms)}.{few}{unsettled}"


TOPIC = Topic(
    title="The scores of {experiment}",
    per_experiment=True,
    for_notes=True,
    tables={"scores": Table(COLUMNS, print_scores)},
    job=Job(compute_tables, evaluation_inputs),
    # The figure is named after the experiment alone.
    plot=Plot("", draw_scores, COLUMNS, sources=lambda scope: [f"results/notes/tables/{scope.experiment}_scores.csv"]),
    findings=findings,
)
