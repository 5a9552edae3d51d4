"""Label each sample for each outcome, and count the labels and what is left out."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import polars as pl

from repbench.cohort import value_checks
from repbench.cohort.concepts import Survey, survey_concepts, with_lengths
from repbench.cohort.follow_up import is_censored, why_not_followed, with_follow_up
from repbench.cohort.label_rules import label_samples, summarize_admissions, summarize_samples, usable_values
from repbench.cohort.samples import IDENTITY
from repbench.config.concepts import Concept
from repbench.config.outcomes import Outcome
from repbench.config.patterns import fits
from repbench.io.schemas import SAMPLE_KEYS
from repbench.sources.exclusions import RowCounts
from repbench.sources.layout import SPLITS

log = logging.getLogger(__name__)

LABEL_SCHEMA = pl.Schema({**SAMPLE_KEYS, "outcome": pl.String(), "value": pl.Float64()})
SPLIT_SUFFIXES = ("", *(f"_{name}" for name in SPLITS))
CENSORED = "their label would look past the end of the data"
NOT_ENDED = "their admission had not ended when the data did, so long stays are missing. A horizon avoids that"
NO_DATA_END = "data_end is not set, so patients who were followed for less than the horizon count as negative"
LEFT_OUT = ("left_out_early", "left_out_unmeasured")
OUTCOME_SUMMARY: dict[str, type[pl.DataType]] = {
    "outcome": pl.String,
    "task": pl.String,
    **{f"{count}{suffix}": pl.Int64 for suffix in SPLIT_SUFFIXES for count in ("eligible", "positive")},
    **dict.fromkeys((*LEFT_OUT, "implausible_values", "values_in_other_units"), pl.Int64),
    "note": pl.String,
}
# With these the summary also counts the patients behind each count of samples.
LABEL_DETAILS = dict.fromkeys(
    (
        "events_outside_stay",
        *(f"{count}{suffix}_patients" for suffix in SPLIT_SUFFIXES for count in ("eligible", "positive", "negative")),
        *(f"{count}_patients" for count in LEFT_OUT),
        "note_patients",  # The fewest behind any count in the note.
    ),
    pl.Int64,
) | {"fix_site": pl.Boolean}


@dataclass(frozen=True)
class LabelSettings:
    """The settings that hold for all outcomes. The first three are those of `protocol`."""

    onset_time: str
    settled_outcomes: str
    ignored_by_labels: Sequence[str]
    data_end: datetime | None = None  # In UTC.


@dataclass(frozen=True)
class LabelTables:
    """A row for each label, and a row of counts for each outcome."""

    labels: pl.DataFrame
    summary: pl.DataFrame


class _Note(NamedTuple):
    text: str | None
    fix_site: bool = False  # Whether the cause is in a concept's values, such as a wrong unit or unclear zeros.


@dataclass(frozen=True)
class _Evidence:
    """All that the data holds of one concept."""

    survey: Survey
    admissions: pl.DataFrame
    samples: dict[float | None, pl.DataFrame]  # By horizon. Only for outcomes that read values.
    unit_problems: list[value_checks.ValueProblem]
    zero_problems: list[value_checks.ValueProblem]


@dataclass(frozen=True)
class Labeller:
    """Applies the rules of outcomes to samples. `shards` are the admissions' events, and are read twice."""

    samples: pl.DataFrame
    stays: pl.DataFrame
    shards: Iterable[pl.DataFrame]
    codes: pl.DataFrame
    outcomes: Mapping[str, Outcome]
    concepts: Mapping[str, Concept]
    settings: LabelSettings

    def tables(self, from_files: Mapping[str, tuple[pl.DataFrame, RowCounts]] | None = None) -> LabelTables:
        """Label every outcome. `from_files` holds what `usable_labels` gave for each that comes from a file."""
        labels, summary = [LABEL_SCHEMA.to_frame()], []
        for name, outcome in self.outcomes.items():
            if outcome.kind == "labels":
                given, left_out = (from_files or {})[name]
                rows = self.samples.join(given, on=IDENTITY, nulls_equal=True).with_columns(early=False)
                note = _Note("; ".join(f"rows {each.reason}: {each.rows:,} left out" for each in left_out.nonzero()))
            else:
                left_out = RowCounts()
                rows, note = self._by_rule(name, left_out)
            labelled = rows.drop_nulls("value").sort("sample_id")
            labels.append(labelled.select(*SAMPLE_KEYS, outcome=pl.lit(name), value="value"))
            ignored = {
                column: sum(each.admissions[column].sum() for each in self._evidence_for(outcome).values())
                for column in ("implausible_values", "values_in_other_units", "events_outside_stay")
            }
            note_patients = min((count.patients or 0 for count in left_out.nonzero()), default=None)
            notes = {"note": note.text or None, "fix_site": note.fix_site, "note_patients": note_patients}
            summary.append({"outcome": name, "task": outcome.task, **_count_labels(rows, outcome), **ignored, **notes})
        return LabelTables(pl.concat(labels), pl.DataFrame(summary, schema=OUTCOME_SUMMARY | LABEL_DETAILS))

    def at_risk(self, outcome: Outcome) -> pl.Series:
        """The ids of the samples that can still have the outcome. That is all of them if a concept is unknown."""
        if not set(outcome.concepts) <= set(self.concepts):
            return self._samples_of(outcome)["sample_id"]
        return self._apply(outcome).filter("at_risk")["sample_id"]

    def _by_rule(self, name: str, left_out: RowCounts) -> tuple[pl.DataFrame, _Note]:
        """The outcome's samples with their `value` and whether they were settled `early`, and a note."""
        outcome = self.outcomes[name]
        samples, used = self._samples_of(outcome), self._evidence_for(outcome)
        note = _why_unlabelled(outcome, used, samples) or _Note(why_not_followed(outcome, self.stays))
        if note.text:
            log.info("No labels for %s: %s", name, note.text)
            return samples.with_columns(value=pl.lit(None, pl.Float64), early=False), note
        rows = _without_value_problems(self._apply(outcome), outcome, used, left_out)
        censored = is_censored(outcome, self.settings.data_end)
        is_bounded = outcome.has_fixed_end or not self.settings.data_end
        left_out.add_rows("samples", CENSORED if is_bounded else NOT_ENDED, rows.filter(censored, ~pl.col("early")))
        rows = rows.with_columns(value=pl.when(~censored, ~pl.col("early")).then("value"))
        notes = [f"{each.rows:,} left out of the {each.unit}, as {each.reason}" for each in left_out.nonzero()]
        if outcome.looks_past_discharge and not self.settings.data_end:
            notes.append(NO_DATA_END)
        return rows, _Note("; ".join(notes))

    def _apply(self, outcome: Outcome) -> pl.DataFrame:
        samples, summaries = self._samples_of(outcome), {}
        for concept, evidence in self._evidence_for(outcome).items():
            summary = samples.select("sample_id", "admission_id").join(evidence.admissions, on="admission_id")
            if outcome.reads_values:
                summary = summary.join(evidence.samples[outcome.horizon_hours], on="sample_id")
            summaries[concept] = summary
        return label_samples(outcome, samples, summaries, self.settings.settled_outcomes == "label")

    def _samples_of(self, outcome: Outcome) -> pl.DataFrame:
        return self._followed.filter("at_discharge") if outcome.is_at_discharge else self._at_hours

    def _evidence_for(self, outcome: Outcome) -> dict[str, _Evidence]:
        return {concept: self._evidence[concept] for concept in outcome.concepts if concept in self._evidence}

    @cached_property
    def _followed(self) -> pl.DataFrame:
        return with_follow_up(self.samples, self.stays)

    @cached_property
    def _at_hours(self) -> pl.DataFrame:
        return self._followed.drop_nulls("hours")

    @cached_property
    def _evidence(self) -> dict[str, _Evidence]:
        """Survey and summarize each concept. That takes two passes: what a 0 or a -1 means shows only in all values."""
        outcomes, admissions = self.outcomes.values(), self._at_hours.unique("admission_id")
        needed = {name for outcome in outcomes for name in outcome.concepts}
        with_onsets = {name for outcome in outcomes for name in outcome.between or ()}
        horizons = {(name, each.horizon_hours) for each in outcomes if each.reads_values for name in each.concepts}
        ignored = [code for code in self.codes["code"] if fits(code, self.settings.ignored_by_labels)]
        codes = self.codes.with_columns(role=pl.when(~pl.col("code").is_in(ignored)).then("role"))
        concepts = {name: concept for name, concept in self.concepts.items() if name in needed}
        surveys, lengths = survey_concepts(self.shards, admissions, codes, concepts), with_lengths(admissions)
        by_admission, by_sample = defaultdict(list), defaultdict(list)
        for events in self.shards:
            for name, survey in surveys.items():
                rows = usable_values(survey.codes.rows(events, lengths), survey, self.settings.onset_time == "stored")
                by_admission[name].append(summarize_admissions(rows, name in with_onsets))
                for hours in (hours for concept, hours in horizons if concept == name):
                    by_sample[name, hours].append(summarize_samples(rows, self._at_hours, hours))
        return {
            name: _Evidence(
                survey,
                pl.concat(by_admission[name]),
                {hours: pl.concat(parts) for (concept, hours), parts in by_sample.items() if concept == name},
                value_checks.unit_problems(name, survey),
                value_checks.zero_problems(name, survey),
            )
            for name, survey in surveys.items()
        }


