"""Read and write stored files. Each has a stamp: its format, that format's version, and the name of its data."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from repbench.errors import RepbenchError
from repbench.io.files import StrPath, atomic_write, write_text

FORMAT_VERSIONS = {
    "meds": 4,
    "stays": 2,
    "patients": 1,
    "samples": 1,
    "admissions": 1,
    "codes": 3,
    "events": 2,
    "labels": 2,
    "training_counts": 2,
    "tokenizer": 4,
    "timelines": 3,
    "timeline_summary": 1,
    "code_vectors": 1,
    "gaps": 1,
    "audit": 2,
    "checkpoint": 2,
    "training": 1,
    "finetuning": 1,
    "search": 1,
    "gpu_check": 1,
    "hidden": 2,
    "predictions": 2,
    "probe_weights": 2,
    "early_notes": 1,
    "export": 4,
    "table": 2,
    "resume": 1,
    "run": 2,
    "provenance": 1,
    "journal": 1,
    "notes_findings": 1,
    "synthetic_notes": 1,
    "note_patients": 1,
    "note_index": 1,
    "note_texts": 1,
    "note_tokens": 1,
    "note_words": 1,
    "note_labels": 1,
    "task_notes": 1,
    "pretrained": 1,
    "word_vectors": 1,
    "note_model": 1,
    "note_training": 1,
}
STAMP_KEY = b"repbench"
# Writing and reading take several times the memory of a row group.
BYTES_PER_ROW_GROUP = 1 << 25
# A spreadsheet runs a cell that starts with one of these as a formula. The quote is here so that escaping reverses.
FORMULA_STARTS = tuple("=+-@\t\r'")


def stamp(kind: str, data_name: str) -> dict[str, Any]:
    return {"format": kind, "format_version": FORMAT_VERSIONS[kind], "data": data_name}


def check_stamp(found: Mapping[str, Any], kind: str, path: StrPath) -> None:
    """Refuse a file of another kind, or one that a newer repbench wrote."""
    if found.get("format") != kind:
        raise RepbenchError(f"{path} is not a repbench {kind} file. Delete it and run again.")
    if found["format_version"] > FORMAT_VERSIONS[kind]:
        raise RepbenchError(
            f"{path} has {kind} format {found['format_version']}, and this repbench reads up to "
            f"{FORMAT_VERSIONS[kind]}. Upgrade repbench."
        )


def write_json(content: Mapping[str, Any], path: StrPath, kind: str, data_name: str) -> None:
    text = json.dumps({**stamp(kind, data_name), **content}, indent=1, allow_nan=False)
    write_text(path, text + "\n")


def read_json(path: StrPath, kind: str) -> dict[str, Any]:
    content: dict[str, Any] = json.loads(Path(path).read_text(encoding="utf-8"))
    check_stamp(content, kind, path)
    return content


def stamped(table: pa.Table, kind: str, data_name: str, **extra: Any) -> pa.Table:
    return table.replace_schema_metadata({STAMP_KEY: json.dumps({**stamp(kind, data_name), **extra})})


def read_stamp(schema: pa.Schema, kind: str, path: StrPath) -> dict[str, Any]:
    found: dict[str, Any] = json.loads((schema.metadata or {}).get(STAMP_KEY, "{}"))
    check_stamp(found, kind, path)
    return found


def write_parquet(table: pa.Table, path: StrPath, kind: str, data_name: str) -> None:
    write_parquet_parts([table], table.schema, path, kind, data_name)


def write_parquet_parts(parts: Iterable[pa.Table], schema: pa.Schema, path: StrPath, kind: str, data_name: str) -> None:
    """Write tables one after another into one parquet file."""
    # A dictionary of numbers takes time to build, and saves nothing that compression would not.
    texts = [field.name for field in schema if "string" in str(field.type)]
    # Every arm reads the events again, and LZ4 unpacks them in half the time.
    options = {"compression": "lz4", "write_statistics": False} if kind == "events" else {"compression": "zstd"}
    schema = schema.with_metadata({STAMP_KEY: json.dumps(stamp(kind, data_name))})
    with atomic_write(path) as partial, pq.ParquetWriter(partial, schema, use_dictionary=texts, **options) as file:
        for part in parts:
            file.write_table(part, max(1, BYTES_PER_ROW_GROUP * len(part) // max(1, part.nbytes)))


def read_parquet(path: StrPath, kind: str) -> pa.Table:
    with pq.ParquetFile(path) as file:
        read_stamp(file.schema_arrow, kind, path)
        return file.read()


def write_csv(rows: Iterable[Mapping[str, Any]], columns: Sequence[str], path: StrPath, data_name: str) -> None:
    """Write a table that is safe to open in a spreadsheet, with the stamp in its last two columns."""

    def escape_formula(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell

    with atomic_write(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*columns, "data", "format_version"])
        for row in rows:
            writer.writerow(
                map(escape_formula, [*(row[name] for name in columns), data_name, FORMAT_VERSIONS["table"]])
            )
