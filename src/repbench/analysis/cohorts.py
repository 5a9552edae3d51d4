"""Who and what is in each cohort: the paper's Tables 4, 5 and 7."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from repbench.analysis.tables import table_of
from repbench.cohort.admissions import in_cohort
from repbench.sources.layout import SPLITS

SOURCE, TOTAL = "source", "total"


def splits_table(admissions: pl.DataFrame, attrition: pl.DataFrame, cohorts: Iterable[str]) -> pl.DataFrame:
    """The first row is the data before any admission was left out."""
    rows = [{"cohort": SOURCE, "split": TOTAL, **attrition.select("admissions", "patients").row(0, named=True)}]
    for cohort in cohorts:
        own = in_cohort(admissions, cohort)
        for split, part in {TOTAL: own, **{name: own.filter(split=name) for name in SPLITS}}.items():
            patients = part["subject_id"].n_unique()
            rows.append({"cohort": cohort, "split": split, "admissions": len(part), "patients": patients})
    return table_of("cohort_splits", rows)


def events_by_family(shards: Iterable[pl.DataFrame], codes: pl.DataFrame) -> pl.DataFrame:
    ranged = pl.col("low").is_not_null() & pl.col("high").is_not_null()
    counted = pl.concat(
        events.group_by("code").agg(events=pl.len().cast(pl.Int64), ranged=ranged.sum().cast(pl.Int64))
        for events in shards
    )
    by_code = counted.group_by("code").sum()
    families = by_code.with_columns(family=codes["family"].gather(by_code["code"])).drop_nulls("family")
    summary = families.group_by("family").agg(
        pl.col("events").sum(),
        codes=pl.len(),
        codes_with_range=(pl.col("ranged") > 0).sum(),
        events_with_range=pl.col("ranged").sum(),
    )
    return table_of("cohort_events", summary.sort("family").to_dicts())


def outcome_tables(
    admissions: pl.DataFrame, labels: pl.DataFrame, outcomes_of: Mapping[str, Sequence[str]], tasks: Mapping[str, str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The held-out counts of each cohort's binary outcomes, and the summaries of its regression outcomes."""
    counts, summaries = [], []
    for cohort, outcomes in outcomes_of.items():
        held_out = labels.join(in_cohort(admissions, cohort).filter(split="held_out"), on="admission_id", how="semi")
        for outcome in outcomes:
            values = held_out.filter(outcome=outcome)["value"].sort()
            row = {"cohort": cohort, "outcome": outcome, "eligible": len(values)}
            if tasks[outcome] == "binary":
                counts.append(row | {"positive": int(values.sum()), "negative": len(values) - int(values.sum())})
            else:
                summaries.append({**row, "mean": values.mean(), "sd": values.std()})
    return table_of("outcome_counts", counts), table_of("outcome_summaries", summaries)
