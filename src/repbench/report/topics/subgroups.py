"""`subgroups.csv`: every score by sex, age, race and insurance. `EXP_subgroups`: whether the choice holds."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import polars as pl

from repbench.cohort.admissions import in_cohort
from repbench.evaluation.tables import RECOMMENDED, build_table, columns
from repbench.evaluation.terms import FAILS, HOLDS, UNDETERMINED, UNTRAINED
from repbench.io.frames import read_frame, read_table
from repbench.io.schemas import METRICS
from repbench.report.job_inputs import ArmFiles, read_predictions, scoring_params
from repbench.report.printing import Cells, PrintedTable, difference_cells
from repbench.report.scope import SAMPLES, Scope
from repbench.report.topic import Job, Section, Table, Tables, Topic, read_joined
from repbench.report.view import View
from repbench.report.wording import integer, listed, score

SCORES = METRICS | columns(pl.String, "attribute group")
STANDINGS = (
    columns(pl.String, "attribute group arm recommendation rival note")
    | columns(pl.Int64, "outcomes")
    | columns(pl.Float64, "value")
    | {f"over_{kind}{end}": pl.Float64 for kind, end in product(("untrained", "rival"), ("", "_low", "_high"))}
    | columns(pl.String, "over_untrained_verdict over_rival_verdict")
)
MEANING = f"It holds where the arm is better than {UNTRAINED} and no other arm is shown to be better than it."


def inputs(scope: Scope) -> dict[str, Any]:
    predictions = scope.predictions_with_baselines()
    return {"predictions": predictions, "samples": SAMPLES, "recommended": scope.table("recommended")}


def compute_tables(
    predictions: ArmFiles, samples: Path, recommended: Path, scoring: dict[str, Any], view: View
) -> Tables:
    from repbench.evaluation.held_out import held_out_resampler
    from repbench.evaluation.subgroups import GroupScorer, check_recommendation, subgroups

    everyone, resampling = read_frame(samples, "samples"), scoring["resampling"]
    resampler, unit_column = held_out_resampler(everyone, **resampling)
    groups = subgroups(in_cohort(everyone, resampling["cohort"]).filter(split="held_out"), view.min_count)
    scorer = GroupScorer(groups, resampler, unit_column, view.min_count)
    rows, scores = scorer.score(read_predictions(predictions), scoring["tasks"])
    chosen = read_table(recommended, RECOMMENDED)["candidate"].item()
    rivals = [name for name, arm in view.arms.items() if name != chosen and not arm.is_control]
    standings = check_recommendation(scores, chosen, rivals, list(view.arms), resampler) if chosen else []
    return {
        "subgroup_scores": build_table(SCORES, ({"experiment": view.experiment, **row} for row in rows)),
        "subgroups": build_table(STANDINGS, standings),
    }


def print_standings(table: pl.DataFrame, view: View) -> PrintedTable:
    cells: Cells = {
        "Attribute": table["attribute"],
        "Group": table["group"],
        "Outcomes": map(integer, table["outcomes"]),
        "Score": map(score, table["value"]),
        "Over untrained": difference_cells(table, "over_untrained"),
        "Closest rival": table["rival"],
        "Over that rival": difference_cells(table, "over_rival"),
        "The choice": table["recommendation"],
        "Note": table["note"],
    }
    caption = (
        f"{''.join(table['arm'].head(1))}, which the tuning split chose, in each held-out group. {MEANING} Each mean "
        "is over the outcomes with enough cases in that group, so the scores of two groups can't be compared. Brackets "
        f"hold {view.verdict_interval}, or with one seed {view.interval}. Marked rows fail."
    )
    marked = table["recommendation"] == FAILS
    return PrintedTable.from_columns(f"{view.title}, subgroups", caption, cells, marked)


def findings(tables: Tables, view: View) -> Iterator[str]:
    if not tables["recommended"].filter(experiment=view.experiment)["arm"].count():
        return
    if tables["subgroups"].is_empty():
        yield "The data has no sex, age, race or insurance, so the recommendation was not checked in subgroups."
        return
    parts = []
    for standing, verb in ((FAILS, "fails"), (HOLDS, "holds"), (UNDETERMINED, "is undetermined")):
        rows = tables["subgroups"].filter(recommendation=standing)
        by_attribute = rows.group_by("attribute", maintain_order=True).agg("group")
        if named := [f"{attribute} ({'; '.join(groups)})" for attribute, groups in by_attribute.rows()]:
            parts.append(f"{verb} for {listed(named)}")
    yield f"In subgroups, the recommendation {'. It '.join(parts)}."


BY_EXPERIMENT = Topic(
    title="The subgroups of {experiment}",
    per_experiment=True,
    tables={"subgroups": Table(STANDINGS, print_standings), "subgroup_scores": Table(folder="evaluation")},
    job=Job(compute_tables, inputs, scoring_params, size="analysis"),
    section=Section("Does the recommendation hold in each subgroup?"),
    findings=findings,
)
ALL_SCORES = Topic(
    title="All scores by subgroup",
    tables={"subgroups": Table()},
    job=Job(
        lambda parts: {"subgroups": read_joined(parts, SCORES)},
        inputs=lambda scope: {
            "parts": [BY_EXPERIMENT.table_path("subgroup_scores", name) for name in scope.experiments]
        },
    ),
)
