"""The report: one offline file with the answer first, then the topics, the methods and the provenance."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import polars as pl

from repbench.io.files import StrPath
from repbench.io.frames import read_table
from repbench.io.schemas import IS_BASELINE
from repbench.report.answer import Answer
from repbench.report.html import render
from repbench.report.methods import methods
from repbench.report.notes_page import NotesFindings
from repbench.report.preflight_tables import SKIPPED
from repbench.report.printing import PrintedTable
from repbench.report.provenance import Record, provenance_tables
from repbench.report.registry import TOPICS
from repbench.report.sections import Block, FilledSection, Picture, topic_blocks
from repbench.report.topic import Plot, Section, Tables, Topic, file_stem
from repbench.report.topics.cohorts import cohort_sizes
from repbench.report.topics.differences import weak_outcomes
from repbench.report.view import ONE_CASE_EACH, SIMULATED, Study, View
from repbench.report.wording import counted, listed, prediction_times

QUESTION = "Which representation should you train on?"
SMALL_SIZES = ("tiny", "demo", "small")


@dataclass(frozen=True)
class Results:
    """Everything that the page is made from."""

    study: Study
    tables: Mapping[str, Tables]  # By experiment. Those of the whole run are under "".
    figures: Mapping[str, Path]  # The PNG files, by their stem.
    records: Sequence[Record]
    notes: NotesFindings | None = None

    @classmethod
    def read(
        cls,
        study: Study,
        skipped: StrPath,
        figures: Iterable[StrPath],
        records: Sequence[Record],
        notes: NotesFindings | None = None,
    ) -> Self:
        tables = {"": {"skipped": read_table(skipped, SKIPPED)}}
        for name, view in study.topics:
            tables.setdefault(view.experiment, {}).update(TOPICS[name].read_tables(view.experiment))
        return cls(study, tables, {path.stem: path for path in map(Path, figures)}, records, notes)

    @property
    def topics(self) -> list[tuple[Topic, View]]:
        return [(TOPICS[name], view) for name, view in self.study.topics]

    def tables_for(self, view: View) -> Tables:
        """The tables of the view's experiment, and those of the whole run."""
        return {**self.tables[""], **self.tables[view.experiment]}

    def why_blank(self, plot: Plot, view: View) -> str | None:
        """Why the figure has nothing to show, if it hasn't."""
        if not plot.values or (table := self.tables_for(view)[plot.name])[plot.values].count():
            return None
        # A row's note is about its score, so it does not explain a missing difference.
        notes = table["note"].drop_nulls().to_list() if "note" in table and plot.values != "delta" else []
        return "; ".join(dict.fromkeys(notes)) or "too few samples have what it needs"


def report_page(results: Results) -> str:
    view = results.study.view
    of_notes = [results.notes.section(view.min_count)] if results.notes else []
    return render(
        "report.html",
        view=view,
        question=QUESTION,
        setting=_setting(results.study),
        answers=_answers(results),
        what_was_run=_what_was_run(results),
        cautions=_cautions(results),
        findings=list(_findings(results)),
        sections=[*_topic_sections(results), *of_notes, _gaps(results), _methods(results), _provenance(results)],
    )


def opening_text(results: Results) -> str:
    """The answers as plain text, for the end of a run."""
    paragraphs = [f"{QUESTION}\n{_setting(results.study)}"]
    for view, each in zip(results.study.experiments.values(), _answers(results), strict=True):
        entry = [f"Its config entry:\n{each.config_entry.rstrip()}"] if each.is_recommended else []
        paragraphs.append("\n".join([view.heading, *each.sentences, *entry]))
    return "\n\n".join(paragraphs) + "\n"


def _answers(results: Results) -> list[Answer]:
    study, recommended = results.study, results.tables[""]["recommended"]
    return [
        Answer(results.tables[name]["ranking"], recommended, view, len(study.seeds[name]))
        for name, view in study.experiments.items()
    ]


def _setting(study: Study) -> str:
    """What limits every answer, in a few words."""
    pilot = "A pilot, on some patients of" if study.is_pilot else "Tested on"
    small = ", with small models. Larger ones may rank differently" * (study.size in SMALL_SIZES)
    return f"{pilot} {study.view.source}{small}." + f" {SIMULATED}" * study.view.is_synthetic


def _what_was_run(results: Results) -> str:
    study, tables = results.study, results.tables[""]
    arms, experiments = counted(len(study.arms), "representation"), counted(len(study.experiments), "experiment")
    parameters = tables["models"]["parameters"]
    sizes = " to ".join(f"{count:,}" for count in sorted({min(parameters), max(parameters)}))
    return (
        f"{arms} of clinical events, in {experiments} on {study.view.source} (site {study.site}). Each was pretrained "
        f"as a model of {sizes} parameters, and probed on what was known {prediction_times(**study.prediction_times)}. "
        f"{cohort_sizes(tables, study.view)}"
    )


def _subjects(results: Results) -> Iterator[tuple[View, list[Topic]]]:
    """Each experiment, and then each topic with a section of its own, with the topics that speak about it."""
    shared = [(topic, view.experiment) for topic, view in results.topics if not topic.has_own_section]
    for name, view in results.study.experiments.items():
        yield view, [topic for topic, experiment in shared if experiment in ("", name)]
    yield from ((view, [topic]) for topic, view in results.topics if topic.has_own_section)


