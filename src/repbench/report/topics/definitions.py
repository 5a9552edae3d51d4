"""Each outcome's definition in words, from the config and the site: the paper's Table 3."""

from collections.abc import Mapping

import polars as pl

from repbench.config.concepts import Concept
from repbench.config.outcomes import Outcome
from repbench.config.patterns import fits
from repbench.config.settings import Protocol
from repbench.report.table_files import table_of


def definitions_table(
    outcomes: Mapping[str, Outcome], concepts: Mapping[str, Concept], hours: float, protocol: Protocol
) -> pl.DataFrame:
    rows = []
    for name, outcome in outcomes.items():
        definition, left_out = _in_words(outcome, concepts, f"{hours:g} h", protocol)
        codes = (
            f"{concept}: {_codes(concepts[concept], protocol) if concept in concepts else 'not at this site'}"
            for concept in dict.fromkeys(outcome.concepts)
        )
        row = {"outcome": name, "task": outcome.task, "definition": definition, "left_out": left_out}
        rows.append(row | {"codes": "; ".join(codes) or None})
    return table_of("outcome_definitions", rows)


def _codes(concept: Concept, protocol: Protocol) -> str:
    """Less the ignored patterns that cover one of the concept's, or lie within one. The methods list them all."""
    ignored = [
        pattern
        for pattern in protocol.ignored_by_labels
        if fits(pattern, concept.codes) or any(fits(own, [pattern]) for own in concept.codes)
    ]
    return ", ".join(concept.codes) + (f", but not {', '.join(ignored)}" if ignored else "")


def _in_words(
    outcome: Outcome, concepts: Mapping[str, Concept], cut: str, protocol: Protocol
) -> tuple[str, str | None]:
    """The label, and the admissions that get none."""

    def unit(concept: str | None) -> str:
        return (concepts[concept].unit or "") if concept and concept in concepts else ""

    bounds = "" if protocol.bounded_results == "use_bound" else "; a result given as a bound does not count"
    match outcome.kind:
        case "death":
            return (
                "Death in hospital, by its own flag where it has one, or else by the discharge or the time of death",
                None,
            )
        case "stay":
            start, end = outcome.between or ("admission", "discharge")
            hours = f"from {start} to {end}" + (", summed over spells" if outcome.between else "")
            label = f"Over {outcome.over_hours:g} hours {hours}" if outcome.over_hours else f"Hours {hours}"
            return label, _stays_left_out(outcome, cut, protocol)
        case "onset":
            verb = "began" if protocol.onset_time == "began" else "was recorded"
            return f"{outcome.concept} first {verb} after {cut}; absence is negative", f"It {verb} by {cut}"
        case "threshold":
            tests = (f"{name} {sign} {limit:g} {unit(name)}".strip() for name, sign, limit in outcome.conditions)
            return f"{' or '.join(tests)} after {cut}", f"Met by {cut}, or not measured after it{bounds}"
        case "max" | "min":
            named = f"{outcome.concept} ({unit(outcome.concept)})" if unit(outcome.concept) else outcome.concept
            extreme = "Highest" if outcome.kind == "max" else "Lowest"
            return f"{extreme} {named} after {cut}", f"Not measured after {cut}{bounds}"
    # The file may be named after a patient.
    return f"The first {outcome.label_column} from {cut} on in the label file", "No such label"


def _stays_left_out(outcome: Outcome, cut: str, protocol: Protocol) -> str | None:
    if protocol.settled_outcomes == "label":
        return "No spell, or one without an end" if outcome.between else None
    reasons = [f"No spell open at {cut}", "one without an end"] if outcome.between else [f"Ended by {cut}"]
    if outcome.over_hours:
        reasons.append(f"{outcome.over_hours:g} hours reached by {cut}")
    return ", or ".join(reasons)
