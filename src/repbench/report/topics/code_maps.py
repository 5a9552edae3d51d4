"""`code_maps` and `code_map_coverage`: what each code map did to the training codes. The paper's Tables 8 and 9."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from repbench.config.arms import CONTROL_MAPS, Arm
from repbench.config.patterns import SEPARATOR
from repbench.evaluation.tables import build_table, columns
from repbench.report.masking import masked_part
from repbench.report.printing import PrintedTable
from repbench.report.topic import REPRESENTATIONS, Job, Table, Tables, Topic
from repbench.report.view import View
from repbench.report.wording import integer
from repbench.tokens.counts import TrainingCounts
from repbench.tokens.fit import is_tokenized
from repbench.tokens.tokenizer import RARE, Tokenizer

CATEGORY_COLUMNS = columns(pl.String, "arm family category items") | columns(
    pl.Int64, "native_codes mapped_codes events"
)
COVERAGE_COLUMNS = (
    columns(pl.String, "arm family")
    | columns(pl.Int64, "native_codes codes_renamed codes_after events events_renamed")
    | columns(pl.Int64, "min_patients_renamed min_patients_not_renamed")
)


def one_arm_per_code_map(arms: Mapping[str, Arm]) -> list[str]:
    return list({arm.tokenization: name for name, arm in arms.items() if arm.code_map != "native"}.values())


def compute_tables(tokenizers: dict[str, Path], counts: dict[str, Path], min_count: int) -> Tables:
    arms = {arm: (Tokenizer.load(path), TrainingCounts.load(counts[arm]).codes) for arm, path in tokenizers.items()}
    categories, coverage = code_map_tables(arms, min_count)
    return {"code_maps": categories, "code_map_coverage": coverage}


def code_map_tables(
    arms: Mapping[str, tuple[Tokenizer, pl.DataFrame]], min_count: int
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """List each map's categories, and count what it covers. Each arm comes with its tokenizer and its training codes.

    A code of under `min_count` patients counts towards the coverage but is never named. A control has no categories.
    """
    categories, coverage = [], []
    is_renamed = (pl.col("code") != pl.col("target")) & ~pl.col("target").str.starts_with(RARE)
    for arm, (tokenizer, codes) in arms.items():
        covered = codes.filter(is_tokenized(tokenizer.spec), pl.col("family").is_in(list(tokenizer.item_categories)))
        targets = [tokenizer.name_of(code, family) for code, family in covered.select("code", "family").rows()]
        covered = covered.with_columns(target=pl.Series(targets, dtype=pl.String))
        for (family,), of_family in covered.sort("family", "code").group_by("family", maintain_order=True):
            key = {"arm": arm, "family": family}
            sizes = of_family.select(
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
            nameable = of_family.filter(is_renamed, pl.col("patients") >= min_count)
            if tokenizer.spec.code_map not in CONTROL_MAPS and len(nameable):
                categories += [key | row for row in _categories(nameable, tokenizer.item_categories[family])]
    return build_table(CATEGORY_COLUMNS, categories), build_table(COVERAGE_COLUMNS, coverage)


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


def print_coverage(table: pl.DataFrame, view: View) -> PrintedTable:
    rows = []
    for arm, family, *codes, events, renamed, of_renamed, of_others in table.rows():
        patients = max(of_renamed, of_others), of_renamed, of_others
        rows.append([arm, family, *map(integer, codes), *masked_part(renamed, events, view.min_count, patients)])
    headings = ["Arm", "Family", "Native codes", "Renamed", "Codes after", "Events", "Events renamed", "Share"]
    return PrintedTable("Coverage of the code maps", f"In the training split. {view.masking_note}", headings, rows)


def print_categories(table: pl.DataFrame, view: View) -> PrintedTable:
    rows = [[*names, integer(native), integer(mapped)] for *names, native, mapped in table.drop("events").rows()]
    caption = "The items that the training split holds. A code keeps its unit, so a category may have several codes."
    if view.min_count > 1:
        caption += f" Codes of under {view.min_count} patients are left out."
    headings = ["Arm", "Family", "Category", "Items", "Codes", "Codes after"]
    return PrintedTable("Realized code maps", caption, headings, rows)


TOPIC = Topic(
    title="Realized code maps",
    tables={
        "code_map_coverage": Table(COVERAGE_COLUMNS, print_coverage),
        "code_maps": Table(CATEGORY_COLUMNS, print_categories),
    },
    job=Job(
        compute_tables,
        inputs=lambda scope: {"tokenizers": scope.tokenizers, "counts": scope.training_counts},
        params=lambda scope: {"min_count": scope.min_count},
        size="scan",
    ),
    choose_arms=one_arm_per_code_map,
    no_arms_reason="no arm of this run has a code map",
    section=REPRESENTATIONS,
)
