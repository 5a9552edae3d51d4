"""Recognise raw tables that repbench reads only after a converter has made MEDS of them."""

import shlex
from pathlib import Path
from typing import NamedTuple

from repbench.errors import RepbenchError
from repbench.io.headers import tables_in


class Converter(NamedTuple):
    tables: set[str]  # A folder with two of these holds the format.
    package: str
    command: str
    next_step: str


CONVERTERS = {
    "OMOP": Converter(
        {"person", "visit_occurrence", "measurement", "condition_occurrence", "drug_exposure"},
        "meds_etl",
        "meds_etl_omop {folder} omop-meds",
        "give data=omop-meds",
    ),
    "eICU": Converter(
        {"patient", "vitalperiodic", "vitalaperiodic", "infusiondrug", "apachepatientresult", "nursecharting", "lab"},
        "eICU-MEDS",
        "MEDS_extract-eICU root_output_dir=eicu raw_input_dir={folder} MEDS_output_dir=eicu/meds do_download=False",
        "run `repbench inspect eicu/meds`, which drafts its site file",
    ),
}


def refuse_unconverted(folder: Path) -> None:
    """Name the converter for a folder of such tables. A large table may be a folder of files."""
    names = {*tables_in(folder), *(path.name.lower() for path in folder.iterdir() if path.is_dir())}
    for name, converter in CONVERTERS.items():
        if len(converter.tables & names) > 1:
            raise RepbenchError(
                f"data: {folder} holds raw {name} tables. Convert them to MEDS with {converter.package}, in an "
                f"environment of its own:\n    pip install {converter.package}\n"
                f"    {converter.command.format(folder=shlex.quote(str(folder)))}\n"
                f"Then {converter.next_step}."
            )
