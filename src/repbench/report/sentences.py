"""The findings, in sentences that say no more than the tests do."""

import math
from collections.abc import Iterator

import polars as pl

from repbench.analysis.controls import COMPRESSION, CONTROL_WINS, FREQUENCIES, GROUPING
from repbench.analysis.differences import HIGHER, LOWER, UNTESTED, directions
from repbench.analysis.matching import axis_title
from repbench.analysis.replication import INSIDE
from repbench.analysis.tables import Tables
from repbench.evaluation.schemas import IS_BASELINE
from repbench.report.study import Study
from repbench.report.verdict_sentences import against_baselines, transfer_findings, verdict_findings
from repbench.report.view import METRIC_TITLES, View
from repbench.report.wording import counted, listed, score

CHANCE = {"auroc": 0.5, "spearman": 0.0}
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
            "verdicts: they need two seeds, and three or more are far better."
        )
    else:
        yield (
            f"Each arm was trained with {len(study.seeds)} seeds. An arm counts as higher or lower on an outcome "
            "only if every seed's test says so. Means are over these seeds. Only the verdicts allow for other seeds."
        )
    if len(skipped := tables["skipped"]["arm"].unique(maintain_order=True)):
        yield (
            f"The data could not support {listed(skipped)}, so a title may name more than was compared. "
            "The reasons are under Gaps."
        )
    yield from _too_few_permutations(tables, study)
    weak = tables["training"].filter(pl.col("tuning_token_loss") >= pl.col("unigram_loss"))["arm"]
    if len(weak):
        yield f"Pretraining did no better than counting tokens for {listed(weak.unique(maintain_order=True))}."
    if "replication_scores" in tables and len(positions := tables["replication_scores"]["position"].drop_nulls()):
        outside = (positions != INSIDE).sum()
        yield f"Scores outside the paper's intervals: {outside} of the {len(positions)} that can be compared."


def _too_few_permutations(tables: Tables, study: Study) -> Iterator[str]:
    """A p-value can't go below 1 / (resamples + 1), and the adjustment multiplies the lowest by the family's size."""
    largest, level = 0, round(1 - study.view.confidence, 12)
    for name in study.experiments:
        tested = tables[f"{name}_differences"].filter(~IS_BASELINE).drop_nulls("p_adjusted")
        is_apart = pl.col("outcome").is_in(list(study.adjusted_apart))
        largest = max([largest, *tested.group_by("metric", is_apart).len()["len"]])
    if largest / (study.resamples + 1) >= level:
        yield (
            f"With {study.resamples:,} permutations and up to {largest:,} tests adjusted together, a single difference "
            f"can't be clear on its own, however large it is. That takes a statistics.resamples of "
            f"{math.floor(largest / level):,} or more."
        )


def findings(experiment: str, tables: Tables, view: View) -> Iterator[str]:
    scores = tables[f"{experiment}_differences"].filter(~IS_BASELINE)
    if not scores["value"].count():
        yield "No outcome could be scored."
        return
    yield from verdict_findings(experiment, tables, view)
    yield from _against_chance(scores, view)
    yield from _against_reference(scores, view)
    yield from _along_axes(tables[f"{experiment}_axes"], view)
    if f"{experiment}_controls" in tables:
        yield from _against_controls(tables[f"{experiment}_controls"])
    if len(recipes := {arm.recipe for arm in view.arms.values()}) > 1:
        yield f"The arms trained by different recipes ({listed(sorted(recipes))}), which may explain a difference."


def findings_beside(name: str, tables: Tables, view: View) -> Iterator[str]:
    yield from transfer_findings(tables) if name == "transfer" else _against_reference(tables[name], view)


