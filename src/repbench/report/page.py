"""The report: one offline file. To add a section, write a function and list it in SECTIONS."""

import base64
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from repbench.pipeline.report_plan import (
    ANALYSES,
    BESIDE,
    BEST_TABLES,
    COHORT_TABLES,
    REPLICATION_TABLES,
    SCORE_FIGURES,
)
from repbench.report.data_sheets import cohort_counts
from repbench.report.html import render, script
from repbench.report.masking import SOME_UNDEFINED, masked_note
from repbench.report.methods import BASELINE_WORDS, methods
from repbench.report.provenance import Record, provenance_sheets
from repbench.report.schemas import kind_of
from repbench.report.sentences import cautions, findings, findings_beside
from repbench.report.sheet import Sheet
from repbench.report.sheets import sheet_of
from repbench.report.study import Study
from repbench.report.table_files import Tables
from repbench.report.topics.cohorts import TOTAL
from repbench.report.view import COHORT_TITLES, ONE_CASE_EACH, View
from repbench.report.wording import counted, listed

# A figure whose table has nothing in this column is listed with the reason, and not shown.
DRAWN_COLUMNS = {
    "differences": "delta",
    "axes": "value",
    "calibration": "observed",
    "baselines": "delta",
    "verdicts": "delta",
    "compute": "value",
    "probing": "value",
    "transfer": "value",
    "embeddings": "pc1",
    "boundary_probe": "accuracy",
    "value_norms": "mean",
    "lengths_fusion": "admissions",
    "lengths_time": "admissions",
}


class Picture(NamedTuple):
    description: str
    png: str


class Section(NamedTuple):
    name: str
    title: str
    blocks: Sequence[str | Sheet | Picture]


@dataclass(frozen=True)
class Results:
    study: Study
    tables: Tables
    figures: Mapping[str, Path]
    records: Sequence[Record]

    def sheets(self, *names: str, view: View | None = None) -> list[Sheet]:
        present = (name for name in names if name in self.tables and len(self.tables[name]))
        return [sheet_of(name, self.tables, view or self.study.view) for name in present]

    def pictures(self, name: str, description: str) -> list[Picture]:
        if name not in self.figures or self.why_blank(name):
            return []
        return [Picture(description, base64.b64encode(self.figures[name].read_bytes()).decode())]

    def why_blank(self, name: str) -> str | None:
        column = DRAWN_COLUMNS.get(kind_of(name))
        if not column or self.tables[name][column].count():
            return None
        table = self.tables[name]
        notes = table["note"].drop_nulls().to_list() if "note" in table and column != "delta" else []
        return "; ".join(dict.fromkeys(notes)) or "too few admissions have what it needs"


def _heading(experiment: str, view: View) -> str:
    return f"{experiment}: {view.title}" if view.title != experiment else experiment


def _of_each_experiment(results: Results, kind: str, *more_tables: str) -> list[Sheet | Picture]:
    blocks: list[Sheet | Picture] = []
    for name, view in results.study.experiments.items():
        blocks += results.pictures(f"{name}_{kind}", f"The {kind} figure of {name}")
        blocks += results.sheets(*(f"{name}_{table}" for table in (kind, *more_tables)), view=view)
    return blocks


def _baselines(results: Results) -> Iterator[Section]:
    if blocks := _of_each_experiment(results, "baselines"):
        meanings = "; ".join(f"{name} is {BASELINE_WORDS[name]}" for name in results.study.baselines)
        text = (
            "The arm that each experiment's tuning split chose, or its reference if it chose none, against the "
            f"baselines: {meanings}."
        )
        yield Section("Baselines", "Is pretraining better than no pretraining?", [text, *blocks])


def _verdicts(results: Results) -> Iterator[Section]:
    blocks = [*results.sheets("recommended"), *_of_each_experiment(results, "verdicts", "pairs")]
    yield Section("Verdicts", "Verdicts", blocks)


def _spending(results: Results) -> Iterator[Section]:
    yield Section("Compute", "Score against compute", _of_each_experiment(results, "compute"))
    if blocks := _of_each_experiment(results, "probing"):
        yield Section("Probe settings", "Pooling, and probes with few labels", blocks)


def _beside(results: Results) -> Iterator[Section]:
    for name, view in results.study.beside.items():
        blocks: list[Sheet | Picture] = [
            *results.pictures(name, view.title),
            *results.sheets(*BESIDE[name], name, view=view),
        ]
        yield Section(name.replace("_", " ").capitalize(), f"{view.title}: {view.source}", blocks)


def _experiments(results: Results) -> Iterator[Section]:
    for name, view in results.study.experiments.items():
        pictures = [
            picture
            for kind in SCORE_FIGURES
            for picture in results.pictures(f"{name}_{kind}", f"The {kind} figure of {name}")
        ]
        sheets = results.sheets(*(f"{name}_{kind}" for kind in ("axes", "controls", "differences")), view=view)
        yield Section(name, _heading(name, view), [*pictures, *sheets])


def _best(results: Results) -> Iterator[Section]:
    text = "Experiments may differ in cohort and training recipe, so compare arms only within one."
    yield Section("Highest scores", "The highest score on each outcome", [text, *results.sheets(*BEST_TABLES)])


