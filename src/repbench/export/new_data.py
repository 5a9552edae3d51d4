"""Take new data through the workflow's first stages in a temporary folder, and choose the samples to score."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

import polars as pl

from repbench.cohort.admissions import KEY, Cohort, build_cohort, in_cohort, is_alive
from repbench.cohort.events import EventJoiner, StoredShards, code_table, microseconds
from repbench.cohort.histories import HistoryBuilder
from repbench.cohort.samples import IDENTITY, Sampling, build_samples, with_admissions
from repbench.config.patterns import RESULT_MARK
from repbench.config.site import Site
from repbench.errors import RepbenchError
from repbench.pipeline.planning.datasets import Dataset
from repbench.sources import layout
from repbench.sources.clock import Clock
from repbench.sources.exclusions import RowCounts
from repbench.sources.label_files import read_prediction_times
from repbench.sources.reading import SourceReading
from repbench.sources.registry import add_source
from repbench.sources.writer import writing_meds


def ingest(
    dataset: Dataset,
    reading: SourceReading,
    is_known_result: Callable[[str, str], bool],
    target: Path,
    is_date: dict[str, bool],
    is_date_by_role: dict[str, bool],
) -> Path:
    """Convert the data to repbench's MEDS layout in `target`, unless it is in that already. Returns its folder."""
    source = dataset.source
    assert source.folder
    if layout.is_repbench_dataset(source.folder):
        return source.folder
    with writing_meds(target, source.name, source.shard_count(), split_seed=0, reading=reading) as writer:
        # A few patients can't show whether a code's midnight is a date, or which texts are results.
        writer.is_date, writer.is_date_by_role, writer.is_known_result = is_date, is_date_by_role, is_known_result
        add_source(writer, source, with_splits=False)
    return target


def known_results(codes: Iterable[str], is_other_site: bool) -> Callable[[str, str], bool]:
    """Whether a code and a text are among these codes with results. Another site has its own codes for the texts."""
    pairs = {code.partition(RESULT_MARK)[::2] for code in codes}
    texts = {text for _, text in pairs}
    return lambda code, text: text in texts if is_other_site else (code, text) in pairs


@dataclass(frozen=True)
class NewData:
    """A MEDS folder that repbench wrote. What is made of it goes to `scratch`."""

    meds: Path
    site: Site
    scratch: Path

    @cached_property
    def cohort(self) -> Cohort:
        return build_cohort(self.meds, self.site.coding, pretraining_hours=0)

    @cached_property
    def codes(self) -> pl.DataFrame:
        return code_table(self.cohort.descriptions)

    @cached_property
    def clock(self) -> Clock:
        return Clock.from_description(layout.read_description(self.meds))

    @cached_property
    def admission_events(self) -> list[Path]:
        joiner = EventJoiner(self.meds, self.cohort.stays, self.codes, self.site.coding.duplicates == "drop")
        paths = [self.scratch / f"events-{shard}.parquet" for shard in self._shards]
        for shard, path in enumerate(paths):
            joiner.write(shard, path, "new")
        return paths

    def shards(self, history: str, coding_delay_days: float) -> StoredShards:
        """The events that timelines of this span are made from."""
        if history == "admission":
            return StoredShards(self.admission_events)
        cohort, paths = self.cohort, [self.scratch / f"histories-{shard}.parquet" for shard in self._shards]
        builder = HistoryBuilder(
            self.meds, cohort.stays, cohort.patients, self.codes, cohort.descriptions, coding_delay_days
        )
        for shard, path in enumerate(paths):
            builder.write(shard, path, "new", RowCounts())
        return StoredShards(paths)

    def samples_at_hours(self, sampling: Sampling, cohort: str) -> pl.DataFrame:
        """The samples that the workflow would make, and those of open admissions at the hours that have passed."""
        stays = self.cohort.stays
        samples = in_cohort(self._reached(sampling), cohort)
        advice = "For admissions that are still open, give the time of the extract as as_of."
        if samples.is_empty():
            kind = "ICU admission" if cohort == "icu" else "admission"
            raise RepbenchError(
                f"The data has no {kind} that lasts {min(sampling.observation_hours):g} hours. Check its site, or give "
                f"prediction times. {advice}"
            )
        if len(left_out := stays.join(samples, on="admission_id", how="anti")):
            text = f"{len(left_out):,} of {len(stays):,} admissions are not in the arm's cohort."
            warnings.warn(f"{text} {advice}" if left_out["discharged"].has_nulls() else text, stacklevel=2)
        return samples

    def samples_at_times(self, times: Path, encoding: str, sampling: Sampling, cohort: str) -> pl.DataFrame:
        """The samples at the times in a file. Those within the `observation_hours` get their own `hours`."""
        given = read_prediction_times(times, self.scratch, self.clock, encoding)
        is_future = pl.col("time") > pl.lit(sampling.data_end, pl.Datetime("us"))
        moments = with_admissions(given.drop_nulls().unique().remove(is_future), self.cohort.stays)
        samples = self._build(sampling, moments).join(moments, on=IDENTITY, how="semi", nulls_equal=True)
        samples = in_cohort(samples, cohort)
        where = "an ICU" if cohort == "icu" else "the data"
        causes = f"repeat another, are incomplete, come after as_of, or are of patients who are not in {where}"
        if samples.is_empty():
            raise RepbenchError(
                f"All rows of {times} {causes}. Give the subject_id and prediction_time of each sample."
            )
        if left_out := len(given) - len(samples):
            warnings.warn(f"{left_out:,} of the {len(given):,} prediction times {causes}.", stacklevel=2)
        hours = (pl.col("prediction_time") - pl.col("admitted")).dt.total_microseconds() / microseconds(1)
        is_fitted = hours.is_between(min(sampling.observation_hours), max(sampling.observation_hours))
        is_fitted &= is_alive(pl.col("prediction_time")) | sampling.keep_settled
        samples = samples.join(self.cohort.stays.select(*KEY, "dead_since"), on=KEY, how="left", maintain_order="left")
        return samples.with_columns(hours=pl.coalesce("hours", pl.when(is_fitted).then(hours))).drop("dead_since")

    def _build(self, sampling: Sampling, *given: pl.DataFrame) -> pl.DataFrame:
        cohort = self.cohort
        return build_samples(cohort.stays, cohort.patients, cohort.descriptions, sampling, given)

    def _reached(self, sampling: Sampling) -> pl.DataFrame:
        """Without an end of the data, an open admission has lasted only until its patient's last exact time."""
        is_open = pl.col("discharged").is_null()
        if sampling.data_end or self.cohort.stays.filter(is_open).is_empty():
            return self._build(sampling)
        is_exact = ~pl.col("code").is_in(list(layout.read_date_codes(self.meds)))
        scans = (layout.scan_shard(self.meds, shard).filter(is_exact) for shard in self._shards)
        latest = pl.concat(scan.group_by("subject_id").agg(seen_until=pl.max("time")).collect() for scan in scans)
        open_stays = self.cohort.stays.filter(is_open).select(KEY).join(latest, on="subject_id")
        samples = self._build(replace(sampling, data_end=datetime.max))
        samples = samples.join(open_stays, on=KEY, how="left", maintain_order="left")
        return samples.remove(pl.col("prediction_time") > pl.col("seen_until")).drop("seen_until")

    @property
    def _shards(self) -> range:
        return range(layout.read_description(self.meds)["shards"])
