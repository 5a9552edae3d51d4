"""SQL that converts a column as people save it to the type that we need."""

from datetime import timedelta
from enum import StrEnum
from typing import Literal

# An id must be a whole number. A key may also be text, and an item is text even if it looks like a number.
# A category is text in which NA and its like mean that there is none.
Kind = Literal["id", "key", "item", "number", "precise_number", "flag", "time", "text", "category"]

SQL_TYPES: dict[Kind, str] = {
    "id": "BIGINT",
    "key": "BIGINT",
    "item": "VARCHAR",
    "number": "FLOAT",
    "precise_number": "DOUBLE",
    "flag": "BOOLEAN",
    "time": "TIMESTAMP",
    "text": "VARCHAR",
    "category": "VARCHAR",
}
A_NUMBER = "a number, or is ambiguous, like 1,234. Write numbers with a decimal point and no grouping"
EXPECTED: dict[Kind, str] = {
    "id": "a whole number. Export ids as integers",
    "key": "a whole number or a name. It may have lost digits as a float. Export ids as integers or as text",
    "item": "an item as the codes spell it. Write numbers without grouping or an exponent",
    "number": A_NUMBER,
    "precise_number": A_NUMBER,
    "flag": "true or false. Write true, false, 1 or 0",
    "time": "a time with the year first. Day and month are ambiguous otherwise, as is the unit of a bare number, "
    "so write it as 2180-07-23 14:30:00",
}
MISSING_MARKS = r"('', 'NA', 'N/A', '#N/A', 'NULL', 'NONE', 'NAN', 'NAT', '<NA>', '\N')"
DATE = r"\d{4}[-/]\d{1,2}[-/]\d{1,2}"
CLOCK = r"[ T]\d{1,2}:\d{2}(:\d{2}(\.\d+)?)?"
MIDNIGHT = r"[ T]0?0:00(:00(\.0+)?)?"
ZONE = r" ?(Z|UTC|[+-]\d{2}(:?\d{2})?)"
# Before the name of a time column, this names the column that holds its `TimeForm`.
FORM_OF = "form of "
NUMBERS = ("number", "precise_number")
LAST_SECOND = timedelta(days=1, seconds=-1)
END_OF_DAY = f"INTERVAL {LAST_SECOND.seconds} SECOND"
# Past these a float has already merged neighbouring ids.
LARGEST_EXACT = {"FLOAT": 2**24, "DOUBLE": 2**53}


class TimeForm(StrEnum):
    """How a time was written."""

    LOCAL = "local"
    DATE = "date"
    UTC = "utc"
    OFFSET = "offset"
    OFFSET_MIDNIGHT = "midnight at an offset"


def converted(column: str, stored_type: str, kind: Kind, fail: str, decimal_comma: bool) -> str:
    """The SQL calls `fail` on a value that doesn't convert."""
    target = SQL_TYPES[kind]
    if kind == "time" and stored_type.startswith("TIMESTAMP"):
        return f"{column}::TIMESTAMP"
    if kind in NUMBERS and stored_type == target:
        return f"nullif({column}, 'NaN'::{target})"
    if target == "BIGINT" and stored_type in ("BIGINT", "INTEGER"):
        return f"{column}::BIGINT"
    text = _trimmed(column)
    whole = rf"regexp_extract({text}, '^([+-]?\d+)([.{',' if decimal_comma else ''}]0{{1,2}})?$', 1)"
    if kind == "text":
        return f"nullif({text}, '')"
    if kind == "category":
        return f"CASE WHEN upper({text}) NOT IN {MISSING_MARKS} THEN {text} END"
    if kind == "item":
        is_mangled = rf"regexp_full_match({text}, '\d{{1,3}}([, \xa0]\d{{3}})+|\d([.,]\d+)?[eE]\+\d+')"
        return f"CASE WHEN {is_mangled} THEN {fail} ELSE coalesce(nullif({whole}, ''), nullif({text}, '')) END"
    if kind == "time":
        value = _time(text)
    elif kind == "flag":
        value = f"try_cast(coalesce(nullif({whole}, ''), {text}) AS BOOLEAN)"
    elif target == "BIGINT" and stored_type in LARGEST_EXACT:
        is_exact = f"{column} = round({column}) AND abs({column}) < {LARGEST_EXACT[stored_type]}"
        value = f"CASE WHEN {is_exact} THEN {column}::BIGINT END"
    elif target == "BIGINT":
        value = f"try_cast({whole} AS BIGINT)"
        if kind == "key":
            value = f"coalesce({value}, {_hashed(text)})"
    else:
        number = f"replace({text}, ',', '.')" if decimal_comma else text
        value = f"try_cast(try_cast({number} AS DOUBLE) AS {target})"
    return (
        f"CASE WHEN {column} IS NULL OR upper({text}) IN {MISSING_MARKS} THEN NULL ELSE coalesce({value}, {fail}) END"
    )


