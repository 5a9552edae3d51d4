"""Limits well above real data. Past one, the input is refused at once instead of filling the memory."""

ROW_BYTES = 2_000_000
DISTINCT_CODES = 1_000_000
CODE_CHARACTERS = 1_000
YAML_BYTES = 1_000_000
YAML_DEPTH = 20
YAML_VALUES = 200_000
STARS_IN_PATTERN = 4
