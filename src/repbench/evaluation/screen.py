"""The screen: a linear probe on what a tokenization keeps of each code. It needs no training."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from repbench.cohort.sample_events import SampleEvents
from repbench.evaluation.baselines.base import MAX_DENSE_FEATURES, Baseline, commonest, early_timelines
from repbench.evaluation.prediction import Array, headline_score, why_unusable
from repbench.evaluation.ranks import normal_scores
from repbench.evaluation.tables import SCREEN_SCORES, build_table
from repbench.io.schemas import MAIN_METRIC_BY_TASK, by_outcome, case_patients
from repbench.io.timelines import Timeline, Timelines
from repbench.model.measurements import read_measurements

SUMMARIES = ("count", "last", "lowest", "highest")
SAMPLES_PER_BLOCK = 1000
NO_CONTEXT_LIMIT = 2**62


@dataclass
class CodeSummaries(Baseline):
    """Each code's count, and its last, lowest and highest value as the tokens of `reference` keep them.

    Every column becomes the normal scores of its training ranks. So tokenizations differ in the values that they can
    tell apart, and not in the scale that they put them on.
    """

    within_bins: bool = False  # Whether the arm also reads where in its bin a value lies.

    def fit_transform(self, events: SampleEvents) -> Array:
        assert self.tokenizing
        self.tokenizer, self.window = self.tokenizing.fit_tokenizer(self.reference), self.tokenizing.window
        if self.reference.values == "exact":
            self.window = replace(self.window, context=NO_CONTEXT_LIMIT)
        self.codes = self._commonest_codes(events.training)
        summaries, is_training = self._summaries(events), (events.samples["split"] == "train").to_numpy()
        columns = (column[is_training & ~np.isnan(column)] for column in summaries.T)
        self.scales = {number: normal_scores(column) for number, column in enumerate(columns) if len(column)}
        return self._scaled(summaries)

    def transform(self, events: SampleEvents) -> Array:
        return self._scaled(self._summaries(events))

    def _commonest_codes(self, training: SampleEvents) -> Array:
        counts = np.zeros(self.tokenizer.vocabulary.layout.code_count, np.int64)
        for _, timelines in early_timelines(self.tokenizer, training, self.window):
            for row in range(len(timelines)):
                counts[read_measurements(timelines[row], timelines.layout).codes] += 1
        return commonest(counts, max(1, (self.max_features or MAX_DENSE_FEATURES) // len(SUMMARIES)), "codes")

    def _summaries(self, events: SampleEvents) -> Array:
        """A row for each sample, with the `SUMMARIES` of each code side by side. NaN is for no value."""
        summaries = np.empty((len(events.samples), len(self.codes) * len(SUMMARIES)), np.float32)
        for rows, timelines in early_timelines(self.tokenizer, events, self.window):
            for start in range(0, len(rows), SAMPLES_PER_BLOCK):
                places = range(start, min(start + SAMPLES_PER_BLOCK, len(rows)))
                summaries[rows[places]] = self._summarize(timelines, places)
        return summaries

    def _summarize(self, timelines: Timelines, rows: range) -> Array:
        column_of = np.full(timelines.layout.code_count, -1)
        column_of[self.codes] = np.arange(len(self.codes))
        tokens = Timeline.join([timelines[row] for row in rows])
        places, codes, scores = read_measurements(tokens, timelines.layout, self.within_bins)
        samples = np.searchsorted(timelines.lengths[rows].cumsum(), places, side="right")
        is_read = column_of[codes] >= 0
        cells, scores = (samples * len(self.codes) + column_of[codes])[is_read], scores[is_read]
        summaries = np.full((len(rows) * len(self.codes), len(SUMMARIES)), np.nan, np.float32)
        count, last, lowest, highest = summaries.T
        count[:] = np.bincount(cells, minlength=len(count))
        # Of several writes to one cell, NumPy keeps the last.
        last[cells[~np.isnan(scores)]] = scores[~np.isnan(scores)]
        np.fmin.at(lowest, cells, scores)
        np.fmax.at(highest, cells, scores)
        return summaries.reshape(len(rows), -1)

    def _scaled(self, summaries: Array) -> Array:
        """A missing value gets the median's score. Its count of 0 tells the two apart."""
        features = np.empty((len(summaries), len(self.scales)), np.float32)
        for feature, (number, scale) in zip(features.T, self.scales.items(), strict=True):
            feature[:] = np.where(np.isnan(summaries[:, number]), 0, np.interp(summaries[:, number], *scale))
        return features


def screen_scores(predictions: pl.DataFrame, probes: pl.DataFrame, tasks: dict[str, str]) -> pl.DataFrame:
    """Each outcome's held-out and tuning score, or why it has none."""
    rows, predicted = [], by_outcome(predictions)
    for probe in probes.to_dicts():
        held_out, task = predicted[probe["outcome"]], tasks[probe["outcome"]]
        labels, row = held_out["label"].to_numpy(), probe | {"metric": MAIN_METRIC_BY_TASK[task]}
        if not (reason := why_unusable(labels, task == "binary")):
            value = headline_score(labels, held_out["prediction"].to_numpy(), task == "binary")
            row |= {"value": value, "case_patients": case_patients(held_out, task)}
        elif len(held_out) or not probe["note"]:
            row["note"] = f"the held_out split has {reason}"
        rows.append(row)
    return build_table(SCREEN_SCORES, rows)
