"""SQL that converts a column, as people save it, to the type that we need."""

from datetime import timedelta
from enum import StrEnum
from typing import Literal

Kind = Literal["id", "key", "item", "number", "precise_number", "flag", "time", "text", "category"]

SQL_TYPES: dict[Kind, str] = {
    "id": "BIGINT",  # A whole number.
    "key": "BIGINT",  # A whole number, or a name, which is hashed.
    "item": "VARCHAR",  # Text, even if it looks like a number.
    "number": "FLOAT",
    "precise_number": "DOUBLE",
    "flag": "BOOLEAN",
    "time": "TIMESTAMP",
    "text": "VARCHAR",
    "category": "VARCHAR",  # Text in which NA and its like mean that there is none.
}
NUMBER_KINDS = ("number", "precise_number")
# Each ends the sentence "The column holds a value that is not ...".
EXPECTED: dict[str, str] = {
    "id": "a whole number. Export ids as integers",
    "key": "a whole number or a name. It may have lost digits as a float. Export ids as integers or as text",
    "item": "an item as the codes spell it. Write numbers without grouping or an exponent",
    "flag": "true or false. Write true, false, 1 or 0",
    "time": "a time with the year first. Day and month are ambiguous otherwise, as is the unit of a bare number, "
    "so write it as 2180-07-23 14:30:00",
} | dict.fromkeys(
    NUMBER_KINDS, "a number, or is ambiguous, like 1,234. Write numbers with a decimal point and no grouping"
)
MISSING_MARKS = r"('', 'NA', 'N/A', '#N/A', 'NULL', 'NONE', 'NAN', 'NAT', '<NA>', '\N')"
DATE = r"\d{4}[-/]\d{1,2}[-/]\d{1,2}"
TIME_OF_DAY = r"[ T]\d{1,2}:\d{2}(:\d{2}(\.\d+)?)?"
MIDNIGHT = r"[ T]0?0:00(:00(\.0+)?)?"
ZONE = r" ?(Z|UTC|[+-]\d{2}(:?\d{2})?)"
# A LIKE pattern for 2180-07-23 14:30:00. A time of this shape has no zone.
USUAL_TIME = "____-__-__ __:__:__"
# Put before the name of a time column, this names the column that holds its `TimeForm`.
FORM_PREFIX = "form of "
LAST_SECOND = timedelta(days=1, seconds=-1)
# Past these, a float has already merged neighbouring ids.
MAX_EXACT_INTEGER = {"FLOAT": 2**24, "DOUBLE": 2**53}


class TimeForm(StrEnum):
    """How a time was written."""

    LOCAL = "local"
    DATE = "date"
    UTC = "utc"
    OFFSET = "offset"
    OFFSET_MIDNIGHT = "midnight at an offset"


def conversion_sql(column: str, stored_type: str, kind: Kind, fail: str, decimal_comma: bool) -> str:
    """SQL that converts the column to this kind, and evaluates `fail` on a value that doesn't convert."""
    target, text = SQL_TYPES[kind], _trimmed(column)
    if kind == "time" and stored_type.startswith("TIMESTAMP"):
        return f"{column}::TIMESTAMP"
    if kind in NUMBER_KINDS and stored_type == target:
        return f"nullif({column}, 'NaN'::{target})"
    if target == "BIGINT" and stored_type in ("BIGINT", "INTEGER"):
        return f"{column}::BIGINT"
    if kind == "text":
        return f"nullif({text}, '')"
    if kind == "category":
        return f"CASE WHEN upper({text}) NOT IN {MISSING_MARKS} THEN {text} END"

    digits = rf"nullif(regexp_extract({text}, '^([+-]?\d+)([.{',' if decimal_comma else ''}]0{{1,2}})?$', 1), '')"
    if kind == "item":
        is_mangled = rf"regexp_full_match({text}, '\d{{1,3}}([, \xa0]\d{{3}})+|\d([.,]\d+)?[eE]\+\d+')"
        return f"CASE WHEN {is_mangled} THEN {fail} ELSE coalesce({digits}, nullif({text}, '')) END"
    if kind == "time":
        value = _time(text)
    elif kind == "flag":
        value = f"try_cast(coalesce({digits}, {text}) AS BOOLEAN)"
    elif kind in NUMBER_KINDS:
        value = _cast(f"replace({text}, ',', '.')" if decimal_comma else text, kind)
    elif stored_type in MAX_EXACT_INTEGER:
        is_exact = f"{column} = round({column}) AND abs({column}) < {MAX_EXACT_INTEGER[stored_type]}"
        value = f"CASE WHEN {is_exact} THEN {column}::BIGINT END"
    else:
        value = _cast(digits, kind) if kind == "id" else f"coalesce({_cast(digits, kind)}, {_hashed(text)})"
    return (
        f"CASE WHEN {column} IS NULL THEN NULL WHEN {_is_standard(column, stored_type, kind)} "
        f"THEN {_cast(column, kind)} WHEN upper({text}) IN {MISSING_MARKS} THEN NULL ELSE coalesce({value}, {fail}) END"
    )


