"""Find a concept's events, with their values in the concept's own unit."""

from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from repbench.cohort.events import BODY_SLOT
from repbench.config.concepts import Concept
from repbench.config.patterns import fits, unit_of
from repbench.tokens.bins import quantiles

# A percentile of fewer values than this is too near to being one patient's result.
FEWEST_VALUES_SHOWN = 11
CONCEPT_SUMMARY = {
    "concept": pl.String,
    "concept_unit": pl.String,
    "code": pl.String,
    "unit": pl.String,
    "multiply": pl.Float64,
    "add": pl.Float64,
    "events": pl.Int64,
    "values": pl.Int64,
    "zeros": pl.Int64,
    "implausible": pl.Int64,
    "p01": pl.Float64,
    "median": pl.Float64,
    "p99": pl.Float64,
}


class ConceptCodes:
    def __init__(self, concept: Concept, codes: pl.DataFrame) -> None:
        self.concept = concept
        events = codes.with_row_index().filter(role="event").select("index", "code").rows()
        self.names: dict[int, str] = {number: code for number, code in events if fits(code, concept.codes)}
        self.conversions = {number: concept.conversion(code) for number, code in self.names.items()}

    def rows(self, events: pl.DataFrame) -> pl.DataFrame:
        """A value in an unlisted unit, or an implausible one, becomes null and is flagged."""
        multiply, add = (
            pl.col("code").replace_strict(
                {number: getattr(conversion, part, None) for number, conversion in self.conversions.items()},
                default=None,
                return_dtype=pl.Float64,
            )
            for part in ("multiply", "add")
        )
        converted = (pl.col("value") * multiply + add).cast(pl.Float32)
        lowest, highest = (pl.lit(limit, pl.Float32) for limit in self.concept.plausible or (-np.inf, np.inf))
        is_plausible = converted.is_between(lowest, highest)
        own = events.filter(pl.col("code").is_in(list(self.names)), slot=BODY_SLOT)
        if self.concept.zero_is_absent:
            own = own.filter(pl.col("value").ne_missing(0))
        return own.with_columns(
            value=pl.when(is_plausible).then(converted),
            converted=converted,
            other_unit=pl.col("value").is_not_null() & multiply.is_null(),
            implausible=~is_plausible.fill_null(True),
        )


def summarise_concepts(
    shards: Iterable[pl.DataFrame], codes: pl.DataFrame, concepts: Mapping[str, Concept]
) -> pl.DataFrame:
    """A row for each code of each concept, or a blank one for a concept without events. Percentiles are converted."""
    found = {name: ConceptCodes(concept, codes) for name, concept in concepts.items()}
    keys = ["code", "converted", "other_unit", "implausible"]
    parts: dict[str, list[pl.DataFrame]] = {name: [] for name in concepts}
    for events in shards:
        for name, own in found.items():
            parts[name].append(own.rows(events).group_by(keys).agg(count=pl.len().cast(pl.Int64)))
    rows = []
    for name, own in found.items():
        counted = pl.concat(parts[name]).group_by(keys).sum().sort(keys)
        head = {"concept": name, "concept_unit": own.concept.unit}
        if counted.is_empty():
            rows.append({**head, "events": 0, "values": 0, "zeros": 0, "implausible": 0})
        for (number,), of_code in counted.group_by("code", maintain_order=True):
            valued, conversion = of_code.drop_nulls("converted"), own.conversions[number]
            row = {
                **head,
                "code": own.names[number],
                "unit": unit_of(own.names[number]),
                **(conversion.plain() if conversion else {}),
                "events": of_code["count"].sum(),
                "values": of_code.filter(pl.col("converted").is_not_null() | pl.col("other_unit"))["count"].sum(),
                "zeros": valued.filter(converted=0)["count"].sum(),
                "implausible": of_code.filter("implausible")["count"].sum(),
            }
            if valued["count"].sum() >= FEWEST_VALUES_SHOWN:
                percentiles = quantiles(valued["converted"].to_numpy(), valued["count"].to_numpy(), 100)[[0, 49, 98]]
                row |= {key: float(f"{x:.4g}") for key, x in zip(("p01", "median", "p99"), percentiles, strict=True)}
            rows.append(row)
    return pl.DataFrame(rows, schema=CONCEPT_SUMMARY)
