"""Fit a tokenizer to the training split's counts."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from repbench.config import limits
from repbench.config.arms import BINNING_RULES, Tokenization
from repbench.config.components import import_component
from repbench.config.concepts import Concept
from repbench.config.patterns import fits
from repbench.config.site import ItemCategories
from repbench.errors import RepbenchError
from repbench.tokens import bins
from repbench.tokens.code_maps import fit_code_map, replace_item_with_category
from repbench.tokens.counts import TrainingCounts
from repbench.tokens.tokenizer import Tokenizer, rare_name

log = logging.getLogger(__name__)


def is_tokenized(spec: Tokenization) -> pl.Expr:
    """Which rows of the code table this tokenization reads."""
    wanted = pl.col("family").is_in(spec.families) if spec.families else pl.col("family").is_not_null()
    return (pl.col("role") == "description") | wanted.fill_null(False)


def fit_tokenizer(
    counts: TrainingCounts,
    spec: Tokenization,
    items: ItemCategories,
    code_map_seed: int,
    min_patients: int,
    ranged: Sequence[Concept] = (),
    tied_minimum: str = "own_bin",
) -> Tokenizer:
    """Fit the code map, the vocabulary, and each code's breakpoints or scale.

    A code needs `min_patients` for a token, and as many with a value for statistics. Nothing is kept of a rarer one.
    The reference ranges of the `ranged` concepts stand in for codes that have none in the data.
    """
    counts = counts.without_results((pl.col("patients") < min_patients) | (not spec.text_results))
    codes = counts.codes.filter(is_tokenized(spec))
    if not codes["family"].count():
        raise RepbenchError(
            f"{spec.name}: the training split has no event in this cohort and these families. "
            "Check the arm's cohort and families, and coding.families in the site file."
        )
    code_map = _fit_code_map(codes, spec, items, code_map_seed, min_patients) if spec.item_list else {}
    names = _token_names(codes, Tokenizer(spec, [], {}, {}, {}, code_map, items), counts.patients, min_patients)
    _check_size(names["renamed"].n_unique(), spec)
    sources = _sources_of_statistics(names, counts.patients, min_patients)

    def pooled(table: pl.DataFrame, by: pl.DataFrame, *keys: str) -> pl.DataFrame:
        summed = table.join(by, on="code").group_by("renamed", *keys).agg(pl.col("count").sum())
        return summed.rename({"renamed": "code"}).sort("code", *keys)

    ranges = {}
    if spec.anchoring:
        common = names.filter("is_common").select("code", "renamed")
        ranges = _site_ranges(common, ranged) | _commonest_ranges(pooled(counts.ranges, common, "low", "high"))
    breakpoints, scales, rule = {}, {}, _binning_rule(spec)
    values_by_code = () if spec.values == "none" else _by_code(pooled(counts.values, sources, "value"))
    for code, values, value_counts in values_by_code:
        if spec.values == "xval":
            scales[code] = list(bins.median_and_scale(values, value_counts))
            continue
        if spec.anchoring and code in ranges:
            low, high = ranges[code]
            points = bins.anchored_breakpoints(values, value_counts, spec.anchoring, low, high, rule)
            anchors = [spec.anchoring[0] - 1, sum(spec.anchoring[:2]) - 1]
        else:
            points, anchors = rule(values, value_counts, spec.bins), []
        if (points[1:] < points[:-1]).any():
            raise RepbenchError(
                f"The binning rule {spec.binning} gave breakpoints that do not ascend. Sort them, and for anchored "
                "bins keep them between the lowest and the highest value given."
            )
        if tied_minimum == "own_bin":
            points = bins.separate_tied_minimum(points, values, anchors)
        breakpoints[code] = points.tolist()
    ranges = {code: ranges[code] for code in ranges if code in breakpoints}
    if spec.anchoring and not ranges:
        raise RepbenchError(
            f"{spec.name}: no code in the training split has a usable reference range, so anchored bins would be "
            "population bins under another name. Leave the anchored arms out of the experiment."
        )
    tokenizer = Tokenizer(spec, sorted(names["renamed"].unique()), breakpoints, ranges, scales, code_map, items)
    _check_size(size := tokenizer.vocabulary.layout.vocab_size, spec)
    rare = len(names) - names["is_common"].sum()
    log.info(
        "%s codes make %s tokens. %s are rare, and share their family's", *(f"{n:,}" for n in (len(names), size, rare))
    )
    return tokenizer


def _binning_rule(spec: Tokenization) -> bins.BinningRule:
    """The tokenization's rule, with a check of what it returns, since it may be a user's."""
    if spec.values in ("scores", "exact"):
        return bins.score_quantiles
    rule = import_component(BINNING_RULES.get(spec.binning, spec.binning), "binning rule")

    def checked(values: bins.Floats, counts: bins.Ints, bin_count: int) -> bins.Floats:
        points = np.asarray(rule(values, counts, bin_count), np.float32)
        if points.shape != (bin_count - 1,) or not np.isfinite(points).all():
            raise RepbenchError(
                f"The binning rule {spec.binning} must give {bin_count - 1} finite breakpoints for {bin_count} bins, "
                f"and gave {np.isfinite(points).sum()} in the shape {points.shape}. Repeat one to leave a bin empty."
            )
        return points

    return checked


def _check_size(tokens: int, spec: Tokenization) -> None:
    if tokens > limits.VOCABULARY:
        raise RepbenchError(
            f"{spec.name}: the vocabulary would have at least {tokens:,} tokens, over the limit of "
            f"{limits.VOCABULARY:,}. Raise protocol.min_code_patients, or give the arm fewer families, a code map, or "
            "fewer fused bins."
        )


def _has_enough(names: pl.DataFrame, patients: pl.DataFrame, min_patients: int) -> pl.Expr:
    """Whether the codes that share a name in `renamed` have that many patients between them."""
    counted = patients.join(names, on="code").group_by("renamed").agg(pl.n_unique("subject_id"))
    enough = counted.filter(pl.col("subject_id") >= min_patients)["renamed"].drop_nulls()
    return pl.col("renamed").is_in(enough.implode()).fill_null(False)


def _token_names(codes: pl.DataFrame, renamer: Tokenizer, patients: pl.DataFrame, min_patients: int) -> pl.DataFrame:
    """For each code, the name of its token as `renamed`, whether that `is_common`, and its family's `rare_name`."""
    rows = [
        (code, renamer.rename(code, family), rare_name(code, family))
        for code, family in codes.select("code", "family").rows()
    ]
    names = pl.DataFrame(rows, dict.fromkeys(("code", "renamed", "rare_name"), pl.String), orient="row")
    is_common = _has_enough(names, patients, min_patients)
    return names.with_columns(is_common=is_common, renamed=pl.when(is_common).then("renamed").otherwise("rare_name"))


