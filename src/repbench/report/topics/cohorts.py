"""`cohort_splits`, `cohort_events`, `outcome_counts` and `outcome_summaries`. The paper's Tables 4, 5 and 7."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from repbench.cohort.admissions import in_cohort
from repbench.evaluation.tables import build_table, columns
from repbench.io.frames import read_frame, read_table
from repbench.io.schemas import by_outcome
from repbench.report.masking import MASKED, CellSuppression, Count, masked_part
from repbench.report.printing import PrintedTable
from repbench.report.scope import SAMPLES, Scope
from repbench.report.topic import DATA_AND_MODELS, Job, Table, Tables, Topic
from repbench.report.view import View
from repbench.report.wording import integer, number
from repbench.sources.layout import SPLITS

SPLIT_COLUMNS = columns(pl.String, "cohort split") | columns(pl.Int64, "admissions patients samples")
EVENT_COLUMNS = (
    columns(pl.String, "family")
    | columns(pl.Int64, "codes events codes_with_range events_with_range")
    | columns(pl.Int64, "patients patients_with_range patients_without_range")
)
COUNT_COLUMNS = (
    columns(pl.String, "cohort outcome")
    | columns(pl.Int64, "eligible positive negative")
    | columns(pl.Int64, "eligible_patients positive_patients negative_patients")
)
SUMMARY_COLUMNS = (
    columns(pl.String, "cohort outcome")
    | columns(pl.Int64, "eligible")
    | columns(pl.Float64, "mean sd")
    | columns(pl.Int64, "eligible_patients")
)
SOURCE, TOTAL = "source", "total"
COHORT_TITLES = {"all": "All admissions", "icu": "ICU admissions", SOURCE: "In the data"}
Key = tuple[str, str]  # A cohort, and a split or an outcome.


def outcomes_by_cohort(scope: Scope) -> dict[str, list[str]]:
    """The outcomes that the run's experiments predict in each cohort."""
    settings = scope.settings
    wanted: dict[str, set[str]] = {}
    for experiment, arms in scope.experiments.items():
        wanted.setdefault(settings.arms[arms[0]].cohort, set()).update(settings.outcomes_of(experiment))
    return {cohort: [name for name in settings.outcomes if name in wanted[cohort]] for cohort in sorted(wanted)}


def compute_tables(
    samples: Path,
    attrition: Path,
    codes: Path,
    labels: Path,
    events: list[Path],
    outcomes: dict[str, list[str]],
    tasks: dict[str, str],
) -> Tables:
    cohort, shards = read_frame(samples, "samples"), (read_frame(path, "events") for path in events)
    counts, summaries = outcome_tables(cohort, read_frame(labels, "labels"), outcomes, tasks)
    return {
        "cohort_splits": splits_table(cohort, read_table(attrition), outcomes),
        "cohort_events": events_by_family(shards, read_frame(codes, "codes"), cohort.unique("admission_id")),
        "outcome_counts": counts,
        "outcome_summaries": summaries,
    }


def splits_table(samples: pl.DataFrame, attrition: pl.DataFrame, cohorts: Iterable[str]) -> pl.DataFrame:
    """The samples of each cohort and split, with their admissions and patients. The first row is of all admissions."""
    rows = [{"cohort": SOURCE, "split": TOTAL, **attrition.select("admissions", "patients").row(0, named=True)}]
    admissions = pl.col("admission_id").drop_nulls().n_unique()
    sizes = {"admissions": admissions, "patients": pl.n_unique("subject_id"), "samples": pl.len()}
    for cohort in cohorts:
        members = in_cohort(samples, cohort)
        for split, part in {TOTAL: members, **{name: members.filter(split=name) for name in SPLITS}}.items():
            rows.append({"cohort": cohort, "split": split, **part.select(**sizes).row(0, named=True)})
    return build_table(SPLIT_COLUMNS, rows)


def events_by_family(shards: Iterable[pl.DataFrame], codes: pl.DataFrame, admissions: pl.DataFrame) -> pl.DataFrame:
    """Count each family's codes, events and patients, in all and with a reference range."""
    ranged, patient = pl.col("low").is_not_null() & pl.col("high").is_not_null(), pl.col("subject_id")
    per_code, patients = [], []
    for shard in shards:
        events = shard.filter(pl.col("admission_id").is_in(admissions["admission_id"].implode()))
        per_code.append(events.group_by("code").agg(events=pl.len().cast(pl.Int64), ranged=ranged.sum().cast(pl.Int64)))
        kinds = events.select("admission_id", family=pl.lit(codes["family"]).gather("code"), ranged=ranged).unique()
        # A patient is in one shard, so the shards' counts add up.
        patients.append(
            kinds.join(admissions.select("admission_id", patient), on="admission_id")
            .group_by("family")
            .agg(
                patients=patient.n_unique(),
                patients_with_range=patient.filter("ranged").n_unique(),
                patients_without_range=patient.filter(~pl.col("ranged")).n_unique(),
            )
        )
    by_code = pl.concat(per_code).group_by("code").sum()
    families = by_code.with_columns(family=codes["family"].gather(by_code["code"])).drop_nulls("family")
    summary = families.group_by("family").agg(
        pl.col("events").sum(),
        codes=pl.len(),
        codes_with_range=(pl.col("ranged") > 0).sum(),
        events_with_range=pl.col("ranged").sum(),
    )
    summary = summary.join(pl.concat(patients).group_by("family").sum(), on="family")
    return build_table(EVENT_COLUMNS, summary.sort("family").to_dicts())


