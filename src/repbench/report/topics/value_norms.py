"""Appendix D on xVal: are the hidden states of values near the median smaller? The paper's Figure 9b."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from repbench.report.bin_merging import count_patients, in_run, merged_bins
from repbench.report.table_files import table_of
from repbench.tokens.bins import Z_LIMIT

Array = NDArray[Any]
NEAR_ZERO = 0.5
EDGES = np.linspace(0, Z_LIMIT, 21)


def norms_table(arms: Mapping[str, tuple[Array, Mapping[int, Array], Array]], min_count: int) -> pl.DataFrame:
    """Bands of |z| in place of the paper's scatter, each point of which is one patient's measurement.

    Each arm comes with its z-scores, their norms by layer, and their patients.
    """
    rows = [
        {"arm": arm, "layer": layer, **band}
        for arm, (scores, by_layer, patients) in arms.items()
        for layer, norms in by_layer.items()
        for band in _bands(np.abs(scores), norms, patients, min_count)
    ]
    return table_of("value_norms", rows)


def _bands(distances: Array, norms: Array, patients: Array, min_count: int) -> Iterator[dict[str, Any]]:
    band, near = np.digitize(distances, EDGES[1:-1]), distances < NEAR_ZERO
    has_both = min(count_patients(patients[near]), count_patients(patients[~near])) >= max(min_count, 1)
    ratio = float(norms[near].mean() / norms[~near].mean()) if has_both else None
    runs = merged_bins(band, patients, min_count)
    if not runs:
        yield {"note": "the held-out early timelines hold values of too few patients"}
    for run in runs:
        own = norms[in_run(band, run)]
        p10, p90 = np.percentile(own, [10, 90]).tolist()
        limits = {"z_low": float(EDGES[run.start]), "z_high": float(EDGES[run.stop]), "positions": len(own)}
        yield {**limits, "mean": float(own.mean()), "p10": p10, "p90": p90, "near_zero_ratio": ratio}
