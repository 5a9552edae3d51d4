"""Split notes into sentences, and drop their numbers and de-identification masks."""

import polars as pl

MASK = r"\[\*\*[^\[\]]{0,200}\*\*\]|_{3,}"
# A decimal point goes with its number, so that it ends no sentence.
NUMBER = r"\d+([.,:/]\d+)*"
SENTENCE_END = r"[.?!\n\r\u0085\u2028\u2029]"
WITHOUT_LETTERS = r"\n[^\p{L}]*\n"
WORD = r"\p{L}[\p{L}\p{M}]*"


def sentence_lines(text: pl.Expr) -> pl.Expr:
    """One sentence a line, with single spaces. Every line holds a letter, and a note without one becomes empty.

    >>> print(pl.select(sentence_lines(pl.lit("Hb 13.7  g/dl. [**Name 4**] is well?\\n\\n 2. --\\nHome"))).item())
    Hb g/dl
    is well
    Home
    """
    bare = text.fill_null("").str.replace_all(MASK, " ").str.replace_all(NUMBER, " ")
    lines = pl.lit("\n") + bare.str.replace_all(SENTENCE_END, "\n") + pl.lit("\n")
    spaced = lines.str.replace_all(r"[\s\p{Cc}--[\n ]]", " ").str.replace_all("  +", " ")
    kept = spaced.str.replace_all(WITHOUT_LETTERS, "\n")
    return kept.str.replace_all(" \n", "\n", literal=True).str.replace_all("\n ", "\n", literal=True).str.strip_chars()
