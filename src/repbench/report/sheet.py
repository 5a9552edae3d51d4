"""A table as it is printed, in the report and in LaTeX: masked, rounded and all text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from repbench.report.masking import MASKED
from repbench.report.view import SIMULATED, View
from repbench.report.wording import NOTHING

NUMBER = re.compile(rf"{MASKED}|{NOTHING}|[<>+-]?\d[\d,.%]*\*?( [(\[].*)?")
PROSE_CHARACTERS = 30
EM_PER_CHARACTER = 0.62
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
    """A longtable to `\\input`, as wide as the line."""

    def line(cells: Sequence[str], is_marked: bool = False) -> str:
        breakable = (
            escaped(cell).replace(r"\_", r"\_\allowbreak{}").replace("//", r"//\allowbreak{}") for cell in cells
        )
        return " & ".join(rf"\textbf{{{cell}}}" if is_marked else cell for cell in breakable) + r" \\"

    caption = f"{sheet.title}: {view.source}. {sheet.caption} {SIMULATED if view.is_synthetic else ''}".strip()
    header = [r"\toprule", line(sheet.columns), r"\midrule"]
    lines = [
        r"% Needs \usepackage{array,booktabs,longtable}",
        r"\begingroup\scriptsize\setlength{\tabcolsep}{3pt}\setlength{\LTcapwidth}{\linewidth}",
        rf"\begin{{longtable}}{{{''.join(_layout(sheet))}}}",
        rf"\caption{{{escaped(caption)}}}\label{{tab:{label}}} \\",
        *[*header, r"\endfirsthead", *header, r"\endhead"],
        *(line(row, number in sheet.marked) for number, row in enumerate(sheet.rows)),
        *[r"\bottomrule", r"\end{longtable}", r"\endgroup"],
    ]
    return "\n".join(lines) + "\n"


def _layout(sheet: Sheet) -> Iterator[str]:
    """Each column has room for its longest word. The rest of the line goes to those with most left to wrap."""
    columns = list(zip(sheet.columns, *sheet.rows, strict=True))
    least = [max(len(word) + 1 for cell in cells for word in re.split(r"\s|_|//", cell)) for cells in columns]
    for number, kind in enumerate(sheet.kinds):
        if kind == "number":
            # An interval stays on one line. Its characters are narrow.
            least[number] = max(least[number], *(3 * len(row[number]) // 4 for row in sheet.rows))
    longest = (min(max(map(len, cells)), 2 * PROSE_CHARACTERS) for cells in columns)
    wants = [max(1, length - own) for length, own in zip(longest, least, strict=True)]
    spare = rf"(\linewidth-{EM_PER_CHARACTER * sum(least):.2f}em-{2 * len(columns)}\tabcolsep)"
    for kind, own, want in zip(sheet.kinds, least, wants, strict=True):
        side = r"\raggedleft" if kind == "number" else r"\raggedright"
        width = rf"\dimexpr{EM_PER_CHARACTER * own:.2f}em+{spare}*{want}/{sum(wants)}\relax"
        yield rf">{{{side}\arraybackslash}}p{{{width}}}"
