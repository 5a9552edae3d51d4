"""Every figure fits its page, and shows the numbers of its table."""

import csv

import matplotlib
import numpy as np
import polars as pl
import pytest

from helpers.hospitals import plan
from helpers.report import table_of
from repbench.config.arms import Arm
from repbench.evaluation.tables import build_table
from repbench.io.frames import read_table, write_table
from repbench.io.schemas import METRICS
from repbench.report.canvas import save_figure
from repbench.report.registry import TOPICS
from repbench.report.style import MATPLOTLIB_SETTINGS, arm_styles, level_style
from repbench.report.topics.differences import draw_differences
from repbench.report.topics.sweep import draw_sweep
from repbench.report.view import View

PLAN = plan()
PLOTS = {topic.plot.name: topic.plot for topic in TOPICS.values() if topic.plot}
EXPERIMENT_PLOTS = [
    topic.plot for topic in TOPICS.values() if topic.plot and topic.per_experiment and not topic.for_notes
]


def arms_of(experiment):
    return {name: PLAN.settings.arms[name] for name in PLAN.arms_of(experiment)}


def view(arms, data_name="synthetic"):
    return View(
        title="A title", data_name=data_name, arms=arms, reference=next(iter(arms)), outcome_titles={"death": "Death"}
    )


def metrics(*rows):
    names = "arm", "outcome", "metric", "value", "ci_low", "ci_high", "cases", "note"
    return pl.DataFrame([{"seed": 42, **dict(zip(names, row, strict=True))} for row in rows], schema=METRICS)


def texts(figure):
    return " ".join(text.get_text() for text in figure.findobj(lambda artist: hasattr(artist, "get_text")))


def test_each_point_and_whisker_is_its_row_of_the_table():
    arms = {"a": Arm(), "b": Arm(fused=True)}
    table = metrics(
        ("a", "death", "auroc", 0.7, 0.6, 0.8, 50, None),
        ("b", "death", "auroc", 0.9, 0.85, 0.95, 5, None),
        ("a", "death", "brier", 0.1, 0.05, 0.2, 50, None),
        ("a", "stay", "spearman", None, None, None, None, "the held_out split has one value"),
    )
    figure = draw_sweep(table, view(arms))
    binary = figure.axes[0]
    points = [line for line in binary.lines if len(line.get_xdata()) == 1]
    drawn = [(line.get_xdata()[0], line.get_marker(), line.get_markerfacecolor() == "white") for line in points]
    assert drawn == [(0.7, "o", False), (0.9, "s", True)]
    whiskers = [segment for lines in binary.collections for segment in lines.get_segments()]
    assert np.array(whiskers)[:, :, 0].tolist() == [[0.6, 0.8], [0.85, 0.95]]
    assert [whisker[0, 1] for whisker in whiskers] == [line.get_ydata()[0] for line in points]
    for expected in ("synthetic data", "a (reference)", "Death", "the held_out split has one value"):
        assert expected in texts(figure)
    assert "synthetic" not in texts(draw_sweep(table, view(arms, "a hospital")))


@pytest.mark.parametrize("count", [1, 40])
def test_any_number_of_arms_is_drawn_and_told_apart(tmp_path, count):
    arms = {f"arm_{number}": Arm(bins=number + 2) for number in range(count)}
    table = metrics(*((name, "death", "auroc", 0.7, 0.6, 0.8, 50, None) for name in arms))
    save_figure(draw_sweep, table, view(arms, r"$\odd{ name"), tmp_path / "it.pdf", tmp_path / "it.png")
    assert (tmp_path / "it.pdf").read_bytes().startswith(b"%PDF")
    assert len(set(arm_styles(arms).values())) == count


def test_colour_and_marker_follow_the_axes():
    first, second = arm_styles(arms_of("exp1")), arm_styles(arms_of("exp2"))
    assert {style.marker for name, style in first.items() if name.endswith("_fused")} == {"s"}
    assert first["centiles_fused"].colour == first["centiles_unfused"].colour != first["deciles_fused"].colour
    assert len({style.colour for name, style in second.items() if name.startswith("soft")}) == 1
    assert len({style.marker for name, style in second.items() if name.endswith("_rope")}) == 1


def test_text_stays_text_in_a_spreadsheet_and_reads_back(tmp_path):
    frame = pl.DataFrame({"note": ["=1+1", "-x", "'quoted", 'a,"b"\nc', None], "delta": [-0.5, 1e-9, 0.1, None, 2.0]})
    write_table(frame, tmp_path / "it.csv", "@ward")
    with (tmp_path / "it.csv").open() as file:
        assert list(csv.reader(file))[1] == ["'=1+1", "-0.5", "'@ward", "2"]
    assert read_table(tmp_path / "it.csv", frame.schema).equals(frame)


