"""Fit a tokenizer to the training split's counts."""

import logging
from collections.abc import Iterator, Sequence

import polars as pl

from repbench.config.arms import Tokenization
from repbench.config.concepts import Concept
from repbench.config.patterns import fits
from repbench.config.site import ItemCategories
from repbench.errors import RepbenchError
from repbench.tokens import bins
from repbench.tokens.code_maps import categorised, fit_code_map
from repbench.tokens.counts import TrainingCounts
from repbench.tokens.tokenizer import Tokenizer

log = logging.getLogger(__name__)


def in_timeline(spec: Tokenization) -> pl.Expr:
    """Which rows of the code table this tokenization reads."""
    wanted = pl.col("family").is_in(spec.families) if spec.families else pl.col("family").is_not_null()
    return (pl.col("role") == "description") | wanted.fill_null(False)


def fit_tokenizer(
    counts: TrainingCounts,
    spec: Tokenization,
    items: ItemCategories,
    code_map_seed: int,
    ranged: Sequence[Concept] = (),
) -> Tokenizer:
    """The reference ranges of the `ranged` concepts stand in for codes that have none in the data."""
    codes = counts.codes.filter(in_timeline(spec))
    if not codes["family"].count():
        raise RepbenchError(
            f"{spec.name}: the training split has no event in this cohort and these families. "
            "Check the arm's cohort and families, and coding.families in the site file."
        )
    code_map = _fit_code_map(codes, spec, items, code_map_seed) if spec.item_list else {}
    names = codes.select("code", renamed=pl.col("code").replace(code_map))

    def pooled(table: pl.DataFrame, *keys: str) -> pl.DataFrame:
        summed = table.join(names, on="code").group_by("renamed", *keys).agg(pl.col("count").sum())
        return summed.rename({"renamed": "code"}).sort("code", *keys)

    ranges = {}
    if spec.anchoring:
        ranges = _site_ranges(names, ranged) | _commonest_ranges(pooled(counts.ranges, "low", "high"))
    breakpoints, scales = {}, {}
    for code, values, value_counts in _by_code(pooled(counts.values, "value")):
        if spec.values == "xval":
            scales[code] = list(bins.median_and_scale(values, value_counts))
        elif spec.anchoring and code in ranges:
            breakpoints[code] = bins.anchored_breakpoints(values, value_counts, spec.anchoring, *ranges[code]).tolist()
        else:
            breakpoints[code] = bins.population_breakpoints(values, value_counts, spec.bins).tolist()
    ranges = {code: limits for code, limits in ranges.items() if code in breakpoints}
    if spec.anchoring and not ranges:
        raise RepbenchError(
            f"{spec.name}: no code in the training split has a usable reference range, so anchored bins would be "
            "population bins under another name. Leave the anchored arms out of the experiment."
        )
    tokenizer = Tokenizer(spec, sorted(names["renamed"].unique()), breakpoints, ranges, scales, code_map, items)
    log.info("%s codes make %s tokens", f"{len(tokenizer.codes):,}", f"{tokenizer.vocabulary.layout.vocab_size:,}")
    return tokenizer


def _fit_code_map(codes: pl.DataFrame, spec: Tokenization, items: ItemCategories, seed: int) -> dict[str, str]:
    counts = {family: dict(codes.filter(family=family).select("code", "count").rows()) for family in items}
    if all(categorised(code, items[family]) == code for family in items for code in counts[family]):
        raise RepbenchError(
            f"{spec.name}: the code map {spec.item_list} matches no code in the training split, so the arm would be "
            "the native one under another name. Check code_maps in the site file, or leave the arm out."
        )
    return fit_code_map(spec.code_map, counts, items, seed)


def _site_ranges(names: pl.DataFrame, concepts: Sequence[Concept]) -> dict[str, list[float]]:
    return {
        renamed: [conversion.undo(limit) for limit in concept.reference_range]
        for concept in concepts
        for code, renamed in names.rows()
        if concept.reference_range and fits(code, concept.codes) and (conversion := concept.conversion(code))
    }


def _commonest_ranges(ranges: pl.DataFrame) -> dict[str, list[float]]:
    commonest = ranges.sort("count", "low", "high", descending=[True, False, False]).unique("code", keep="first")
    usable = commonest.filter(pl.col("low") < pl.col("high")).sort("code")
    return {code: [low, high] for code, low, high in usable.select("code", "low", "high").rows()}


def _by_code(table: pl.DataFrame) -> Iterator[tuple[str, bins.Floats, bins.Ints]]:
    values, counts, start = table["value"].to_numpy(), table["count"].to_numpy(), 0
    for length, code in table["code"].rle().struct.unnest().select("len", "value").rows():
        yield code, values[start : start + length], counts[start : start + length]
        start += length