def _replication(results: Results) -> Iterator[Section]:
    if results.study.report.compare_with_paper:
        text = (
            "The paper's numbers are those printed in Lee et al. 2026, for full MIMIC-IV 3.1 and models of size paper. "
            f"This run used {results.study.view.source} and size {results.study.size}. Expect agreement only "
            "if those are the same. Arms and outcomes are matched by name."
        )
        yield Section("The paper", "Beside the paper", [text, *results.sheets(*reversed(REPLICATION_TABLES))])


def _representations(results: Results) -> Iterator[Section]:
    blocks: list[Sheet | Picture] = []
    for name, (title, _, _) in ANALYSES.items():
        blocks += results.pictures(name, title)
    summaries = ("lengths_fusion_summary", "lengths_time_summary", "boundary_probe", "code_map_coverage", "code_maps")
    if blocks := [*blocks, *results.sheets(*summaries)]:
        yield Section("Representations", "Inside the representations", blocks)


def _data(results: Results) -> Iterator[Section]:
    sheets = results.sheets(*COHORT_TABLES, "outcome_definitions", "models", "training")
    yield Section("Data and models", "Data and models", sheets)


def _gaps(results: Results) -> Iterator[Section]:
    study = results.study
    skipped = results.tables["skipped"].group_by("experiment", "reason", maintain_order=True).agg("arm").rows()
    rows = [[f"In {experiment}, {listed(arms)}", why] for experiment, why, arms in skipped]
    rows += map(list, study.not_made)
    for name in results.figures:
        if why := results.why_blank(name):
            rows.append([ANALYSES[name][0] if name in ANALYSES else f"The figure {name}", why])
    sheets = [Sheet("Skipped", "Arms, figures and analyses that this run lacks.", ["What", "Why"], rows)]
    experiments_with: dict[tuple[str, str], list[str]] = {}
    for name, view in study.experiments.items():
        for weakness in _weak_outcomes(name, results, view):
            experiments_with.setdefault(weakness, []).append(name)
    rows = [[", ".join(names), *weakness] for weakness, names in sorted(experiments_with.items())]
    caption = f"Outcomes without a score, with few held-out cases, or with a caveat on their probe. {ONE_CASE_EACH}"
    sheets.append(Sheet("Underpowered", caption, ["Experiment", "Why", "Outcomes"], rows))
    filled = [sheet for sheet in sheets if sheet.rows]
    yield Section("Gaps", "Skipped or underpowered", filled or ["Nothing was skipped, and no outcome has few cases."])


def _weak_outcomes(experiment: str, results: Results, view: View) -> Iterator[tuple[str, str]]:
    outcomes_by_reason: dict[str, dict[str, None]] = {}
    for row in results.tables[f"{experiment}_differences"].to_dicts():
        notes = [note for note in (masked_note(row["note"], view.min_count) or "").split("; ") if note]
        if row["value"] is None:
            reasons = [f"no score: {'; '.join(notes)}"]
        else:
            reasons = [f"fewer than {view.min_cases} held-out cases"] * view.has_few_cases(row)
            reasons += [note for note in notes if note != SOME_UNDEFINED]
        for reason in reasons:
            outcomes_by_reason.setdefault(reason, {})[view.outcome(row["outcome"])] = None
    yield from ((reason, ", ".join(outcomes)) for reason, outcomes in outcomes_by_reason.items())


def _methods(results: Results) -> Iterator[Section]:
    scores = (results.tables[f"{name}_differences"].drop_nulls("value") for name in results.study.experiments)
    scored = {outcome for table in scores for outcome in table["outcome"]}
    yield Section("Methods", "Methods", [methods(results.study, scored)])


def _provenance(results: Results) -> Iterator[Section]:
    missing = "results/runs holds no record of a run, so the versions, the code and the inputs are not known."
    yield Section("Provenance", "Provenance", [*provenance_sheets(results.records)] if results.records else [missing])


SECTIONS: list[Callable[[Results], Iterator[Section]]] = [
    _baselines,
    _verdicts,
    _experiments,
    _best,
    _spending,
    _beside,
    _replication,
    _representations,
    _data,
    _gaps,
    _methods,
    _provenance,
]


def _what_was_run(results: Results) -> str:
    study = results.study
    counts, parameters = cohort_counts(results.tables, study.view.min_count), results.tables["models"]["parameters"]
    cohorts = [
        f"{COHORT_TITLES[key[0]]}: {admissions}, of {counts.patients[key]} patients."
        for key, admissions in counts.admissions.items()
        if key[1] == TOTAL and key[0] in ("all", "icu")
    ]
    arms, experiments = counted(len(study.arms), "representation"), counted(len(study.experiments), "experiment")
    sizes = " to ".join(f"{count:,}" for count in sorted({min(parameters), max(parameters)}))
    return (
        f"{arms} of clinical events, in {experiments} "
        f"on {study.view.source} (site {study.site}). Each was pretrained as a model of {sizes} parameters, and "
        f"probed on what was known {study.observation_hours:g} hours after admission. {' '.join(cohorts)}"
    )


def report_page(results: Results) -> str:
    study, tables = results.study, results.tables
    sorting, digest = script("sort.js")
    return render(
        "report.html",
        view=study.view,
        what_was_run=_what_was_run(results),
        cautions=list(cautions(results.tables, study)),
        findings=[
            *((_heading(name, view), list(findings(name, tables, view))) for name, view in study.experiments.items()),
            *((view.title, list(findings_beside(name, tables, view))) for name, view in study.beside.items()),
        ],
        sections=[section for build in SECTIONS for section in build(results)],
        sorting=sorting,
        digest=digest,
    )
