"""What each tokenization does to the data: its lengths, its collapsed bins and the thresholds that it blurs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from repbench.cohort.value_checks import COMPARISONS
from repbench.config.concepts import Concept
from repbench.config.outcomes import Condition, Outcome
from repbench.config.patterns import fits
from repbench.timelines import Timelines
from repbench.tokens.bins import reachable_bins
from repbench.tokens.counts import TrainingCounts
from repbench.tokens.encoding import Encoding
from repbench.tokens.fit import in_timeline
from repbench.tokens.tokenizer import Tokenizer

THRESHOLDS = {
    "tokenization": pl.String,
    "outcome": pl.String,
    "condition": pl.String,
    "values_beyond": pl.Int64,
    "values_in_their_bins": pl.Int64,
    "survives": pl.Boolean,
}


def profile(tokenizer: Tokenizer, timelines: Timelines, shard_counts: Sequence[Mapping[str, int]]) -> dict[str, Any]:
    reached = [len(reachable_bins(np.array(points, np.float32))) for points in tokenizer.breakpoints.values()]
    lengths = {"full": timelines.lengths, "early": timelines.early_lengths}
    return {
        "tokenization": tokenizer.spec.name,
        "vocab_size": timelines.layout.vocab_size,
        "codes": len(tokenizer.codes),
        "codes_merged_away": len(tokenizer.code_map) - len(set(tokenizer.code_map.values()))
        if tokenizer.code_map
        else None,
        "binned_codes": len(reached),
        "anchored_codes": len(tokenizer.reference_ranges),
        "codes_with_collapsed_bins": sum(count < tokenizer.spec.bins for count in reached),
        "median_bins_reached": float(np.median(reached)) if reached else None,
        **{name: sum(counts[name] for counts in shard_counts) for name in shard_counts[0]},
        **{f"{kind}_length_p{q}": int(np.percentile(each, q)) for kind, each in lengths.items() for q in (50, 99)},
    }


def threshold_survival(
    tokenizer: Tokenizer, counts: TrainingCounts, outcomes: Mapping[str, Outcome], concepts: Mapping[str, Concept]
) -> pl.DataFrame:
    """A threshold survives if no token stands for training values on both sides of it."""
    rows = []
    for name, outcome in outcomes.items():
        for text, condition in zip(outcome.any_of, outcome.conditions, strict=True):
            if condition.concept in concepts:
                beyond, sharing = _sharing(tokenizer, counts, condition, concepts[condition.concept])
                rows.append((tokenizer.spec.name, name, text, beyond, sharing, beyond == sharing if beyond else None))
    return pl.DataFrame(rows, schema=THRESHOLDS, orient="row")


def _sharing(tokenizer: Tokenizer, counts: TrainingCounts, condition: Condition, concept: Concept) -> tuple[int, int]:
    """How many training values are beyond the threshold, and how many are tokenized like one of those."""
    codes = counts.codes.filter(in_timeline(tokenizer.spec))
    own = {code: found for code in codes["code"] if fits(code, concept.codes) and (found := concept.conversion(code))}
    targets = [tokenizer.code_map.get(code, code) for code in own]
    codes = codes.filter(pl.col("code").replace(tokenizer.code_map).is_in(targets))
    values = counts.values.join(codes.select("code").with_row_index("row"), on="code")
    if values.is_empty():
        return 0, 0
    row, value = values["row"].to_numpy(), values["value"].to_numpy()
    converted = np.full(len(value), np.nan, np.float32)
    for number, code in enumerate(codes["code"]):
        if code in own:
            converted[row == number] = own[code].apply(value[row == number].astype(np.float64))
    lowest, highest = concept.plausible or (-np.inf, np.inf)
    is_beyond = COMPARISONS[condition.comparison](converted, np.float32(condition.limit))
    coded = Encoding(tokenizer, codes).encode(row, value)
    values = values.with_columns(
        beyond=is_beyond & (converted >= lowest) & (converted <= highest),
        token=coded.token,
        value_token=coded.value if tokenizer.spec.values == "xval" else coded.value_token,
    )
    sharing = values.filter(pl.col("beyond").any().over("token", "value_token"))
    return int(values.filter("beyond")["count"].sum()), int(sharing["count"].sum())
