"""`replication_*`: this run's scores, model sizes and prevalences, beside those that the paper prints."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from repbench.config.base import FrozenModel
from repbench.config.yaml_files import read_yaml
from repbench.evaluation.tables import IS_HEADLINE, Schema, build_table, columns
from repbench.io.frames import read_table
from repbench.io.schemas import METRICS
from repbench.report.printing import Cells, PrintedTable, score_cells
from repbench.report.topic import Job, Section, Table, Tables, Topic
from repbench.report.topics import cohorts, models
from repbench.report.view import Study, View
from repbench.report.wording import DASH, integer, percent, score

SCORES = (
    columns(pl.String, "experiment outcome metric arm")
    | columns(pl.Int64, "seed cases")
    | columns(pl.Float64, "ours paper paper_low paper_high")
    | columns(pl.String, "position")
    | columns(pl.Int64, "case_patients")
)
SIZES = columns(pl.String, "arm") | columns(pl.Int64, "vocab_size paper_vocab_size parameters paper_parameters")
PREVALENCES = columns(pl.String, "cohort outcome") | columns(pl.Float64, "ours paper")
# The tables that are compared. A prevalence is masked together with the cohorts' counts.
SOURCES: dict[str, Schema] = {
    "metrics": METRICS,
    "models": models.MODEL_COLUMNS,
    "cohort_splits": cohorts.SPLIT_COLUMNS,
    "outcome_counts": cohorts.COUNT_COLUMNS,
    "outcome_summaries": cohorts.SUMMARY_COLUMNS,
}
INSIDE = "inside"


class PaperResults(FrozenModel):
    """The numbers in config/paper_results.yaml."""

    counts: dict[str, dict[str, tuple[int, int]]]  # By cohort and outcome: positive, then eligible.
    models: dict[str, tuple[int, int]]  # By arm: vocabulary, then parameters.
    scores: dict[str, list[tuple[str, str, float, float, float]]]  # By experiment: outcome, arm, score, interval.


def compute_tables(sources: dict[str, Path], paper: dict[str, Any]) -> Tables:
    tables = {name: read_table(path, SOURCES[name]) for name, path in sources.items()}
    return tables | replication_tables(tables, PaperResults.parse(paper, "config/paper_results.yaml"))


def replication_tables(tables: Tables, published: PaperResults) -> dict[str, pl.DataFrame]:
    """Compare what both have. A score is compared for the paper's best arm, whether or not that is our best."""
    prevalences = [
        row | {"ours": row["positive"] / row["eligible"] if row["eligible"] else None, "paper": theirs[0] / theirs[1]}
        for row in tables["outcome_counts"].to_dicts()
        if (theirs := published.counts.get(row["cohort"], {}).get(row["outcome"]))
    ]
    model_sizes = [
        {**row, "paper_vocab_size": sizes[0], "paper_parameters": sizes[1]}
        for row in tables["models"].to_dicts()
        if (sizes := published.models.get(row["arm"]))
    ]
    return {
        "replication_prevalence": build_table(PREVALENCES, prevalences),
        "replication_models": build_table(SIZES, model_sizes),
        "replication_scores": build_table(SCORES, _compare_scores(tables["metrics"].filter(IS_HEADLINE), published)),
    }


def _compare_scores(metrics: pl.DataFrame, published: PaperResults) -> Iterator[dict[str, Any]]:
    for experiment, scores in published.scores.items():
        for outcome, arm, paper, low, high in scores:
            for row in metrics.filter(experiment=experiment, outcome=outcome, arm=arm).to_dicts():
                position = None
                if (ours := row["value"]) is not None:
                    # The bounds are printed to three places.
                    position = "below" if round(ours, 3) < low else "above" if round(ours, 3) > high else INSIDE
                yield {**row, "ours": ours, "paper": paper, "paper_low": low, "paper_high": high, "position": position}


def print_scores(table: pl.DataFrame, view: View) -> PrintedTable:
    cells: Cells = {
        "Outcome": view.flagged_outcomes(table),
        "Experiment": table["experiment"],
        "Arm": table["arm"],
        "Seed": table["seed"],
        "This run": map(score, table["ours"]),
        "The paper": score_cells(table, "paper", "paper"),
        "Against its interval": table["position"].fill_null(DASH),
    }
    caption = (
        "AUROC or Spearman correlation of the arms whose scores the paper prints. Marked rows lie outside its 95% "
        "interval. That interval allows for neither another split nor another seed, so a faithful replication will "
        f"also fall outside some. {view.dagger_note}"
    )
    return PrintedTable.from_columns("Scores beside the paper's", caption, cells, marked=table["position"] != INSIDE)


def print_sizes(table: pl.DataFrame, view: View) -> PrintedTable:
    headings = ["Arm", "Vocabulary, this run", "Vocabulary, the paper", "Parameters, this run", "Parameters, the paper"]
    rows = [[arm, *map(integer, sizes)] for arm, *sizes in table.rows()]
    return PrintedTable("Models beside the paper's", "The paper's numbers are its Table 6.", headings, rows)


def print_prevalences(tables: Tables, view: View) -> PrintedTable:
    counts, rows = cohorts.masked_counts(tables, view.min_count), []
    for cohort, outcome, _, paper in tables["replication_prevalence"].rows():
        ours = counts.positive[cohort, outcome].share_of(counts.eligible[cohort, outcome])
        rows.append([view.outcome(outcome), cohorts.COHORT_TITLES[cohort], ours, percent(paper)])
    caption = "Among eligible held-out admissions. The paper's are worked out from its Table 4."
    return PrintedTable("Prevalences beside the paper's", caption, ["Outcome", "Cohort", "This run", "The paper"], rows)


def cautions(tables: Tables, view: View) -> Iterator[str]:
    if len(positions := tables["replication_scores"]["position"].drop_nulls()):
        outside = (positions != INSIDE).sum()
        yield f"Scores outside the paper's intervals: {outside} of the {len(positions)} that can be compared."


def introduction(study: Study) -> str:
    return (
        "The paper's numbers are those printed in Lee et al. 2026, for full MIMIC-IV 3.1 and models of size paper. "
        f"This run used {study.view.source} and size {study.size}. Expect agreement only if those are the same. "
        "Arms and outcomes are matched by name."
    )


TOPIC = Topic(
    title="The comparison with the paper",
    tables={
        "replication_scores": Table(SCORES, print_scores),
        "replication_models": Table(SIZES, print_sizes),
        "replication_prevalence": Table(PREVALENCES, joint_printer=print_prevalences),
    },
    job=Job(
        compute_tables,
        inputs=lambda scope: {"sources": {name: scope.table(name) for name in SOURCES}},
        params=lambda scope: {"paper": read_yaml(scope.config_folder / "paper_results.yaml")},
    ),
    is_wanted=lambda scope: scope.settings.report.compare_with_paper,
    section=Section("How do these results compare with the paper's?", introduction),
    cautions=cautions,
)