def _value_problems(outcome: Outcome, evidence: _Evidence) -> list[value_checks.ValueProblem]:
    if outcome.reads_values:
        return evidence.unit_problems
    return evidence.zero_problems if outcome.kind == "onset" else []


def _why_unlabelled(outcome: Outcome, used: Mapping[str, _Evidence], samples: pl.DataFrame) -> _Note | None:
    """Why the data can't label this outcome. Without this, an onset that is never recorded would read as negative."""
    if samples.is_empty():
        return _Note("the data has no admission that lasts until its prediction time")
    if outcome.kind == "death" and not outcome.anywhere and not samples["died"].any():
        return _Note("the cohort records no death, by the site's death or died_at_discharge patterns")
    for concept in outcome.concepts:
        if not (evidence := used.get(concept)):
            return _Note(f"the site has no concept {concept}")
        if not evidence.admissions["began"].count():
            return _Note(f"no event in the cohort matches the concept {concept}")
        if (samples["record_hours"] <= samples["hours"]).fill_null(False).all():
            return _Note("the records end at the prediction time, so nothing later is known. Lower observation_hours")
        for problem in _value_problems(outcome, evidence):
            is_widespread = problem.admission_ids.n_unique() > value_checks.SUSPECT_SHARE * len(evidence.admissions)
            if is_widespread and not problem.is_isolated:
                return _Note(problem.cause, fix_site=True)
        if outcome.reads_values and not evidence.admissions["values"].sum():
            return _Note(f"the concept {concept} has no plausible value in a unit that the site lists", fix_site=True)
    misplaced = (value_checks.misplaced_threshold(each, used[each.concept].survey) for each in outcome.conditions)
    return next((_Note(cause, fix_site=True) for cause in misplaced if cause), None)


