"""The findings, in sentences that say no more than the verdicts do."""

from collections.abc import Iterator

import polars as pl

from repbench.evaluation.terms import BETTER, EQUIVALENT, IS_OVERALL, UNDETERMINED, WORSE
from repbench.io.schemas import IS_BASELINE
from repbench.report.contrasts import axis_title
from repbench.report.study import Study
from repbench.report.table_files import Tables
from repbench.report.topics.controls import COMPRESSION, CONTROL_WINS, FREQUENCIES, GROUPING, ONLY_RANDOMIZED
from repbench.report.topics.replication import INSIDE
from repbench.report.verdict_sentences import against_baselines, overall_findings, transfer_findings, verdict_findings
from repbench.report.view import METRIC_TITLES, View
from repbench.report.wording import counted, listed, score

ARMS_NAMED = 3


def cautions(tables: Tables, study: Study) -> Iterator[str]:
    """What a reader must know before any finding."""
    for name in study.experiments:
        if (standing := against_baselines(name, tables)) and not standing[0]:
            yield standing[1]
    if study.view.is_synthetic:
        yield "The data is synthetic. The findings show that the workflow runs, and say nothing about real patients."
    if study.size in ("tiny", "demo"):
        yield f"The models are small (size {study.size}), and may rank the arms differently than large ones would."
    if len(study.seeds) == 1:
        yield (
            f"Each arm was trained once. Intervals and tests allow for the choice of held-out {study.view.resample}, "
            "but not for the training seed, which alone can make two copies of one arm differ. So there are no "
            "verdicts, and every number only describes these models. Run three or more seeds."
        )
    elif len(study.seeds) == 2:
        yield "Each arm was trained with only 2 seeds, so only a large difference can get a verdict."
    if len(skipped := tables["skipped"]["arm"].unique(maintain_order=True)):
        yield (
            f"The data could not support {listed(skipped)}, so a title may name more than was compared. "
            "The reasons are under Gaps."
        )
    weak = tables["training"].filter(pl.col("tuning_token_loss") >= pl.col("unigram_loss"))["arm"]
    if len(weak):
        names = listed(weak.unique(maintain_order=True))
        yield f"The tuning loss did not fall below that of counting tokens for {names}."
    if "replication_scores" in tables and len(positions := tables["replication_scores"]["position"].drop_nulls()):
        outside = (positions != INSIDE).sum()
        yield f"Scores outside the paper's intervals: {outside} of the {len(positions)} that can be compared."


def findings(experiment: str, tables: Tables, view: View) -> Iterator[str]:
    scores = tables[f"{experiment}_differences"].filter(~IS_BASELINE)
    if not scores["value"].count():
        yield "No outcome could be scored."
        return
    yield from verdict_findings(experiment, tables, view)
    yield _scored_outcomes(scores, view)
    yield from _by_outcome(tables.get(f"{experiment}_verdicts"), view)
    yield from _along_axes(tables[f"{experiment}_axes"])
    if f"{experiment}_controls" in tables:
        yield from _against_controls(tables[f"{experiment}_controls"])
    if len(recipes := {arm.recipe for arm in view.arms.values()}) > 1:
        yield f"The arms trained by different recipes ({listed(sorted(recipes))}), which may explain a difference."


def findings_beside(name: str, tables: Tables, view: View) -> Iterator[str]:
    if name == "transfer":
        yield from transfer_findings(tables)
    else:
        verdicts = tables[f"{name}_verdicts"]
        yield from [*overall_findings(verdicts, view), *_by_outcome(verdicts, view)] or ["There is no verdict."]


def _scored_outcomes(scores: pl.DataFrame, view: View) -> str:
    count = scores.filter(~view.few_cases).drop_nulls("value")["outcome"].n_unique()
    enough = f"{view.min_cases} or more held-out cases"
    if not count:
        return f"No scored outcome has {enough}, so every score is very uncertain."
    return f"Outcomes with a score and {enough}: {count} of {scores['outcome'].n_unique()}."


def _by_outcome(verdicts: pl.DataFrame | None, view: View) -> Iterator[str]:
    if verdicts is None or (tested := verdicts.filter(~IS_OVERALL, ~IS_BASELINE).drop_nulls("ci_low")).is_empty():
        return
    text = f"In {counted(len(tested), 'comparison')} with {view.reference} on single outcomes"
    found = {word: rows for word in (BETTER, WORSE, EQUIVALENT) if len(rows := tested.filter(verdict=word))}
    if not found:
        yield f"{text}, every verdict is undetermined. That does not show that they are equal."
        return
    text += f", the verdict is {listed(f'{word} in {len(rows)}' for word, rows in found.items())}."
    for word, rows in found.items():
        tally = rows.group_by("arm", maintain_order=True).len().sort("len", descending=True, maintain_order=True)
        named = [f"{arm} ({counted(count, 'outcome')})" for arm, count in tally.head(ARMS_NAMED).rows()]
        more = [counted(len(tally) - ARMS_NAMED, "other arm")] if len(tally) > ARMS_NAMED else []
        text += f" {word.capitalize()}: {listed(named + more)}."
    yield text


def _along_axes(table: pl.DataFrame) -> Iterator[str]:
    tested = table.filter(pl.col("axis") != "arm").drop_nulls("verdict_low")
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


def _against_controls(table: pl.DataFrame) -> Iterator[str]:
    tested = table.drop_nulls("ci_low").unique("outcome", maintain_order=True)
    for row in tested.filter(IS_OVERALL).to_dicts():
        readings = tested.filter(~IS_OVERALL)["reading"].to_list()
        order = GROUPING, FREQUENCIES, ONLY_RANDOMIZED, COMPRESSION, CONTROL_WINS, UNDETERMINED
        parts = "".join(f" On {counted(readings.count(own), 'outcome')}, {own}." for own in order if own in readings)
        yield f"The arm {row['arm']} against its two controls. Overall, {row['reading']}.{parts}"
