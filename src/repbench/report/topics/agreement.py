"""`agreement`: how well other ways to score the arms rank them as the probe does, beside how well its own seeds do."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from repbench.config.readouts import PROBE, READOUT_TITLES
from repbench.config.settings import Repeat
from repbench.evaluation.tables import IS_HEADLINE, build_table, columns
from repbench.io.frames import read_table
from repbench.report.canvas import Figure, banded_rows, draw_interval, empty_figure, new_figure
from repbench.report.printing import Cells, PrintedTable
from repbench.report.scope import Scope
from repbench.report.style import BLACK, BLUE, GUIDE_LINE, Style
from repbench.report.topic import Job, Plot, Table, Tables, Topic
from repbench.report.topics import readouts, screen
from repbench.report.view import View
from repbench.report.wording import percent

COLUMNS = (
    columns(pl.String, "experiment axis level")
    | columns(pl.Int64, "arms outcomes")
    | columns(pl.Float64, "agreement lowest highest seed_agreement same_best")
    | columns(pl.String, "note")
)
SCORES = ["arm", "seed", "outcome", "value"]
OURS, SEEDS = Style(BLUE, "o"), Style(BLACK, "|")
MEANING = (
    "Agreement is the share of pairs of arms that one seed puts in the same order as another seed of the linear probe, "
    "by their mean scores over the same outcomes. A tie counts half, and chance is 50%. With a single seed, both sides "
    "have that one."
)


def pair_agreement(one: NDArray[np.float64], other: NDArray[np.float64]) -> float:
    """The share of pairs that both put in the same order. Without ties, that is (1 + Kendall's tau) / 2.

    >>> pair_agreement(np.array([1.0, 2, 3]), np.array([1.0, 3, 3])) == 5 / 6
    True
    """
    pairs = np.triu_indices(len(one), 1)
    signs = [np.sign(np.subtract.outer(each, each))[pairs] for each in (one, other)]
    return float((1 + signs[0] * signs[1]).sum() / (2 * len(signs[0])))


def compare_rankings(probed: pl.DataFrame, other: pl.DataFrame) -> dict[str, Any]:
    """Both have `SCORES`. They are compared on the arms that both score, and the outcomes that all of those have."""
    both = pl.concat([probed.with_columns(is_probe=True), other.with_columns(is_probe=False)])
    arms = both.drop_nulls("value").group_by("arm").agg(sides=pl.n_unique("is_probe")).filter(sides=2)["arm"]
    both = both.filter(pl.col("arm").is_in(arms.implode()))
    both = both.filter(pl.count("value").over("outcome") == pl.struct("is_probe", "seed", "arm").n_unique())
    if len(arms) < 2 or both.is_empty():
        return {"arms": len(arms), "note": "no outcome with enough cases has a score for two arms on both sides"}
    means = both.group_by("is_probe", "seed", "arm").agg(pl.mean("value").round(12)).sort("seed", "arm")
    ours, theirs = (
        {rows["seed"][0]: rows["value"].to_numpy() for rows in means.filter(is_probe=side).partition_by("seed")}
        for side in (True, False)
    )
    # Two readouts of one seed share its luck, which would flatter them beside two seeds.
    seeds = [(one, two) for one, two in product(ours, theirs) if one != two] or list(product(ours, theirs))
    shares = [pair_agreement(ours[one], theirs[two]) for one, two in seeds]
    own = [pair_agreement(ours[one], ours[two]) for one, two in product(ours, ours) if one < two]
    # Where the other side ties at the top, one of those arms is picked at random.
    is_best = (theirs[two] == theirs[two].max() for _, two in seeds)
    same_best = [best[ours[one].argmax()] / best.sum() for (one, _), best in zip(seeds, is_best, strict=True)]
    return {
        "arms": len(arms),
        "outcomes": both["outcome"].n_unique(),
        "agreement": np.mean(shares),
        "lowest": min(shares),
        "highest": max(shares),
        "seed_agreement": np.mean(own) if own else None,
        "same_best": np.mean(same_best),
    }


def agreement_table(
    metrics: Path, screened: Path, arms: dict[str, list[str]], repeats: dict[str, Repeat], view: View
) -> Tables:
    scores = read_table(metrics, readouts.COLUMNS).filter(IS_HEADLINE)
    scores = scores.with_columns(pl.when(~view.few_cases).then("value"))
    screen_scores = read_table(screened, screen.COLUMNS).with_columns(seed=pl.lit(None, pl.Int64))
    rows = []
    for experiment in (name for name in arms if name not in repeats):
        own = scores.filter(pl.col("arm").is_in(arms[experiment]), experiment=experiment)
        others = {("screen", "screen"): screen_scores}
        for (readout,), of_readout in own.remove(readout=PROBE).group_by("readout", maintain_order=True):
            others["readout", readout] = of_readout
        for name, repeat in repeats.items():
            if repeat.experiment == experiment:
                original = pl.col("arm").str.strip_suffix(f"_{repeat.level}")
                others[repeat.axis, repeat.level] = scores.filter(experiment=name).with_columns(original)
        probed = own.filter(readout=PROBE).select(SCORES)
        for (axis, level), other in others.items():
            key = {"experiment": experiment, "axis": axis, "level": level}
            rows.append(key | compare_rankings(probed, other.select(SCORES)))
    return {"agreement": build_table(COLUMNS, rows)}


def _params(scope: Scope) -> dict[str, Any]:
    definitions = scope.settings.experiment_definitions
    repeats = {name: repeat for name in scope.experiments if (repeat := definitions[name].repeats)}
    return {"arms": scope.experiments, "repeats": repeats, "view": scope.view.model_copy(update={"arms": {}})}


def _title(row: dict[str, Any]) -> str:
    titles = {"screen": "the screen", "readout": READOUT_TITLES.get(row["level"], row["level"])}
    return titles.get(row["axis"], f"{row['axis']} {row['level']}")


def print_agreement(table: pl.DataFrame, view: View) -> PrintedTable:
    cells: Cells = {
        "Experiment": table["experiment"],
        "Compared with the probe": map(_title, table.to_dicts()),
        "Arms": table["arms"],
        "Outcomes": table["outcomes"],
        "Agreement": map(percent, table["agreement"]),
        "Between the probe's seeds": map(percent, table["seed_agreement"]),
        "Same best arm": map(percent, table["same_best"]),
        "Note": table["note"],
    }
    return PrintedTable.from_columns(view.title, MEANING, cells)


def draw_agreement(table: pl.DataFrame, view: View) -> Figure:
    if (table := table.drop_nulls("agreement")).is_empty():
        return empty_figure(view, view.title, "no two arms can be compared")
    caption, legend = MEANING, {"with the probe": OURS}
    if table["seed_agreement"].count():
        caption += " A line spans the pairs of seeds. What reaches the black mark agrees as well as another seed does."
        legend["between the probe's seeds"] = SEEDS
    figure, body = new_figure(view, view.title, 0.6 + 0.25 * len(table), caption, legend)
    axes, y = body.add_subplot(), range(len(table))
    axes.axvline(0.5, **GUIDE_LINE)
    draw_interval(axes, y, table["agreement"], table["lowest"], table["highest"], OURS, lw=0.8, ms=5)
    axes.plot(table["seed_agreement"].to_numpy(), y, SEEDS.marker, color=SEEDS.colour, ms=12, mew=1.5)
    banded_rows(axes, [f"{row['experiment']}: {_title(row)} ({row['arms']} arms)" for row in table.to_dicts()])
    axes.xaxis.set_major_formatter("{x:.0%}")
    axes.set(xlim=(-0.02, 1.02), xlabel="Pairs of arms in the same order")
    return figure


TOPIC = Topic(
    title="Agreement on the ranking of arms",
    tables={"agreement": Table(COLUMNS, print_agreement)},
    job=Job(
        agreement_table, lambda scope: {"metrics": scope.table("readouts"), "screened": scope.table("screen")}, _params
    ),
    plot=Plot("agreement", draw_agreement, COLUMNS, values="agreement"),
    is_wanted=lambda scope: any(len(arms) > 1 for arms in scope.experiments.values()),
    section=readouts.SECTION,
)
