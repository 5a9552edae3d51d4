"""Settings of the pages and figures."""

from pydantic import NonNegativeInt

from repbench.config.base import FrozenModel, Name


class Reporting(FrozenModel):
    min_count: NonNegativeInt = 11
    concepts: tuple[Name, ...] = ("potassium", "glucose", "creatinine", "hemoglobin", "troponin")
    thin_outcomes_in_means: bool = False
    compare_with_paper: bool = False
