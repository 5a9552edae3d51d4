"""Whether to go ahead with a run, what to fix first, and what else is worth knowing."""

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple

import polars as pl

from repbench.cohort.exclusion_reasons import EventReason
from repbench.cohort.histories import HistoryReason
from repbench.evaluation.terms import UNTRAINED
from repbench.io.schemas import FEW_CASES
from repbench.report.preflight_tables import STAGE_OF_HISTORY
from repbench.report.wording import listed
from repbench.sources.exclusions import is_left_out

# The shares of tokens or timelines, and of events left out, that are worth a warning.
SUSPECT_SHARE, LARGE_SHARE = 0.05, 0.25
IN_NO_FAMILY = (EventReason.NO_FAMILY, HistoryReason.NO_FAMILY)


class Weight(Enum):
    BLOCKS = "the data can't say which arm to use"
    LIMITS = "the run gives scores, but its config rules out a recommendation"
    FIX = "the run can go ahead, but its answer may be poorer"
    REMARK = "there may be nothing to do about it"


class Advice(NamedTuple):
    weight: Weight
    text: str


def all_advice(tables: Mapping[str, pl.DataFrame], run: Mapping[str, Any]) -> Iterator[Advice]:
    min_count, histories = run["min_count"], run["histories"]
    yield from _on_cases(tables["outcomes"], max(FEW_CASES, min_count), run)
    yield from _on_config(run)
    yield from source_advice(tables["columns"], tables["events"], tables["attrition"], min_count, histories)
    samples = tables["samples"].row(-1, named=True)
    if "admission" in histories and samples["outside"] > SUSPECT_SHARE * samples["samples"]:
        yield Advice(
            Weight.FIX,
            f"{_masked_share(samples, 'outside', samples['samples'], min_count)} of the samples are in no admission. "
            "For them, an arm that reads one admission knows only age, sex and the like. Set history: patient.",
        )
    yield from _on_tokens(tables["tokenizations"], min_count)
    yield from on_labels(tables["outcomes"])
    for (reason,), arms in tables["skipped"].group_by("reason", maintain_order=True):
        yield Advice(Weight.REMARK, f"Skipped, because {reason}: {', '.join(arms['arm'].unique(maintain_order=True))}.")


def _on_cases(outcomes: pl.DataFrame, min_cases: int, run: Mapping[str, Any]) -> Iterator[Advice]:
    def cases(split: str) -> pl.Expr:
        return pl.min_horizontal(f"{name}_{split}_patients" for name in ("eligible", "positive", "negative"))

    experiments = run["experiments"]
    fix = f"{'Raise max_patients' if run['is_pilot'] else 'Use more patients'}, or choose commoner outcomes."
    for split, words, purpose in (("held_out", "held-out", "judge"), ("tuning", "tuning", "choose")):
        enough = set(outcomes.filter(cases("train") > 0, cases(split) >= min_cases)["outcome"])
        if names := [name for name, each in experiments.items() if enough.isdisjoint(each["outcomes"])]:
            text = f"No outcome of {listed(names)} has the {min_cases} {words} cases to {purpose} an arm by. {fix}"
            yield Advice(Weight.BLOCKS if len(names) == len(experiments) else Weight.FIX, text)
    if few := outcomes.filter(pl.col("eligible") > 0, cases("held_out") < min_cases)["outcome"].to_list():
        yield Advice(Weight.REMARK, f"Fewer than {min_cases} held-out cases: {', '.join(few)}.")
    if names := [name for name, each in experiments.items() if each["cohort"] == "icu"]:
        yield Advice(Weight.REMARK, f"These counts are of all samples. Only those in an ICU enter {listed(names)}.")


