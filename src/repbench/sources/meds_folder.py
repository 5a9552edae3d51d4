"""Read an existing MEDS dataset."""

from pathlib import Path

import meds

from repbench.config.site import Columns
from repbench.errors import RepbenchError
from repbench.sources.layout import SPLITS
from repbench.sources.locate import meds_shards
from repbench.sources.tables import Kind, identifier, literal, typed_rows
from repbench.sources.writer import MedsWriter

REQUIRED: dict[str, Kind] = {"subject_id": "id", "time": "time", "code": "text"}


def add_meds(writer: MedsWriter, folder: Path, columns: Columns) -> None:
    low, high = columns.reference_range or (None, None)
    renamed: list[tuple[str | None, str, Kind]] = [
        ("numeric_value", "numeric_value", "number"),
        (columns.admission_id, "hadm_id", "id"),
        (columns.onset_time, "onset_time", "time"),
        (low, "ref_range_lower", "number"),
        (high, "ref_range_upper", "number"),
    ]
    optional: dict[str, Kind] = {theirs.lower(): kind for theirs, _, kind in renamed if theirs}
    optional |= {column.lower(): "text" for column in columns.as_events}
    kept = ", ".join(f"{identifier(theirs)} AS {ours}" for theirs, ours, _ in renamed if theirs)
    admission = identifier(columns.admission_id) if columns.admission_id else "NULL"
    queries = [f"SELECT subject_id, time, code, {kept} FROM t"] + [
        f"""SELECT subject_id, time, {literal(prefix + "//")} || {identifier(column)} AS code, {admission} AS hadm_id,
            'made from a column' AS amended FROM t WHERE {identifier(column)} IS NOT NULL"""
        for column, prefix in columns.as_events.items()
    ]
    events = " UNION ALL BY NAME ".join(f"({query})" for query in queries)
    for path in meds_shards(folder):
        with typed_rows(writer.db, path, writer.scratch, REQUIRED, optional) as rows:
            writer.add("MEDS shards", f"WITH t AS ({rows}) {events}")
    writer.own_splits = _own_splits(writer, folder)


def _own_splits(writer: MedsWriter, folder: Path) -> dict[int, str | None] | None:
    """The dataset's splits, from its metadata or else from the names of its shard folders."""
    origin = folder / meds.subject_splits_filepath
    pairs: list[tuple[int | None, str | None]] = []
    if origin.exists():
        with typed_rows(writer.db, origin, writer.scratch, {"subject_id": "id", "split": "text"}) as rows:
            pairs = writer.db.execute(rows).fetchall()
    else:
        origin = folder / meds.data_subdirectory
        split_of = {path: path.relative_to(origin).parts[0] for path in meds_shards(folder)}
        if not set(split_of.values()) & set(SPLITS):
            return None
        for path, name in split_of.items():
            with typed_rows(writer.db, path, writer.scratch, {"subject_id": "id"}) as rows:
                pairs += writer.db.execute(f"SELECT DISTINCT subject_id, ? FROM ({rows})", [name]).fetchall()
    distinct = {(subject, split) for subject, split in pairs if subject is not None}
    splits = dict(distinct)
    if len(splits) < len(distinct):
        raise RepbenchError(f"{origin} puts a patient in more than one split. Give each patient one.")
    if missing := [name for name in SPLITS if name not in splits.values()]:
        raise RepbenchError(
            f"{origin} has no patient in the split {', '.join(missing)}. Name the splits {', '.join(SPLITS)}, "
            "or remove them to have patients split at random."
        )
    return splits
