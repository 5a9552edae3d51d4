"""Sample futures of timelines, and spell their tokens as MEDS events."""

import numpy as np
import polars as pl
import torch

from repbench.cohort.samples import IDENTITY
from repbench.io.timelines import END, UNKNOWN, Timelines
from repbench.model.generation import Futures, batches_of_pasts, sample
from repbench.model.network import EventModel
from repbench.model.risks import Gaps
from repbench.tokens.bins import reachable_bins
from repbench.tokens.tokenizer import Tokenizer

SAMPLED = {"row": pl.Int64, "future": pl.Int64, "token": pl.Int64, "minutes": pl.Float32}


def sample_tokens(
    model: EventModel,
    tokenizer: Tokenizer,
    gap_minutes: list[list[float]],
    timelines: Timelines,
    count: int,
    max_tokens: int,
    seed: int,
) -> pl.DataFrame:
    """The tokens of each `future` of each `row` of the timelines, in order, with the `minutes` that each stands for."""
    device = next(model.parameters()).device
    generator, gaps = torch.Generator(device).manual_seed(seed), Gaps(gap_minutes, device)
    is_end, steps = torch.tensor(tokenizer.is_end_token, device=device), []
    for rows in batches_of_pasts(model, timelines.lengths, count, max_tokens):
        futures = Futures(model, [timelines[row] for row in rows], count, max_tokens)
        is_open = torch.ones_like(futures.rows, dtype=torch.bool)
        for _ in range(max_tokens):
            tokens, was_open = sample(futures.probabilities, generator), is_open[futures.rows]
            columns = futures.rows, tokens, gaps.draw(tokens, generator)
            numbers, *drawn = (column[was_open].cpu().numpy() for column in columns)
            steps.append(pl.DataFrame([rows[numbers // count], numbers % count, *drawn], SAMPLED, orient="col"))
            is_open[futures.rows] = goes_on = was_open & ~is_end[tokens]
            if not goes_on.any():
                break
            futures.advance(tokens, goes_on)
    return pl.concat(steps).sort("row", "future", maintain_order=True)


def as_events(sampled: pl.DataFrame, tokenizer: Tokenizer) -> pl.DataFrame:
    """A row for each code, with its `numeric_value` and, given a clock, the `minutes` since the last real event."""
    layout, future = tokenizer.vocabulary.layout, ("row", "future")
    following = pl.col("token").shift(-1).over(future)
    is_bin = following.is_between(layout.first_value_token, layout.first_code_token, closed="left")
    sampled = sampled.with_columns(
        minutes=pl.when(tokenizer.spec.time_tokens).then(pl.col("minutes").cast(pl.Float64).cum_sum().over(future)),
        shared_bin=pl.when(is_bin).then(following - layout.first_value_token),
    )
    events = sampled.join(_meanings(tokenizer), on="token", maintain_order="left")
    value = pl.col("values").list.get(pl.coalesce("fused_bin", "shared_bin"), null_on_oob=True)
    return events.select(*future, "minutes", "code", numeric_value=value.cast(pl.Float32))


def timed_events(events: pl.DataFrame, samples: pl.DataFrame, timelines: Timelines) -> pl.DataFrame:
    """Add each event's sample, and its `time`. The model isn't told the prediction time, so none is put before it."""
    last_minutes = np.array([timelines[row].minutes[-1] for row in range(len(timelines))])
    # A whole history counts its minutes from an earlier start, so there the prediction time is the earlier.
    last_event = pl.col("admitted") + pl.duration(minutes=pl.lit(pl.Series(last_minutes)))
    last_event = pl.min_horizontal(last_event, "prediction_time")
    events = events.hstack(samples.select(*IDENTITY, last_event=last_event)[events["row"]])
    time = pl.col("last_event") + pl.duration(seconds=60 * pl.col("minutes"))
    return events.with_columns(time=pl.when(time.is_not_null()).then(pl.max_horizontal(time, "prediction_time")))


def _meanings(tokenizer: Tokenizer) -> pl.DataFrame:
    """Each token that is an event: its `code`, any `fused_bin`, and the `values` of the code's bins."""
    vocabulary = tokenizer.vocabulary
    rows: list[tuple] = [(token, vocabulary.names[token], None, []) for token in (UNKNOWN, END)]
    for code, token, fused in zip(tokenizer.codes, vocabulary.code_tokens, vocabulary.fused_tokens, strict=True):
        points = tokenizer.breakpoints.get(code, [])
        values = _bin_values(np.array(points, np.float32)) if points else []
        rows.append((token, code, None, values))
        if points and tokenizer.spec.fused:
            rows += [(fused[number], code, number, values) for number in reachable_bins(np.array(points, np.float32))]
    schema = {"token": pl.Int64(), "code": pl.String(), "fused_bin": pl.Int64(), "values": pl.List(pl.Float64)}
    return pl.DataFrame(rows, schema, orient="row")


def _bin_values(breakpoints: np.ndarray) -> list[float]:
    """The middle of each bin. The outer two have none, and take the nearest value that is in them."""
    edges = np.array([np.nextafter(breakpoints[0], -np.inf), *breakpoints, breakpoints[-1]])
    middles = (edges[:-1] + edges[1:]) / 2
    # Between neighbouring floats, the middle can round up into the next bin.
    return np.where(middles < edges[1:], middles, edges[:-1]).tolist()
