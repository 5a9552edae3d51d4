"""Gather events from any source into a MEDS dataset of sorted patient shards."""

import logging
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import meds
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from repbench import __version__, limits, storage
from repbench.errors import RepbenchError
from repbench.files import whole
from repbench.sources.conversions import WITH_ZONE
from repbench.sources.layout import SPLITS, shard_path
from repbench.sources.meds_files import too_many_codes
from repbench.sources.ordering import in_order, numbered
from repbench.sources.splits import hashed_splits
from repbench.sources.staging import Staging

log = logging.getLogger(__name__)

ROWS_PER_GROUP = 500_000


class MedsWriter(Staging):
    def __init__(self, folder: Path, shards: int, threads: int, memory_mb: int) -> None:
        super().__init__(folder / "scratch", shards, threads, memory_mb)
        self.folder = folder
        self.own_splits: dict[int, str | None] | None = None

    def finish(self, data_name: str, split_seed: int) -> None:
        codes, subjects, has_ids = self._write_shards(data_name)
        if not codes:
            raise RepbenchError(f"The data {data_name} holds no usable event. Check that its tables have rows.")
        schema = meds.CodeMetadataSchema.schema()
        blank = [pa.nulls(len(codes), field.type) for field in schema][1:]
        # Through Polars, here and for the splits: Arrow imports pandas to convert a list.
        table = pa.table([pl.Series(codes).to_arrow(), *blank], schema=schema)
        self._write_metadata(table, meds.code_metadata_filepath, data_name)
        self._write_splits(subjects, split_seed, data_name)
        has_zones = any(filled for (_, name), (_, filled) in self.column_counts.items() if name.endswith(WITH_ZONE))
        description = {
            "dataset_name": data_name,
            "etl_name": "repbench",
            "etl_version": __version__,
            "meds_version": version("meds"),
            "raw_source_id_columns": ["hadm_id"],
            "other_extension_columns": ["onset_time", "ref_range_lower", "ref_range_upper"],
            "shards": self.shards,
            "has_admission_ids": has_ids,
            "column_counts": [
                {"source": source, "column": column, "rows": rows, "filled": filled}
                for (source, column), (rows, filled) in self.column_counts.items()
                if has_zones or not column.endswith(WITH_ZONE)
            ],
            "event_counts": [{"source": s, "fate": f, "events": n} for (s, f), n in sorted(self.counts.items())],
        }
        storage.write_json(description, self.folder / meds.dataset_metadata_filepath, "meds", data_name)
        for (source, fate), count in sorted(self.counts.items()):
            log.info("%s: %s events %s", source, f"{count:,}", fate)

    def _write_shards(self, data_name: str) -> tuple[list[str], list[int], bool]:
        """The codes and the patients, both sorted, and whether any event has an admission id."""
        (self.folder / meds.data_subdirectory).mkdir()
        codes, subjects, has_ids = set[str](), [], False
        # Writing takes one core, so the next shard is made meanwhile.
        with ThreadPoolExecutor(1) as background:
            written = background.submit(lambda: None)
            for shard in range(self.shards):
                events, own_codes = numbered(self.events_of(shard))
                codes.update(own_codes)
                _check_codes(codes, data_name)
                events = in_order(events)
                subjects += events["subject_id"].unique().to_list()
                has_ids |= events["hadm_id"].count() > 0
                written.result()
                written = background.submit(_write_shard, events, own_codes, shard_path(self.folder, shard), data_name)
            written.result()
        return sorted(codes), sorted(subjects), has_ids

    def _write_splits(self, subjects: list[int], seed: int, data_name: str) -> None:
        if self.own_splits is None:
            splits = dict(zip(subjects, hashed_splits(np.array(subjects, dtype=np.int64), seed), strict=True))
        else:
            given = ((subject, self.own_splits.get(subject)) for subject in subjects)
            splits = {subject: split for subject, split in given if split is not None and split in SPLITS}
        table = pl.DataFrame({"subject_id": list(splits), "split": list(splits.values())}).to_arrow()
        self._write_metadata(table.cast(meds.SubjectSplitSchema.schema()), meds.subject_splits_filepath, data_name)

    def _write_metadata(self, table: pa.Table, relative_path: str, data_name: str) -> None:
        storage.write_parquet(table, self.folder / relative_path, "meds", data_name)


def _check_codes(codes: set[str], data_name: str) -> None:
    if len(codes) > limits.DISTINCT_CODES:
        raise too_many_codes(data_name)
    if max(map(len, codes), default=0) > limits.CODE_CHARACTERS:
        raise RepbenchError(
            f"{data_name} has a code over the limit of {limits.CODE_CHARACTERS:,} characters. "
            "Move free text out of the codes."
        )


def _write_shard(events: pl.DataFrame, codes: pl.Series, path: Path, data_name: str) -> None:
    table = events.to_arrow()
    named = pa.DictionaryArray.from_arrays(table["code"].combine_chunks(), codes.to_arrow().cast(pa.string()))
    table = storage.stamped(table.set_column(events.get_column_index("code"), "code", named), "meds", data_name)
    # Without Arrow's own schema in the file, every reader sees the codes as the plain strings that MEDS asks for.
    with pq.ParquetWriter(path, table.schema, compression="zstd", use_dictionary=["code"], store_schema=False) as file:
        file.write_table(table, ROWS_PER_GROUP)
        file.add_key_value_metadata(table.schema.metadata)


@contextmanager
def writing_meds(
    folder: Path, data_name: str, shards: int, split_seed: int, threads: int = 1, memory_mb: int = 4000
) -> Iterator[MedsWriter]:
    """The folder appears only once it is whole."""
    with whole(folder) as partial:
        writer = MedsWriter(partial, shards, threads, memory_mb)
        with writer.db:
            yield writer
            writer.finish(data_name, split_seed)
        shutil.rmtree(writer.scratch)
