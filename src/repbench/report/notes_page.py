"""The page on the models of notes. What it holds is stored too, so that the report on events can include it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter

from repbench.io.files import StrPath
from repbench.io.storage import read_json, write_json
from repbench.report.html import render
from repbench.report.registry import TOPICS
from repbench.report.sections import Block, FilledSection, topic_blocks
from repbench.report.topic import file_stem
from repbench.report.view import SIMULATED, NotesView


@dataclass(frozen=True)
class NotesFindings:
    """All of it is masked already, at `min_count`."""

    source: str
    min_count: int
    sentences: Sequence[str]
    blocks: Sequence[Block]

    @classmethod
    def gather(cls, topics: Sequence[tuple[str, NotesView]], is_pilot: bool) -> Self:
        """From the tables and figures of these topics, by their names in the registry."""
        first = topics[0][1]
        sentences, blocks = [SIMULATED] * first.is_synthetic, list[Block]()
        if is_pilot:
            sentences.append("This is a pilot, on some of the patients.")
        for name, view in topics:
            topic = TOPICS[name]
            tables = topic.read_tables(view.experiment)
            figure = None
            if topic.plot:
                figure = Path(topic.folder, "figures", f"{file_stem(topic.plot.name, view.experiment)}.png")
            sentences += topic.findings(tables, view)
            blocks += topic_blocks(topic, tables, view, figure)
        return cls(first.source, first.min_count, sentences, blocks)

    def save(self, path: StrPath, data_name: str) -> None:
        write_json(TypeAdapter(type(self)).dump_python(self, mode="json"), path, "notes_findings", data_name)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        return TypeAdapter(cls).validate_python(read_json(path, "notes_findings"))

    @property
    def question(self) -> str:
        return f"Which model of clinical notes does best on {self.source}?"

    def section(self, min_count: int) -> FilledSection:
        """For a page that masks what rests on fewer than `min_count` patients."""
        if self.min_count < min_count:
            why = "The results on notes were masked less strictly than this page. Run `notes` again to include them."
            return FilledSection(self.question, [why])
        return FilledSection(self.question, [*self.sentences, *self.blocks])

    def page(self) -> str:
        details = FilledSection("What are the scores, the cohorts and the models?", self.blocks)
        return render("notes.html", notes=self, sections=[details])

    def text(self) -> str:
        return "\n".join([self.question, *self.sentences]) + "\n"
