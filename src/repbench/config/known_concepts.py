"""Default plausible and usual ranges for the measurements that the shipped outcomes read. A site can replace them."""

from typing import Annotated, NamedTuple

from pydantic import AfterValidator

from repbench.config.base import Name
from repbench.config.concepts import Concept, Conversion


class DefaultRanges(NamedTuple):
    units: tuple[str, ...]  # The spellings of the one unit that the ranges are in.
    plausible: tuple[float, float]
    usual: tuple[float, float]


MILLIMOLAR, MMHG = ("mEq/L", "mmol/L"), ("mmHg",)
KNOWN = {
    "potassium": DefaultRanges(MILLIMOLAR, (0.5, 15), (1.5, 11)),
    "sodium": DefaultRanges(MILLIMOLAR, (80, 215), (95, 190)),
    "creatinine": DefaultRanges(("mg/dL",), (0.05, 40), (0.05, 25)),
    "hemoglobin": DefaultRanges(("g/dL",), (1, 30), (5.5, 23)),
    "glucose": DefaultRanges(("mg/dL",), (1, 3000), (25, 2000)),
    "troponin": DefaultRanges(("ng/mL", "ug/L"), (0, 1000), (0, 150)),
    "bnp": DefaultRanges(("pg/mL", "ng/L"), (0, 500_000), (2, 500_000)),
    "heart_rate": DefaultRanges(("bpm", "/min", "beats/min"), (20, 300), (20, 300)),
    "sbp": DefaultRanges(MMHG, (20, 300), (30, 300)),
    "dbp": DefaultRanges(MMHG, (20, 300), (20, 300)),
    "map": DefaultRanges(MMHG, (10, 250), (20, 250)),
}


def _with_known_ranges(name: str, concept: Concept) -> Concept:
    """Fill in the ranges that the site leaves out, converted to its unit. Without `units`, the default unit holds."""
    if not (known := KNOWN.get(name)):
        return concept
    conversion = next(filter(None, map(concept.from_unit, known.units)), None) if concept.units else Conversion()
    if not conversion:
        return concept
    ranges = {key: tuple(map(conversion.apply, getattr(known, key))) for key in ("plausible", "usual")}
    return concept.model_copy(update={key: limits for key, limits in ranges.items() if not getattr(concept, key)})


Concepts = Annotated[
    dict[Name, Concept], AfterValidator(lambda given: {name: _with_known_ranges(name, given[name]) for name in given})
]
