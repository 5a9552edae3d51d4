"""The printed tables of scores and tests."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from repbench.evaluation.terms import ONE_SEED, UNDETERMINED
from repbench.report.contrasts import axis_title
from repbench.report.masking import masked_note
from repbench.report.sheet import Sheet
from repbench.report.topics.replication import INSIDE
from repbench.report.view import METRIC_TITLES, ONE_CASE_EACH, TWO_MODELS, View
from repbench.report.wording import NOTHING, number, p_value, percent, score, whole

SHORT_TITLES = {metric: title.split()[0] for metric, title in METRIC_TITLES.items()}


def _where(tests: Iterable[Any]) -> frozenset[int]:
    return frozenset(position for position, test in enumerate(tests) if test)


def _outcome(row: dict[str, Any], view: View) -> str:
    return view.outcome(row["outcome"]) + (" \N{DAGGER}" if view.has_few_cases(row) else "")


def _dagger(view: View) -> str:
    few = f"fewer than {view.min_cases} held-out cases"
    return f"\N{DAGGER} marks {few}, where an interval can be far too narrow. {ONE_CASE_EACH}"


def best_sheet(table: pl.DataFrame, view: View, metric: str) -> Sheet:
    has_seeds = (table["seeds"] > 1).any()
    rows = [
        [
            _outcome(row, view),
            row["experiment"],
            (row["arm"] or NOTHING) + (f" (tied with {row['tied'] - 1} more)" if row["tied"] > 1 else ""),
            score(row["value"], *(row[end] for end in (("lowest", "highest") if has_seeds else ("ci_low", "ci_high")))),
            row["against_reference"] or NOTHING,
        ]
        for row in table.with_row_index().sort(pl.col("index").min().over("outcome"), "index").to_dicts()
    ]
    spread = "The mean over seeds, with their range." if has_seeds else f"With {view.interval}."
    caption = (
        f"{spread} The arm is picked on the held-out split, so its score flatters it, and it is not shown to be "
        f"better than the next. Only its verdict says how it stands to the reference. {_dagger(view)}"
    )
    columns = ["Outcome", "Experiment", "Arm", SHORT_TITLES[metric], "Verdict"]
    return Sheet(f"Highest {METRIC_TITLES[metric]} for each outcome", caption, columns, rows)


def differences_sheet(table: pl.DataFrame, view: View) -> Sheet:
    rows = [
        [
            _outcome(row, view),
            row["arm"],
            str(row["seed"]),
            SHORT_TITLES[row["metric"]],
            score(row["value"], row["ci_low"], row["ci_high"]),
            score(row["delta"], row["delta_low"], row["delta_high"], "+"),
            p_value(row["p_adjusted"]),
            masked_note(row["note"], view.min_count) or "",
        ]
        for row in table.to_dicts()
    ]
    caption = f"Held-out scores with {view.interval}. Each p {TWO_MODELS}: for that, see the verdicts. {_dagger(view)}"
    columns = ["Outcome", "Arm", "Seed", "Metric", "Score", f"Less {view.reference}", "Adjusted p", "Note"]
    return Sheet(f"{view.title}, every score", caption, columns, rows)


def axes_sheet(table: pl.DataFrame, view: View) -> Sheet:
    has_verdicts = bool(table["verdict_low"].count())
    ends = "verdict" if has_verdicts else "delta"
    rows = [
        [
            axis_title(row["axis"]),
            row["level"] + (" (baseline)" if row["level"] == row["baseline"] else ""),
            SHORT_TITLES[row["metric"]],
            str(len(row["arms"].split())),
            str(row["outcomes"]),
            score(row["value"], row["ci_low"], row["ci_high"]),
            score(row["delta"], row[f"{ends}_low"], row[f"{ends}_high"], "+"),
            p_value(row["p_adjusted"]) if has_verdicts else "",
            (row["verdict"] or "") if has_verdicts else "",
            row["note"] or "",
        ]
        for row in table.to_dicts()
    ]
    caption = f"Means over outcomes, seeds and matched arms, with {view.interval}. "
    if has_verdicts:
        caption += f"Differences have {view.verdict_interval}. Marked rows have a verdict."
    else:
        caption += f"There is no verdict{f': {ONE_SEED}' if table['delta'].count() else ''}."
    if table["thin_outcomes"].sum():
        caption += f" Some rest on the cases of under {view.min_cases} patients, so the intervals may be too narrow."
    columns = ["Axis", "Level", "Metric", "Arms", "Outcomes", "Mean", "Less the baseline", "Adjusted p"]
    marked = _where(table["verdict"] != UNDETERMINED)
    return Sheet(f"{view.title}, means along each axis", caption, [*columns, "Verdict", "Note"], rows, marked)


def models_sheet(table: pl.DataFrame, _: View) -> Sheet:
    rows = [[arm, tokenization, *map(whole, sizes)] for arm, tokenization, *sizes in table.rows()]
    caption = "Arms with a larger vocabulary have more parameters, and every arm sees its own number of tokens."
    return Sheet("Models", caption, ["Arm", "Tokenization", "Vocabulary", "Parameters", "Training tokens"], rows)


def training_sheet(table: pl.DataFrame, _: View) -> Sheet:
    rows = [
        [arm, str(seed), whole(steps), number(rate), score(loss), score(unigram)]
        for arm, seed, steps, rate, loss, unigram in table.rows()
    ]
    caption = (
        "Next-token loss on the tuning split, beside that of a model that knows only how often each token occurs. "
        "A marked run's loss is not below that."
    )
    columns = ["Arm", "Seed", "Steps", "Learning rate", "Tuning loss", "Unigram loss"]
    return Sheet("Training runs", caption, columns, rows, _where(table["tuning_token_loss"] >= table["unigram_loss"]))


def boundary_sheet(table: pl.DataFrame, _: View) -> Sheet:
    rows = [
        [
            row["concept"] or NOTHING,
            row["code"] or NOTHING,
            NOTHING if row["low"] is None else f"{number(row['low'])} to {number(row['high'])}",
            str(row["bins"]),
            whole(row["abnormal_bins"]),
            *(NOTHING if row[name] is None else percent(row[name]) for name in ("accuracy", "majority")),
            row["note"] or "",
        ]
        for row in table.to_dicts()
    ]
    caption = "Leave-one-out accuracy on the shared bins' embeddings, beside that of guessing the commoner class."
    columns = ["Concept", "Code", "Reference range", "Bins", "Abnormal", "Accuracy", "Guessing", "Note"]
    return Sheet("Normal against abnormal bins", caption, columns, rows)


def replicated_scores_sheet(table: pl.DataFrame, view: View) -> Sheet:
    rows = [
        [
            _outcome(row, view),
            row["experiment"],
            row["arm"],
            str(row["seed"]),
            score(row["ours"]),
            score(row["paper"], row["paper_low"], row["paper_high"]),
            row["position"] or NOTHING,
        ]
        for row in table.to_dicts()
    ]
    caption = (
        "AUROC or Spearman correlation of the arms whose scores the paper prints. Marked rows lie outside its 95% "
        "interval. That interval allows for neither another split nor another seed, so a faithful replication will "
        f"also fall outside some. {_dagger(view)}"
    )
    columns = ["Outcome", "Experiment", "Arm", "Seed", "This run", "The paper", "Against its interval"]
    return Sheet("Scores beside the paper's", caption, columns, rows, _where(table["position"] != INSIDE))


def replicated_models_sheet(table: pl.DataFrame, _: View) -> Sheet:
    columns = ["Arm", "Vocabulary, this run", "Vocabulary, the paper", "Parameters, this run", "Parameters, the paper"]
    rows = [[arm, *map(whole, sizes)] for arm, *sizes in table.rows()]
    return Sheet("Models beside the paper's", "The paper's numbers are its Table 6.", columns, rows)
