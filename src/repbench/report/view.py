"""What a figure or a printed table needs besides its numbers."""

from collections.abc import Mapping
from typing import Any

import polars as pl
from pydantic import Field

from repbench.config.arms import Arm
from repbench.config.base import FrozenModel
from repbench.config.settings import OVERALL
from repbench.io.schemas import FEW_CASES
from repbench.sources.locate import SYNTHETIC

METRIC_TITLES = {"auroc": "AUROC", "spearman": "Spearman correlation"}
COHORT_TITLES = {"all": "All admissions", "icu": "ICU admissions", "source": "In the data"}
ONE_CASE_EACH = "A patient counts as one case."
TWO_MODELS = "compares two trained models, and supports no claim about how they were made"
SIMULATED = "The patients are simulated, so this says nothing about real ones."


class View(FrozenModel):
    data_name: str
    min_count: int = 11
    confidence: float = 0.95
    resample: str = "patients"
    outcome_titles: dict[str, str] = Field(default_factory=dict)
    # These three are set for the figures and tables of one experiment.
    title: str = ""
    arms: dict[str, Arm] = Field(default_factory=dict)
    reference: str = ""

    @property
    def is_synthetic(self) -> bool:
        return self.data_name == SYNTHETIC

    @property
    def source(self) -> str:
        return "synthetic data" if self.is_synthetic else self.data_name

    @property
    def min_cases(self) -> int:
        """A flag at a lower count than the mask's would tell a reader which masked counts lie between the two."""
        return max(FEW_CASES, self.min_count)

    @property
    def few_cases(self) -> pl.Expr:
        """Which rows of a table of scores are flagged. A patient with several admissions is one case."""
        return (pl.coalesce("case_patients", "cases") < self.min_cases).fill_null(False)

    def has_few_cases(self, row: Mapping[str, Any]) -> bool:
        return any(row[name] is not None and row[name] < self.min_cases for name in ("case_patients", "cases"))

    @property
    def percent(self) -> str:
        return f"{100 * self.confidence:g}%"

    @property
    def interval(self) -> str:
        return f"{self.percent} bootstrap intervals over {self.resample}"

    @property
    def verdict_interval(self) -> str:
        return f"{self.percent} intervals that allow for training seeds, {self.resample} and the number of comparisons"

    def outcome(self, name: str) -> str:
        return "Overall" if name == OVERALL else self.outcome_titles.get(name, name)
