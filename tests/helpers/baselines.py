"""Make baselines as the workflow does."""

from repbench.config.arms import Tokenization
from repbench.evaluation.baselines.base import Tokenizing
from repbench.tokens.apply import Window


def fitted_baseline(cls, data, reference=None, context=4096, min_patients=1, max_features=None):
    """The baseline, and its features of all samples."""
    tokenizing = Tokenizing(lambda spec: data.fit(spec, min_patients=min_patients), Window(context))
    baseline = cls(reference or Tokenization(), min_patients, max_features, tokenizing)
    return baseline, baseline.fit_transform(data.sample_events(reference))
