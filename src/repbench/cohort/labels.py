"""Label each admission for each outcome, and count the labels and what is left out."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from repbench.cohort import value_checks
from repbench.cohort.concepts import Survey, survey_concepts, with_lengths
from repbench.cohort.events import microseconds
from repbench.cohort.label_rules import label_admissions, summarize_concept
from repbench.config.concepts import Concept
from repbench.config.outcomes import Outcome
from repbench.config.patterns import fits
from repbench.sources.exclusions import RowCounts
from repbench.sources.layout import SPLITS

log = logging.getLogger(__name__)

LABEL_SCHEMA = pl.Schema({"admission_id": pl.Int64, "outcome": pl.String, "value": pl.Float64})
SPLIT_SUFFIXES = ("", *(f"_{name}" for name in SPLITS))
LEFT_OUT = ("left_out_early", "left_out_unmeasured")
OUTCOME_SUMMARY: dict[str, type[pl.DataType]] = {
    "outcome": pl.String,
    "task": pl.String,
    **{f"{count}{suffix}": pl.Int64 for suffix in SPLIT_SUFFIXES for count in ("eligible", "positive")},
    **dict.fromkeys((*LEFT_OUT, "implausible_values", "values_in_other_units"), pl.Int64),
    "note": pl.String,
}
# With these the summary also counts the patients behind each count of admissions.
LABEL_DETAILS = dict.fromkeys(
    (
        "events_outside_stay",
        *(f"{count}{suffix}_patients" for suffix in SPLIT_SUFFIXES for count in ("eligible", "positive", "negative")),
        *(f"{count}_patients" for count in LEFT_OUT),
        "note_patients",  # The fewest behind any count in the note.
    ),
    pl.Int64,
)


@dataclass(frozen=True)
class LabelSettings:
    """The settings that hold for all outcomes. The last three are those of `protocol`."""

    observation_hours: float
    onset_time: str
    settled_outcomes: str
    ignored_by_labels: Sequence[str]


@dataclass(frozen=True)
class LabelTables:
    """A row for each label, and a row of counts for each outcome."""

    labels: pl.DataFrame
    summary: pl.DataFrame


@dataclass(frozen=True)
class _Evidence:
    """All that the data holds of one concept."""

    survey: Survey
    summary: pl.DataFrame
    unit_problems: list[value_checks.ValueProblem]
    zero_problems: list[value_checks.ValueProblem]


def label_cohort(
    admissions: pl.DataFrame,
    read_shards: Callable[[], Iterable[pl.DataFrame]],
    codes: pl.DataFrame,
    outcomes: Mapping[str, Outcome],
    concepts: Mapping[str, Concept],
    labelling: LabelSettings,
    from_files: Mapping[str, tuple[pl.DataFrame, RowCounts]] | None = None,
) -> LabelTables:
    """Label every outcome. `from_files` holds what `match_labels` gave for each outcome that comes from a file."""
    evidence = _gather_evidence(admissions, read_shards, codes, outcomes, concepts, labelling)
    prediction_time, keep_settled = microseconds(labelling.observation_hours), labelling.settled_outcomes == "label"
    labels, summary = [LABEL_SCHEMA.to_frame()], []
    for name, outcome in outcomes.items():
        used = {concept: evidence[concept] for concept in outcome.concepts if concept in evidence}
        left_out = RowCounts()
        if note := _why_unlabelled(outcome, used, admissions, labelling.observation_hours):
            log.warning("No labels for %s: %s", name, note)
            rows = admissions.select("admission_id", value=pl.lit(None, pl.Float64), early=False)
        elif outcome.kind == "labels":
            given, left_out = (from_files or {})[name]
            rows = given.with_columns(early=False)
            note = "; ".join(f"rows {each.reason}: {each.rows:,} left out" for each in left_out.nonzero())
        else:
            summaries = {concept: each.summary for concept, each in used.items()}
            rows = label_admissions(outcome, admissions, summaries, prediction_time, keep_settled)
            rows = _without_value_problems(rows, admissions, outcome, used, left_out)
            note = "; ".join(f"{c.rows:,} left out of the admissions, as {c.reason}" for c in left_out.nonzero())
        rows = admissions.select("admission_id", "subject_id", "split").join(rows, on="admission_id", how="left")
        rows = rows.with_columns(pl.col("early").fill_null(False), value=pl.when(~pl.col("early")).then("value"))
        labels.append(
            rows.select("admission_id", outcome=pl.lit(name), value="value").drop_nulls().sort("admission_id")
        )
        ignored = {
            column: sum(each.summary[column].sum() for each in used.values())
            for column in ("implausible_values", "values_in_other_units", "events_outside_stay")
        }
        note_patients = min((count.patients or 0 for count in left_out.nonzero()), default=None)
        notes = {"note": note or None, "note_patients": note_patients}
        summary.append({"outcome": name, "task": outcome.task, **_count_labels(rows, outcome), **ignored, **notes})
    return LabelTables(pl.concat(labels), pl.DataFrame(summary, schema=OUTCOME_SUMMARY | LABEL_DETAILS))


def _gather_evidence(
    admissions: pl.DataFrame,
    read_shards: Callable[[], Iterable[pl.DataFrame]],
    codes: pl.DataFrame,
    outcomes: Mapping[str, Outcome],
    concepts: Mapping[str, Concept],
    labelling: LabelSettings,
) -> dict[str, _Evidence]:
    """Survey and summarize each concept. That takes two passes: what a 0 or a -1 means shows only in all values."""
    needed = {name for outcome in outcomes.values() for name in outcome.concepts}
    with_onsets = {name for outcome in outcomes.values() for name in outcome.between or ()}
    ignored = [code for code in codes["code"] if fits(code, labelling.ignored_by_labels)]
    codes = codes.with_columns(role=pl.when(~pl.col("code").is_in(ignored)).then("role"))
    surveys = survey_concepts(read_shards(), admissions, codes, {n: c for n, c in concepts.items() if n in needed})
    prediction_time, lengths = microseconds(labelling.observation_hours), with_lengths(admissions)
    parts: dict[str, list[pl.DataFrame]] = {name: [] for name in surveys}
    for events in read_shards():
        for name, survey in surveys.items():
            rows = survey.codes.rows(events, lengths)
            parts[name].append(
                summarize_concept(rows, survey, prediction_time, labelling.onset_time == "stored", name in with_onsets)
            )
    return {
        name: _Evidence(
            survey,
            pl.concat(parts[name]),
            value_checks.unit_problems(name, survey),
            value_checks.zero_problems(name, survey),
        )
        for name, survey in surveys.items()
    }


def _value_problems(outcome: Outcome, evidence: _Evidence) -> list[value_checks.ValueProblem]:
    if outcome.reads_values:
        return evidence.unit_problems
    return evidence.zero_problems if outcome.kind == "onset" else []


def _why_unlabelled(
    outcome: Outcome, used: Mapping[str, _Evidence], admissions: pl.DataFrame, observation_hours: float
) -> str | None:
    """Why the data can't label this outcome. Without this, an onset that is never recorded would read as negative."""
    if outcome.kind == "death" and not admissions["died"].any():
        return "the cohort records no death, by the site's death or died_at_discharge patterns"
    for concept in outcome.concepts:
        if not (evidence := used.get(concept)):
            return f"the site has no concept {concept}"
        if not evidence.summary["began"].count():
            return f"no event in the cohort matches the concept {concept}"
        if (admissions["record_hours"] <= observation_hours).any():
            return "the records end at the prediction time, so nothing later is known. Lower observation_hours"
        for problem in _value_problems(outcome, evidence):
            is_widespread = problem.admission_ids.n_unique() > value_checks.SUSPECT_SHARE * len(evidence.summary)
            if is_widespread and not problem.is_isolated:
                return problem.cause
        if outcome.reads_values and not evidence.summary.select(pl.coalesce("early_max", "late_max").count()).item():
            return f"the concept {concept} has no plausible value in a unit that the site lists"
    misplaced = (value_checks.misplaced_threshold(each, used[each.concept].survey) for each in outcome.conditions)
    return next(filter(None, misplaced), None)


