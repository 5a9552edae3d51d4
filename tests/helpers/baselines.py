"""Make baselines as the workflow does."""

from repbench.config.arms import Tokenization
from repbench.evaluation.baselines.base import Events, Tokenizing
from repbench.tokens.apply import Window


def fitted_baseline(cls, data, reference=None, hours=24, context=4096, min_patients=1, max_features=None):
    """The baseline, and its features of all admissions."""
    tokenizing = Tokenizing(lambda spec: data.fit(spec, min_patients=min_patients), Window(hours, context))
    baseline = cls(reference or Tokenization(), hours, min_patients, max_features, tokenizing)
    return baseline, baseline.fit_transform(Events(data.cohort.admissions, data.shards, data.codes))