def time_form_sql(column: str, stored_type: str, local: str | None = None) -> str:
    """SQL for the `TimeForm` of each time. It is null for the usual form, a local time.

    `local` is SQL for a parquet column's times in the zone that the file names.
    """
    if local:
        return (
            f"CASE WHEN {local} = {column}::TIMESTAMP THEN '{TimeForm.UTC}' "
            f"WHEN {local} = date_trunc('day', {local}) THEN '{TimeForm.OFFSET_MIDNIGHT}' "
            f"WHEN {column} IS NOT NULL THEN '{TimeForm.OFFSET}' END"
        )
    if stored_type.startswith("TIMESTAMP"):
        is_zoned = "WITH TIME ZONE" in stored_type
        return f"CASE WHEN {column} IS NOT NULL THEN '{TimeForm.UTC}' END" if is_zoned else "NULL::VARCHAR"
    text = _trimmed(column)
    return (
        f"CASE WHEN {column} IS NULL OR {column}::VARCHAR LIKE '{USUAL_TIME}' THEN NULL "
        f"WHEN regexp_full_match({text}, '{DATE}') THEN '{TimeForm.DATE}' "
        f"WHEN regexp_matches({text}, '{TIME_OF_DAY} ?(Z|UTC|[+-]00(:?00)?)$') THEN '{TimeForm.UTC}' "
        f"WHEN regexp_matches({text}, '{MIDNIGHT}{ZONE}$') THEN '{TimeForm.OFFSET_MIDNIGHT}' "
        f"WHEN regexp_matches({text}, '{TIME_OF_DAY}{ZONE}$') THEN '{TimeForm.OFFSET}' END"
    )


def _is_standard(column: str, stored_type: str, kind: Kind) -> str:
    """SQL for whether a cast alone reads the value. Nearly all are such, and so never meet the slow patterns."""
    if kind in NUMBER_KINDS and stored_type in ("VARCHAR", "DOUBLE"):
        return f"NOT isnan({_cast(column, kind)})"
    if kind == "flag" or stored_type != "VARCHAR":
        return "false"
    # A cast would also round 1.5, drop a zone, and take a day for a short year. So it must give the text back.
    gives_text_back = f"{_cast(column, kind)}::VARCHAR = {column}"
    return f"(strlen({column}) = 19 AND {gives_text_back})" if kind == "time" else gives_text_back


def _cast(value: str, kind: Kind) -> str:
    # Through a double, so that text and parquet round to the same float.
    value = f"try_cast({value} AS DOUBLE)" if kind == "number" else value
    return f"try_cast({value} AS {SQL_TYPES[kind]})"


def _trimmed(column: str) -> str:
    """SQL that takes off spaces of any kind, and tabs. `trim` leaves tabs, but is far faster than the pattern."""
    text, ends = f"{column}::VARCHAR", r"^[\t\p{Zs}]+|[\t\p{Zs}]+$"
    return f"(CASE WHEN contains({text}, chr(9)) THEN regexp_replace({text}, '{ends}', '', 'g') ELSE trim({text}) END)"


def _hashed(text: str) -> str:
    """A name becomes minus the first 15 hex digits of its MD5. A mangled number, like 1.2E+07, is not a name."""
    is_mangled = rf"regexp_full_match({text}, '-?\d[\d ]*([.,]\d+)+([eE][+-]?\d+)?|\d[eE]\+\d+')"
    return f"CASE WHEN NOT {is_mangled} THEN -('0x' || md5({text})[:15])::BIGINT END"


def _time(text: str) -> str:
    """A date alone is read as its last second, and a time with a zone as UTC."""
    time, zoned = _cast(text, "time"), rf"regexp_replace(replace({text}, 'UTC', 'Z'), ' ([Z+-])', '\1')"
    return (
        f"CASE WHEN regexp_full_match({text}, '{DATE}{TIME_OF_DAY}') THEN {time} "
        f"WHEN regexp_full_match({text}, '{DATE}') THEN {time} + INTERVAL {LAST_SECOND.seconds} SECOND "
        f"WHEN regexp_full_match({text}, '{DATE}{TIME_OF_DAY}{ZONE}') "
        f"THEN try_cast({zoned} AS TIMESTAMPTZ)::TIMESTAMP END"
    )
