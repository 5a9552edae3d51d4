"""Linear probes on frozen hidden states: fitted on train, tuned on tuning, and applied once to held_out."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.stats import spearmanr
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score

from repbench.config.settings import Probes
from repbench.evaluation.schemas import PREDICTIONS, PROBES
from repbench.sources.layout import SPLITS

Array = NDArray[Any]
MOST_ITERATIONS = 2000


class Sample(NamedTuple):
    features: Array
    labels: Array


class Candidate(NamedTuple):
    penalty: float
    weights: Array
    intercept: float
    converged: bool = True

    def scores(self, features: Array) -> Array:
        return features @ self.weights + self.intercept


@dataclass(frozen=True)
class Probed:
    predictions: pl.DataFrame
    probes: pl.DataFrame


def probe_outcomes(
    hidden: pl.DataFrame,
    admissions: pl.DataFrame,
    labels: pl.DataFrame,
    tasks: Mapping[str, str],
    settings: Probes,
    why_unlabelled: Mapping[str, str] | None = None,
) -> Probed:
    """`tasks` says of each outcome whether it is binary or a regression."""
    rows = hidden.select("admission_id").with_row_index("row").join(admissions, on="admission_id").sort("row")
    states = hidden["state"].to_numpy()
    training = states[rows.filter(split="train")["row"].to_numpy()]
    mean, spread = training.mean(axis=0, dtype=np.float64), training.std(axis=0, dtype=np.float64)
    spread[spread < 1e-12] = 1
    del training

    predictions, probes = [PREDICTIONS.to_frame()], []
    for outcome, task in tasks.items():
        labelled = rows.join(labels.filter(outcome=outcome), on="admission_id", maintain_order="left")
        parts = [labelled.filter(split=split) for split in SPLITS]
        train, tuning, held_out = (
            Sample((states[part["row"].to_numpy()] - mean) / spread, part["value"].to_numpy()) for part in parts
        )
        probe, score, note = _choose(task, train, tuning, settings)
        if labelled.is_empty():
            note = (why_unlabelled or {}).get(outcome, "no admission is eligible")
        if probe:
            scores = probe.scores(held_out.features)
            prediction = pl.Series(np.exp(-np.logaddexp(0, -scores)) if task == "binary" else scores)
            identified = parts[-1].select("subject_id", "admission_id", "outcome", label="value")
            predictions.append(identified.with_columns(prediction=prediction))
        probes.append((outcome, *map(len, parts), probe.penalty if probe else None, score, note))
    return Probed(pl.concat(predictions), pl.DataFrame(probes, schema=PROBES, orient="row"))


def _choose(
    task: str, train: Sample, tuning: Sample, settings: Probes
) -> tuple[Candidate | None, float | None, str | None]:
    """The probe, its tuning score, and anything that a reader should know of it."""
    is_binary = task == "binary"
    if flaw := _flaw(train.labels, is_binary):
        return None, None, f"no probe: the train split has {flaw}"
    fit = _logistic if is_binary else _ridge
    grid = settings.logistic_c if is_binary else settings.ridge_alpha
    default = settings.default_c if is_binary else settings.default_alpha
    score, notes = None, []
    if flaw := _flaw(tuning.labels, is_binary):
        probe = next(fit(train, [default]))
        notes.append(f"default penalty: the tuning split has {flaw}")
    else:
        scored = [(_score(candidate, tuning, is_binary), candidate) for candidate in fit(train, sorted(grid))]
        # A small tuning split gives many ties. The penalty nearest the default takes them.
        score, probe = max(scored, key=lambda pair: (round(pair[0], 12), -abs(math.log(pair[1].penalty / default))))
    if not probe.converged:
        notes.append(f"the probe had not converged after {MOST_ITERATIONS} iterations")
    return probe, score, "; ".join(notes) or None


def _flaw(labels: Array, is_binary: bool) -> str | None:
    if not len(labels):
        return "no eligible admission"
    if labels.min() == labels.max():
        return "one class" if is_binary else "one value"
    return None


def _score(candidate: Candidate, tuning: Sample, is_binary: bool) -> float:
    scores = candidate.scores(tuning.features)
    if is_binary:
        return float(roc_auc_score(tuning.labels, scores))
    return float(spearmanr(tuning.labels, scores).statistic) if np.ptp(scores) else 0.0


def _logistic(train: Sample, grid: Sequence[float]) -> Iterator[Candidate]:
    for inverse_penalty in grid:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression(C=inverse_penalty, max_iter=MOST_ITERATIONS).fit(*train)
        yield Candidate(inverse_penalty, model.coef_[0], model.intercept_[0], model.n_iter_[0] < MOST_ITERATIONS)


def _ridge(train: Sample, grid: Sequence[float]) -> Iterator[Candidate]:
    for penalty in grid:
        model = Ridge(alpha=penalty).fit(*train)
        yield Candidate(penalty, model.coef_, model.intercept_)
