"""Write the events of any source as a MEDS dataset of sorted patient shards."""

import logging
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from repbench import __version__
from repbench.config.patterns import RESULT_MARK, fits, matching, without_result
from repbench.errors import RepbenchError
from repbench.io import storage
from repbench.io.files import atomic_write
from repbench.sources import layout
from repbench.sources.code_descriptions import description_of
from repbench.sources.event_rules import SourceReason
from repbench.sources.reading import DEFAULT_READING, SourceReading
from repbench.sources.retiming import ALL_TABLES, Retiming, date_codes
from repbench.sources.splits import hashed_splits, pilot_patients
from repbench.sources.staging import Staging
from repbench.sources.text_results import TEXT, shared_results, with_result_codes

log = logging.getLogger(__name__)

SHARDS_IN_MEMORY = 2


class MedsWriter(Staging):
    """Stages a source's events, and then writes their shards and metadata. `writing_meds` makes one."""

    def __init__(
        self, folder: Path, data_name: str, shards: int, threads: int, memory_mb: int, reading: SourceReading
    ) -> None:
        super().__init__(folder / "scratch", data_name, shards, threads, memory_mb, reading)
        self.folder = folder
        # Whether dates and delays have been applied, so that a second reading leaves them alone.
        self.is_retimed = reading.timing is not None
        self.given_splits: dict[int, str | None] | None = None
        # The codes that count as having admission ids, if not those that have one here.
        self.codes_with_ids: set[str] | None = None
        # Whether each code's midnight is a date. What is put here beforehand outranks what these rows suggest.
        self.is_date: dict[str, bool] = {}
        self.is_date_by_role: dict[str, bool] = {}  # The same for all codes of a role, such as admission.
        # Whether a code keeps a text as its result. By default it does if enough training patients here share that.
        self.is_known_result: Callable[[str, str], bool] | None = None
        self.code_descriptions: dict[str, str] = {}
        self._is_in_pilot: pl.Expr | None = None

    def finish(self, split_seed: int, max_patients: int | None = None) -> None:
        """Write the shards, the codes, the splits and the description."""
        if not self.code_numbers:
            raise RepbenchError(f"The data {self.data_name} holds no usable event. Check that its tables have rows.")
        (self.folder / layout.DATA_FOLDER).mkdir()
        if max_patients:
            in_a_split = self._splits(list(self.staged_patients()), split_seed)
            self._is_in_pilot = pl.col("subject_id").is_in(pilot_patients(in_a_split, max_patients, split_seed))
        retiming, results = self._retiming(), self._number_results(split_seed)
        write = partial(self._write_shard, pl.Series(list(self.code_numbers), dtype=pl.String), retiming, results)
        with ThreadPoolExecutor(min(self.threads, SHARDS_IN_MEMORY)) as pool:
            patients, codes_with_ids = zip(*pool.map(write, range(self.shards)), strict=True)
        with_ids = set(chain(*codes_with_ids)) if self.codes_with_ids is None else self.codes_with_ids
        self._write_metadata(with_ids, self._splits(sorted(chain(*patients)), split_seed))
        description = self._description(has_admission_ids=bool(with_ids))
        storage.write_json(description, self.folder / layout.DESCRIPTION_FILE, "meds", self.data_name)
        for count in sorted(self.event_counts.nonzero()):
            log.info("%s: %s events %s", count.unit, f"{count.rows:,}", count.reason)

    def _retiming(self) -> Retiming | None:
        if not (timing := self.reading.timing):
            return None
        if self.reading.midnight == "end_of_day":
            found = date_codes(self.code_numbers, self.codes_with_time_of_day, timing.roles)
            by_role = {
                code: is_date
                for role, is_date in self.is_date_by_role.items()
                for code in matching(self.code_numbers, timing.roles[role])
            }
            self.is_date = dict.fromkeys(found, True) | by_role | self.is_date
        dates = [code for code, is_date in self.is_date.items() if is_date]
        return Retiming(timing, self.clock.time_zone, list(self.code_numbers), dates)

    def _number_results(self, split_seed: int) -> pl.DataFrame:
        """Make a code of each text result that is kept. Returns a row of `code`, `text` and `result_code` for each."""
        pairs = self._known_results(self.is_known_result) if self.is_known_result else self._shared_results(split_seed)
        # The codes that mark a stay or describe a patient are read as they are.
        roles = list(chain(*self.reading.timing.roles.values())) if self.reading.timing else []
        kept = sorted((code, text) for code, text in pairs if not fits(code, roles))
        numbers = self.number_codes(pl.Series([RESULT_MARK.join(pair) for pair in kept], dtype=pl.String))
        rows = [(self.code_numbers[code], text) for code, text in kept]
        return pl.DataFrame(rows, {"code": pl.UInt32, TEXT: pl.String}, orient="row").with_columns(result_code=numbers)

    def _known_results(self, is_known: Callable[[str, str], bool]) -> set[tuple[str, str]]:
        codes, pieces = list(self.code_numbers), chain.from_iterable(map(self.texts.read, range(self.shards)))
        pairs = (pair for piece in pieces for pair in piece.select("code", TEXT).unique().rows())
        return {(codes[number], text) for number, text in pairs if is_known(codes[number], text)}

    def _shared_results(self, split_seed: int) -> set[tuple[str, str]]:
        def in_training(patients: list[int]) -> list[int]:
            return [patient for patient, split in self._splits(patients, split_seed).items() if split == layout.TRAIN]

        codes, pieces = list(self.code_numbers), (list(self.texts.read(shard)) for shard in range(self.shards))
        shards = (pl.concat(each) for each in pieces if each)
        if self._is_in_pilot is not None:
            shards = (shard.filter(self._is_in_pilot) for shard in shards)
        shared = shared_results(self.db, shards, in_training, self.reading.result_patients)
        return {(codes[number], text) for number, text in shared}

    def _write_shard(
        self, all_codes: pl.Series, retiming: Retiming | None, results: pl.DataFrame, shard: int
    ) -> tuple[list[int], list[str]]:
        """Sort and write a shard. Returns its patients, and those of its codes that ever have an admission id."""
        events = self.read_shard(shard)
        if self._is_in_pilot is not None:
            events = self.event_counts.exclude(events, ALL_TABLES, {SourceReason.NOT_IN_PILOT: ~self._is_in_pilot})
        if retiming:
            events = retiming.apply(events, self.event_counts)
        events = with_result_codes(events, results.clone(), self.event_counts)
        # Renumber the shard's codes in their sorted order, so that sorting the numbers sorts the codes.
        used = events["code"].unique()
        used = used.gather(all_codes.gather(used).arg_sort())
        codes, ranks = all_codes.gather(used), np.zeros(len(all_codes), np.uint32)
        ranks[used.to_numpy()] = np.arange(len(used))
        events = events.with_columns(code=ranks[events["code"].to_numpy()]).sort(pl.all())
        _write_events(events, codes, layout.shard_path(self.folder, shard), self.data_name)
        with_ids = codes.gather(events["code"].filter(events["hadm_id"].is_not_null()).unique())
        return events["subject_id"].rle().struct.field("value").to_list(), with_ids.to_list()

    def _splits(self, patients: list[int], seed: int) -> dict[int, str]:
        if self.given_splits is None:
            return dict(zip(patients, hashed_splits(np.array(patients, dtype=np.int64), seed), strict=True))
        given = ((patient, self.given_splits.get(patient)) for patient in patients)
        return {patient: split for patient, split in given if split is not None and split in layout.SPLITS}

    def _write_metadata(self, codes_with_ids: set[str], splits: dict[int, str]) -> None:
        # It takes a tenth of a second to import, and this module is loaded whenever the workflow is parsed.
        import meds

        codes, schema = sorted(self.code_numbers), meds.CodeMetadataSchema.schema()
        blank = [pa.nulls(len(codes), field.type) for field in schema][2:]
        descriptions = pl.Series([description_of(code, self.code_descriptions) for code in codes], dtype=pl.String)
        # The lists go through Polars, since Arrow imports pandas to convert one.
        table = pa.table([pl.Series(codes).to_arrow(), descriptions.to_arrow(), *blank], schema=schema)
        table = table.append_column(layout.HAS_IDS, pl.Series([code in codes_with_ids for code in codes]).to_arrow())
        is_date = pl.Series([self.is_date.get(without_result(code), False) for code in codes])
        table = table.append_column(layout.IS_DATE, is_date.to_arrow())
        storage.write_parquet(table, self.folder / layout.CODES_FILE, "meds", self.data_name)
        table = pl.DataFrame({"subject_id": list(splits), "split": list(splits.values())}).to_arrow()
        table = table.cast(meds.SubjectSplitSchema.schema())
        storage.write_parquet(table, self.folder / layout.SPLITS_FILE, "meds", self.data_name)

    def _description(self, has_admission_ids: bool) -> dict[str, Any]:
        """The content of dataset.json."""
        filled = self.filled_counts
        return {
            "dataset_name": self.data_name,
            "etl_name": "repbench",
            "etl_version": __version__,
            "meds_version": version("meds"),
            "raw_source_id_columns": ["hadm_id"],
            "other_extension_columns": ["onset_time", "ref_range_lower", "ref_range_upper"],
            "shards": self.shards,
            "has_admission_ids": has_admission_ids,
            "time_zone": self.clock.time_zone,
            "time_forms": sorted(self.clock.seen),
            "is_retimed": self.is_retimed,
            "column_counts": [
                {
                    "source": table,
                    "column": column,
                    "rows": self.table_rows[table],
                    "filled": count,
                    "rows_patients": filled.get(table, "subject_id").patients,
                    "filled_patients": filled.get(table, column).patients,
                }
                for (table, column), count in filled.rows.items()
            ],
            "event_counts": [
                {"source": table, "reason": reason, "events": events, "patients": patients}
                for table, reason, events, patients in sorted(self.event_counts.nonzero())
            ],
        }


