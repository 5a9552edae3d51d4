"""The reading of a code map against its two controls."""

import numpy as np
import pytest

from helpers.report import predicted, resampler
from repbench.evaluation.scores import outcome_scores
from repbench.evaluation.verdicts import pair_comparisons, verdicts_table
from repbench.report.topics import controls
from repbench.report.view import View


@pytest.mark.parametrize(
    ("informed", "expected"),
    [
        (["mapped"], controls.GROUPING),
        (["mapped", "freqmatched"], controls.FREQUENCIES),
        (["mapped", "freqmatched", "randomized"], controls.COMPRESSION),
        (["mapped", "randomized"], controls.COMPRESSION),
        (["freqmatched"], controls.CONTROL_WINS),
    ],
)
def test_appendix_c_reads_a_planted_cause(informed, expected):
    labels, noise = np.arange(100) < 50, np.random.default_rng(0).random(100)
    arms, tasks, bootstrap = ("mapped", "randomized", "freqmatched"), {"it": "binary"}, resampler(100)
    for seeds, reading in ((3, expected), (1, "undetermined")):
        runs = {arm: [predicted(it=(labels, (noise + labels * (arm in informed)) / 2))] * seeds for arm in arms}
        scores = list(outcome_scores(runs, tasks, bootstrap, "subject_id", 11))
        comparisons = pair_comparisons([("mapped", control) for control in arms[1:]], scores, tasks, arms, bootstrap)
        table = controls.controls_table(verdicts_table("e", comparisons, bootstrap.settings), *arms[1:])
        assert table["reading"].to_list() == [reading] * 4
        shown = controls.print_controls(table, View(data_name="ward"))
        assert (shown.headings[-1], {row[-1] for row in shown.rows}) == ("Reading", {reading if seeds > 1 else ""})
