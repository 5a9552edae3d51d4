"""The bag of tokens: how often each code, fused with its decile, occurs before the prediction time."""

import numpy as np

from repbench.cohort.sample_events import SampleEvents
from repbench.config.arms import Tokenization
from repbench.evaluation.baselines.base import MAX_DENSE_FEATURES, Baseline, commonest, early_timelines
from repbench.evaluation.prediction import Array


class BagOfTokens(Baseline):
    """log(1 + count) of the tokens that occur in the most training timelines."""

    def fit_transform(self, events: SampleEvents) -> Array:
        assert self.tokenizing
        self.tokenizer = self.tokenizing.fit_tokenizer(fused_deciles(self.reference))
        self.window = self.tokenizing.window
        n_timelines = np.zeros(self.tokenizer.vocabulary.layout.vocab_size, dtype=np.int64)
        for _, timelines in early_timelines(self.tokenizer, events.training, self.window):
            for row in range(len(timelines)):
                n_timelines[timelines[row].tokens] += 1
        self.tokens = commonest(n_timelines, self.max_features or MAX_DENSE_FEATURES, "tokens")
        return self.transform(events)

    def transform(self, events: SampleEvents) -> Array:
        features = np.empty((len(events.samples), len(self.tokens)), dtype=np.float32)
        for rows, timelines in early_timelines(self.tokenizer, events, self.window):
            for place, row in enumerate(rows):
                counts = np.bincount(timelines[place].tokens, minlength=timelines.layout.vocab_size)
                features[row] = np.log1p(counts[self.tokens])
        return features


def fused_deciles(reference: Tokenization) -> Tokenization:
    """The reference's events and codes, fused with their deciles. An unfused bin's count would not say of what code."""
    return Tokenization(fused=True, code_map=reference.code_map, **reference.reads)