@contextmanager
def writing_meds(
    folder: Path,
    data_name: str,
    shards: int,
    split_seed: int,
    threads: int = 1,
    memory_mb: int = 4000,
    reading: SourceReading = DEFAULT_READING,
    max_patients: int | None = None,
) -> Iterator[MedsWriter]:
    """Yield a writer to add events to. The dataset appears at `folder` only once it is complete."""
    with atomic_write(folder) as unfinished:
        writer = MedsWriter(unfinished, data_name, shards, threads, memory_mb, reading)
        with writer.db:
            yield writer
            writer.finish(split_seed, max_patients)
        shutil.rmtree(writer.scratch)


def _write_events(events: pl.DataFrame, codes: pl.Series, path: Path, data_name: str) -> None:
    """Write a shard whose column `code` holds indices into `codes`."""
    table = events.to_arrow()
    named = pa.DictionaryArray.from_arrays(table["code"].combine_chunks(), codes.to_arrow().cast(pa.string()))
    table = storage.stamped(table.set_column(events.get_column_index("code"), "code", named), "meds", data_name)
    # Without Arrow's schema in the file, every reader sees the codes as the ordinary strings that MEDS asks for.
    options = {"compression": "zstd", "use_dictionary": ["code"], "store_schema": False}
    # Only the patients are in order, so no other column's range would let a reader skip anything.
    with pq.ParquetWriter(path, table.schema, write_statistics=["subject_id"], **options) as file:
        file.write_table(table, layout.ROWS_PER_BLOCK)
        file.add_key_value_metadata(table.schema.metadata)
