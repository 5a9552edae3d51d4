"""The size of the hierarchical transformer, by BERT and by depth. The paper's Table A.3."""

import polars as pl

from repbench.evaluation.tables import columns
from repbench.report.printing import PrintedTable
from repbench.report.topic import Job, Table, Tables, Topic
from repbench.report.view import NotesView

COLUMNS = columns(pl.String, "bert") | columns(pl.Int64, "bert_parameters layers parameters")


def compute_tables() -> Tables:
    from repbench.notes.parameters import parameter_table

    return {"parameters": parameter_table()}


def print_parameters(table: pl.DataFrame, view: NotesView) -> PrintedTable:
    """A row for each depth, and a column for each BERT."""
    berts = table.unique("bert", maintain_order=True).select("bert", "bert_parameters").rows()
    rows = [
        [str(layers), *(f"{count / 1e6:.1f}" for count in of_depth["parameters"])]
        for (layers,), of_depth in table.group_by("layers", maintain_order=True)
    ]
    headings = ["Layers", *(f"BERT-{name} ({count / 1e6:.1f})" for name, count in berts)]
    caption = "Millions of trainable parameters for one outcome, by the layers in each upper level."
    return PrintedTable("Size of the hierarchical transformer", caption, headings, rows)


TOPIC = Topic(
    title="Size of the hierarchical transformer",
    for_notes=True,
    tables={"parameters": Table(COLUMNS, print_parameters)},
    job=Job(compute_tables),
)
