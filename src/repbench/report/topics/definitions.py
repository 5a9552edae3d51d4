"""`outcome_definitions`: each outcome in words, from the config and the site. The paper's Table 3."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from repbench.config.concepts import Concept
from repbench.config.outcomes import Outcome
from repbench.config.patterns import fits
from repbench.config.settings import Protocol
from repbench.evaluation.tables import build_table, columns
from repbench.report.printing import PrintedTable
from repbench.report.scope import Scope
from repbench.report.topic import DATA_AND_MODELS, Job, Table, Tables, Topic
from repbench.report.view import View
from repbench.report.wording import DASH

COLUMNS = columns(pl.String, "outcome task definition left_out codes")


def params(scope: Scope) -> dict[str, Any]:
    settings = scope.settings
    used = {name for experiment in scope.experiments for name in settings.outcomes_of(experiment)}
    return {
        "outcomes": {name: outcome for name, outcome in settings.outcomes.items() if name in used},
        "concepts": scope.site_concepts,
        "hours": settings.observation_hours,
        "protocol": settings.protocol,
    }


def compute_tables(
    outcomes: Mapping[str, Outcome], concepts: Mapping[str, Concept], hours: float, protocol: Protocol
) -> Tables:
    rows = []
    for name, outcome in outcomes.items():
        definition, left_out = _in_words(outcome, concepts, f"{hours:g} h", protocol)
        codes = (
            f"{concept}: {_codes(concepts[concept], protocol) if concept in concepts else 'not at this site'}"
            for concept in dict.fromkeys(outcome.concepts)
        )
        row = {"outcome": name, "task": outcome.task, "definition": definition, "left_out": left_out}
        rows.append(row | {"codes": "; ".join(codes) or None})
    return {"outcome_definitions": build_table(COLUMNS, rows)}


def _codes(concept: Concept, protocol: Protocol) -> str:
    """The concept's code patterns, and the ignored patterns that overlap them. The methods list all ignored ones."""
    ignored = [
        pattern
        for pattern in protocol.ignored_by_labels
        if fits(pattern, concept.codes) or any(fits(code, [pattern]) for code in concept.codes)
    ]
    return ", ".join(concept.codes) + (f", but not {', '.join(ignored)}" if ignored else "")


def _in_words(
    outcome: Outcome, concepts: Mapping[str, Concept], prediction_time: str, protocol: Protocol
) -> tuple[str, str | None]:
    """Describe the label, and the admissions that get none."""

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
            return label, _stays_left_out(outcome, prediction_time, protocol)
        case "onset":
            verb = "began" if protocol.onset_time == "began" else "was recorded"
            return (
                f"{outcome.concept} first {verb} after {prediction_time}; absence is negative",
                f"It {verb} by {prediction_time}",
            )
        case "threshold":
            tests = (f"{name} {sign} {limit:g} {unit(name)}".strip() for name, sign, limit in outcome.conditions)
            return (
                f"{' or '.join(tests)} after {prediction_time}",
                f"Met by {prediction_time}, or not measured after it{bounds}",
            )
        case "max" | "min":
            named = f"{outcome.concept} ({unit(outcome.concept)})" if unit(outcome.concept) else outcome.concept
            extreme = "Highest" if outcome.kind == "max" else "Lowest"
            return f"{extreme} {named} after {prediction_time}", f"Not measured after {prediction_time}{bounds}"
    # The file may be named after a patient.
    return f"The first {outcome.label_column} from {prediction_time} on in the label file", "No such label"


def _stays_left_out(outcome: Outcome, prediction_time: str, protocol: Protocol) -> str | None:
    if protocol.settled_outcomes == "label":
        return "No spell, or one without an end" if outcome.between else None
    reasons = (
        [f"No spell open at {prediction_time}", "one without an end"]
        if outcome.between
        else [f"Ended by {prediction_time}"]
    )
    if outcome.over_hours:
        reasons.append(f"{outcome.over_hours:g} hours reached by {prediction_time}")
    return ", or ".join(reasons)


def print_definitions(table: pl.DataFrame, view: View) -> PrintedTable:
    rows = [[view.outcome(name), *(text or DASH for text in texts)] for name, *texts in table.rows()]
    caption = "Times count from admission. In a code, * stands for any text."
    return PrintedTable("Outcome definitions", caption, ["Outcome", "Task", "Label", "Left out", "Codes"], rows)


TOPIC = Topic(
    title="Outcome definitions",
    tables={"outcome_definitions": Table(COLUMNS, print_definitions)},
    # It must never describe labels that could not be made.
    job=Job(compute_tables, params=params, waits_for=("results/tables/outcomes.csv",)),
    section=DATA_AND_MODELS,
)
