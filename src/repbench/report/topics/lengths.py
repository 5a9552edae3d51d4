"""How long timelines are before any truncation: the paper's Figures 10 and 11."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from repbench.report.bin_merging import count_patients, in_run, merged_bins
from repbench.report.table_files import table_of

Lengths = dict[str, NDArray[np.int64]]
# Four bins to a doubling. Each holds the lengths above its lower edge, up to its upper one.
EDGES = np.unique(np.round(2 ** np.arange(0, 32, 0.25)).astype(np.int64))


def untruncated_lengths(shards: Iterable[pa.Table], hours: float, clipped_at: int | None) -> Lengths:
    """If early timelines kept only their first `clipped_at` tokens, the rest are counted by their minute."""
    full, early = [], []
    for shard in shards:
        ends = shard["early_end"].to_numpy().copy()
        for row in np.flatnonzero(ends == clipped_at):
            minutes = shard["minutes"][int(row)].values.to_numpy()
            ends[row] = max(ends[row], np.sum(minutes[:-2] <= 60 * hours))
        full.append(pc.list_value_length(shard["tokens"]).to_numpy())
        early.append(ends)
    return {"full": np.concatenate(full), "early": np.concatenate(early)}


def length_tables(
    lengths: Mapping[str, Lengths],
    patients: Mapping[str, NDArray[np.int64]],
    levels: Mapping[str, str],
    context: int,
    min_count: int,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each arm's histograms and its summaries. `patients` says whose each of an arm's timelines is."""
    bins, summaries = [], []
    for arm, by_timeline in lengths.items():
        for timeline, own in by_timeline.items():
            key = {"arm": arm, "level": levels[arm], "timeline": timeline, "context": context}
            bins += [key | row for row in _histogram(own, patients[arm], min_count)]
            counts = {
                "admissions": len(own),
                "over_context": int(np.sum(own > context)),
                "patients": count_patients(patients[arm]),
                "patients_over_context": count_patients(patients[arm][own > context]),
                "patients_within_context": count_patients(patients[arm][own <= context]),
            }
            summaries.append({**key, **counts, "mean": float(own.mean()), "median": float(np.median(own))})
    return table_of("lengths_fusion", bins), table_of("lengths_fusion_summary", summaries)


def _histogram(lengths: NDArray[np.int64], patients: NDArray[np.int64], min_count: int) -> Iterator[dict[str, Any]]:
    upper = np.searchsorted(EDGES, lengths)
    bins, edges = upper - upper.min(), EDGES[upper.min() - 1 :]
    for run in merged_bins(bins, patients, min_count):
        yield {"low": int(edges[run.start]), "high": int(edges[run.stop]), "admissions": int(in_run(bins, run).sum())}
