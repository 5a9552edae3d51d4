"""Guess a site from the names of its codes. The guesses are a start for someone who knows the data."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, get_args

import polars as pl
import yaml

from repbench.config.concepts import Concept
from repbench.config.patterns import SEPARATOR, UNKNOWN, billing_prefix, fits, looks_like_billing, unit_of
from repbench.config.site import Attribute
from repbench.onboarding.survey import Survey, is_common, some_patients

# The first that fits a family's name wins.
ROLES = {
    "birth": r"birth|\bdob\b",
    "death": r"death|died",
    "icu_admission": r"\b(icu|itu)\b.*\b(admission|admit|in|start|arrival)\b",
    "movement": r"\b(icu|itu|ed|ward|transfer|adt)\b",
    "race": r"\b(race|ethnicity)\b",
    "language": r"language",
    "sex": r"\b(sex|gender)\b",
    "insurance": r"insurance|payer",
    "marital_status": r"marital",
    "lab": r"\blabs?\b|laboratory|loinc|chemistry",
    "vital": r"vital|chart|flowsheet|\bobs",
    "infusion": r"infusion|drip",
    "medication": r"\bmeds?\b|medication|drug|rxnorm|\bmar\b",
    "output": r"output",
    "procedure": r"\bproc",
    "discharge": r"discharge|\b(visit|encounter|hospitalization) end\b",
    "admission": r"admission|\badmit|\b(visit|encounter|hospitalization) start\b",
}
STAY_MARKERS = ("admission", "discharge", "icu_admission")
HEADING = """\
# A draft, guessed from the names of the codes. Read every line: config/README.md explains the keys.
# Then run the workflow with site set to this file, and read results/preflight.html before you train.
"""


def words(text: str) -> str:
    return re.sub(r"[\W_]+", " ", text).strip().lower()


def role_of(prefix: str, with_value: int) -> str | None:
    """A family with values, such as ADMISSION_WEIGHT, marks no stay."""
    roles = (role for role, pattern in ROLES.items() if re.search(pattern, words(prefix)))
    return next((role for role in roles if not (with_value and role in STAY_MARKERS)), None)


def draft_site(survey: Survey, hints: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The site, and what is left for the user to do."""
    billing = sorted({_billing_pattern(code) for code in survey.codes["code"] if looks_like_billing(code)})
    codes = survey.codes.filter(pl.Series([not fits(code, billing) for code in survey.codes["code"]]))
    by_role: dict[str | None, list[str]] = {}
    families = codes.group_by("prefix", maintain_order=True).agg(
        pl.sum("with_value"), some_patients(pl.col("patients").explode())
    )
    for prefix, with_value, has_many_patients in families.with_columns(is_common()).rows():
        if (role := role_of(prefix, with_value)) or has_many_patients:
            by_role.setdefault(role, []).append(prefix + "*" if prefix[-1:] in "/:|" else prefix)

    as_events = {name: name.upper() for name in get_args(Attribute) if name in survey.files.columns}
    attributes = {name: by_role.pop(name, []) for name in get_args(Attribute)}
    for name, prefix in as_events.items():
        attributes[name] = sorted({*attributes[name], f"{prefix}{SEPARATOR}*"})
    coding: dict[str, Any] = {name: by_role.pop(name, []) for name in ("admission", "discharge", "birth", "death")}
    icu_admission, unplaced = by_role.pop("icu_admission", []), by_role.pop(None, [])
    if icu_admission:
        by_role.setdefault("movement", []).extend(icu_admission)
    coding |= {
        "died_at_discharge": ["*died*", "*expired*", "*deceased*", "dead", "death"],
        "icu_admission": icu_admission,
        "billing": billing,
        "attributes": {name: patterns for name, patterns in attributes.items() if patterns},
        "families": by_role,
    }
    columns: dict[str, Any] = {key: name for key, name in survey.columns.items() if key not in ("low", "high")}
    if {"low", "high"} <= set(survey.columns):
        columns["reference_range"] = [survey.columns["low"], survey.columns["high"]]
    if as_events:
        columns["as_events"] = as_events

    to_do = [
        f"Fill in coding.{key}: nothing looks like it."
        for key in ("admission", "discharge", "families")
        if not coding[key]
    ]
    to_do += [
        f"Keep only what marks a stay in coding.{key}; several families look like it: {_some(coding[key])}."
        for key in STAY_MARKERS
        if len(coding[key]) > 1
    ]
    if unplaced:
        to_do.append(
            f"In no family, and so in no timeline: {_some(unplaced)}. Add those that were known at their time."
        )
    concepts = _concepts(codes, hints, to_do)
    return {"columns": columns, "coding": coding, "concepts": concepts}, to_do


def _billing_pattern(code: str) -> str:
    prefix = billing_prefix(code)
    return prefix if prefix == code else prefix + "*"


def _concepts(codes: pl.DataFrame, hints: Mapping[str, Any], to_do: list[str]) -> dict[str, Any]:
    concepts = {}
    for name, hint in hints.items():
        candidates = codes.filter(pl.col("with_value") > 0) if "units" in hint else codes
        named = (
            (code, [*re.split(r"//|[:|]", code), code, description or ""])
            for code, description in candidates.select("code", "description").rows()
        )
        found = sorted(code for code, texts in named if any(re.fullmatch(hint["named"], words(text)) for text in texts))
        if "units" not in hint:
            found = [
                code
                for code in found
                if not re.search(r"\b(stop|end|not given)\b", words(code)) or name == "icu_discharge"
            ]
        if not found:
            continue
        concepts[name] = {
            "codes": found,
            **{key: hint[key] for key in ("units", "plausible", "zero_is_absent") if key in hint},
        }
        concept = Concept(**concepts[name])
        if unlisted := sorted({unit_of(code) for code in found if concept.conversion(code) is None}):
            units = _some("no unit (UNK)" if unit == UNKNOWN else unit for unit in unlisted)
            to_do.append(f"Add a factor to concepts.{name}.units for {units}; until then those values get no label.")
    if missing := [name for name in hints if name not in concepts]:
        to_do.append(
            f"No code looks like {', '.join(missing)}. Add any that you have; their outcomes are skipped otherwise."
        )
    return concepts


def _some(names: Iterable[str], most: int = 8) -> str:
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")


def as_yaml(site: Mapping[str, Any], to_do: Iterable[str], is_ascii: bool = False) -> str:
    """`is_ascii` escapes the other characters of codes and units, which an encoding may lack."""
    notes = "".join(f"# To do: {printable(line)}\n" for line in to_do)
    body = yaml.safe_dump(dict(site), sort_keys=False, allow_unicode=not is_ascii, default_flow_style=None, width=120)
    return f"{HEADING}{notes}\n{body}"


def printable(text: str) -> str:
    """Text from the data must not end a comment or steer a terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)