def _against_chance(scores: pl.DataFrame, view: View) -> Iterator[str]:
    arm = view.reference if view.reference in view.arms else next(iter(view.arms))
    solid = scores.filter(~view.few_cases, arm=arm).drop_nulls("value")
    above = (pl.col("ci_low") > pl.col("metric").replace_strict(CHANCE)).fill_null(False).all()
    by_outcome, total = solid.group_by("outcome").agg(above=above), scores["outcome"].n_unique()
    enough = f"{view.thin_below} or more held-out cases"
    if by_outcome.is_empty():
        yield f"No scored outcome has {enough}, so every score is very uncertain."
    else:
        yield (
            f"Outcomes with a score and {enough}: {len(by_outcome)} of {total}. On {by_outcome['above'].sum()} of "
            f"those, the {view.percent} interval of {arm} lies above chance."
        )


def _against_reference(scores: pl.DataFrame, view: View) -> Iterator[str]:
    found = directions(scores, ["arm", "outcome"], view.confidence).filter(pl.col("direction") != UNTESTED)
    if found.is_empty():
        yield f"No arm could be tested against the reference, {view.reference}."
        return
    tests = f"{counted(len(found), 'comparison')} with {view.reference}"
    higher, lower = found.filter(direction=HIGHER), found.filter(direction=LOWER)
    if higher.is_empty() and lower.is_empty():
        yield f"In {tests}, no arm differs clearly ({view.significant}). That does not show that the arms are equal."
        return
    text = (
        f"In {tests}, an arm is clearly higher in {len(higher)} and clearly lower in {len(lower)} ({view.significant})."
    )
    for word, rows in ((HIGHER, higher), (LOWER, lower)):
        if len(rows):
            tally = rows.group_by("arm", maintain_order=True).len().sort("len", descending=True, maintain_order=True)
            named = [f"{arm} ({counted(count, 'outcome')})" for arm, count in tally.head(ARMS_NAMED).rows()]
            more = [counted(len(tally) - ARMS_NAMED, "other arm")] if len(tally) > ARMS_NAMED else []
            text += f" {word.capitalize()}: {listed(named + more)}."
    yield text


def _along_axes(table: pl.DataFrame, view: View) -> Iterator[str]:
    tested = table.filter(pl.col("axis") != "arm").drop_nulls("p_adjusted")
    for (axis, baseline), rows in tested.group_by("axis", "baseline", maintain_order=True):
        clear, parts = rows.filter(pl.col("p_adjusted") < round(1 - view.confidence, 12)), []
        for (metric,), own in clear.group_by("metric", maintain_order=True):
            shifts = (
                f"{score(r['delta'], r['delta_low'], r['delta_high'], '+')} for {r['level']}" for r in own.to_dicts()
            )
            over = counted(own["outcomes"][0], "outcome")
            parts.append(f"Mean {METRIC_TITLES[metric]} over {over} differs by {listed(shifts)}.")
        if len(clear) < len(rows):
            parts.append("No other difference is clear." if parts else "No clear difference in the mean scores.")
        if len(clear) and clear["thin_outcomes"].sum():
            parts.append("Some of these outcomes have few cases, so the intervals may be too narrow.")
        if len(clear) and (note := clear["note"][0]):
            parts.append(f"But {note}.")
        yield f"{axis_title(axis)}, against {baseline}. {' '.join(parts)}"


def _against_controls(table: pl.DataFrame) -> Iterator[str]:
    readings = table.unique("outcome").filter(pl.col("reading") != UNTESTED)["reading"].to_list()
    if not readings:
        return
    meanings = {
        GROUPING: "it beats both, which points to its clinical grouping",
        FREQUENCIES: "it beats only the randomized one",
        CONTROL_WINS: "a control beats it",
        COMPRESSION: "it does not clearly beat the randomized one, so nothing can be credited to its grouping",
    }
    parts = [f"on {readings.count(key)} {meaning}" for key, meaning in meanings.items() if key in readings]
    outcomes = counted(len(readings), "outcome")
    yield f"The arm {table['arm'][0]} against its two controls, over {outcomes}: {'; '.join(parts)}."
