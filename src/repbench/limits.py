"""Limits well above real data. A file past one is refused at once, and a record past one is left out and counted."""

ROW_BYTES = 2_000_000
DISTINCT_CODES = 1_000_000
CODE_CHARACTERS = 1_000
YAML_BYTES = 1_000_000
YAML_DEPTH = 20
YAML_VALUES = 200_000
STAY_YEARS = 10
DAYS_OUTSIDE_STAY = 365
STARS_IN_PATTERN = 4
NOTE_OUTCOMES = 1_000