def _on_config(run: Mapping[str, Any]) -> Iterator[Advice]:
    if names := [name for name, each in run["experiments"].items() if each["seeds"] == 1]:
        text = f"With one seed, no arm of {listed(names)} can get a verdict or be recommended. Set seeds: [42, 43, 44]."
        yield Advice(Weight.LIMITS if len(names) == len(run["experiments"]) else Weight.FIX, text)
    if UNTRAINED not in run["baselines"]:
        yield Advice(Weight.LIMITS, f"An arm is recommended only if it beats {UNTRAINED}. Add that to baselines.")


def on_labels(outcomes: pl.DataFrame) -> Iterator[Advice]:
    for name, note in outcomes.filter(pl.col("eligible") > 0).select("outcome", "note").drop_nulls().rows():
        yield Advice(Weight.REMARK, f"The labels of {name}: {note}.")
    for (note, is_fixable), rows in outcomes.filter(eligible=0).group_by("note", "fix_site", maintain_order=True):
        weight = Weight.FIX if is_fixable else Weight.REMARK
        yield Advice(weight, f"No labels for {', '.join(rows['outcome'])}: {note or 'no sample is eligible'}.")


def _on_tokens(tokenizations: pl.DataFrame, min_count: int) -> Iterator[Advice]:
    for count, total, what, fix in (
        ("unseen_codes", "tokens", "are codes that training never saw", "Check that all splits are coded alike"),
        ("rare_codes", "tokens", "are rare codes, which share their family's token", "More patients would help"),
        ("early_timelines_cut_short", "samples", "are cut short to fit the context", "Raise the size's context"),
    ):
        row = tokenizations.sort(pl.col(count) / pl.col(total)).row(-1, named=True)
        if row[count] > SUSPECT_SHARE * row[total]:
            share = _masked_share(row, count, row[total], min_count)
            yield Advice(Weight.FIX, f"{share} of the {total} {what}, in the worst tokenization. {fix}.")
    for name in tokenizations.filter(codes_merged_away=0)["tokenization"]:
        text = f"{name} renames codes and merges none, so it differs from the native codes by chance alone."
        yield Advice(Weight.REMARK, text)


def source_advice(
    columns: pl.DataFrame,
    events: pl.DataFrame,
    attrition: pl.DataFrame,
    min_count: int = 0,
    histories: Sequence[str] = ("admission",),
) -> Iterator[Advice]:
    """On empty columns, many events left out, and empty splits."""
    for row in columns.filter(pl.col("rows") > 0, filled=0).iter_rows(named=True):
        # The page may have to mask the number of rows.
        rows = "rows" if min_count else f"{row['rows']:,} rows"
        text = f"The column {row['column']} is empty in all {rows} of {row['source']}. Check how it was extracted."
        yield Advice(Weight.FIX, text)
    for history in histories:
        joined = events.filter(stage=STAGE_OF_HISTORY[history])
        where, total = "In whole histories: " * (history == "patient"), int(joined["events"].sum())
        for row in joined.iter_rows(named=True):
            text = f"{where}{_masked_share(row, 'events', total, min_count)} of all events are {row['reason']}."
            # Many events lie outside any admission, and are meant to. One in no family is more often an oversight.
            if row["reason"] in IN_NO_FAMILY and row["events"] > SUSPECT_SHARE * total:
                yield Advice(Weight.FIX, f"{text} `repbench inspect` lists their codes, for the site's families.")
            elif is_left_out(row["reason"]) and row["events"] > LARGE_SHARE * total:
                yield Advice(Weight.FIX, f"{text} If you don't expect that, check the admissions' ids and times.")
    if "admission" in histories:
        for step in attrition.filter(pl.col("step").str.starts_with("Split"), admissions=0)["step"]:
            yield Advice(Weight.FIX, f"{step} has no admission. Check the data's splits.")


def _masked_share(row: Mapping[str, Any], count: str, total: int, min_count: int) -> str:
    """The count's share of the total, or "Some" where a percentage would give a small count away."""
    part = row[count]
    return "Some" if (row.get(f"{count}_patients") or part) < min_count else f"{part / total:.0%}"
