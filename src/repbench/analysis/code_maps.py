"""What each code map did to the training split's codes: the paper's Tables 8 and 9, and their coverage."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from repbench.analysis.tables import table_of
from repbench.config.arms import CONTROL_MAPS
from repbench.config.patterns import SEPARATOR
from repbench.tokens.tokenizer import Tokenizer


def code_map_tables(arms: Mapping[str, tuple[Tokenizer, pl.DataFrame]]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each arm comes with its tokenizer and its cohort's training codes. A control has no categories to list."""
    inventory, coverage = [], []
    for arm, (tokenizer, codes) in arms.items():
        covered = codes.filter(pl.col("code").is_in(list(tokenizer.code_map)))
        covered = covered.with_columns(target=pl.col("code").replace(tokenizer.code_map))
        for (family,), own in covered.sort("family", "code").group_by("family", maintain_order=True):
            key, renamed = {"arm": arm, "family": family}, own.filter(pl.col("code") != pl.col("target"))
            sizes = {"native_codes": len(own), "codes_renamed": len(renamed), "codes_after": own["target"].n_unique()}
            coverage.append({**key, **sizes, "events": own["count"].sum(), "events_renamed": renamed["count"].sum()})
            if tokenizer.spec.code_map not in CONTROL_MAPS and len(renamed):
                inventory += [key | row for row in _categories(renamed, tokenizer.item_categories[family])]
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
