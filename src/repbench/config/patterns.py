"""Patterns over codes. `*` stands for any text and `?` for one character; all else stands for itself."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Annotated

from pydantic import AfterValidator

from repbench.config import limits

SEPARATOR = "//"
UNKNOWN = "UNK"
# Comes between a code and its text result, as in LAB//culture//=POSITIVE. Whatever fits a code fits its results.
RESULT_MARK = "//="
# In a pattern, this stands for the one part that holds a code's unit.
ANY_UNIT = "{unit}"

# The names under which billing codes usually travel, as a code's first or second part.
BILLING_SYSTEM = re.compile(
    r"([^/:]*[/:]+)??(BILLING|DIAGNOS[EI]S(_ICD\w*)?|ICD[-_]?(9|10|11)?[-_]?(CM|PCS|PROC)?|((APR|MS)[-_]?)?DRG|HCPCS|CPT4?)"
    r"([/:]|$)",
    re.IGNORECASE,
)


def _limit_stars(pattern: str) -> str:
    if pattern.count("*") > limits.STARS_IN_PATTERN:
        raise ValueError(f"a pattern may have at most {limits.STARS_IN_PATTERN} stars. Split it into several.")
    return pattern


Patterns = tuple[Annotated[str, AfterValidator(_limit_stars)], ...]


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    wildcards = re.escape(pattern).replace(r"\*", "(.*?)").replace(r"\?", ".")
    wildcards = wildcards.replace(re.escape(ANY_UNIT), f"(?:(?!{SEPARATOR}).)*")
    return re.compile(f"{wildcards}(?:{RESULT_MARK}.*)?", re.DOTALL)


@cache
def _any_of(*patterns: str) -> re.Pattern[str]:
    never = "(?!)"
    return re.compile("|".join(_compiled(pattern).pattern for pattern in patterns) if patterns else never, re.DOTALL)


def captured(code: str, patterns: Sequence[str]) -> str | None:
    """What the first `*` stands for in the first pattern that fits, or None if none fits.

    >>> captured("HOSPITAL_ADMISSION//URGENT//CLINIC", ["HOSPITAL_ADMISSION//*//*"])
    'URGENT'
    >>> captured("LAB//220045//bpm", ["LAB//5????//*"]) is None
    True
    """
    for pattern in patterns:
        if match := _compiled(pattern).fullmatch(code):
            return match[1] if match.groups() else code
    return None


def fits(code: str, patterns: Sequence[str]) -> bool:
    """Whether the code matches any of the patterns."""
    return _any_of(*patterns).fullmatch(code) is not None


def matching(codes: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """The codes that match any of the patterns."""
    return list(filter(_any_of(*patterns).fullmatch, codes))


def without_result(code: str) -> str:
    return code.partition(RESULT_MARK)[0]


def before_unit(code: str) -> str:
    """What comes before the unit when one is added. A unit is read from the third part on, so one part gets a second.

    >>> before_unit("LOINC/2823-3"), before_unit("LAB//potassium")
    ('LOINC/2823-3//in//', 'LAB//potassium//')
    """
    return code + (SEPARATOR if SEPARATOR in code else f"{SEPARATOR}in{SEPARATOR}")


def in_any_unit(patterns: Sequence[str]) -> tuple[str, ...]:
    """The patterns, such that an exact code also matches itself with any unit.

    >>> matching(["LAB//k", "LAB//k//mEq/L", "LAB//k//urine//mEq/L"], in_any_unit(["LAB//k"]))
    ['LAB//k', 'LAB//k//mEq/L']
    """
    return (*patterns, *(before_unit(code) + ANY_UNIT for code in patterns if "*" not in code))


def unit_of(code: str) -> str:
    """A code's unit, which is the last of three or more parts.

    >>> unit_of("LAB//50931//mg/dL"), unit_of("LAB//glucose")
    ('mg/dL', 'UNK')
    """
    parts = without_result(code).split(SEPARATOR)
    return (parts[-1].strip() if len(parts) > 2 else "") or UNKNOWN


def billing_prefix(code: str) -> str:
    """Enough of a billing code to find its kind, and not the diagnosis itself.

    >>> billing_prefix("PROCEDURE//ICD//9//5491"), billing_prefix("CHARGE//123")
    ('PROCEDURE//ICD/', 'CHARGE')
    """
    match = BILLING_SYSTEM.match(code)
    return match[0] if match else code.partition(SEPARATOR)[0]


def looks_like_billing(code: str) -> bool:
    """Whether a code is named like those of a billing system.

    >>> [looks_like_billing(code) for code in ("PROCEDURE//ICD//9//5491", "ICD10CM/E11", "MEDICATION//CPT-11//Given")]
    [True, True, False]
    """
    return BILLING_SYSTEM.match(code) is not None