def _without_value_problems(
    rows: pl.DataFrame, admissions: pl.DataFrame, outcome: Outcome, used: Mapping[str, _Evidence], counts: RowCounts
) -> pl.DataFrame:
    """Leave out the admissions with a suspect value, since a label from their other values could miss the extreme."""
    for problem in (problem for evidence in used.values() for problem in _value_problems(outcome, evidence)):
        is_affected = pl.col("admission_id").is_in(problem.admission_ids.implode())
        affected = admissions.join(rows.filter(is_affected), on="admission_id", how="semi")
        counts.add_rows("admissions", problem.cause, affected)
        rows = rows.remove(is_affected)
    return rows


def _count_labels(rows: pl.DataFrame, outcome: Outcome) -> dict[str, int]:
    """The admissions and the patients that are eligible, positive, negative or left out, in all and by split."""
    value = pl.col("value")
    tests = {"left_out_early": pl.col("early"), "left_out_unmeasured": value.is_null() & ~pl.col("early")}
    classes = {"positive": value == 1, "negative": value == 0} if outcome.task == "binary" else {}
    for suffix in SPLIT_SUFFIXES:
        in_split = pl.col("split") == suffix.removeprefix("_") if suffix else pl.lit(True)
        tests |= {name + suffix: test & in_split for name, test in {"eligible": value.is_not_null(), **classes}.items()}
    patients = {f"{name}_patients": pl.col("subject_id").filter(test).n_unique() for name, test in tests.items()}
    return rows.select(**{name: test.sum() for name, test in tests.items()}, **patients).row(0, named=True)
