"""The bag of tokens: how often each code, fused with its decile, occurs before the prediction time."""

import logging

import numpy as np
import polars as pl

from repbench.config.arms import Tokenization
from repbench.evaluation.baselines.base import Baseline, Events, early_timelines
from repbench.evaluation.prediction import Array
from repbench.io.timelines import Timelines

log = logging.getLogger(__name__)

# The probes take dense features, and their time grows with the square of this.
DEFAULT_MAX_TOKENS = 2048


class BagOfTokens(Baseline):
    """log(1 + count) of the tokens that occur in the most training timelines."""

    def fit_transform(self, events: Events) -> Array:
        assert self.tokenizing
        self.tokenizer = self.tokenizing.fit_tokenizer(fused_deciles(self.reference))
        self.window = self.tokenizing.window
        timelines = early_timelines(self.tokenizer, events, self.window)
        n_timelines = np.zeros(timelines.layout.vocab_size, dtype=np.int64)
        for row in timelines.rows_in("train"):
            n_timelines[timelines.early(row).tokens] += 1
        seen = int(np.count_nonzero(n_timelines))
        kept = min(self.max_features or DEFAULT_MAX_TOKENS, seen)
        self.tokens = np.argsort(-n_timelines, kind="stable")[:kept]
        log.info("%s tokens are counted, and %s rarer ones are left out", f"{kept:,}", f"{seen - kept:,}")
        return self._log_counts(timelines, events.admissions["admission_id"])

    def transform(self, events: Events) -> Array:
        return self._log_counts(early_timelines(self.tokenizer, events, self.window), events.admissions["admission_id"])

    def _log_counts(self, timelines: Timelines, ids: pl.Series) -> Array:
        features = np.empty((len(ids), len(self.tokens)), dtype=np.float32)
        rows = ids.replace_strict(timelines.admission_ids, np.arange(len(timelines)))
        for feature_row, row in zip(features, rows, strict=True):
            counts = np.bincount(timelines.early(row).tokens, minlength=timelines.layout.vocab_size)
            feature_row[:] = np.log1p(counts[self.tokens])
        return features


def fused_deciles(reference: Tokenization) -> Tokenization:
    """The reference's events and codes, fused with their deciles. An unfused bin's count would not say of what code."""
    return Tokenization(fused=True, cohort=reference.cohort, families=reference.families, code_map=reference.code_map)
