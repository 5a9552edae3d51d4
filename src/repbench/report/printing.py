"""A table as the page and LaTeX print it: masked, rounded, and all text."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from repbench.report.masking import MASKED
from repbench.report.view import SIMULATED, View
from repbench.report.wording import DASH, score

Cells = Mapping[str, Iterable[object]]  # By heading.
NUMBER = re.compile(rf"{MASKED}|{DASH}|[<>+-]?\d[\d,.%]*\*?( [(\[].*)?")
PROSE_CHARACTERS = 30
EM_PER_CHARACTER = 0.62
LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # In braces, these can't be taken for an option of the row break before them, or join into a dash.
    **{character: f"{{{character}}}" for character in "[*-`"},
    DASH: "--",
    "\N{DAGGER}": r"\dag{}",
    "\N{GREEK SMALL LETTER MU}": r"\textmu{}",
}


@dataclass(frozen=True)
class PrintedTable:
    title: str
    caption: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    marked: frozenset[int] = frozenset()  # Rows that the caption asks the reader to notice.
    is_detail: bool = False  # The page folds it away, as it does a long table.

    @classmethod
    def from_columns(
        cls, title: str, caption: str, cells: Cells, marked: Iterable[object] = (), is_detail: bool = False
    ) -> Self:
        """A table with these cells under each heading. None is left blank. `marked` is true for the rows to mark."""
        rows = [["" if cell is None else str(cell) for cell in row] for row in zip(*cells.values(), strict=True)]
        positions = frozenset(position for position, is_marked in enumerate(marked) if is_marked)
        return cls(title, caption, list(cells), rows, positions, is_detail)

    @property
    def kinds(self) -> list[str]:
        """Whether each column holds numbers, short text, or prose that may wrap."""
        return [_kind([row[position] for row in self.rows]) for position in range(len(self.headings))]

    def without_blank_columns(self) -> Self:
        kept = [n for n in range(len(self.headings)) if not self.rows or any(row[n] for row in self.rows)]
        rows = [[row[n] for n in kept] for row in self.rows]
        return replace(self, headings=[self.headings[n] for n in kept], rows=rows)


def _kind(cells: Sequence[str]) -> str:
    if any(cells) and all(NUMBER.fullmatch(cell) for cell in cells):
        return "number"
    return "prose" if max(map(len, cells), default=0) > PROSE_CHARACTERS else "text"


def score_cells(table: pl.DataFrame, value: str = "value", interval: str = "ci", sign: str = "") -> list[str]:
    """A column of scores with their intervals. The interval `ci` is in the columns `ci_low` and `ci_high`."""
    return [score(row[value], row[f"{interval}_low"], row[f"{interval}_high"], sign) for row in table.to_dicts()]


def difference_cells(table: pl.DataFrame, name: str = "delta") -> list[str]:
    """A column of signed differences, with the intervals in `NAME_low` and `NAME_high`."""
    return score_cells(table, name, name, "+")


def escape_latex(text: str) -> str:
    r"""Make LaTeX print the text as it is.

    >>> print(escape_latex(r"5% of a_b \input{x}"))
    5\% of a\_b \textbackslash{}input\{x\}
    """
    return "".join(LATEX_ESCAPES.get(character, character if character.isprintable() else " ") for character in text)


def latex(table: PrintedTable, view: View, label: str) -> str:
    """A longtable to `\\input`, as wide as the line."""

    def line(cells: Sequence[str], is_marked: bool = False) -> str:
        breakable = (
            escape_latex(cell).replace(r"\_", r"\_\allowbreak{}").replace("//", r"//\allowbreak{}") for cell in cells
        )
        return " & ".join(rf"\textbf{{{cell}}}" if is_marked else cell for cell in breakable) + r" \\"

    caption = f"{table.title}: {view.source}. {table.caption} {SIMULATED if view.is_synthetic else ''}".strip()
    header = [r"\toprule", line(table.headings), r"\midrule"]
    lines = [
        r"% Needs \usepackage{array,booktabs,longtable}",
        r"\begingroup\scriptsize\setlength{\tabcolsep}{3pt}\setlength{\LTcapwidth}{\linewidth}",
        rf"\begin{{longtable}}{{{''.join(_column_specs(table))}}}",
        rf"\caption{{{escape_latex(caption)}}}\label{{tab:{label}}} \\",
        *[*header, r"\endfirsthead", *header, r"\endhead"],
        *(line(row, position in table.marked) for position, row in enumerate(table.rows)),
        *[r"\bottomrule", r"\end{longtable}", r"\endgroup"],
    ]
    return "\n".join(lines) + "\n"


def _column_specs(table: PrintedTable) -> Iterator[str]:
    """Each column has room for its longest word. The rest of the line goes to those with most left to wrap."""
    columns = list(zip(table.headings, *table.rows, strict=True))
    minimums = [max(len(word) + 1 for cell in cells for word in re.split(r"\s|_|//", cell)) for cells in columns]
    for position, kind in enumerate(table.kinds):
        if kind == "number":
            # An interval stays on one line. Its characters are narrow.
            minimums[position] = max(minimums[position], *(3 * len(row[position]) // 4 for row in table.rows))
    longest = (min(max(map(len, cells)), 2 * PROSE_CHARACTERS) for cells in columns)
    wishes = [max(1, length - minimum) for length, minimum in zip(longest, minimums, strict=True)]
    spare = rf"(\linewidth-{EM_PER_CHARACTER * sum(minimums):.2f}em-{2 * len(columns)}\tabcolsep)"
    for kind, minimum, wish in zip(table.kinds, minimums, wishes, strict=True):
        side = r"\raggedleft" if kind == "number" else r"\raggedright"
        width = rf"\dimexpr{EM_PER_CHARACTER * minimum:.2f}em+{spare}*{wish}/{sum(wishes)}\relax"
        yield rf">{{{side}\arraybackslash}}p{{{width}}}"
