"""Look up each event's tokens in a fitted tokenizer."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from repbench.io.timelines import UNKNOWN
from repbench.tokens import bins
from repbench.tokens.tokenizer import Tokenizer

Array = NDArray[Any]
NONE = -1


class EncodedEvents(NamedTuple):
    """For each event: its token, the value token after it or NONE, its number, and whether its value was lost."""

    token: Array
    value_token: Array
    value: Array
    lost_value: Array


class TokenLookup:
    """The tokenizer as tables, with a row for each of its codes. `encode` takes row numbers of the cohort's `codes`."""

    def __init__(self, tokenizer: Tokenizer, codes: pl.DataFrame) -> None:
        self.spec, vocabulary = tokenizer.spec, tokenizer.vocabulary
        self.first_value_token, self.is_rare_token = vocabulary.layout.first_value_token, tokenizer.is_rare_token
        # A code without a token takes an extra last row, which has no statistics.
        row_of, last = tokenizer.rows, len(tokenizer.codes)
        names = (tokenizer.name_of(code, family) for code, family in codes.select("code", "family").rows())
        self.rows = np.array([last if name is None else row_of[name] for name in names], np.intp)
        is_xval = self.spec.values == "xval"
        fitted, width = (tokenizer.medians_and_scales, 2) if is_xval else (tokenizer.breakpoints, self.spec.bins - 1)
        self.statistics = np.full((last + 1, width), np.nan, np.float64 if is_xval else np.float32)
        for name, numbers in fitted.items():
            self.statistics[row_of[name]] = numbers
        self.has_statistics = ~np.isnan(self.statistics[:, 0])
        self.code_tokens = np.append(vocabulary.code_tokens, np.int32(UNKNOWN))
        self.fused_tokens = np.pad(vocabulary.fused_tokens, ((0, 1), (0, 0)), constant_values=UNKNOWN)

    def encode(self, code: Array, value: Array) -> EncodedEvents:
        """The number of an event is its z-score, its normal score, or how far through its bin its value lies."""
        code, has_value = self.rows.take(code), np.isfinite(value)
        token, is_usable = self.code_tokens[code], has_value & self.has_statistics[code]
        value_token, number = np.full(len(code), NONE, np.int32), np.full(len(code), np.nan, np.float32)
        usable = np.flatnonzero(is_usable)
        code, value = code[usable], value[usable]
        if self.spec.values == "xval":
            value_token[has_value] = self.first_value_token
            number[usable] = bins.z_scores(value, self.statistics[code, 0], self.statistics[code, 1])
        elif self.spec.values == "scores":
            number[usable] = bins.normal_scores(self.statistics, code, value)
        elif self.spec.values == "exact":
            number[usable] = value
        elif self.spec.values == "none":
            return EncodedEvents(token, value_token, number, np.zeros_like(has_value))
        else:
            assigned = bins.assign_bins(self.statistics, code, value)
            if self.spec.fused:
                token[usable] = self.fused_tokens.take(code * self.spec.bins + assigned)
            else:
                value_token[usable] = self.first_value_token + assigned
            number[usable] = bins.soft_weights(self.statistics, code, value, assigned)
        return EncodedEvents(token, value_token, number, has_value & ~is_usable)
