"""The baselines that the config's `baselines` can name. To add one, write its code and add an entry to `BASELINES`."""

from typing import Literal, NamedTuple


class BaselineSpec(NamedTuple):
    """Where a baseline's code is, and how the workflow runs it.

    By `kind`, `code` names one of these, from `repbench.evaluation.baselines`:

    - features: a subclass of `base.Baseline`. Its features are audited for leakage, and get the linear probes.
    - model: a subclass of `base.ModelBaseline`. Its features are audited too, and it fits its own model. Experiments
      with the same cohort, families and outcomes share one fit.
    - gpu_states: a function like `untrained.untrained_states`. It reads the reference arm's timelines on a GPU, and its
      states get the linear probes.
    """

    kind: Literal["features", "model", "gpu_states"]
    code: str  # An import path, so that a job loads only the baseline that it runs.
    description: str  # Completes the report's sentence "NAME is ...".
    title: str = ""  # For the ranking, if its name is not plain enough.


BASELINES = {
    "trees": BaselineSpec(
        "model",
        "repbench.evaluation.baselines.trees:BoostedTrees",
        "LightGBM on each code's counts and values over three windows before the prediction time",
        "Gradient-boosted trees",
    ),
    "bag_of_tokens": BaselineSpec(
        "features",
        "repbench.evaluation.baselines.bag:BagOfTokens",
        "a linear probe on the counts of the reference arm's codes, each fused with its decile",
        "A linear model on counts of tokens",
    ),
    "untrained": BaselineSpec(
        "gpu_states",
        "repbench.evaluation.baselines.untrained:untrained_states",
        "the reference arm at its initial weights",
        "An untrained model",
    ),
}
