"""What each tokenization does to the data: its lengths, its collapsed bins and the thresholds that it blurs."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from repbench.cohort.concepts import plausible_values
from repbench.cohort.value_checks import meets
from repbench.config.concepts import Concept
from repbench.config.outcomes import Condition, Outcome
from repbench.config.patterns import matching
from repbench.io.timelines import Timelines
from repbench.tokens.bins import reachable_bins
from repbench.tokens.counts import TrainingCounts
from repbench.tokens.fit import is_tokenized
from repbench.tokens.lookup import TokenLookup
from repbench.tokens.tokenizer import Tokenizer

THRESHOLDS = {
    "tokenization": pl.String,
    "outcome": pl.String,
    "condition": pl.String,
    "values_beyond": pl.Int64,
    "values_in_their_bins": pl.Int64,
    "survives": pl.Boolean,
}


def tokenization_summary(
    tokenizer: Tokenizer, timelines: Timelines, early: Timelines, shard_counts: Sequence[Mapping[str, int]]
) -> dict[str, Any]:
    """A tokenization's row of tokenizations.csv."""
    n_merged = len(tokenizer.code_map) - len(set(tokenizer.code_map.values()))
    binned = tokenizer.breakpoints if tokenizer.spec.values == "bins" else {}
    reached = [len(reachable_bins(np.array(points, np.float32))) for points in binned.values()]
    lengths = {"full": timelines.lengths, "early": early.lengths}
    cut_short = pl.DataFrame(early.keys).filter(pl.col("tokens_left_out") > 0)
    return {
        "tokenization": tokenizer.spec.name,
        "vocab_size": timelines.layout.vocab_size,
        "codes": len(tokenizer.codes),
        "codes_merged_away": n_merged if tokenizer.code_map else None,
        "binned_codes": len(reached),
        "anchored_codes": len(tokenizer.reference_ranges),
        "codes_with_collapsed_bins": sum(count < tokenizer.spec.bins for count in reached),
        "median_bins_reached": float(np.median(reached)) if reached else None,
        **{name: sum(counts[name] for counts in shard_counts) for name in shard_counts[0]},
        "samples": len(early),
        "early_timelines_cut_short": len(cut_short),
        "early_timelines_cut_short_patients": cut_short["subject_id"].n_unique(),
        "early_tokens_left_out": cut_short["tokens_left_out"].sum(),
        **{f"{kind}_length_p{q}": int(np.percentile(each, q)) for kind, each in lengths.items() for q in (50, 99)},
    }


def threshold_survival(
    tokenizer: Tokenizer, counts: TrainingCounts, outcomes: Mapping[str, Outcome], concepts: Mapping[str, Concept]
) -> pl.DataFrame:
    """Whether each outcome's thresholds survive, which they do if no token has training values on both sides."""
    codes = counts.codes.filter(is_tokenized(tokenizer.spec))
    renamed = [tokenizer.name_of(code, family) for code, family in codes.select("code", "family").rows()]
    codes = codes.with_columns(renamed=pl.Series(renamed, dtype=pl.String))
    values_of = cache(lambda concept: _tokenized_values(tokenizer, codes, counts.values, concepts[concept]))
    rows = []
    for name, outcome in outcomes.items():
        for text, condition in zip(outcome.any_of, outcome.conditions, strict=True):
            if condition.concept in concepts:
                beyond, sharing = _count_beyond(*values_of(condition.concept), condition)
                rows.append((tokenizer.spec.name, name, text, beyond, sharing, beyond == sharing if beyond else None))
    return pl.DataFrame(rows, schema=THRESHOLDS, orient="row")


def _tokenized_values(
    tokenizer: Tokenizer, codes: pl.DataFrame, values: pl.DataFrame, concept: Concept
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The concept's training values in its unit, and their range under each token. Both count any that share those."""
    own = [code for code in matching(codes["code"], concept.codes) if concept.conversion(code)]
    token_names = codes.filter(pl.col("code").is_in(own))["renamed"]
    codes = codes.filter(pl.col("renamed").is_in(token_names.implode()))
    values = values.join(codes.select("code").with_row_index("row"), on="code")
    encoded = TokenLookup(tokenizer, codes).encode(values["row"].to_numpy(), values["value"].to_numpy())
    values = values.select(
        "count",
        converted=plausible_values(concept, own),
        token=encoded.token,
        value_token=encoded.value_token if tokenizer.spec.values == "bins" else encoded.value,
    )
    by_token = values.group_by("token", "value_token").agg(
        pl.sum("count"), lowest=pl.min("converted"), highest=pl.max("converted")
    )
    return values.select("count", "converted"), by_token


def _count_beyond(values: pl.DataFrame, by_token: pl.DataFrame, condition: Condition) -> tuple[int, int]:
    """How many training values are beyond the threshold, and how many are tokenized like one of those."""
    beyond = values.filter(meets(condition, pl.col("converted")))
    sharing = by_token.filter(meets(condition, pl.col("lowest" if "<" in condition.comparison else "highest")))
    return int(beyond["count"].sum()), int(sharing["count"].sum())
