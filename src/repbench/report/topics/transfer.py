"""`transfer` and `transfer_coverage`: the frozen models at a second site. `studies.transfer` computes the tables."""

from collections.abc import Iterator

import polars as pl

from repbench.evaluation.tables import TRANSFER, TRANSFER_COVERAGE
from repbench.evaluation.terms import FROZEN, IS_OVERALL, REFITTED
from repbench.report.canvas import Figure, empty_figure
from repbench.report.masking import MASKED, Count
from repbench.report.printing import PrintedTable, difference_cells, score_cells
from repbench.report.style import PALETTE, Style, arm_styles
from repbench.report.topic import Plot, Table, Tables, Topic
from repbench.report.topics.sweep import scores_by_outcome
from repbench.report.view import METRIC_TITLES, SHORT_METRIC_TITLES, View
from repbench.report.wording import DASH, counted, integer, listed, percent, score


def print_scores(table: pl.DataFrame, view: View) -> PrintedTable:
    table = table.drop_nulls("value").sort(~IS_OVERALL, maintain_order=True)
    cells = {
        "Outcome": map(view.outcome, table["outcome"]),
        "Arm": table["arm"],
        "Probes": table["probes"],
        "Metric": map(SHORT_METRIC_TITLES.get, table["metric"]),
        "Outcomes": map(integer, table["outcomes"]),
        "First site": map(score, table["first_site"]),
        "Second site": score_cells(table),
        "Change": difference_cells(table, "change"),
        "Note": table["note"],
    }
    caption = (
        f"Held-out scores as means over seeds, with {view.interval}. Outcomes with few cases at the second site are "
        "left out, and an overall score is over those with enough at both, if there are any. The sites' patients "
        "differ, so a change is not due to the transfer alone. No change is tested, and no interval allows for seeds."
    )
    return PrintedTable.from_columns("Scores at the second site", caption, cells)


def print_coverage(table: pl.DataFrame, view: View) -> PrintedTable:
    def share(part: int, total: int, *patients: int) -> str:
        """A share in whole percents, and only where no small count follows from it."""
        if any(0 < count < view.min_count for count in patients):
            return MASKED
        is_safe = total >= 100 * max(1, view.min_count) or (total and part in (0, total))
        return f"{part / total:.0%}" if is_safe else DASH

    rows = [
        [
            row["arm"],
            row["code_map"],
            f"{row['codes_known']:,} of {row['codes']:,}",
            str(Count(row["events"], view.min_count, patients=row["patients"])),
            share(row["events_known"], row["events"], row["patients_known"], row["patients_unknown"]),
            *(share(row[f"events_{x}"], row["events"], row[f"patients_{x}"]) for x in ("converted", "other_unit")),
        ]
        for row in table.to_dicts()
    ]
    caption = (
        "The second site's events in the arm's families. Those with a token include those whose unit was converted. "
        "An event in a unit that no site file converts is unknown to the model, like one of an unseen code."
    )
    headings = ["Arm", "Code map", "Codes with a token", "Events", "With a token", "Converted", "In another unit"]
    return PrintedTable("Token coverage at the second site", caption, headings, rows)


def draw_transfer(table: pl.DataFrame, view: View) -> Figure:
    rows = table.filter(pl.col("value").count().over("outcome", "metric") > 0)
    if rows.is_empty():
        return empty_figure(view, view.title, "no outcome has enough held-out cases at the second site")
    colours = [style.colour for style in arm_styles(view.arms).values()]
    if len(set(colours)) < len(colours) <= len(PALETTE):
        colours = list(PALETTE[: len(colours)])
    styles = {
        f"{arm}, {probes} probes": Style(colour, marker)
        for arm, colour in zip(view.arms, colours, strict=True)
        for probes, marker in ((FROZEN, "o"), (REFITTED, "D"))
    }
    rows = rows.with_columns(arm=pl.format("{}, {} probes", "arm", "probes"), seed=0, cases=None, case_patients=None)
    rows = rows.filter(~IS_OVERALL | pl.col("value").is_not_null()).with_columns(
        outcome=pl.when(IS_OVERALL).then(pl.format("Mean of {}", "outcomes")).otherwise("outcome")
    )
    caption = (
        f"Scores of the frozen models on the second site's held-out split, as means over seeds, with {view.interval}. "
        "A dashed line is chance. Outcomes with few cases there are left out, and from a mean also those with few at "
        "the first site, unless that leaves none. No difference is tested."
    )
    return scores_by_outcome(rows, view, styles, caption)


def findings(tables: Tables, view: View) -> Iterator[str]:
    for coverage in tables["transfer_coverage"].to_dicts():
        known = percent(round(coverage["events_known"] / coverage["events"], 2)) if coverage["events"] else "none"
        text = f"The arm {coverage['arm']} ({coverage['code_map']} codes) has a token for {known} of the second site's "
        text += "events in its families."
        means = tables["transfer"].filter(IS_OVERALL, arm=coverage["arm"]).drop_nulls("value")
        for (metric,), rows in means.group_by("metric", maintain_order=True):
            parts = (
                f"{score(row['value'], row['ci_low'], row['ci_high'])} with the {row['probes']} probes"
                + ("" if row["change"] is None else f" (a change of {score(row['change'], sign='+')})")
                for row in rows.to_dicts()
            )
            over = counted(rows["outcomes"][0], "outcome")
            text += f" Over {over}, its mean {METRIC_TITLES[metric]} there is {listed(parts)}."
        yield text
    yield "These scores describe the models that were trained. No difference between them is tested."


def methods(view: View) -> Iterator[str]:
    yield (
        f"The tokenizers and models of {listed(view.arms)} were applied unchanged to a second dataset "
        f"({view.data_name}), with units converted, and scored on its held-out set with the first site's probes "
        "and with probes refitted there."
    )


TOPIC = Topic(
    title="Transfer",
    tables={"transfer_coverage": Table(TRANSFER_COVERAGE, print_coverage), "transfer": Table(TRANSFER, print_scores)},
    plot=Plot("transfer", draw_transfer, TRANSFER, values="value"),
    is_wanted=lambda scope: scope.transfer_data_name is not None,
    view_changes=lambda scope: {
        "arms": {arm: scope.settings.arms[arm] for arm in scope.transfer_arms},
        "data_name": f"{scope.data_name} to {scope.transfer_data_name}",
    },
    question="Do the models transfer from {source}?",
    findings=findings,
    methods=methods,
)
