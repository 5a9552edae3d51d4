"""`EXP_controls`: does the grouping of codes matter, or only that there are fewer? The paper's Appendix C."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from repbench.config.arms import CONTROL_MAPS, Arm
from repbench.evaluation.tables import VERDICTS, columns
from repbench.evaluation.terms import BETTER, EQUIVALENT, IS_OVERALL, UNDETERMINED, WORSE
from repbench.report.job_inputs import ArmFiles, read_scores, scoring_inputs, scoring_params
from repbench.report.printing import PrintedTable
from repbench.report.scope import Scope, find_variant
from repbench.report.topic import Job, Table, Tables, Topic
from repbench.report.topics.verdicts import print_verdicts
from repbench.report.view import View
from repbench.report.wording import counted

GROUPING = "the grouping matters: better than both controls"
FREQUENCIES = "matching frequencies suffices: better than the randomized control, and equivalent to the other"
ONLY_RANDOMIZED = "better than the randomized control, and undetermined against the other"
COMPRESSION = "having fewer codes suffices: equivalent to the randomized control"
CONTROL_WINS = "worse than a control"
READINGS = (GROUPING, FREQUENCIES, ONLY_RANDOMIZED, COMPRESSION, CONTROL_WINS, UNDETERMINED)


def mapped_and_controls(arms: Mapping[str, Arm]) -> list[str]:
    """The mapped arm, then its randomized and its frequency-matched control. Empty unless it has both."""
    for mapped in (name for name, arm in arms.items() if arm.code_map == "mapped"):
        controls = [found for kind in CONTROL_MAPS if (found := find_variant(arms, mapped, code_map=kind))]
        if len(controls) == len(CONTROL_MAPS):
            return [mapped, *controls]
    return []


def is_wanted(scope: Scope) -> bool:
    return any(scope.settings.arms[arm].code_map in ("mapped", *CONTROL_MAPS) for arm in scope.definition.arms)


def skip_reason(scope: Scope) -> str | None:
    return None if mapped_and_controls(scope.arms) else "it did not run the mapped arm with both of its controls"


def compute_tables(predictions: ArmFiles, samples: Path, scoring: dict[str, Any], view: View) -> Tables:
    from repbench.evaluation.verdicts import pair_comparisons, verdicts_table

    mapped, *controls = mapped_and_controls(view.arms)
    scores, resampler = read_scores(predictions, samples, scoring)
    pairs = [(mapped, control) for control in controls]
    comparisons = pair_comparisons(pairs, scores, scoring["tasks"], list(view.arms), resampler)
    return {"controls": controls_table(verdicts_table(view.experiment, comparisons, resampler.settings), *controls)}


def controls_table(verdicts: pl.DataFrame, randomized: str, freqmatched: str) -> pl.DataFrame:
    """Add each outcome's reading to the verdicts on the mapped arm against each control."""
    against_randomized = dict(verdicts.filter(reference=randomized)["outcome", "verdict"].rows())
    against_freqmatched = dict(verdicts.filter(reference=freqmatched)["outcome", "verdict"].rows())
    readings = {name: reading(against_randomized[name], against_freqmatched[name]) for name in against_randomized}
    table = verdicts.with_columns(reading=pl.col("outcome").replace_strict(readings))
    return table.sort(pl.col("outcome").cast(pl.Enum(list(readings))), maintain_order=True)


def reading(against_randomized: str, against_freqmatched: str) -> str:
    """What two verdicts mean, by the paper's rule. Here a match needs equivalence, not just the lack of a difference.

    >>> reading(BETTER, BETTER), reading(UNDETERMINED, BETTER)
    ('the grouping matters: better than both controls', 'undetermined')
    """
    if WORSE in (against_randomized, against_freqmatched):
        return CONTROL_WINS
    if against_randomized == BETTER:
        return {BETTER: GROUPING, EQUIVALENT: FREQUENCIES}.get(against_freqmatched, ONLY_RANDOMIZED)
    return COMPRESSION if against_randomized == EQUIVALENT else UNDETERMINED


def print_controls(table: pl.DataFrame, view: View) -> PrintedTable:
    printed = print_verdicts(table, view, "the code map against its controls")
    readings = ["" if text == UNDETERMINED else text for text in table["reading"]]
    rows = [[*row, text] for row, text in zip(printed.rows, readings, strict=True)]
    caption = f"{printed.caption} An undetermined control has not been shown to be as good."
    return replace(printed, caption=caption, headings=[*printed.headings, "Reading"], rows=rows)


def findings(tables: Tables, view: View) -> Iterator[str]:
    tested = tables["controls"].drop_nulls("ci_low").unique("outcome", maintain_order=True)
    for row in tested.filter(IS_OVERALL).to_dicts():
        readings = tested.filter(~IS_OVERALL)["reading"].to_list()
        parts = (f" On {counted(readings.count(text), 'outcome')}, {text}." for text in READINGS if text in readings)
        yield f"The arm {row['arm']} against its two controls. Overall, {row['reading']}.{''.join(parts)}"


TOPIC = Topic(
    title="The tests of {experiment} against the controls",
    per_experiment=True,
    tables={"controls": Table(VERDICTS | columns(pl.String, "reading"), print_controls)},
    job=Job(compute_tables, scoring_inputs, scoring_params, size="analysis"),
    is_wanted=is_wanted,
    skip_reason=skip_reason,
    findings=findings,
)
