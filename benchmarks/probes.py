"""All outcomes' probes with their grids, against one scikit-learn fit for each outcome and penalty."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.stats import norm, rankdata, spearmanr
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

from benchmarks import stages
from benchmarks.inputs import Inputs
from benchmarks.measure import Measured, require_agreement, timed
from repbench.config.settings import Probes
from repbench.evaluation.probes import probe_outcomes
from repbench.io.memory import peak_mb
from repbench.sources.layout import SPLITS

Array = NDArray[Any]

SAMPLES, FEATURES = 50_000, 1024
# The variance along the nth axis is 1/n, as is usual in a network's states.
SPREADS = np.arange(1, FEATURES + 1, dtype=np.float32) ** -0.5


class Problem(NamedTuple):
    hidden: pl.DataFrame
    samples: pl.DataFrame
    labels: pl.DataFrame
    tasks: dict[str, str]
    settings: Probes


def problem(samples: int) -> Problem:
    """Experiment 1's outcomes, with prevalences from 1% to 30%. Each is known for 40% to 100% of the samples."""
    settings, rng, ids = stages.planned().settings, np.random.default_rng(0), np.arange(samples)
    skipped = settings.experiment_definitions["exp1"].skip_outcomes
    tasks: dict[str, str] = {name: each.task for name, each in settings.outcomes.items() if name not in skipped}
    rotation = np.linalg.qr(rng.normal(size=(FEATURES, FEATURES)))[0].astype(np.float32)
    states = rng.standard_normal((samples, FEATURES), np.float32) @ (SPREADS[:, None] * rotation)
    labels = []
    for outcome, task in tasks.items():
        signal = states @ rng.standard_normal(FEATURES, np.float32)
        value = 1.5 * signal / signal.std() + rng.logistic(size=samples)
        if task == "binary":
            value = np.float64(value > np.quantile(value, 1 - np.exp(rng.uniform(np.log(0.01), np.log(0.3)))))
        is_known = rng.random(samples) < rng.uniform(0.4, 1)
        labels.append(pl.DataFrame({"sample_id": ids, "outcome": outcome, "value": value}).filter(is_known))
    hidden = pl.DataFrame({"sample_id": ids, "state": states})
    return Problem(hidden, stages.made_up_samples(rng, samples), pl.concat(labels), tasks, settings.probes)


def score(task: str, labels: Array, predictions: Array) -> float:
    return float(roc_auc_score(labels, predictions) if task == "binary" else spearmanr(labels, predictions)[0])


def with_scikit_learn(given: Problem) -> dict[str, float]:
    """Each outcome's held-out score. In float32, newton-cg was faster here than lbfgs or newton-cholesky."""
    states, scores = given.hidden["state"].to_numpy(), {}
    features = StandardScaler().fit(states[(given.samples["split"] == "train").to_numpy()]).transform(states)
    for outcome, task in given.tasks.items():
        rows = given.labels.filter(outcome=outcome).join(given.samples, on="sample_id")
        train, tuning, held_out = (
            (features[part["sample_id"].to_numpy()], part["value"].to_numpy())
            for part in (rows.filter(split=split) for split in SPLITS)
        )
        if task == "binary":
            models = [LogisticRegression(C=c, solver="newton-cg").fit(*train) for c in given.settings.logistic_c]
        else:
            scores_of_ranks = norm.ppf((rankdata(train[1]) - 0.5) / len(train[1]))
            models = [Ridge(alpha).fit(train[0], scores_of_ranks) for alpha in given.settings.ridge_alpha]
        lines = [model.coef_.ravel() for model in models]
        best = np.argmax([score(task, tuning[1], tuning[0] @ line) for line in lines])
        scores[outcome] = score(task, held_out[1], held_out[0] @ lines[best])
    return scores


def run(_: Inputs) -> list[Measured]:
    given = problem(SAMPLES)
    (ours, probed), memory = timed(partial(probe_outcomes, *given)), peak_mb()
    baseline, expected = timed(partial(with_scikit_learn, given))
    found = {
        outcome: score(task, *probed.predictions.filter(outcome=outcome).select("label", "prediction").to_numpy().T)
        for outcome, task in given.tasks.items()
    }
    apart = np.max([abs(found[outcome] - expected[outcome]) for outcome in given.tasks])
    require_agreement(f"The largest difference in the scores of {len(found)} outcomes", apart, 0.001)
    return [Measured("probes", ours, baseline, memory)]
