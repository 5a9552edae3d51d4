"""Count the training split's codes, values and reference ranges. Every tokenizer is fitted from these alone."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import polars as pl

from repbench.cohort.admissions import in_cohort
from repbench.files import whole
from repbench.frames import read_frame, write_frame
from repbench.sources.layout import TRAIN

COUNTED_COLUMNS = ("admission_id", "code", "value", "low", "high")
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
    training = in_cohort(admissions, cohort).filter(split=TRAIN)["admission_id"].implode()
    parts: dict[str, list[pl.DataFrame]] = {name: [] for name in GROUPS}
    for events in shards:
        # Adding zero turns -0.0 into 0.0.
        kept = events.lazy().filter(pl.col("admission_id").is_in(training)).with_columns(pl.col("value") + 0.0)
        counted = (kept.select(keys).drop_nulls().group_by(keys).len("count") for keys in GROUPS.values())
        for (name, keys), counts in zip(GROUPS.items(), pl.collect_all(counted), strict=True):
            own = parts[name]
            own.append(counts.cast({"count": pl.Int64}))
            # To merge after every shard would take time that grows with the square of the data.
            if sum(map(len, own[1:])) > len(own[0]):
                parts[name] = [_merged(own, keys)]
    name_of_code = pl.lit(codes["code"]).gather("code")
    named = {
        name: _merged(parts[name], keys).sort(keys).with_columns(code=name_of_code) for name, keys in GROUPS.items()
    }
    return TrainingCounts(named["codes"].join(codes, on="code").sort("code"), named["values"], named["ranges"])


def _merged(parts: list[pl.DataFrame], keys: list[str]) -> pl.DataFrame:
    return pl.concat(parts).group_by(keys).sum()
