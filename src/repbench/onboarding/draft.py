"""Draft a site file from the names of a dataset's codes, for someone who knows the data to correct."""

import re
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, NamedTuple, get_args

import polars as pl
import yaml

from repbench.config.concepts import Concept
from repbench.config.patterns import SEPARATOR, UNKNOWN, billing_prefix, fits, looks_like_billing, matching, unit_of
from repbench.config.site import FILL_IN, Attribute, Site
from repbench.onboarding.survey import Survey, is_common, some_patients
from repbench.sources.meds.rules import END_PREFIX

# Regular expressions over the words of a family's name. The first that matches gives its role.
ROLES = {
    "billing": r"diagnos",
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
    "vital": r"vital|chart|flowsheet|\bobs|\b(weight|height)\b",
    "infusion": r"infusion|drip",
    "medication": r"\bmeds?\b|medication|drug|rxnorm|\bmar\b",
    "output": r"output",
    "procedure": r"\bproc|treatment",
    "care_plan": r"care ?plan|allerg",
    "discharge": r"discharge|\b(visit|encounter|hospitalization) end\b",
    "admission": r"admission|\badmit|\b(visit|encounter|hospitalization) start\b",
}
FAMILIES = ("lab", "vital", "infusion", "medication", "output", "procedure", "care_plan", "movement")
REQUIRED_CODING = {
    "admission": "the codes that begin a stay, like [Admit//*], or [] if there are no stays",
    "discharge": "the codes that end a stay, like [Discharge//*], or [] if there are no stays",
    "families": "the codes that a model should read, like {lab: [Chemistry//*]}",
}
# The words of a code that is named like a treatment, and does not mark its start.
NOT_AN_ONSET = r"\b(stop(ped)?|end|not given|non ?invasive)\b"
STAY_MARKERS = ("admission", "discharge", "icu_admission")
HEADING = """\
# A draft, guessed from the names of the codes. Read every line: config/README.md explains the keys.
# Then run the workflow with site set to this file, and read results/preflight.html before you train.
"""


class Draft(NamedTuple):
    """The content of a site file, and what the user must still do to it."""

    content: dict[str, Any]
    to_do: list[str]

    def as_yaml(self, is_ascii: bool = False) -> str:
        """The file's text. `is_ascii` escapes all other characters, which the file's encoding may lack."""
        notes = "".join(f"# To do: {printable(line)}\n" for line in self.to_do)
        body = yaml.safe_dump(
            self.content, sort_keys=False, allow_unicode=not is_ascii, default_flow_style=None, width=120
        )
        return f"{HEADING}{notes}\n{body}"


def words(text: str) -> str:
    return re.sub(r"[\W_]+", " ", text).strip().lower()


def guess_role(prefix: str, with_value: int) -> str | None:
    """Guess what a family of codes is. One with values, such as ADMISSION_WEIGHT, doesn't mark a stay."""
    roles = (role for role, pattern in ROLES.items() if re.search(pattern, words(prefix)))
    return next((role for role in roles if not (with_value and role in STAY_MARKERS)), None)


def draft_site(survey: Survey, hints: Mapping[str, Any]) -> Draft:
    """A draft for data that no shipped site fits. `hints` is the content of config/concept_hints.yaml."""
    billing = sorted({_billing_pattern(code) for code in survey.codes["code"] if looks_like_billing(code)})
    codes = survey.codes.filter(pl.Series([not fits(code, billing) for code in survey.codes["code"]]))
    by_role = _patterns_by_role(codes)
    as_events = {name: name.upper() for name in get_args(Attribute) if name in survey.files.columns}
    attributes = {name: by_role.pop(name, []) for name in get_args(Attribute)}
    for name, prefix in as_events.items():
        attributes[name] = sorted({*attributes[name], f"{prefix}{SEPARATOR}*"})
    coding: dict[str, Any] = {name: by_role.pop(name, []) for name in ("admission", "discharge", "birth", "death")}
    billing += by_role.pop("billing", [])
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

    # With a column of ends, a stay is one row.
    if coding["discharge"]:
        columns.pop("end_time", None)
    elif "end_time" in columns:
        coding["discharge"] = [END_PREFIX + pattern for pattern in coding["admission"]]

    unknown = [key for key in REQUIRED_CODING if not coding[key]]
    to_do = [f"Replace {FILL_IN} in coding.{key} with {REQUIRED_CODING[key]}." for key in unknown]
    coding |= dict.fromkeys(unknown, FILL_IN)
    to_do += [
        f"Keep only what marks a stay in coding.{key}; several families look like it: {_abridged(coding[key])}."
        for key in STAY_MARKERS
        if key not in unknown and len(coding[key]) > 1
    ]
    to_do += _unplaced_note(unplaced)
    concepts = _concepts(codes, hints, to_do)
    return Draft({"columns": columns, "coding": coding, "concepts": concepts}, to_do)