def tables_of(arms, filled):
    """For each kind of figure that an experiment gets, its table, with numbers or with only the reason."""
    numbers = {"value": 0.7, "ci_low": 0.6, "ci_high": 0.8, "delta": 0.1, "delta_low": 0.05, "delta_high": 0.15}
    numbers |= {"p_adjusted": 0.01, "predicted": 0.2, "observed": 0.3, "cases": 50}
    shared = {"seed": 42, "outcome": "death", "metric": "auroc", "tokens": 100, "loss": 2.5, "thin_outcomes": 0}
    shared |= {"axis": "arm", "baseline": "arm_0", "outcomes": 1, **(numbers if filled else {"note": "the reason"})}
    shared |= {"flops": 1e12, "pooling": "last", "reference": "trees", "verdict": "better", "margin": 0.01}
    shared |= {
        "group": "all",
        "untrained": 0.5,
        "hours": 24,
        "readout": "finetune" if filled else "probe",
        "probe": 0.6,
    }
    rows = [{"arm": arm, "level": arm, "arms": arm, **shared} for arm in arms]
    tables = {plot.name: build_table(plot.columns, rows) for plot in EXPERIMENT_PLOTS}
    return tables | {
        "verdicts": tables["verdicts"].with_columns(outcome=pl.lit("overall")),
        "baselines": tables["baselines"].tail(1),
    }


@pytest.mark.parametrize(("count", "filled"), [(2, True), (40, True), (2, False)])
def test_every_figure_of_an_experiment_fits_its_page_and_names_its_arms_or_the_reason(count, filled):
    arms = {f"arm_{number}": Arm(bins=number + 2) for number in range(count)}
    tables = tables_of(arms, filled)
    assert {"sweep", "axes", "differences", "ranking", "loss"} <= set(tables)
    for kind, table in tables.items():
        with matplotlib.rc_context(MATPLOTLIB_SETTINGS):
            figure = PLOTS[kind].draw(table, view(arms, r"$\odd{ name"))
            figure.draw_without_rendering()
            drawn, page = figure.get_tightbbox(), figure.bbox_inches.padded(0.02)
        assert page.contains(*drawn.min), kind
        assert page.contains(*drawn.max), kind
        expected = f"arm_{count - 1}" if filled or kind == "loss" else "the reason" if kind == "sweep" else "nothing"
        # The ranking has words in place of names.
        assert (f"Values in {count + 1} bins" if filled and kind == "ranking" else expected) in texts(figure), kind


def test_only_a_difference_with_a_verdict_is_shaded_and_starred():
    verdicts = None, "better", "undetermined", "worse", "equivalent"
    rows = [
        {"arm": arm, "seed": 42, "outcome": "death", "metric": "auroc", "cases": 10, "delta": delta, "verdict": verdict}
        | {"p_adjusted": 0.001}
        for arm, delta, verdict in zip("abcde", (None, 0.02, -0.3, -0.01, 0.001), verdicts, strict=True)
    ]
    axes = draw_differences(table_of("differences", rows), view(dict.fromkeys("abcde", Arm()))).axes[0]
    assert [text.get_text() for text in axes.texts] == ["+0.020*", "-0.300", "-0.010*", "+0.001="]
    assert [round(cell.get_center()[0]) for cell in axes.patches if cell.get_zorder()] == [0, 2]
    assert axes.get_yticklabels()[0].get_text() == "Death \N{DAGGER}"


def test_a_level_of_an_axis_looks_as_its_arms_do():
    for experiment, axis, part in (
        ("exp1", "fused", 1),
        ("exp2", "encoder", 0),
        ("exp2", "time", 1),
        ("exp3", "code_map", 0),
    ):
        arms = arms_of(experiment)
        assert len({level_style(arm, axis)[part] for arm in arms.values()}) > 1
        assert [level_style(arm, axis)[part] for arm in arms.values()] == [
            style[part] for style in arm_styles(arms).values()
        ]


@pytest.mark.parametrize("kind", ["embeddings", "boundary_probe", "value_norms"])
def test_an_analysis_with_nothing_to_draw_says_why(kind):
    table = table_of(kind, [{"arm": "a", "layer": 0, "note": "the reason"}])
    assert "the reason" in texts(PLOTS[kind].draw(table, view({"a": Arm()})))
