"""Find the tokens that stand for an outcome, or say why an arm's tokens can't express it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from repbench.cohort.concepts import plausible_values
from repbench.cohort.deaths import says_died
from repbench.cohort.events import DISCHARGE_PREFIX
from repbench.cohort.value_checks import meets
from repbench.config.concepts import Concept
from repbench.config.outcomes import Condition, Outcome
from repbench.config.patterns import matching
from repbench.config.site import Coding
from repbench.tokens.counts import TrainingCounts
from repbench.tokens.fit import is_tokenized
from repbench.tokens.lookup import NONE, TokenLookup
from repbench.tokens.tokenizer import Tokenizer

# Of the training events that are the outcome, this share must have a token that nearly always means it.
MIN_EXPRESSED, NEARLY_ALWAYS = 0.5, 0.95
KEYS = ["token", "value_token"]


@dataclass(frozen=True)
class OutcomeVocabulary:
    """One arm's tokens, with how often each stood for what in the training split."""

    tokenizer: Tokenizer
    counts: TrainingCounts
    coding: Coding
    concepts: Mapping[str, Concept]
    gaps: list[list[float]]  # As `observed_gaps` gives them.

    def why_not(self, outcome: Outcome) -> str | None:
        """Why sampled futures can't give this outcome's risk."""
        is_length = outcome.kind == "stay" and not outcome.between
        if outcome.task != "binary":
            return "sampled futures give risks, and this outcome is a number"
        if outcome.looks_past_discharge or self.tokenizer.spec.history == "patient":
            return "futures are sampled within one admission"
        if not is_length and outcome.kind not in ("death", "onset", "threshold"):
            return "no single token stands for this kind of outcome"
        if outcome.has_fixed_end and not self.tokenizer.spec.time_tokens:
            return "without time tokens, a future does not say when its horizon has passed"
        if missing := [name for name in outcome.concepts if name not in self.concepts]:
            return f"the site has no concept {missing[0]}"
        if is_length:
            return None
        tokens = self.tokens_of(outcome)
        if tokens.is_empty():
            return "no token stands for it in the training split"
        expressed = pl.col("cases").filter(pl.col("share") >= NEARLY_ALWAYS).sum() / pl.sum("cases")
        if tokens.select(expressed).item() < MIN_EXPRESSED:
            with_what = "values on both sides of its threshold" if outcome.any_of else "other events too"
            return f"the tokens that stand for it mostly stand for {with_what}"
        return None

    def tokens_of(self, outcome: Outcome) -> pl.DataFrame:
        """Each `token`, with any `value_token`, of which a `share` is the outcome, in that many training `cases`.

        A token that `takes_bins` means nothing until the next one shows whether it has a value, and which.
        """
        events = self._events
        if outcome.kind == "death":
            fatal = [code for code in events["code"].unique() if self._is_fatal(code)]
            is_case = pl.col("code").is_in(fatal)
        elif outcome.concept:
            is_case = self._is_onset(self.concepts[outcome.concept])
        else:
            is_case = pl.any_horizontal(pl.lit(False), *map(self._meets, outcome.conditions))
        tokens = events.group_by(KEYS).agg(cases=pl.col("count").filter(is_case).sum(), total=pl.sum("count"))
        tokens = tokens.with_columns(takes_bins=(pl.col("value_token") != NONE).any().over("token"))
        return tokens.filter(pl.col("cases") > 0).with_columns(share=pl.col("cases") / pl.col("total"))

    @cached_property
    def _events(self) -> pl.DataFrame:
        """The training split's distinct codes and values, with their counts and their tokens."""
        codes = self.counts.codes.filter(is_tokenized(self.tokenizer.spec)).with_row_index("row")
        with_values = self.counts.values.join(codes.select("code", "row"), on="code")
        valued = with_values.group_by("row").agg(valued=pl.sum("count"))
        without = codes.join(valued, on="row", how="left").select(
            "code", "row", count=pl.col("count") - pl.col("valued").fill_null(0)
        )
        events = pl.concat([with_values, without.filter(pl.col("count") > 0)], how="diagonal")
        encoded = TokenLookup(self.tokenizer, codes).encode(events["row"].to_numpy(), events["value"].to_numpy())
        return events.with_columns(token=encoded.token, value_token=encoded.value_token)

    def _is_fatal(self, code: str) -> bool:
        kind, _, discharge_type = code.partition("//")
        spellings = (pattern.replace("*", discharge_type, 1) for pattern in self.coding.discharge if "*" in pattern)
        return kind == DISCHARGE_PREFIX and says_died(self.coding, discharge_type, *spellings)

    def _is_onset(self, concept: Concept) -> pl.Expr:
        is_absent = pl.col("value").eq_missing(0) & bool(concept.zero_is_absent)
        if concept.zero_is_absent is None:
            # As for the labels, 0 means no in a code that holds only 0 and 1.
            flags = self.counts.values.group_by("code").agg(pl.col("value").sort()).rows()
            is_absent = pl.col("value").eq_missing(0) & pl.col("code").is_in([c for c, each in flags if each == [0, 1]])
        codes = matching(self.counts.codes["code"], concept.codes)
        is_absent |= pl.col("value").is_null() & pl.col("code").is_in(list(filter(concept.needs_value, codes)))
        return pl.col("code").is_in(codes) & ~is_absent

    def _meets(self, condition: Condition) -> pl.Expr:
        values = plausible_values(self.concepts[condition.concept], self.counts.codes["code"])
        return meets(condition, values).fill_null(False)
