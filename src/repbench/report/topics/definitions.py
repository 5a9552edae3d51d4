"""`outcome_definitions`: each outcome in words, from the config and the site. The paper's Table 3."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from repbench.config.concepts import Concept
from repbench.config.outcomes import Outcome
from repbench.config.patterns import ANY_UNIT, fits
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
        "has_end": bool(settings.data_end),
    }


def compute_tables(
    outcomes: Mapping[str, Outcome],
    concepts: Mapping[str, Concept],
    hours: list[float],
    protocol: Protocol,
    has_end: bool,
) -> Tables:
    rows, at_hour = [], f"{hours[0]:g} h" if len(hours) == 1 else "the prediction time"
    for name, outcome in outcomes.items():
        prediction_time = "discharge" if outcome.is_at_discharge else at_hour
        definition, left_out = _in_words(outcome, concepts, prediction_time, protocol)
        if outcome.horizon_hours and (has_end or outcome.looks_past_discharge):
            censored = "A horizon past the end of the data" if has_end else "Nobody is censored, as data_end is not set"
            left_out = f"{left_out}. {censored}" if left_out else censored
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
    as_written = (pattern for pattern in concept.codes if not pattern.endswith(ANY_UNIT))
    return ", ".join(as_written) + (f", but not {', '.join(ignored)}" if ignored else "")


def _in_words(
    outcome: Outcome, concepts: Mapping[str, Concept], prediction_time: str, protocol: Protocol
) -> tuple[str, str | None]:
    """Describe the label, and the samples that get none."""

    def unit(concept: str | None) -> str:
        return (concepts[concept].unit or "") if concept and concept in concepts else ""

    hours = outcome.horizon_hours
    late = f"in the {hours:g} hours after {prediction_time}" if hours else f"after {prediction_time}"
    unless_gone = " (leaving alive within the horizon is a negative)" if hours else ""
    bounds = "" if protocol.bounded_results == "use_bound" else "; a result given as a bound does not count"
    match outcome.kind:
        case "death" if outcome.anywhere:
            return f"Death anywhere {late}", f"Dead by {prediction_time}, or a death without a time"
        case "death":
            how = "by its own flag where it has one, or else by the discharge or the time of death"
            return f"Death in hospital{f' {late}' if hours else ''}, {how}", None
        case "readmission":
            return f"Another admission {late}", "Died in hospital, or went straight on to another admission"
        case "rise":
            amounts = [f"by {outcome.by:g} {unit(outcome.concept)}".strip()] if outcome.by else []
            amounts += [f"to {outcome.times:g} times it"] if outcome.times else []
            return (
                f"{outcome.concept} rises from its lowest earlier value {' or '.join(amounts)}, or more, {late}",
                f"Had so risen by {prediction_time}, or not measured both before and after it{unless_gone}{bounds}",
            )
        case "stay":
            start, end = outcome.between or ("admission", "discharge")
            span = f"from {start} to {end}" + (", summed over spells" if outcome.between else "")
            label = f"Over {outcome.over_hours:g} hours {span}" if outcome.over_hours else f"Hours {span}"
            return label, _stays_left_out(outcome, prediction_time, protocol)
        case "onset":
            verb = "began" if protocol.onset_time == "began" else "was recorded"
            return f"{outcome.concept} first {verb} {late}; absence is negative", f"It {verb} by {prediction_time}"
        case "threshold":
            tests = (f"{name} {sign} {limit:g} {unit(name)}".strip() for name, sign, limit in outcome.conditions)
            left_out = f"Met by {prediction_time}, or not measured after it{unless_gone}{bounds}"
            return f"{' or '.join(tests)} {late}", left_out
        case "max" | "min":
            named = f"{outcome.concept} ({unit(outcome.concept)})" if unit(outcome.concept) else outcome.concept
            extreme = "Highest" if outcome.kind == "max" else "Lowest"
            return f"{extreme} {named} {late}", f"Not measured {late}{bounds}"
    # The file may be named after a patient.
    return f"The {outcome.label_column} of the label file, at its own prediction times", None


def _stays_left_out(outcome: Outcome, prediction_time: str, protocol: Protocol) -> str | None:
    if protocol.settled_outcomes == "label":
        return "No spell, or one without an end" if outcome.between else None
    if outcome.between:
        reasons = f"No spell open at {prediction_time}, or one without an end"
    else:
        reasons = f"Ended by {prediction_time}"
    if outcome.over_hours:
        reasons += f", or {outcome.over_hours:g} hours reached by {prediction_time}"
    return reasons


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
