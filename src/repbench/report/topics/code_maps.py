"""What each code map did to the training split's codes: the paper's Tables 8 and 9, and their coverage."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from repbench.config.arms import CONTROL_MAPS
from repbench.config.patterns import SEPARATOR
from repbench.report.table_files import table_of
from repbench.tokens.fit import in_timeline
from repbench.tokens.tokenizer import RARE, Tokenizer


def code_map_tables(
    arms: Mapping[str, tuple[Tokenizer, pl.DataFrame]], min_count: int
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each arm comes with its tokenizer and its cohort's training codes. A control has no categories to list.

    A code of under `min_count` patients counts towards the coverage, and is never listed.
    """
    inventory, coverage = [], []
    is_renamed = (pl.col("code") != pl.col("target")) & ~pl.col("target").str.starts_with(RARE)
    for arm, (tokenizer, codes) in arms.items():
        covered = codes.filter(in_timeline(tokenizer.spec), pl.col("family").is_in(list(tokenizer.item_categories)))
        targets = [tokenizer.name_of(code, family) for code, family in covered.select("code", "family").rows()]
        covered = covered.with_columns(target=pl.Series(targets, dtype=pl.String))
        for (family,), own in covered.sort("family", "code").group_by("family", maintain_order=True):
            key = {"arm": arm, "family": family}
            sizes = own.select(
                native_codes=pl.len(),
                codes_renamed=is_renamed.sum(),
                codes_after=pl.n_unique("target"),
                events=pl.sum("count"),
                events_renamed=pl.col("count").filter(is_renamed).sum(),
                # Several codes have at least the patients of the commonest.
                min_patients_renamed=pl.col("patients").filter(is_renamed).max(),
                min_patients_not_renamed=pl.col("patients").filter(~is_renamed).max(),
            )
            coverage.append(key | sizes.fill_null(0).row(0, named=True))
            listed = own.filter(is_renamed, pl.col("patients") >= min_count)
            if tokenizer.spec.code_map not in CONTROL_MAPS and len(listed):
                inventory += [key | row for row in _categories(listed, tokenizer.item_categories[family])]
    return table_of("code_maps", inventory), table_of("code_map_coverage", coverage)


def _categories(renamed: pl.DataFrame, categories: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    items = [next(part for part in code.split(SEPARATOR) if part in categories) for code in renamed["code"]]
    named = renamed.with_columns(item=pl.Series(items), category=pl.Series([categories[item] for item in items]))
    grouped = named.group_by("category").agg(
        items=pl.col("item").unique().sort().str.join(", "),
        native_codes=pl.len(),
        mapped_codes=pl.col("target").n_unique(),
        events=pl.col("count").sum(),
    )
    yield from grouped.sort("category").to_dicts()
