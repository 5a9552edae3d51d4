"""Timelines of random tokens with the lengths of the MIMIC-IV demo, for machines that have no data."""

import numpy as np
import pyarrow as pa

from repbench.io.timelines import SPECIAL_TOKENS, TOKEN_COLUMNS, Layout, Timelines

# The shortest, each decile and the longest, with unfused deciles and time tokens.
DEMO_LENGTHS = (14, 124, 300, 476, 911, 1698, 2756, 3900, 6763, 13_647, 63_178)
DEMO_EARLY_LENGTHS = (9, 53, 100, 123, 165, 206, 608, 1539, 2044, 2681, 4080)


def random_timelines(
    admissions: int, layout: Layout, shortened_by: int = 1, deciles: tuple[int, ...] = DEMO_LENGTHS
) -> Timelines:
    """Tokens have Zipf's frequencies, so that there is something to learn. Every tenth admission is for tuning."""
    rng = np.random.default_rng(0)
    ranks = rng.permutation(np.linspace(0, len(deciles) - 1, admissions))
    lengths = np.exp(np.interp(ranks, range(len(deciles)), np.log(deciles))).astype(np.int64) // shortened_by + 2
    first, count = len(SPECIAL_TOKENS), lengths.sum()
    flat = (
        np.int32(first + rng.zipf(1.2, count) % (layout.vocab_size - first)),
        rng.random(count, dtype=np.float32),
        np.concatenate([np.sort(rng.integers(5 * length, size=length, dtype=np.int32)) for length in lengths]),
    )
    lists = [pa.LargeListArray.from_arrays(np.cumsum([0, *lengths]), pa.array(column)) for column in flat]
    ids = np.arange(admissions)
    columns = [ids, np.where(ids % 10 == 9, "tuning", "train"), *lists]
    return Timelines([pa.table(columns, ["admission_id", "split", *TOKEN_COLUMNS.names])], layout)
