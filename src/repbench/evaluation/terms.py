"""Values that appear in the result tables. The report can import them without loading Numba or SciPy."""

import polars as pl

from repbench.config.settings import OVERALL

BETTER, WORSE, EQUIVALENT, UNDETERMINED = "better", "worse", "equivalent", "undetermined"
# With UNDETERMINED, how a recommendation stands in a subgroup.
HOLDS, FAILS = "holds", "fails"
ONE_SEED = "one seed can't tell a representation from the luck of its training"
UNTRAINED = "untrained"
DIFFERS = pl.col("verdict").is_in([BETTER, WORSE])
IS_OVERALL = pl.col("outcome") == OVERALL

# The probes of a transfer: at the first site, taken unchanged to the second, and fitted again there.
FIRST_SITE, FROZEN, REFITTED = "at home", "first site's", "refitted"
