"""What a topic of the report consists of: its tables, the job that computes them, its figure and its sentences.

To add one, write a module in `topics/` that builds a `Topic`, and list that in `registry.TOPICS`. `topics/loss.py` is
a short example. Snakemake imports every topic whenever it parses the workflow, so a topic imports slow libraries
(matplotlib, torch, SciPy, scikit-learn, Numba) inside the functions that use them.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import polars as pl
from pydantic import validate_call

from repbench.config.arms import Arm
from repbench.evaluation.tables import Schema
from repbench.io.files import StrPath, write_text
from repbench.io.frames import read_table, write_table
from repbench.report.canvas import Figure
from repbench.report.printing import PrintedTable, latex
from repbench.report.view import NotesView, Study, View

# By name, without the experiment's prefix: an experiment's topics find `exp1_axes` under `axes`.
Tables = Mapping[str, pl.DataFrame]


def read_joined(paths: Iterable[StrPath], schema: Schema) -> pl.DataFrame:
    """Read several CSV files as one table."""
    return pl.concat(read_table(path, schema) for path in paths)


@dataclass(frozen=True)
class Table:
    """A CSV file. With a printer it also appears in the report and in LaTeX."""

    columns: Schema | None = None  # None if the report never reads it back.
    printer: Callable[[pl.DataFrame, Any], PrintedTable] | None = None  # Takes the table and the view.
    joint_printer: Callable[[Tables, Any], PrintedTable] | None = None  # For one that is masked together with others.
    folder: str = "tables"


@dataclass(frozen=True)
class Plot:
    """A figure, which is saved as PDF and PNG."""

    name: str
    draw: Callable[[pl.DataFrame, Any], Figure]  # Takes the table and the view.
    columns: Schema
    # If this column of the table is all null, the page gives the reason in place of the figure.
    values: str | None = None
    # The files to draw from, given the scope. By default, the CSV of the figure's name.
    sources: Callable[[Any], list[str]] | None = None
    is_on_page: bool = True


@dataclass(frozen=True)
class Job:
    """How a topic's tables are computed: `compute(**inputs(scope), **params(scope))` returns them by name.

    Inputs are paths, alone or in lists and dicts. The job runs again when one of those files or a param changes.
    Both reach `compute` as the types that it declares.
    """

    compute: Callable[..., Tables]
    inputs: Callable[[Any], Mapping[str, Any]] = lambda scope: {}
    params: Callable[[Any], Mapping[str, Any]] = lambda scope: {}
    # A job that reads patient-level files or weights goes to the cluster: `scan` passes once over the shards,
    # `analysis` may take longer, and `model` also gets threads.
    size: Literal["local", "scan", "analysis", "model"] = "local"
    waits_for: tuple[str, ...] = ()  # Files that must be made first, though `compute` does not read them.


@dataclass(frozen=True)
class Section:
    """A section of the page, folded under the question that it answers. Several topics can share one."""

    question: str
    introduction: Callable[[Study], str] | None = None


REPRESENTATIONS = Section("What do the representations look like inside?")
DATA_AND_MODELS = Section("Which patients, outcomes and models were these?")


@dataclass(frozen=True)
class Topic:
    """Some tables, at most one figure, and what the page says about them. All but the title is optional.

    A function of the scope gets a `Scope`, or with `for_notes` a `NotesScope`.
    """

    title: str  # It may hold {experiment}.
    per_experiment: bool = False  # If so, the names of its files start with the experiment's.
    for_notes: bool = False  # If so, its files are under results/notes/, and it is on the notes' page.

    tables: Mapping[str, Table] = field(default_factory=dict)
    job: Job | None = None  # None if the rule of an earlier stage writes the tables.
    plot: Plot | None = None

    # A run leaves out a topic that the config does not ask for. If it can't have one, the page says why.
    is_wanted: Callable[[Any], bool] = lambda scope: True
    skip_reason: Callable[[Any], str | None] = lambda scope: None
    choose_arms: Callable[[Mapping[str, Arm]], list[str]] | None = None  # Its scope is narrowed to these.
    no_arms_reason: str = "this run has no arm that it needs"
    gaps: Callable[[Any], Iterable[tuple[str, str]]] = lambda scope: ()  # Parts that it lacks, and why.
    view_changes: Callable[[Any], Mapping[str, Any]] = lambda scope: {}

    # Without a section it is shown in its experiment's, or if it belongs to the whole run, in one of its own.
    section: Section | None = None
    question: str = "What does “{title}” show?"  # Heads a section of its own. It may hold {title} and {source}.
    # `cautions` and `findings` are called once per experiment, or once in all if the topic has its own section.
    cautions: Callable[[Tables, View], Iterable[str]] = lambda tables, view: ()
    findings: Callable[[Tables, View], Iterable[str]] = lambda tables, view: ()
    methods: Callable[[View], Iterable[str]] = lambda view: ()

    @property
    def folder(self) -> str:
        return "results/notes" if self.for_notes else "results"

    @property
    def has_own_section(self) -> bool:
        return not (self.section or self.per_experiment)

    @property
    def printed_tables(self) -> list[str]:
        return [name for name, table in self.tables.items() if table.printer or table.joint_printer]

    def table_path(self, name: str, experiment: str, suffix: str = "csv") -> str:
        return str(Path(self.folder, self.tables[name].folder, f"{file_stem(name, experiment)}.{suffix}"))

    def read_tables(self, experiment: str) -> dict[str, pl.DataFrame]:
        schemas = {name: table.columns for name, table in self.tables.items() if table.columns}
        return {name: read_table(self.table_path(name, experiment), schema) for name, schema in schemas.items()}

    def print_table(self, name: str, tables: Tables, view: View) -> PrintedTable:
        table = self.tables[name]
        if table.joint_printer:
            return table.joint_printer(tables, view).without_blank_columns()
        assert table.printer
        return table.printer(tables[name], view).without_blank_columns()

    def write_tables(self, view: View, arguments: Mapping[str, Any]) -> None:
        """Run the job if there is one, write its tables as CSV, and print them in LaTeX."""
        computed: Tables = {}
        if self.job:
            computed = validate_call(self.job.compute)(**arguments)
            for name in self.tables:
                write_table(computed[name], self.table_path(name, view.experiment), view.data_name)
        # Printing from the files gives the same text as the page, which reads them too.
        tables = {**computed, **self.read_tables(view.experiment)}
        for name in self.printed_tables:
            label = ("notes_" if self.for_notes else "") + file_stem(name, view.experiment)
            text = latex(self.print_table(name, tables, view), view, label)
            write_text(self.table_path(name, view.experiment, "tex"), text)

    def parse_view(self, plain: Mapping[str, Any]) -> View:
        return NotesView(**plain) if self.for_notes else View(**plain)


def file_stem(name: str, experiment: str) -> str:
    """The name of a table's or a figure's files.

    >>> file_stem("axes", "exp1"), file_stem("models", "")
    ('exp1_axes', 'models')
    """
    return "_".join(part for part in (experiment, name) if part)
