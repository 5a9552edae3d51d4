"""How often each token occurs in an early timeline, as a state to probe."""

import logging

import numpy as np
import polars as pl

from repbench.timelines import Timelines

log = logging.getLogger(__name__)


def bag_of_tokens(timelines: Timelines, most: int) -> pl.DataFrame:
    """log(1 + count) of the `most` tokens that are in the most training timelines."""
    size = timelines.layout.vocab_size
    spread = np.zeros(size, dtype=np.int64)
    for row in timelines.rows_in("train"):
        spread[timelines.early(row).tokens] += 1
    seen = int(np.count_nonzero(spread))
    kept = np.argsort(-spread, kind="stable")[: min(most, seen)]
    log.info("%s tokens are counted, and %s rarer ones are left out", f"{len(kept):,}", f"{seen - len(kept):,}")
    states = np.empty((len(timelines), len(kept)), dtype=np.float32)
    for row, state in enumerate(states):
        state[:] = np.log1p(np.bincount(timelines.early(row).tokens, minlength=size)[kept])
    return pl.DataFrame({"admission_id": timelines.admission_ids, "state": states})
