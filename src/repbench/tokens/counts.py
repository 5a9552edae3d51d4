"""Count the training split's codes, values and reference ranges. Every tokenizer is fitted from these alone."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import polars as pl

from repbench.cohort.admissions import in_cohort
from repbench.config.patterns import RESULT_MARK, without_result
from repbench.io.files import atomic_write
from repbench.io.frames import read_frame, write_frame
from repbench.sources.layout import TRAIN

COUNTED_COLUMNS = ("code", "value", "low", "high")
GROUPS = {"codes": ["code"], "values": ["code", "value"], "ranges": ["code", "low", "high"]}


@dataclass(frozen=True)
class TrainingCounts:
    """How often each code, value and reference range occurs in one cohort's training split."""

    codes: pl.DataFrame  # code, count, role, family, patients, patients_with_values
    values: pl.DataFrame  # code, value, count
    ranges: pl.DataFrame  # code, low, high, count
    # code, has_value, subject_id. Only the first few, which tell whether several codes together have enough patients.
    patients: pl.DataFrame

    def without_results(self, is_dropped: pl.Expr) -> "TrainingCounts":
        """The counts if the text results of these rows of `codes` were not told apart from their plain codes."""
        dropped = self.codes.filter(is_dropped, pl.col("code").str.contains(RESULT_MARK, literal=True))["code"]
        if dropped.is_empty():
            return self
        plain = pl.col("code").replace({code: without_result(code) for code in dropped})
        patients = self.patients.with_columns(plain).unique().sort(pl.all())
        codes = self.codes.group_by(plain, "role", "family").agg(
            pl.sum("count"), pl.max("patients", "patients_with_values")
        )
        # One patient may have several results, so their numbers can't be added.
        listed = patients.group_by("code").agg(listed=pl.n_unique("subject_id"))
        codes = codes.join(listed, on="code").with_columns(patients=pl.max_horizontal("patients", "listed"))
        ranges = _sum_by([self.ranges.with_columns(plain)], GROUPS["ranges"])
        return TrainingCounts(codes.drop("listed").sort("code"), self.values, ranges, patients)

    def save(self, folder: Path, data_name: str) -> None:
        with atomic_write(folder) as partial:
            for field in fields(self):
                write_frame(getattr(self, field.name), partial / f"{field.name}.parquet", "training_counts", data_name)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(*(read_frame(folder / f"{field.name}.parquet", "training_counts") for field in fields(cls)))


def count_training(
    shards: Iterable[pl.DataFrame], members: pl.DataFrame, codes: pl.DataFrame, cohort: str, min_patients: int
) -> TrainingCounts:
    """Count shard by shard. `members` are the admissions, or for whole histories the patients.

    Each patient must be in one shard.
    """
    members = in_cohort(members, cohort).filter(split=TRAIN)
    patient_counts: list[pl.DataFrame] = []
    first_patients: list[pl.DataFrame] = []
    parts: dict[str, list[pl.DataFrame]] = {name: [] for name in GROUPS}
    for events in shards:
        key = events.columns[0]
        training = members.select("subject_id", id=key)
        # Adding zero turns -0.0 into 0.0.
        kept = (
            events.lazy()
            .rename({key: "id"})
            .filter(pl.col("id").is_in(training["id"].implode()))
            .with_columns(pl.col("value") + 0.0)
        )
        counted = (kept.select(keys).drop_nulls().group_by(keys).len("count") for keys in GROUPS.values())
        for (name, keys), counts in zip(GROUPS.items(), pl.collect_all(counted), strict=True):
            pending = parts[name]
            pending.append(counts.cast({"count": pl.Int64}))
            # To merge after every shard would take time that grows with the square of the data.
            if sum(map(len, pending[1:])) > len(pending[0]):
                parts[name] = [_sum_by(pending, keys)]
        patients = _patients_by_code(kept, training)
        patient_counts.append(
            patients.group_by("code").agg(patients=pl.len(), patients_with_values=pl.sum("has_value"))
        )
        first_patients = [_lowest_ids(pl.concat([*first_patients, patients]), min_patients)]
    name_of_code = pl.lit(codes["code"]).gather("code")
    named = {
        name: _sum_by(parts[name], keys).sort(keys).with_columns(code=name_of_code) for name, keys in GROUPS.items()
    }
    totals = _sum_by(patient_counts, ["code"]).cast(pl.Int64).with_columns(code=name_of_code)
    return TrainingCounts(
        named["codes"].join(codes, on="code").join(totals, on="code").sort("code"),
        named["values"],
        named["ranges"],
        first_patients[0].sort(pl.all()).with_columns(code=name_of_code),
    )


def _patients_by_code(events: pl.LazyFrame, members: pl.DataFrame) -> pl.DataFrame:
    by_timeline = events.group_by("id", "code").agg(has_value=pl.count("value") > 0)
    by_patient = by_timeline.join(members.lazy(), on="id").group_by("code", "subject_id")
    return by_patient.agg(pl.col("has_value").any()).select("code", "has_value", "subject_id").collect()


def _lowest_ids(patients: pl.DataFrame, count: int) -> pl.DataFrame:
    return patients.group_by("code", "has_value").agg(pl.col("subject_id").bottom_k(count)).explode("subject_id")


def _sum_by(parts: list[pl.DataFrame], keys: list[str]) -> pl.DataFrame:
    return pl.concat(parts).group_by(keys).sum()
