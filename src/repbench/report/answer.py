"""The report's opening, for one experiment: which arm to train on, how sure that is, and its config entry."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
import yaml

from repbench.evaluation.terms import BETTER, EQUIVALENT, UNDETERMINED, WORSE
from repbench.report.topics.ranking import Ranked, how_to_read, in_words, ranked_rows, what_is_scored
from repbench.report.view import View
from repbench.report.wording import listed

# By the verdict of the others against the candidate. Bad news comes first.
CLAIMS = {
    BETTER: "It is shown to be worse than {}.",
    WORSE: "It is shown to beat {}.",
    EQUIVALENT: "It is equivalent to {}.",
    UNDETERMINED: "It is unclear whether it beats {}.",
}
CERTAINTY_OF_ONE_SEED = "Not at all, since each was trained with only one seed."
TICK_STEPS, MAX_TICKS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5), 5


class Answer:
    """The texts and the ranking that the page prints. A text is empty where there is nothing to say."""

    def __init__(self, ranking: pl.DataFrame, recommended: pl.DataFrame, view: View, seeds: int) -> None:
        choice = next(iter(recommended.filter(experiment=view.experiment).to_dicts()), {})
        self.title, self.is_recommended = view.title, bool(choice.get("arm"))
        self.rows, self.caption = ranked_rows(ranking, view), how_to_read(ranking, view)
        self.what_is_scored = what_is_scored(ranking, view) if self.rows else ""
        self.what_would_settle_it = f"{note[0].upper()}{note[1:]}." if (note := choice.get("note")) else ""
        self.candidate = self.certainty = self.config_entry = ""
        if name := choice.get("candidate"):
            self.candidate = in_words(view)[name]
            self.certainty = " ".join(_claims(self.rows)) if seeds > 1 else CERTAINTY_OF_ONE_SEED
            keys = view.arms[name].model_dump(mode="json", exclude_defaults=True)
            self.config_entry = yaml.safe_dump({"arms": {name: keys}}, sort_keys=False)

    @property
    def headline(self) -> tuple[str, str]:
        """The words to stress, and the rest."""
        if self.is_recommended:
            return "Train on:", f"{self.candidate}."
        so_far = f"The candidate so far: {self.candidate}." if self.candidate else ""
        return "No representation can be recommended yet.", so_far

    @property
    def sentences(self) -> list[str]:
        """The answer as plain text."""
        certainty = self.certainty and f"How sure: {self.certainty}"
        why_not = self.what_would_settle_it and f"Why not: {self.what_would_settle_it}"
        return list(filter(None, (" ".join(self.headline).strip(), certainty, why_not)))

    @property
    def _axis(self) -> tuple[float, float]:
        low, high = min(row.low for row in self.rows), max(row.high for row in self.rows)
        margin = max(high - low, TICK_STEPS[0]) / 20
        return low - margin, high + margin

    @property
    def ticks(self) -> list[float]:
        low, high = self._axis
        step = next(step for step in TICK_STEPS if (high - low) / step <= MAX_TICKS)
        return [round(float(tick), 2) for tick in step * np.arange(np.ceil(low / step), high / step)]

    def place(self, value: float) -> str:
        """Where a score lies along the figure's axis."""
        low, high = self._axis
        return f"{(value - low) / (high - low):.1%}"


def _claims(rows: Sequence[Ranked]) -> Iterator[str]:
    others = sum(row.kind == "arm" for row in rows)
    for verdict, claim in CLAIMS.items():
        having = [row for row in rows if row.verdict == verdict]
        count = sum(row.kind == "arm" for row in having)
        arms = [_other_arms(count, others)] if count else []
        baselines = [row.words[0].lower() + row.words[1:] for row in having if row.kind == "baseline"]
        if having:
            yield claim.format(listed([*arms, *baselines]))


def _other_arms(count: int, total: int) -> str:
    if count < total:
        return f"{count} of the {total} other representations"
    if total == 1:
        return "the other representation"
    return "both other representations" if total == 2 else f"all {total} other representations"