def _sources_of_statistics(names: pl.DataFrame, patients: pl.DataFrame, min_patients: int) -> pl.DataFrame:
    """The codes whose values give each name its statistics.

    Rare codes take those of their whole family. Their own, pooled, could be little but one patient's values.
    """
    with_values = patients.filter("has_value")
    needed = names.filter(~pl.col("is_common")).join(with_values, on="code", how="semi")
    families = names.join(needed, on="rare_name", how="semi").select("code", renamed="rare_name")
    sources = pl.concat([names.filter("is_common").select("code", "renamed"), families])
    return sources.filter(_has_enough(sources, with_values, min_patients))


def _fit_code_map(
    codes: pl.DataFrame, spec: Tokenization, items: ItemCategories, seed: int, min_patients: int
) -> dict[str, str]:
    """The new name of each common code. The map is stored with the tokenizer, so it lists no rare code."""
    counts = {family: dict(codes.filter(family=family).select("code", "count").rows()) for family in items}
    if all(replace_item_with_category(code, items[family]) == code for family in items for code in counts[family]):
        raise RepbenchError(
            f"{spec.name}: the code map {spec.item_list} matches no code in the training split, so the arm would be "
            "the native one under another name. Check code_maps in the site file, or leave the arm out."
        )
    common = set(codes.filter(pl.col("patients") >= min_patients)["code"])
    counts = {family: {code: n for code, n in by_code.items() if code in common} for family, by_code in counts.items()}
    return fit_code_map(spec.code_map, counts, items, seed)


def _site_ranges(names: pl.DataFrame, concepts: Sequence[Concept]) -> dict[str, list[float]]:
    """The site file's reference ranges, each in the unit of its code."""
    return {
        renamed: [conversion.undo(limit) for limit in concept.reference_range]
        for concept in concepts
        for code, renamed in names.rows()
        if concept.reference_range and fits(code, concept.codes) and (conversion := concept.conversion(code))
    }


def _commonest_ranges(ranges: pl.DataFrame) -> dict[str, list[float]]:
    """Each code's most frequent reference range in the data, unless that one is empty."""
    commonest = ranges.sort("count", "low", "high", descending=[True, False, False]).unique("code", keep="first")
    usable = commonest.filter(pl.col("low") < pl.col("high")).sort("code")
    return {code: [low, high] for code, low, high in usable.select("code", "low", "high").rows()}


def _by_code(table: pl.DataFrame) -> Iterator[tuple[str, bins.Floats, bins.Ints]]:
    """Each code with its values and their counts, from a table that is sorted by code."""
    values, counts, start = table["value"].to_numpy(), table["count"].to_numpy(), 0
    for length, code in table["code"].rle().struct.unnest().select("len", "value").rows():
        yield code, values[start : start + length], counts[start : start + length]
        start += length
