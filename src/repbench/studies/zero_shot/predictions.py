"""Predict the held-out samples from sampled futures. An outcome that can't be predicted so gets the reason."""

import math
from collections.abc import Mapping

import numpy as np
import polars as pl
import torch
from scipy.special import logit

from repbench.config.outcomes import Outcome
from repbench.config.readouts import ZeroShot
from repbench.evaluation.prediction import Fit, Labelled, Predicted, feature_rows, predict_outcomes
from repbench.io.timelines import Timelines
from repbench.model.generation import Futures, batches_of_pasts, why_cannot_generate
from repbench.model.network import EventModel
from repbench.model.risks import Gaps, OutcomeTokens, Risks, summed_risks
from repbench.studies.zero_shot.vocabulary import OutcomeVocabulary
from repbench.tokens.lookup import NONE
from repbench.training.progress import Progress

# The share of futures that may be cut off before the outcome gets a note, and before it gets no prediction.
NOTED_UNFINISHED, MAX_UNFINISHED = 0.005, 0.1
MIN_RISK, SQUASHED_FROM = 1e-12, 0.9


def zero_shot_predictions(
    model: EventModel,
    vocabulary: OutcomeVocabulary,
    timelines: Timelines,
    samples: pl.DataFrame,
    labels: pl.DataFrame,
    outcomes: Mapping[str, Outcome],
    why_unlabelled: Mapping[str, str],
    settings: ZeroShot,
    seed: int,
) -> Predicted:
    """The labels only say which samples are scored."""
    why_not = why_cannot_generate(model.architecture)
    reasons = {
        name: f"the arm can't generate: {why_not}" if why_not else vocabulary.why_not(outcome)
        for name, outcome in outcomes.items()
    } | dict(why_unlabelled)
    usable = {name: outcome for name, outcome in outcomes.items() if not reasons[name]}
    rows = feature_rows(pl.Series(timelines.ids), samples)
    wanted = rows.filter(split="held_out").join(labels.filter(pl.col("outcome").is_in(list(usable))), on="sample_id")
    scored = wanted.select("sample_id", "row").unique().join(samples, on="sample_id").sort("row")
    risks, unfinished = np.full((2, len(timelines), len(usable)), np.nan)
    if len(scored):
        found = _risks(model, vocabulary, timelines, scored, list(usable.values()), settings, seed)
        risks[scored["row"]], unfinished[scored["row"]] = found.risks.numpy(), found.unfinished.numpy()

    notes = {}
    for column, name in enumerate(usable):
        labelled = wanted.filter(outcome=name)["row"].to_numpy()
        share = unfinished[labelled, column].sum() / max(1, len(labelled))
        cut_off = f"{share:.0%} of the futures were cut off at zero_shot.max_tokens"
        reasons[name] = cut_off if share > MAX_UNFINISHED else None
        notes[name] = [cut_off] if share >= NOTED_UNFINISHED else []

    def fit(name: str, *_: Labelled) -> Fit:
        return Fit(logit(as_probability(risks[:, list(usable).index(name)])).take, None, None, notes[name])

    given = {name: reason for name, reason in reasons.items() if reason}
    tasks = {name: outcome.task for name, outcome in outcomes.items()}
    return predict_outcomes(rows, labels.remove(pl.col("outcome").is_in(list(given))), tasks, fit, given)


def as_probability(sums: np.ndarray) -> np.ndarray:
    """A sum along a few futures can pass 1. The highest are squeezed in below it, since clipping would tie them.

    >>> as_probability(np.array([0.5, 0.9, 1.0, 1.3])).round(3).tolist()
    [0.5, 0.9, 0.95, 0.98]
    """
    room, excess = 1 - SQUASHED_FROM, np.maximum(sums - SQUASHED_FROM, 0)
    return sums.clip(MIN_RISK, SQUASHED_FROM) + room * excess / (room + excess)


def _risks(
    model: EventModel,
    vocabulary: OutcomeVocabulary,
    timelines: Timelines,
    samples: pl.DataFrame,
    outcomes: list[Outcome],
    settings: ZeroShot,
    seed: int,
) -> Risks:
    device, rows = next(model.parameters()).device, samples["row"].to_numpy()
    tokens, generator = outcome_tokens(model, vocabulary, outcomes), torch.Generator(device).manual_seed(seed)
    # A future's clock starts at the last event, which may be a while before the prediction time.
    samples = samples.with_columns(last_minute=np.array([timelines[row].minutes[-1] for row in rows]))
    minutes_left = samples.select(_minutes_left(each).alias(str(column)) for column, each in enumerate(outcomes))
    deadlines = torch.tensor(minutes_left.to_numpy(), dtype=torch.float32, device=device)
    found, progress, done = Risks(*torch.empty(2, *deadlines.shape)), Progress(len(rows), "sample"), 0
    for batch in batches_of_pasts(model, timelines.lengths[rows], settings.futures, settings.max_tokens):
        pasts = [timelines[row] for row in rows[batch]]
        futures = Futures(model, pasts, settings.futures, settings.max_tokens)
        last_tokens = torch.tensor([int(past.tokens[-1]) for past in pasts], device=device)
        summed = summed_risks(futures, tokens, last_tokens, deadlines[batch], settings.max_tokens, generator)
        found.risks[batch], found.unfinished[batch] = summed.risks.cpu(), summed.unfinished.cpu()
        progress.report(done := done + len(batch))
    return found


def _minutes_left(outcome: Outcome) -> pl.Expr:
    """From the last event to the end of the horizon, or to when the stay becomes a long one."""
    elapsed = (pl.col("prediction_time") - pl.col("admitted")).dt.total_minutes().fill_null(0)
    end = 60 * outcome.over_hours if outcome.over_hours else elapsed + 60 * (outcome.horizon_hours or math.inf)
    return end - pl.col("last_minute").cast(pl.Float64)


def outcome_tokens(model: EventModel, vocabulary: OutcomeVocabulary, outcomes: list[Outcome]) -> OutcomeTokens:
    layout, device = model.layout, next(model.parameters()).device
    by_token = np.zeros((layout.vocab_size, len(outcomes)), np.float32)
    by_code_and_bin = np.zeros((layout.vocab_size, layout.value_tokens + 1, len(outcomes)), np.float32)
    for column, outcome in enumerate(outcomes):
        tokens = vocabulary.tokens_of(outcome).select("token", "value_token", "takes_bins", "share")
        for token, value_token, takes_bins, share in tokens.rows():
            if takes_bins:
                place = -1 if value_token == NONE else value_token - layout.first_value_token
                by_code_and_bin[token, place, column] = share
            else:
                by_token[token, column] = share
    return OutcomeTokens(
        layout,
        by_token=torch.tensor(by_token, device=device),
        by_code_and_bin=torch.tensor(by_code_and_bin, device=device),
        is_duration=torch.tensor([outcome.kind == "stay" for outcome in outcomes], device=device),
        is_end=torch.tensor(vocabulary.tokenizer.is_end_token, device=device),
        gaps=Gaps(vocabulary.gaps, device),
    )
