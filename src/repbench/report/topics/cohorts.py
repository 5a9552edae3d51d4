"""Who and what is in each cohort: the paper's Tables 4, 5 and 7."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from repbench.cohort.admissions import in_cohort
from repbench.io.schemas import by_outcome
from repbench.report.table_files import table_of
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


def events_by_family(shards: Iterable[pl.DataFrame], codes: pl.DataFrame, admissions: pl.DataFrame) -> pl.DataFrame:
    ranged, patient = pl.col("low").is_not_null() & pl.col("high").is_not_null(), pl.col("subject_id")
    counted, patients = [], []
    for events in shards:
        counted.append(events.group_by("code").agg(events=pl.len().cast(pl.Int64), ranged=ranged.sum().cast(pl.Int64)))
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
    by_code = pl.concat(counted).group_by("code").sum()
    families = by_code.with_columns(family=codes["family"].gather(by_code["code"])).drop_nulls("family")
    summary = families.group_by("family").agg(
        pl.col("events").sum(),
        codes=pl.len(),
        codes_with_range=(pl.col("ranged") > 0).sum(),
        events_with_range=pl.col("ranged").sum(),
    )
    summary = summary.join(pl.concat(patients).group_by("family").sum(), on="family")
    return table_of("cohort_events", summary.sort("family").to_dicts())


def outcome_tables(
    admissions: pl.DataFrame, labels: pl.DataFrame, outcomes_of: Mapping[str, Sequence[str]], tasks: Mapping[str, str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The held-out counts of each cohort's binary outcomes, and the summaries of its regression outcomes."""
    counts, summaries = [], []
    for cohort, outcomes in outcomes_of.items():
        held_out = in_cohort(admissions, cohort).filter(split="held_out").select("admission_id", "subject_id")
        labels_of = by_outcome(labels.select("admission_id", "outcome", "value").join(held_out, on="admission_id"))
        for outcome in outcomes:
            own = labels_of[outcome]
            row = {"cohort": cohort, "outcome": outcome, **_sizes("eligible", own)}
            if tasks[outcome] == "binary":
                counts.append(row | _sizes("positive", own.filter(value=1)) | _sizes("negative", own.filter(value=0)))
            else:
                values = own["value"].sort()
                summaries.append({**row, "mean": values.mean(), "sd": values.std()})
    return table_of("outcome_counts", counts), table_of("outcome_summaries", summaries)


def _sizes(name: str, rows: pl.DataFrame) -> dict[str, int]:
    return {name: len(rows), f"{name}_patients": rows["subject_id"].n_unique()}


def patients_of(admission_ids: NDArray[np.int64], admissions: pl.DataFrame) -> NDArray[np.int64]:
    ids = pl.Series(admission_ids, dtype=pl.Int64)
    return ids.replace_strict(admissions["admission_id"], admissions["subject_id"]).to_numpy()
