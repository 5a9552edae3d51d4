"""The bag of tokens: how often each code, fused with its decile, occurs before the prediction time."""

import logging

import numpy as np
import polars as pl

from repbench.cohort.events import BODY_SLOT, microseconds
from repbench.config.arms import Tokenization
from repbench.evaluation.baselines.base import Baseline, Events
from repbench.evaluation.prediction import Array
from repbench.io.timelines import Timelines
from repbench.tokens.apply import tokenize

log = logging.getLogger(__name__)

# The probes take dense features, and their time grows with the square of this.
DEFAULT_MAX_TOKENS = 2048


class BagOfTokens(Baseline):
    """log(1 + count) of the tokens that occur in the most training timelines."""

    def fit_transform(self, events: Events) -> Array:
        assert self.tokenizing
        self.tokenizer = self.tokenizing.fit_tokenizer(fused_deciles(self.reference))
        self.window = self.tokenizing.window
        timelines = self._early_timelines(events)
        n_timelines = np.zeros(timelines.layout.vocab_size, dtype=np.int64)
        for row in timelines.rows_in("train"):
            n_timelines[timelines.early(row).tokens] += 1
        seen = int(np.count_nonzero(n_timelines))
        kept = min(self.max_features or DEFAULT_MAX_TOKENS, seen)
        self.tokens = np.argsort(-n_timelines, kind="stable")[:kept]
        log.info("%s tokens are counted, and %s rarer ones are left out", f"{kept:,}", f"{seen - kept:,}")
        return self._log_counts(timelines, events.admissions["admission_id"])

    def transform(self, events: Events) -> Array:
        return self._log_counts(self._early_timelines(events), events.admissions["admission_id"])

    def _early_timelines(self, events: Events) -> Timelines:
        """Events after the prediction time are dropped first, so that all timelines fit in memory."""
        is_late = (pl.col("slot") == BODY_SLOT) & (pl.col("offset") > microseconds(self.window.observation_hours))
        early = (shard.remove(is_late) for shard in events.shards)
        tables = [tokenize(self.tokenizer, shard, events.admissions, events.codes, self.window)[0] for shard in early]
        return Timelines(tables, self.tokenizer.vocabulary.layout)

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