def draft_extension(survey: Survey, name: str, site: Site) -> Draft:
    """A draft that extends a shipped site with the families that it doesn't recognise."""
    is_known = pl.Series([site.recognises(code) for code in survey.codes["code"]])
    known, new = survey.codes.filter(is_known)["code"], survey.codes.filter(~is_known)
    common = new.filter(is_common())["code"]

    def narrowed(pattern: str) -> list[str]:
        """A family's pattern must not take in codes that the site has placed, or has left out on purpose."""
        return matching(common, [pattern]) if matching(known, [pattern]) else [pattern]

    by_role = {role: list(chain(*map(narrowed, patterns))) for role, patterns in _patterns_by_role(new).items()}
    billing = [*site.coding.billing, *by_role.pop("billing", [])]
    added = {role: by_role.pop(role) for role in FAMILIES if by_role.get(role)}
    families = {role: [*site.coding.families.get(role, ()), *patterns] for role, patterns in added.items()}
    to_do = [f"Check that these were known at their time: {_abridged(chain(*added.values()))}."] if added else []
    to_do += _unplaced_note(list(chain(*by_role.values())))
    given = site.columns.model_dump(include={"admission_id", "onset_time", "reference_range"}, exclude_none=True)
    named = {key: {names} if isinstance(names, str) else set(names) for key, names in given.items()}
    absent = {key: None for key, names in named.items() if not names <= survey.files.columns}
    columns = {"columns": absent} if absent else {}
    return Draft({"extends": name, **columns, "coding": {"billing": billing, "families": families}}, to_do)


def _unplaced_note(patterns: list[str]) -> list[str]:
    note = f"In no family, and so in no timeline: {_abridged(patterns)}. Add those that were known at their time."
    return [note] if patterns else []


def _patterns_by_role(codes: pl.DataFrame) -> dict[str | None, list[str]]:
    """A pattern for each family of codes, under its guessed role. Common families without a role are under None."""
    by_role: dict[str | None, list[str]] = {}
    families = codes.group_by("prefix", maintain_order=True).agg(
        pl.sum("with_value"), some_patients(pl.col("patients").explode())
    )
    for prefix, with_value, has_many_patients in families.with_columns(is_common()).rows():
        if (role := guess_role(prefix, with_value)) or has_many_patients:
            by_role.setdefault(role, []).append(prefix + "*" if prefix[-1:] in "/:|" else prefix)
    return by_role


def _billing_pattern(code: str) -> str:
    prefix = billing_prefix(code)
    return prefix if prefix == code else prefix + "*"


def _concepts(codes: pl.DataFrame, hints: Mapping[str, Any], to_do: list[str]) -> dict[str, Any]:
    """The concepts of config/concept_hints.yaml that some code is named like. What is missing is added to `to_do`."""
    concepts = {}
    for name, hint in hints.items():
        is_measurement = "units" in hint
        found = _codes_named(hint["named"], codes.filter(pl.col("with_value") > 0) if is_measurement else codes)
        if not is_measurement and name != "icu_discharge":
            found = [code for code in found if not re.search(NOT_AN_ONSET, words(code))]
        if not found:
            continue
        concepts[name] = {
            "codes": found,
            **{key: hint[key] for key in ("units", "plausible", "zero_is_absent") if key in hint},
        }
        # In VITALS//PERIODIC//HEARTRATE, the name stands where a unit would.
        names = [last for last in map(unit_of, found) if re.fullmatch(hint["named"], words(last))]
        if is_measurement and names:
            concepts[name]["units"] = hint["units"] | dict.fromkeys(names, 1)
            to_do.append(f"The codes of {name} name no unit. Check that they are in {next(iter(hint['units']))}.")
        concept = Concept(**concepts[name])
        if unlisted := sorted({unit_of(code) for code in found if concept.conversion(code) is None}):
            units = _abridged("no unit (UNK)" if unit == UNKNOWN else unit for unit in unlisted)
            to_do.append(f"Add a factor to concepts.{name}.units for {units}; until then those values get no label.")
    if missing := [name for name in hints if name not in concepts]:
        to_do.append(
            f"No code looks like {', '.join(missing)}. Add any that you have; their outcomes are skipped otherwise."
        )
    return concepts


def _codes_named(pattern: str, codes: pl.DataFrame) -> list[str]:
    """The codes whose text, one of its parts, or its description matches the regular expression."""
    return sorted(
        code
        for code, description in codes.select("code", "description").rows()
        if any(re.fullmatch(pattern, words(text)) for text in [*re.split(r"//|[:|]", code), code, description or ""])
    )


def _abridged(names: Iterable[str], limit: int = 8) -> str:
    listed = list(names)
    return ", ".join(listed[:limit]) + (f" and {len(listed) - limit} more" if len(listed) > limit else "")


def printable(text: str) -> str:
    """Replace control characters, with which text from the data could end a comment or steer a terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)