def _without_value_problems(
    rows: pl.DataFrame, outcome: Outcome, used: Mapping[str, _Evidence], counts: RowCounts
) -> pl.DataFrame:
    """Give no label to the admissions with a suspect value, since their other values could miss the extreme."""
    is_suspect = pl.lit(False)
    for problem in (problem for evidence in used.values() for problem in _value_problems(outcome, evidence)):
        is_affected = pl.col("admission_id").is_in(problem.admission_ids.implode())
        counts.add_rows("admissions", problem.cause, rows.filter(is_affected, ~is_suspect).unique("admission_id"))
        is_suspect |= is_affected
    return rows.with_columns(value=pl.when(~is_suspect).then("value"), early=pl.col("early") & ~is_suspect)


def _count_labels(rows: pl.DataFrame, outcome: Outcome) -> dict[str, int]:
    """The samples and the patients that are eligible, positive, negative or left out, in all and by split."""
    value = pl.col("value")
    tests = {"left_out_early": pl.col("early"), "left_out_unmeasured": value.is_null() & ~pl.col("early")}
    classes = {"positive": value == 1, "negative": value == 0} if outcome.task == "binary" else {}
    for suffix in SPLIT_SUFFIXES:
        in_split = pl.col("split") == suffix.removeprefix("_") if suffix else pl.lit(True)
        tests |= {name + suffix: test & in_split for name, test in {"eligible": value.is_not_null(), **classes}.items()}
    patients = {f"{name}_patients": pl.col("subject_id").filter(test).n_unique() for name, test in tests.items()}
    return rows.select(**{name: test.sum() for name, test in tests.items()}, **patients).row(0, named=True)
