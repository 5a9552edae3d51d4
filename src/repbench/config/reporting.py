"""Settings of the pages and figures."""

from pydantic import NonNegativeInt

from repbench.config.base import Frozen


class Reporting(Frozen):
    min_count: NonNegativeInt = 11
