"""`value_norms`: are xVal's hidden states smaller for values near the median? The paper's Figure 9b."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from repbench.config.arms import Arm
from repbench.config.components import ENCODERS
from repbench.evaluation.tables import build_table, columns
from repbench.io.timelines import Timelines
from repbench.report.canvas import Figure, new_figure, panels, say_why_empty
from repbench.report.masking import Array, count_patients, in_bins, merged_bins
from repbench.report.style import BAND, level_style
from repbench.report.topic import REPRESENTATIONS, Job, Plot, Table, Tables, Topic
from repbench.report.view import View
from repbench.tokens.bins import Z_LIMIT

COLUMNS = (
    columns(pl.String, "arm")
    | columns(pl.Int64, "layer positions")
    | columns(pl.Float64, "z_low z_high mean p10 p90 near_zero_ratio")
    | columns(pl.String, "note")
)
NEAR_ZERO = 0.5
EDGES = np.linspace(0, Z_LIMIT, 21)


def one_arm_per_xval_encoder(arms: Mapping[str, Arm]) -> list[str]:
    """An arm for each kind of xVal encoder, with time tokens if there is one."""
    chosen: dict[str, str] = {}
    for name in sorted(arms, key=lambda name: arms[name].time != "tokens"):
        chosen.setdefault(arms[name].encoder, name)
    return [chosen[name] for name, encoder in ENCODERS.items() if encoder.reads == "z_scores" and name in chosen]


def compute_tables(checkpoints: dict[str, Path], timelines: dict[str, Path], min_count: int) -> Tables:
    from repbench.model.checkpoint import load_checkpoint
    from repbench.model.value_norms import norms_at_values

    arms = {
        arm: norms_at_values(load_checkpoint(path), Timelines.open([timelines[arm]]))
        for arm, path in checkpoints.items()
    }
    return {"value_norms": norms_table(arms, min_count)}


def norms_table(arms: Mapping[str, tuple[Array, Mapping[int, Array], Array]], min_count: int) -> pl.DataFrame:
    """The norms in bands of |z|. The paper draws a scatter, but each of its points is one patient's measurement.

    Each arm comes with its z-scores, their norms by layer, and their patients.
    """
    rows = [
        {"arm": arm, "layer": layer, **band}
        for arm, (scores, by_layer, patients) in arms.items()
        for layer, norms in by_layer.items()
        for band in _bands(np.abs(scores), norms, patients, min_count)
    ]
    return build_table(COLUMNS, rows)


def _bands(distances: Array, norms: Array, patients: Array, min_count: int) -> Iterator[dict[str, Any]]:
    band, near = np.digitize(distances, EDGES[1:-1]), distances < NEAR_ZERO
    has_both = min(count_patients(patients[near]), count_patients(patients[~near])) >= max(min_count, 1)
    ratio = float(norms[near].mean() / norms[~near].mean()) if has_both else None
    runs = merged_bins(band, patients, min_count)
    if not runs:
        yield {"note": "the held-out early timelines hold values of too few patients"}
    for run in runs:
        inside = norms[in_bins(band, run)]
        p10, p90 = np.percentile(inside, [10, 90]).tolist()
        limits = {"z_low": float(EDGES[run.start]), "z_high": float(EDGES[run.stop]), "positions": len(inside)}
        yield {**limits, "mean": float(inside.mean()), "p10": p10, "p90": p90, "near_zero_ratio": ratio}


def draw_norms(table: pl.DataFrame, view: View) -> Figure:
    groups, columns = table.partition_by("arm", "layer", maintain_order=True), table["layer"].n_unique()
    caption = (
        "The L2 norm of the hidden state after the first and the last layer, in held-out early timelines: the mean, "
        f"and the 10th to the 90th percentile. The ratio is the mean norm where |z| is under {NEAR_ZERO} (grey) to the "
        "mean elsewhere; under 1, values near the median are suppressed."
    )
    figure, body = new_figure(view, view.title, 2.1 * math.ceil(len(groups) / columns), caption)
    for axes, rows in zip(panels(body, len(groups), columns), groups, strict=True):
        first = rows.row(0, named=True)
        ratio = "" if first["near_zero_ratio"] is None else f": ratio {first['near_zero_ratio']:.3f}"
        axes.set_title(f"{first['arm']}, layer {first['layer']}{ratio}")
        if first["note"]:
            say_why_empty(axes, first["note"])
            continue
        colour, middle = level_style(view.arms[first["arm"]], "encoder").colour, (rows["z_low"] + rows["z_high"]) / 2
        axes.axvspan(0, NEAR_ZERO, color=BAND, lw=0)
        axes.fill_between(middle, rows["p10"], rows["p90"], color=colour, alpha=0.25, lw=0)
        axes.plot(middle, rows["mean"], "o-", color=colour, ms=2.5, lw=1)
        axes.set(xlabel="|z|", ylabel="Norm", xlim=(0, Z_LIMIT), ylim=(0, None))
    return figure


TOPIC = Topic(
    title="Hidden-state norms at [NUM]",
    tables={"value_norms": Table(COLUMNS)},
    job=Job(
        compute_tables,
        inputs=lambda scope: {"checkpoints": scope.checkpoints, "timelines": scope.sample_timelines},
        params=lambda scope: {"min_count": scope.min_count},
        size="model",
    ),
    plot=Plot("value_norms", draw_norms, COLUMNS, values="mean"),
    choose_arms=one_arm_per_xval_encoder,
    no_arms_reason="this run has no xVal arm",
    section=REPRESENTATIONS,
)
