"""The search that every arm gets: a grid of its rate or its C, judged by the mean log loss of the tuning labels."""

from collections.abc import Callable, Sequence

import polars as pl

from repbench.io.files import StrPath
from repbench.io.frames import read_table
from repbench.notes.examples import Examples
from repbench.training.search import Losses, best_rate, extend_search, next_rate

TRIALS = {
    "parameter": pl.String,
    "value": pl.Float64,
    "tuning_loss": pl.Float64,
    "chosen": pl.Boolean,
    "note": pl.String,
}
RATE, C = "learning_rate", "c"
NOT_SEARCHED = "no search: only this value was given"
CANNOT_CHOOSE = "no search: no outcome has both classes in the train split and a tuning label"


def finish_search(
    examples: Examples, losses: Losses, default: float, extensions: int, try_rate: Callable[[float], float | None]
) -> pl.DataFrame:
    """Finish a search from the trials of its grid."""
    if not examples.can_tune():
        return single_trial(RATE, default, None, CANNOT_CHOOSE)
    tried = extend_search(losses, extensions, try_rate)
    return trials_table(RATE, tried, list(losses), best_rate(tried))


def trials_table(parameter: str, losses: Losses, grid: Sequence[float], chosen: float) -> pl.DataFrame:
    """A row for each value that was tried."""
    rows = []
    for value, loss in sorted(losses.items()):
        notes = {
            NOT_SEARCHED: len(losses) == 1,
            "extends the grid": value not in grid,
            "diverged": loss is None,
            "at the edge of the values tried": value == chosen and next_rate(losses) is not None,
        }
        note = "; ".join(text for text, applies in notes.items() if applies)
        rows.append((parameter, value, loss, value == chosen, note or None))
    return pl.DataFrame(rows, schema=TRIALS, orient="row")


def single_trial(parameter: str, value: float, loss: float | None, why: str) -> pl.DataFrame:
    """The table of trials where there was no search."""
    return pl.DataFrame([(parameter, value, loss, True, why)], schema=TRIALS, orient="row")


def read_trials(path: StrPath) -> pl.DataFrame:
    # Polars casts no text to a boolean.
    return read_table(path, {**TRIALS, "chosen": pl.String}).with_columns(pl.col("chosen") == "True")


def chosen_value(trials: pl.DataFrame) -> float:
    return float(trials.filter("chosen")["value"].item())
