"""The figure of each arm's mean score under each readout."""

from helpers.report import table_of
from repbench.config.arms import Arm
from repbench.report.topics.readouts import draw_means
from repbench.report.view import View


def test_the_probes_points_are_drawn_in_the_tables_order_so_that_the_pdf_is_reproducible():
    probes = {f"arm_{number}": 0.5 + number / 100 for number in range(20)}
    scores = {"readout": "finetune", "outcomes": 1, "value": 0.8, "ci_low": 0.7, "ci_high": 0.9}
    table = table_of("readout_means", [{"arm": arm, "probe": probe, **scores} for arm, probe in probes.items()])
    figure = draw_means(table, View(data_name="ward", arms=dict.fromkeys(probes, Arm())))
    assert list(figure.axes[0].lines[0].get_xdata()) == list(probes.values())
