"""The ranges of the measurements that the shipped outcomes read. They hold for any site that doesn't give its own."""

from typing import Annotated, NamedTuple

from pydantic import AfterValidator

from repbench.config.base import Name
from repbench.config.concepts import Concept, Conversion


class Known(NamedTuple):
    units: tuple[str, ...]  # The spellings of the one unit that the ranges are in.
    plausible: tuple[float, float]
    usual: tuple[float, float]


MILLIMOLAR, MMHG = ("mEq/L", "mmol/L"), ("mmHg",)
KNOWN = {
    "potassium": Known(MILLIMOLAR, (0.5, 15), (1.5, 11)),
    "sodium": Known(MILLIMOLAR, (80, 215), (95, 190)),
    "creatinine": Known(("mg/dL",), (0.05, 40), (0.05, 25)),
    "hemoglobin": Known(("g/dL",), (1, 30), (5.5, 23)),
    "glucose": Known(("mg/dL",), (1, 3000), (25, 2000)),
    "troponin": Known(("ng/mL", "ug/L"), (0, 1000), (0, 150)),
    "bnp": Known(("pg/mL", "ng/L"), (0, 500_000), (2, 500_000)),
    "heart_rate": Known(("bpm", "/min", "beats/min"), (20, 300), (20, 300)),
    "sbp": Known(MMHG, (20, 300), (30, 300)),
    "dbp": Known(MMHG, (20, 300), (20, 300)),
    "map": Known(MMHG, (10, 250), (20, 250)),
}


def _with_known_ranges(name: str, concept: Concept) -> Concept:
    """A concept that lists no units is taken to be in the known one."""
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
