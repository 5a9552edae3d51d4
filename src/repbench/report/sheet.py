"""A table as it is printed, in the report and in LaTeX: masked, rounded and all text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from repbench.report.masking import MASKED
from repbench.report.view import SIMULATED, View
from repbench.report.wording import NOTHING

NUMBER = re.compile(rf"{MASKED}|{NOTHING}|[<>+-]?\d[\d,.%]*( [(\[].*)?")
PROSE_CHARACTERS = 30
LATEX_OF = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # In braces, these can't be taken for an option of the row break before them, or join into a dash.
    **{character: f"{{{character}}}" for character in "[*-`"},
    NOTHING: "--",
    "\N{DAGGER}": r"\dag{}",
    "\N{GREEK SMALL LETTER MU}": r"\textmu{}",
}


@dataclass(frozen=True)
class Sheet:
    title: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    marked: frozenset[int] = frozenset()  # Rows that the caption asks the reader to notice.
    is_detail: bool = False  # The report folds it away, as it does a long table.

    @property
    def kinds(self) -> list[str]:
        """Each column is of numbers, of short text, or of prose that may wrap."""
        columns = [[row[number] for row in self.rows] for number in range(len(self.columns))]
        return [
            "number"
            if any(cells) and all(NUMBER.fullmatch(cell) for cell in cells)
            else "prose"
            if max(map(len, cells), default=0) > PROSE_CHARACTERS
            else "text"
            for cells in columns
        ]


def escaped(text: str) -> str:
    r"""
    >>> print(escaped(r"5% of a_b \input{x}"))
    5\% of a\_b \textbackslash{}input\{x\}
    """
    return "".join(LATEX_OF.get(character, character if character.isprintable() else " ") for character in text)


def latex(sheet: Sheet, view: View, label: str) -> str:
    """A longtable to `\\input`. Its columns share the line's width in proportion to what they hold."""
    widths = [
        max(*map(len, name.split() or [""]), *(min(len(row[number]), PROSE_CHARACTERS) for row in sheet.rows), 3) + 1
        for number, name in enumerate(sheet.columns)
    ]
    sides = (r"\raggedleft" if kind == "number" else r"\raggedright" for kind in sheet.kinds)
    layout = "".join(
        rf">{{{side}\arraybackslash}}p{{\dimexpr{width / sum(widths):.3f}\linewidth-2\tabcolsep}}"
        for side, width in zip(sides, widths, strict=True)
    )

    def line(cells: Sequence[str], is_marked: bool = False) -> str:
        breakable = (
            escaped(cell).replace(r"\_", r"\_\allowbreak{}").replace("//", r"//\allowbreak{}") for cell in cells
        )
        return " & ".join(rf"\textbf{{{cell}}}" if is_marked else cell for cell in breakable) + r" \\"

    caption = f"{sheet.title}: {view.source}. {sheet.caption} {SIMULATED if view.is_synthetic else ''}".strip()
    header = [r"\toprule", line(sheet.columns), r"\midrule"]
    lines = [
        r"% Needs \usepackage{array,booktabs,longtable}",
        r"\begingroup" + (r"\scriptsize" if sum(widths) > 85 else r"\small") + r"\setlength{\tabcolsep}{3pt}",
        rf"\begin{{longtable}}{{{layout}}}",
        rf"\caption{{{escaped(caption)}}}\label{{tab:{label}}} \\",
        *[*header, r"\endfirsthead", *header, r"\endhead"],
        *(line(row, number in sheet.marked) for number, row in enumerate(sheet.rows)),
        *[r"\bottomrule", r"\end{longtable}", r"\endgroup"],
    ]
    return "\n".join(lines) + "\n"
