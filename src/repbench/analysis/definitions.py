"""Each outcome's definition in words, from the config and the site: the paper's Table 3."""

from collections.abc import Mapping
from pathlib import PurePath

import polars as pl

from repbench.analysis.tables import table_of
from repbench.config.concepts import Concept
from repbench.config.outcomes import Outcome


def definitions_table(
    outcomes: Mapping[str, Outcome], concepts: Mapping[str, Concept], hours: float, onset_time: str
) -> pl.DataFrame:
    rows = []
    for name, outcome in outcomes.items():
        definition, left_out = _in_words(outcome, concepts, f"{hours:g} h", onset_time)
        codes = (
            f"{concept}: {', '.join(concepts[concept].codes) if concept in concepts else 'not at this site'}"
            for concept in dict.fromkeys(outcome.concepts)
        )
        row = {"outcome": name, "task": outcome.task, "definition": definition, "left_out": left_out}
        rows.append(row | {"codes": "; ".join(codes) or None})
    return table_of("outcome_definitions", rows)


def _in_words(outcome: Outcome, concepts: Mapping[str, Concept], cut: str, onset_time: str) -> tuple[str, str | None]:
    """The label, and the admissions that get none."""

    def unit(concept: str | None) -> str:
        return (concepts[concept].unit or "") if concept and concept in concepts else ""

    match outcome.kind:
        case "death":
            return "Death between admission and discharge", None
        case "stay":
            start, end = outcome.between or ("admission", "discharge")
            hours = f"from {start} to {end}" + (", summed over spells" if outcome.between else "")
            label = f"Over {outcome.over_hours:g} hours {hours}" if outcome.over_hours else f"Hours {hours}"
            return label, "No spell, or one without an end" if outcome.between else None
        case "onset":
            verb = "began" if onset_time == "began" else "was recorded"
            return f"{outcome.concept} first {verb} after {cut}; absence is negative", f"It {verb} by {cut}"
        case "threshold":
            tests = (f"{name} {sign} {limit:g} {unit(name)}".strip() for name, sign, limit in outcome.conditions)
            return f"{' or '.join(tests)} after {cut}", f"Met by {cut}, or not measured after it"
        case "max" | "min":
            named = f"{outcome.concept} ({unit(outcome.concept)})" if unit(outcome.concept) else outcome.concept
            extreme = "Highest" if outcome.kind == "max" else "Lowest"
            return f"{extreme} {named} after {cut}", f"Not measured after {cut}"
    return f"The first {outcome.label_column} from {cut} on in {PurePath(outcome.file or '').name}", "No such label"
