"""Find the challenge's sets in a folder, packed or not, and read their rows."""

import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from io import BytesIO
from pathlib import Path, PurePosixPath

import polars as pl

from repbench.errors import RepbenchError
from repbench.io.headers import corrupt_file_error, open_bytes

SETS = "abc"
# The first that exists is read. A mirror of the challenge holds a set in several forms.
FORMS = (".tar.gz", ".tar", ".zip", "")
RECORD_NAME = re.compile(r"[0-9]{1,18}\.txt")
RECORD_HEADER = "Time,Parameter,Value"
RECORD_HOURS = 48


def present_sets(folder: Path) -> dict[Path, Path | None]:
    """Each set's archive or folder, with its file of outcomes if that is there."""
    names = {path.name.lower(): path for path in folder.iterdir()}
    found = {letter: [names[name] for form in FORMS if (name := f"set-{letter}{form}") in names] for letter in SETS}
    return {forms[0]: names.get(f"outcomes-{letter}.txt") for letter, forms in found.items() if forms}


def set_files(path: Path) -> list[Path]:
    """The archive, or the records in the folder."""
    return sorted(file for file in path.rglob("*.txt") if RECORD_NAME.fullmatch(file.name)) if path.is_dir() else [path]


def read_records(path: Path) -> pl.DataFrame:
    """The rows of a set's records, as `subject_id`, `minute`, `parameter` and `value`."""
    texts = [(int(Path(name).stem), content.decode("utf-8-sig", "replace")) for name, content in _record_files(path)]
    if not texts:
        raise RepbenchError(f"{path} holds no record, which is a file named by its RecordID. Download it again.")
    records = pl.DataFrame(texts, {"subject_id": pl.Int64, "text": pl.String}, orient="row")
    text, line = pl.col("text").str.replace_all("\r", "", literal=True), pl.col("line")
    refuse_rows(records, path, {f"does not start with {RECORD_HEADER}": ~text.str.starts_with(RECORD_HEADER + "\n")})
    lines = records.select("subject_id", line=text.str.split("\n")).explode("line")
    fields = line.str.splitn(",", 3).struct.rename_fields(["time", "parameter", "value"])
    rows = lines.filter(line != "", line != RECORD_HEADER).select("subject_id", fields).unnest("line")
    # There are few distinct times, and any other text gets no minute.
    minutes = {f"{minute // 60:02}:{minute % 60:02}": minute for minute in range(RECORD_HOURS * 60 + 1)}
    rows = rows.select(
        "subject_id",
        minute=pl.col("time").replace_strict(minutes, default=None),
        parameter=pl.col("parameter").replace("", None),
        value=pl.col("value").cast(pl.Float64, strict=False),
    )
    faults = {
        f"has a Time that is not from 00:00 to {RECORD_HOURS}:00": pl.col("minute").is_null(),
        "has a Value that is not a number": pl.col("value").is_null(),
    }
    refuse_rows(rows, path, faults)
    is_id = (pl.col("parameter") == "RecordID") & (pl.col("value") == pl.col("subject_id"))
    ids = records.select("subject_id").join(rows.filter(is_id), on="subject_id", how="left")
    faults = {
        "is not named by its RecordID": pl.col("value").is_null(),
        "is there twice": pl.col("subject_id").is_duplicated(),
    }
    refuse_rows(ids, path, faults)
    return rows


def refuse_rows(rows: pl.DataFrame, path: Path, faults: Mapping[str, pl.Expr]) -> None:
    """Refuse the file if any row meets the test of a fault."""
    for fault, test in faults.items():
        if rows.select(test.any()).item():
            raise RepbenchError(f"A record in {path} {fault}. Download the challenge's file again, and don't edit it.")


def _record_files(path: Path) -> Iterator[tuple[str, bytes]]:
    """Each record's name and content. An archive is read in memory, so nothing is written beside it."""

    def is_record(name: str) -> bool:
        return bool(RECORD_NAME.fullmatch(PurePosixPath(name).name))

    def read(file: Path) -> bytes:
        with open_bytes(file) as opened:
            return opened.read()

    try:
        if path.is_dir():
            yield from ((file.name, read(file)) for file in set_files(path))
        elif path.suffix.lower() == ".zip":
            with zipfile.ZipFile(BytesIO(read(path))) as zipped:
                yield from ((name, zipped.read(name)) for name in filter(is_record, zipped.namelist()))
        else:
            with tarfile.open(fileobj=BytesIO(read(path)), mode="r:") as tar:
                for member in tar:
                    if member.isfile() and is_record(member.name) and (file := tar.extractfile(member)):
                        yield member.name, file.read()
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error):
        raise corrupt_file_error(path) from None