def outcome_tables(
    samples: pl.DataFrame, labels: pl.DataFrame, outcomes_of: Mapping[str, Sequence[str]], tasks: Mapping[str, str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The held-out counts of each cohort's binary outcomes, and the summaries of its regression outcomes."""
    counts, summaries = [], []
    for cohort, outcomes in outcomes_of.items():
        held_out = in_cohort(samples, cohort).filter(split="held_out")
        labels_of = by_outcome(labels.join(held_out, on="sample_id", how="semi"))
        for outcome in outcomes:
            rows = labels_of[outcome]
            row = {"cohort": cohort, "outcome": outcome, **_sizes("eligible", rows)}
            if tasks[outcome] == "binary":
                counts.append(row | _sizes("positive", rows.filter(value=1)) | _sizes("negative", rows.filter(value=0)))
            else:
                values = rows["value"].sort()
                summaries.append({**row, "mean": values.mean(), "sd": values.std()})
    return build_table(COUNT_COLUMNS, counts), build_table(SUMMARY_COLUMNS, summaries)


def _sizes(name: str, rows: pl.DataFrame) -> dict[str, int]:
    return {name: len(rows), f"{name}_patients": rows["subject_id"].n_unique()}


class CohortCounts(NamedTuple):
    """The counts of three tables. They are masked together, so that none follows from another table."""

    admissions: dict[Key, Count]
    patients: dict[Key, Count]
    samples: dict[Key, Count]
    eligible: dict[Key, Count]
    positive: dict[Key, Count]
    negative: dict[Key, Count]


def masked_counts(tables: Tables, min_count: int) -> CohortCounts:
    suppression = CellSuppression(min_count)

    def counts_of(column: str, patients: str, *names: str) -> dict[Key, Count]:
        return {
            (row["cohort"], row.get("split") or row["outcome"]): suppression.count(row[column], row[patients])
            for name in names
            for row in tables[name].drop_nulls(column).to_dicts()
        }

    counts = CohortCounts(
        admissions=counts_of("admissions", "patients", "cohort_splits"),
        patients=counts_of("patients", "patients", "cohort_splits"),
        samples=counts_of("samples", "patients", "cohort_splits"),
        eligible=counts_of("eligible", "eligible_patients", "outcome_counts", "outcome_summaries"),
        positive=counts_of("positive", "positive_patients", "outcome_counts"),
        negative=counts_of("negative", "negative_patients", "outcome_counts"),
    )
    for column_counts in (counts.admissions, counts.patients, counts.samples):
        for cohort in dict.fromkeys(cohort for cohort, _ in column_counts if cohort != SOURCE):
            splits = [column_counts[key] for key in column_counts if key[0] == cohort and key[1] != TOTAL]
            suppression.adds_up([column_counts[cohort, TOTAL]], splits)
    for key, admissions in counts.admissions.items():
        suppression.adds_up([admissions], [counts.patients[key]])
    for key, samples in counts.samples.items():
        suppression.adds_up([samples], [counts.admissions[key]])
        suppression.adds_up([samples], [counts.patients[key]])
    for key, eligible in counts.eligible.items():
        suppression.remainder(counts.samples[key[0], "held_out"], eligible, secret=False)
        if key in counts.positive:
            suppression.adds_up([eligible], [counts.positive[key], counts.negative[key]])
    # The ICU cohort is part of the full one. Where it is all of it, the two print one number twice.
    for column_counts in counts:
        for (cohort, name), count in column_counts.items():
            if cohort == "icu" and (total := column_counts.get(("all", name))):
                outside = _patients_outside(total, count)
                suppression.remainder(total, count, secret=column_counts is counts.positive, patients=outside)
            elif (cohort, name) == ("all", TOTAL) and (SOURCE, TOTAL) in column_counts:
                suppression.remainder(column_counts[SOURCE, TOTAL], count, secret=False)
    suppression.suppress()
    # A calibration plot shows about what share is positive, and with either class that gives the eligible count.
    for key, positive in counts.positive.items():
        if counts.eligible[key].is_hidden:
            for count in (positive, counts.negative[key]):
                count.is_hidden = count.value > 0
    return counts


def _patients_outside(total: Count, part: Count) -> int:
    """The fewest patients that the rest of the total can belong to. A patient can be in both the part and the rest."""
    if total.value == part.value:
        return 0
    return max(1, (total.patients or total.value) - (part.patients or part.value))


def print_splits(tables: Tables, view: View) -> PrintedTable:
    counts = masked_counts(tables, view.min_count)
    samples = {} if _one_sample_each(counts) else counts.samples
    rows = [
        [COHORT_TITLES[key[0]], key[1], str(admissions), str(counts.patients[key]), str(samples.get(key, ""))]
        for key, admissions in counts.admissions.items()
        if admissions.value or key[0] != SOURCE
    ]
    caption = f"The admissions and patients that have a sample. {view.masking_note}"
    return PrintedTable("Cohorts and splits", caption, ["Cohort", "Split", "Admissions", "Patients", "Samples"], rows)


def _one_sample_each(counts: CohortCounts) -> bool:
    return all(count.value == counts.admissions[key].value for key, count in counts.samples.items())


def print_events(table: pl.DataFrame, view: View) -> PrintedTable:
    rows = [
        [family, integer(codes), integer(ranged_codes), *masked_part(ranged, events, view.min_count, patients)]
        for family, codes, events, ranged_codes, ranged, *patients in table.rows()
    ]
    headings = ["Family", "Codes", "Codes with a range", "Events", "Events with a range", "Share"]
    caption = f"A range is a reference range in the data. {view.masking_note}"
    return PrintedTable("Events of the cohort", caption, headings, rows)


def print_counts(tables: Tables, view: View) -> PrintedTable:
    counts, rows = masked_counts(tables, view.min_count), []
    for key, positive in counts.positive.items():
        cells = (counts.eligible[key], positive, counts.negative[key], positive.share_of(counts.eligible[key]))
        rows.append([view.outcome(key[1]), COHORT_TITLES[key[0]], *map(str, cells)])
    headings = ["Outcome", "Cohort", "Eligible", "Positive", "Negative", "Prevalence"]
    return PrintedTable("Binary outcomes in the held-out split", f"Samples. {view.masking_note}", headings, rows)


def print_summaries(tables: Tables, view: View) -> PrintedTable:
    counts, rows = masked_counts(tables, view.min_count), []
    for cohort, outcome, *moments in tables["outcome_summaries"].select("cohort", "outcome", "mean", "sd").rows():
        eligible = counts.eligible[cohort, outcome]
        # With the whole cohort's mean, the ICU's would give the mean of the few patients that it lacks.
        outside = _patients_outside(counts.eligible.get(("all", outcome), eligible), eligible)
        shown = (MASKED if eligible.is_small or 0 < outside < view.min_count else number(m) for m in moments)
        rows.append([view.outcome(outcome), COHORT_TITLES[cohort], str(eligible), *shown])
    caption = f"In the units of the outcome definitions. {view.masking_note}"
    headings = ["Outcome", "Cohort", "Eligible", "Mean", "Standard deviation"]
    return PrintedTable("Regression outcomes in the held-out split", caption, headings, rows)


def cohort_sizes(tables: Tables, view: View) -> str:
    """A sentence on the size of each cohort."""
    counts = masked_counts(tables, view.min_count)
    titles = COHORT_TITLES if _one_sample_each(counts) else {"all": "Samples", "icu": "Samples of the ICU cohort"}
    return " ".join(
        f"{titles[cohort]}: {samples}, of {counts.patients[cohort, split]} patients."
        for (cohort, split), samples in counts.samples.items()
        if split == TOTAL
    )


TOPIC = Topic(
    title="The cohorts",
    tables={
        "cohort_splits": Table(SPLIT_COLUMNS, joint_printer=print_splits),
        "cohort_events": Table(EVENT_COLUMNS, print_events),
        "outcome_counts": Table(COUNT_COLUMNS, joint_printer=print_counts),
        "outcome_summaries": Table(SUMMARY_COLUMNS, joint_printer=print_summaries),
    },
    job=Job(
        compute_tables,
        inputs=lambda scope: {
            "samples": SAMPLES,
            "attrition": scope.table("attrition"),
            "codes": "results/cohort/codes.parquet",
            "labels": "results/cohort/labels.parquet",
            "events": [f"results/cohort/events/{shard}.parquet" for shard in scope.shards],
        },
        params=lambda scope: {"outcomes": outcomes_by_cohort(scope), "tasks": scope.tasks},
        size="scan",
    ),
    section=DATA_AND_MODELS,
)
