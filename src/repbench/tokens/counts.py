"""Count the training split's codes, values and reference ranges. Every tokenizer is fitted from these alone."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import meds
import polars as pl

from repbench.cohort.admissions import in_cohort
from repbench.files import whole
from repbench.frames import read_frame, write_frame

GROUPS = {"codes": ["code"], "values": ["code", "value"], "ranges": ["code", "low", "high"]}


@dataclass(frozen=True)
class TrainingCounts:
    codes: pl.DataFrame  # code, role, family, count
    values: pl.DataFrame  # code, value, count
    ranges: pl.DataFrame  # code, low, high, count

    def save(self, folder: Path, data_name: str) -> None:
        with whole(folder) as partial:
            for field in fields(self):
                write_frame(getattr(self, field.name), partial / f"{field.name}.parquet", "training_counts", data_name)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(*(read_frame(folder / f"{field.name}.parquet", "training_counts") for field in fields(cls)))


def count_training(
    shards: Iterable[pl.DataFrame], admissions: pl.DataFrame, codes: pl.DataFrame, cohort: str
) -> TrainingCounts:
    training = in_cohort(admissions, cohort).filter(split=meds.train_split)["admission_id"].implode()
    totals: dict[str, pl.DataFrame] = {}
    for events in shards:
        # Adding zero turns -0.0 into 0.0.
        events = events.filter(pl.col("admission_id").is_in(training)).with_columns(pl.col("value") + 0.0)
        for name, keys in GROUPS.items():
            counted = events.drop_nulls(keys).group_by(keys).agg(count=pl.len().cast(pl.Int64))
            if name in totals:
                counted = pl.concat([totals[name], counted]).group_by(keys).sum()
            totals[name] = counted
    named = {
        name: total.sort(GROUPS[name]).with_columns(code=codes["code"].gather(total["code"].sort()))
        for name, total in totals.items()
    }
    return TrainingCounts(named["codes"].join(codes, on="code").sort("code"), named["values"], named["ranges"])
