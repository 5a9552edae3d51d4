"""Read a page as its reader sees it."""

import html
import re


def text_of(page):
    return html.unescape(re.sub(r"<[^>]*>", " ", re.sub(r"<(style|script)>.*?</\1>", "", page, flags=re.DOTALL)))


def rows_of(page):
    rows = (re.findall(r"<td.*?>(.*?)</td>", row, re.DOTALL) for row in re.findall(r"<tr.*?</tr>", page, re.DOTALL))
    return [[html.unescape(cell).strip() for cell in row] for row in rows if row]


def cells_of(page):
    """Each row of the page's tables, by its first cell."""
    return {first: rest for first, *rest in rows_of(page)}
