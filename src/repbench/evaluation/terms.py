"""Words that stand in the tables. They are apart from the analyses, so that printing a table loads none of those."""

import polars as pl

from repbench.config.settings import OVERALL

BETTER, WORSE, EQUIVALENT, UNDETERMINED = "better", "worse", "equivalent", "undetermined"
ONE_SEED = "one seed can't tell a representation from the luck of its training"
UNTRAINED = "untrained"
DIFFERS = pl.col("verdict").is_in([BETTER, WORSE])
IS_OVERALL = pl.col("outcome") == OVERALL

AT_HOME, FROZEN, REFITTED = "at home", "first site's", "refitted"