def _findings(results: Results) -> Iterator[tuple[str, list[str]]]:
    for view, topics in _subjects(results):
        tables = results.tables_for(view)
        if view.experiment and not tables["differences"].filter(~IS_BASELINE)["value"].count():
            yield view.heading, ["No outcome could be scored."]
        elif sentences := [sentence for topic in topics for sentence in topic.findings(tables, view)]:
            yield view.heading, sentences


def _cautions(results: Results) -> list[str]:
    """What a reader must know before any finding."""
    of_topics = [
        sentence
        for view, topics in _subjects(results)
        for topic in topics
        for sentence in topic.cautions(results.tables_for(view), view)
    ]
    return [*dict.fromkeys(of_topics), *_general_cautions(results.study, results.tables[""]["skipped"])]


def _general_cautions(study: Study, skipped: pl.DataFrame) -> Iterator[str]:
    if study.view.is_synthetic:
        yield "The data is synthetic. The findings show that the workflow runs, and say nothing about real patients."
    if study.size in SMALL_SIZES:
        yield f"The models are small (size {study.size}), and may rank the arms differently than large ones would."
    if (where := study.where_seed_count_is(1)) is not None:
        yield (
            f"Each arm{where} was trained once. Intervals and tests allow for the choice of held-out "
            f"{study.view.resample}, but not for the training seed, which alone can make two copies of one arm differ. "
            f"So there are no verdicts{where}, and every number only describes these models. Run three or more seeds."
        )
    if (where := study.where_seed_count_is(2)) is not None:
        yield f"Each arm{where} was trained with only 2 seeds, so only a large difference can get a verdict."
    if len(arms := skipped["arm"].unique(maintain_order=True)):
        yield (
            f"The data could not support {listed(arms)}, so a title may name more than was compared. "
            "The section on what was skipped has the reasons."
        )


def _topic_sections(results: Results) -> Iterator[FilledSection]:
    """The sections in the order of their first topics. In each, an experiment's figures come before its tables."""
    sections: dict[Section, dict[str, list[PrintedTable | Picture]]] = {}
    for topic, view in results.topics:
        if blocks := list(_blocks(results, topic, view)):
            sections.setdefault(_section_of(topic, view), {}).setdefault(view.experiment, []).extend(blocks)
    for section, by_experiment in sections.items():
        content: list[Block] = [section.introduction(results.study)] if section.introduction else []
        for blocks in by_experiment.values():
            content += sorted(blocks, key=lambda block: isinstance(block, PrintedTable))
        yield FilledSection(section.question, content)


def _section_of(topic: Topic, view: View) -> Section:
    if topic.has_own_section:
        return Section(topic.question.format(title=view.title, source=view.source))
    return topic.section or Section(f"How does each arm of {view.experiment} do on each outcome?")


def _blocks(results: Results, topic: Topic, view: View) -> Iterator[PrintedTable | Picture]:
    plot, figure = topic.plot, None
    if plot and plot.is_on_page and not results.why_blank(plot, view):
        figure = results.figures[file_stem(plot.name, view.experiment)]
    return topic_blocks(topic, results.tables_for(view), view, figure)


def _gaps(results: Results) -> FilledSection:
    tables = [table for table in (_print_skipped(results), _print_underpowered(results)) if table.rows]
    nothing = ["Nothing was skipped, and no outcome has few cases."]
    return FilledSection("What was skipped, and what has too few cases?", tables or nothing)


def _print_skipped(results: Results) -> PrintedTable:
    skipped = results.tables[""]["skipped"].group_by("experiment", "reason", maintain_order=True).agg("arm")
    rows = [(f"In {experiment}, {listed(arms)}", why) for experiment, why, arms in skipped.rows()]
    rows += results.study.not_made
    for topic, view in results.topics:
        if topic.plot and (why := results.why_blank(topic.plot, view)):
            rows.append((topic.title.format(experiment=view.experiment), why))
    return PrintedTable("Skipped", "Arms, figures and analyses that this run lacks.", ["What", "Why"], rows)


def _print_underpowered(results: Results) -> PrintedTable:
    experiments_with: dict[tuple[str, str], list[str]] = {}
    for name, view in results.study.experiments.items():
        for weakness in weak_outcomes(results.tables[name]["differences"], view):
            experiments_with.setdefault(weakness, []).append(name)
    rows = [[", ".join(names), *weakness] for weakness, names in sorted(experiments_with.items())]
    caption = f"Outcomes without a score, with few held-out cases, or with a caveat on their probe. {ONE_CASE_EACH}"
    return PrintedTable("Underpowered", caption, ["Experiment", "Why", "Outcomes"], rows)


def _methods(results: Results) -> FilledSection:
    study = results.study
    scores = (results.tables[name]["differences"].drop_nulls("value") for name in study.experiments)
    scored = {outcome for table in scores for outcome in table["outcome"]}
    of_topics = (sentence for topic, view in results.topics for sentence in topic.methods(view))
    return FilledSection("What were the methods?", [" ".join([methods(study, scored), *dict.fromkeys(of_topics)])])


def _provenance(results: Results) -> FilledSection:
    missing = "results/runs holds no record of a run, so the versions, the code and the inputs are not known."
    tables: list[Block] = [*provenance_tables(results.records)] if results.records else [missing]
    return FilledSection("Which code and data made this?", tables)
