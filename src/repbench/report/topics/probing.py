"""`EXP_probing`: mean scores under other poolings, and with few labels. `studies.probing` computes the table."""

import polars as pl

from repbench.evaluation.tables import PROBING
from repbench.report.canvas import Figure, dodge, empty_figure, new_figure, rows_by_metric
from repbench.report.printing import Cells, PrintedTable, difference_cells, score_cells
from repbench.report.style import arm_styles
from repbench.report.topic import Plot, Section, Table, Topic
from repbench.report.topics.compute import draw_means, label_means
from repbench.report.view import SHORT_METRIC_TITLES, View
from repbench.report.wording import NO_MEAN


def print_probing(table: pl.DataFrame, view: View) -> PrintedTable:
    cells: Cells = {
        "Arm": table["arm"],
        "Pooling": table["pooling"],
        "Labels of each class": (shots or "all" for shots in table["shots"]),
        "Metric": map(SHORT_METRIC_TITLES.get, table["metric"]),
        "Outcomes": table["outcomes"],
        "Mean": score_cells(table),
        "Less the main setting": difference_cells(table),
        "Note": table["note"],
    }
    caption = (
        f"Means over outcomes and seeds, with {view.interval}. They allow for no other seeds, and nothing is tested."
    )
    return PrintedTable.from_columns(f"{view.title}, probe settings", caption, cells)


def draw_probing(table: pl.DataFrame, view: View) -> Figure:
    title, shown, styles = f"{view.title}, probe settings", rows_by_metric(table), arm_styles(view.arms)
    if not shown:
        return empty_figure(view, title, NO_MEAN)
    main, shots = table["pooling"][0], sorted(table["shots"].drop_nulls().unique())
    poolings = table["pooling"].unique(maintain_order=True).to_list()
    # For each row of panels: the table's rows that it draws, what lies along x, and that axis's levels.
    settings = {
        "Pooling": (pl.col("shots").is_null(), pl.col("pooling"), poolings),
        "Training labels of each class": (
            pl.col("pooling") == main,
            pl.col("shots").cast(pl.String).fill_null("all"),
            [*map(str, shots), "all"],
        ),
    }
    varied = {name: setting for name, setting in settings.items() if len(setting[2]) > 1} or settings
    caption = f"Means over outcomes and seeds, with {view.interval}. No difference is tested."
    if shots:
        caption += (
            " A regression gets twice as many labels, and a class with fewer gives all that it has. Few-shot probes "
            "use the default penalty, and are averaged over several draws of their labels."
        )
    figure, body = new_figure(view, title, 2.4 * len(varied), caption, styles)
    grid = body.subplots(len(varied), len(shown), squeeze=False)
    for grid_row, (name, (is_drawn, level, levels)) in zip(grid, varied.items(), strict=True):
        for axes, (metric, rows) in zip(grid_row, shown.items(), strict=True):
            for position, (arm, style) in enumerate(styles.items()):
                x = level.cast(pl.Enum(levels)).to_physical() + dodge(position, len(styles), 0.6)
                points = rows.filter(is_drawn, arm=arm).with_columns(x=x).sort("x")
                draw_means(axes, points, style, "" if name == "Pooling" else "-")
            axes.set_xticks(range(len(levels)), levels)
            label_means(axes, metric, rows, name)
    return figure


TOPIC = Topic(
    title="The probing figure of {experiment}",
    per_experiment=True,
    tables={"probing": Table(PROBING, print_probing)},
    plot=Plot("probing", draw_probing, PROBING, values="value"),
    is_wanted=lambda scope: scope.tries_other_probes,
    section=Section("Do other poolings, or few labels, change the scores?"),
)