def quickly_converted(column: str, stored_type: str, kind: Kind) -> str | None:
    """SQL that equals `converted` for a value in its usual form, and is null for any other. It costs far less."""
    target = SQL_TYPES[kind]
    if target in ("FLOAT", "DOUBLE") and stored_type in ("VARCHAR", "DOUBLE"):
        number = f"try_cast(try_cast({column} AS DOUBLE) AS {target})"
        return f"CASE WHEN NOT isnan({number}) THEN {number} END"
    if target in ("BIGINT", "TIMESTAMP") and stored_type == "VARCHAR":
        # A cast alone would round 1.5, drop a zone, and take a day for a short year. So it must give the text back.
        cast, length = f"try_cast({column} AS {target})", f"strlen({column}) = 19 AND" if kind == "time" else ""
        return f"CASE WHEN {length} {cast}::VARCHAR = {column} THEN {cast} END"
    return None


def time_form(column: str, stored_type: str, local: str | None = None) -> str:
    """SQL for a time's `TimeForm`. It is null for the usual one, a local time.

    `local` is SQL for a parquet column's times in the zone that it names.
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
        f"CASE WHEN regexp_full_match({text}, '{DATE}') THEN '{TimeForm.DATE}' "
        f"WHEN regexp_matches({text}, '{CLOCK} ?(Z|UTC|[+-]00(:?00)?)$') THEN '{TimeForm.UTC}' "
        f"WHEN regexp_matches({text}, '{MIDNIGHT}{ZONE}$') THEN '{TimeForm.OFFSET_MIDNIGHT}' "
        f"WHEN regexp_matches({text}, '{CLOCK}{ZONE}$') THEN '{TimeForm.OFFSET}' END"
    )


def _trimmed(column: str) -> str:
    return f"trim({column}::VARCHAR, ' ' || chr(9) || chr(160))"


def _hashed(text: str) -> str:
    """A name becomes minus the first 15 hex digits of its MD5. A mangled number, like 1.2E+07, is not a name."""
    is_mangled = rf"regexp_full_match({text}, '-?\d[\d ]*([.,]\d+)+([eE][+-]?\d+)?|\d[eE]\+\d+')"
    return f"CASE WHEN NOT {is_mangled} THEN -('0x' || md5({text})[:15])::BIGINT END"


def _time(text: str) -> str:
    zoned = rf"regexp_replace(replace({text}, 'UTC', 'Z'), ' ([Z+-])', '\1')"
    return (
        f"CASE WHEN regexp_full_match({text}, '{DATE}{CLOCK}') THEN try_cast({text} AS TIMESTAMP) "
        f"WHEN regexp_full_match({text}, '{DATE}') THEN try_cast({text} AS TIMESTAMP) + {END_OF_DAY} "
        f"WHEN regexp_full_match({text}, '{DATE}{CLOCK}{ZONE}') THEN try_cast({zoned} AS TIMESTAMPTZ)::TIMESTAMP END"
    )
