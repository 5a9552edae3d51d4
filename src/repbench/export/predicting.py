"""`repbench predict`: write an arm's predictions for new data to a file."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import polars as pl

from repbench.errors import RepbenchError
from repbench.export.exporting import FILE_MODE, export_arm, refuse_existing
from repbench.export.loading import ExportedArm
from repbench.io.frames import write_frame, write_table


def write_predictions(arm: str, seed: int | None, results: Path, data: Path, target: Path, **options: Any) -> str:
    """`arm` is an export's folder, or the name of an arm in `results`. Returns the text to print."""
    if target.suffix not in (".parquet", ".csv"):
        raise RepbenchError(f"--output: {target} must end in .parquet or .csv.")
    refuse_existing(target)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        folder = Path(arm)
        if folder.name == arm and not folder.is_dir():
            export_arm(results, arm, seed, folder := Path(scratch, arm))
        elif seed is not None:
            raise RepbenchError("--seed: an export holds one seed. Leave it out, or give the arm's name.")
        predictions = ExportedArm(folder).predict(data, **options)
    _write(predictions, target, data.resolve().name)
    blank = predictions["prediction"].null_count()
    return "\n".join(
        [
            *(f"Warning: {each.message}" for each in caught if each.category is UserWarning),
            f"Wrote {len(predictions) - blank:,} predictions to {target}, which only you can read. "
            f"{blank:,} more rows are empty: the sample is not at risk, or the outcome is not predicted at its time.",
        ]
    )


def _write(predictions: pl.DataFrame, target: Path, data_name: str) -> None:
    try:
        # The folder that it is written in is private until the file is.
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            partial = Path(folder, target.name)
            if target.suffix == ".csv":
                write_table(predictions, partial, data_name)
            else:
                write_frame(predictions, partial, "predictions", data_name)
            partial.chmod(FILE_MODE)
            refuse_existing(target)
            partial.rename(target)
    except OSError as error:
        raise RepbenchError(f"Can't write {target}: {error.strerror}. Check --output.") from None
