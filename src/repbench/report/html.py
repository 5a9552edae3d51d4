"""Fill a page's template. Everything that goes into one is escaped."""

import base64
import hashlib
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from repbench.report.masking import Count
from repbench.report.wording import DASH, integer, number, percent


def render(template: str, **content: Any) -> str:
    environment = Environment(loader=PackageLoader("repbench.report"), autoescape=True, undefined=StrictUndefined)
    environment.filters.update(count=_count, number=number, percent=percent, share=_share, hours=_hours)
    return environment.get_template(template).render(**content, **_sorting_script())


def _sorting_script() -> dict[str, str]:
    """The script that sorts tables, and the digest by which a page's security policy allows it and no other."""
    text = (Path(__file__).parent / "templates" / "sort.js").read_text(encoding="utf-8")
    return {"sorting": text, "digest": base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}


def _count(value: Count | int | None) -> str:
    return str(value) if isinstance(value, Count) else integer(value)


def _hours(value: float) -> str:
    return "<0.01" if value < 0.01 else number(value, 2)


def _share(part: Count | None, total: Count) -> str:
    return DASH if part is None else part.share_of(total)
