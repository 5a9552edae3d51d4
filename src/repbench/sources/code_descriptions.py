"""Read what a dataset says its codes mean."""

import re
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from repbench.config.patterns import RESULT_MARK, SEPARATOR, UNKNOWN, without_result
from repbench.io.headers import MissingColumnError
from repbench.io.tables import read_small_table


def read_descriptions(path: Path | None, scratch: Path, encoding: str) -> dict[str, str]:
    """The descriptions in a MEDS table of codes, which need not have any."""
    try:
        table = path and read_small_table(path, scratch, {"code": "text", "description": "text"}, encoding)
    except MissingColumnError:
        return {}
    return dict(pl.DataFrame(table).drop_nulls().sort(pl.all()).rows()) if table else {}


def description_of(code: str, descriptions: Mapping[str, str]) -> str | None:
    """The code's own description, or else that of the code without its result and its unit, on one line.

    >>> description_of("LOINC/2823-3//in//mmol/L", {"LOINC/2823-3": "Potassium"})
    'Potassium'
    """
    plain = without_result(code)
    without_unit = plain.rpartition(SEPARATOR)[0].removesuffix(f"{SEPARATOR}in") if plain.count(SEPARATOR) > 1 else ""
    found = descriptions.get(code) or descriptions.get(plain) or descriptions.get(without_unit)
    return " ".join(found.split()) if found else None


def code_in_words(code: str, description: str | None) -> str:
    """What a text encoder reads of a code: its kind, its description and its result, or else its own parts.

    >>> code_in_words("LAB//51463//UNK//=FEW", "Bacteria, Urine"), code_in_words("LAB//glucose_serum//mg/dL", None)
    ('lab bacteria, urine few', 'lab glucose serum mg/dl')
    """
    plain, _, result = code.partition(RESULT_MARK)
    parts = [part for part in plain.split(SEPARATOR) if part != UNKNOWN]
    if description:
        parts = [*filter(re.compile(r"[A-Z_]+").fullmatch, parts[:1]), description]
    return " ".join([*parts, result]).replace("_", " ").lower().strip()
