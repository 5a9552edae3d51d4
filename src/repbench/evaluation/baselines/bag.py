"""How often each fused token occurs in an early timeline, as a state to probe."""

import logging
from collections.abc import Iterable

import numpy as np
import polars as pl

from repbench.checks.future import Rewritten
from repbench.cohort.events import BODY_SLOT, microseconds
from repbench.config.arms import Tokenization
from repbench.errors import RepbenchError
from repbench.io.timelines import Timelines
from repbench.tokens.apply import Window, tokenize
from repbench.tokens.tokenizer import Tokenizer

log = logging.getLogger(__name__)

# The probes take dense states, and their time grows with the square of this.
MOST_TOKENS = 2048


def fused_deciles(reference: Tokenization) -> Tokenization:
    """The reference's events and codes, each fused with its decile. A bin's count alone can't tell whose it is."""
    return Tokenization(fused=True, cohort=reference.cohort, families=reference.families, code_map=reference.code_map)


def early_timelines(
    tokenizer: Tokenizer, shards: Iterable[pl.DataFrame], admissions: pl.DataFrame, codes: pl.DataFrame, window: Window
) -> Timelines:
    """Timelines without their late events, so that all of them fit in memory."""
    is_late = (pl.col("slot") == BODY_SLOT) & (pl.col("offset") > microseconds(window.observation_hours))
    tables = [tokenize(tokenizer, events.remove(is_late), admissions, codes, window)[0] for events in shards]
    return Timelines(tables, tokenizer.vocabulary.layout)


def audit_bag(tokenizer: Tokenizer, timelines: Timelines, rewritten: Rewritten, window: Window) -> None:
    """No arm need have these tokens, so no other audit covers them."""
    again = early_timelines(tokenizer, [rewritten.events], rewritten.admissions, rewritten.codes, window)
    rows = enumerate(np.searchsorted(timelines.admission_ids, again.admission_ids))
    if not all(np.array_equal(again.early(new).tokens, timelines.early(old).tokens) for new, old in rows):
        raise RepbenchError(
            "Leakage audit of the bag of tokens: its tokens changed when the events after the cut were rewritten. "
            "Delete results/cohort and run again; if the audit still fails, report it as a fault in repbench."
        )


def bag_of_tokens(timelines: Timelines, most: int | None = None) -> pl.DataFrame:
    """log(1 + count) of the `most` tokens that are in the most training timelines."""
    size = timelines.layout.vocab_size
    spread = np.zeros(size, dtype=np.int64)
    for row in timelines.rows_in("train"):
        spread[timelines.early(row).tokens] += 1
    seen = int(np.count_nonzero(spread))
    kept = np.argsort(-spread, kind="stable")[: min(most or MOST_TOKENS, seen)]
    log.info("%s tokens are counted, and %s rarer ones are left out", f"{len(kept):,}", f"{seen - len(kept):,}")
    states = np.empty((len(timelines), len(kept)), dtype=np.float32)
    for row, state in enumerate(states):
        state[:] = np.log1p(np.bincount(timelines.early(row).tokens, minlength=size)[kept])
    return pl.DataFrame({"admission_id": timelines.admission_ids, "state": states})
