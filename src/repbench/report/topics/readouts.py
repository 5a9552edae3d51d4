"""`readouts`: every readout's metrics. `EXP_readout_means`: each arm's mean score under each, side by side."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from repbench.config.readouts import FINETUNE, FROM_SCRATCH, PROBE, READOUT_TITLES, ZERO_SHOT
from repbench.evaluation.tables import build_table, columns
from repbench.io.frames import read_frame, read_table
from repbench.io.schemas import METRICS, PROBES
from repbench.report.canvas import Figure, banded_rows, dodge, draw_interval, empty_figure, new_figure, panels
from repbench.report.job_inputs import scoring_params
from repbench.report.printing import Cells, PrintedTable, difference_cells, score_cells
from repbench.report.scope import SAMPLES, Scope
from repbench.report.style import BLUE, GREEN, GREY, VERMILION, Style
from repbench.report.topic import Job, Plot, Section, Table, Tables, Topic, read_joined
from repbench.report.view import View
from repbench.report.wording import counted, score

COLUMNS = METRICS | {"readout": pl.String}
MEAN_COLUMNS = (
    columns(pl.String, "arm readout")
    | columns(pl.Int64, "outcomes")
    | columns(pl.Float64, "value ci_low ci_high probe delta delta_low delta_high")
    | columns(pl.String, "note")
)
NO_SHARED_OUTCOME = "no outcome has enough cases and a score in every arm"
SECTION = Section("Does the winner still win when it is judged another way?")
STYLES = {
    PROBE: Style(BLUE, "o"),
    FINETUNE: Style(VERMILION, "s"),
    FROM_SCRATCH: Style(GREY, "^"),
    ZERO_SHOT: Style(GREEN, "D"),
}


def metric_files(scope: Scope) -> dict[str, Any]:
    files = {PROBE: scope.evaluation_files("metrics.csv")}
    for experiment in scope.experiments:
        for readout, seed in scope.readout_runs(experiment):
            files.setdefault(readout, []).append(f"results/evaluation/{experiment}/{readout}/seed-{seed}/metrics.csv")
    return {"metrics": files}


def readouts_table(metrics: dict[str, list[Path]]) -> Tables:
    tables = (read_joined(paths, METRICS).with_columns(readout=pl.lit(readout)) for readout, paths in metrics.items())
    return {"readouts": pl.concat(tables)}


def prediction_files(scope: Scope) -> dict[str, Any]:
    """By readout and arm. The probe has the same seeds as the others."""
    seeds = scope.settings.agreement_seeds_of(scope.experiment)
    further = scope.settings.further_readouts_of(scope.experiment)
    folders = {PROBE: "results/arms"} | {readout: f"results/readouts/{readout}" for readout in further}
    files = {
        readout: {arm: [f"{folder}/{arm}/seed-{seed}/predictions.parquet" for seed in seeds] for arm in scope.arms}
        for readout, folder in folders.items()
    }
    return {"predictions": files, "samples": SAMPLES}


def means_table(
    predictions: dict[str, dict[str, list[Path]]],
    samples: Path,
    tasks: dict[str, str],
    resampling: dict[str, Any],
    min_cases: int,
) -> Tables:
    """A readout's means are over the outcomes that it scores in every arm for which it scores any."""
    from repbench.evaluation.held_out import held_out_scores
    from repbench.evaluation.scores import mean_over_outcomes, with_enough_cases

    frames = {
        f"{readout} {arm}": [read_frame(path, "predictions") for path in paths]
        for readout, by_arm in predictions.items()
        for arm, paths in by_arm.items()
    }
    rows, all_samples = [], read_frame(samples, "samples")
    for readout, by_arm in predictions.items():
        arms = [arm for arm in by_arm if all(len(frame) for frame in frames[f"{readout} {arm}"])]
        baseline = FROM_SCRATCH if readout == FINETUNE else PROBE
        names = list(dict.fromkeys(f"{each} {arm}" for each in (readout, baseline, PROBE) for arm in arms))
        chosen = {name: frames[name] for name in names}
        scores, resampler = held_out_scores(chosen, all_samples, tasks if arms else {}, resampling, min_cases)
        usable = with_enough_cases(scores, *names)
        for arm, paths in by_arm.items():
            row: dict[str, Any] = {"arm": arm, "readout": readout}
            if usable and arm in arms:
                mean, base, probe = (mean_over_outcomes(usable, f"{each} {arm}") for each in (readout, baseline, PROBE))
                row |= {"outcomes": len(usable), "probe": probe.value, **resampler.columns(mean)}
                row |= resampler.columns(mean.minus(base), "delta", "delta") if readout != PROBE else {}
            else:
                row["note"] = NO_SHARED_OUTCOME if arm in arms else _why_empty(paths[0])
            rows.append(row)
    return {"readout_means": build_table(MEAN_COLUMNS, rows)}


def _why_empty(predictions: Path) -> str | None:
    """The reason of the first outcome."""
    return read_table(predictions.with_name("probes.csv"), PROBES)["note"][0]


def print_means(table: pl.DataFrame, view: View) -> PrintedTable:
    cells: Cells = {
        "Readout": map(READOUT_TITLES.get, table["readout"]),
        "Arm": table["arm"],
        "Outcomes": table["outcomes"],
        "Mean": score_cells(table),
        "Probe, same outcomes": map(score, table["probe"]),
        "Gain": difference_cells(table),
        "Note": table["note"],
    }
    caption = (
        f"Mean held-out AUROC and Spearman correlation, with {view.interval}. The gain of fine-tuning is over the same "
        "model trained from scratch, and any other is over the probe. The intervals allow for no other seeds."
    )
    return PrintedTable.from_columns(f"{view.title}, by readout", caption, cells)


def draw_means(table: pl.DataFrame, view: View) -> Figure:
    table, arms = table.drop_nulls("value").remove(readout=PROBE), list(view.arms)
    # A readout may have fewer outcomes than the probe, so each is drawn beside the probe on its own.
    groups = {
        "Tuned on the labels": table.remove(readout=ZERO_SHOT),
        "Sampled futures": table.filter(readout=ZERO_SHOT),
    }
    groups = {title: rows for title, rows in groups.items() if len(rows)}
    if not groups:
        return empty_figure(view, view.title, "no readout but the probe has a score")
    caption = f"Mean held-out AUROC and Spearman correlation, with {view.interval}. The table says why any is missing."
    legend = {READOUT_TITLES[name]: STYLES[name] for name in (PROBE, *table["readout"])}
    figure, body = new_figure(view, f"{view.title}, by readout", 0.7 + 0.4 * len(arms), caption, legend)
    grid = panels(body, len(groups))
    for axes, (title, rows) in zip(grid, groups.items(), strict=True):
        firsts = rows.unique("arm", keep="first", maintain_order=True)
        probes = firsts.select("arm", readout=pl.lit(PROBE), value="probe")
        by_readout = pl.concat([probes, rows], how="diagonal").partition_by("readout", maintain_order=True)
        for position, points in enumerate(by_readout):
            style = STYLES[points["readout"][0]]
            y = [arms.index(arm) + dodge(position, len(by_readout), 0.7) for arm in points["arm"]]
            value, low, high = points["value", "ci_low", "ci_high"].to_numpy().T
            draw_interval(axes, y, value, low, high, style, lw=0.8, ms=4)
        banded_rows(axes, arms if axes is grid[0] else [""] * len(arms))
        axes.set(title=title, xlabel=f"Mean score over {counted(rows['outcomes'][0], 'outcome')}")
    return figure


def findings(tables: Tables, view: View) -> Iterator[str]:
    scored = tables["readout_means"].drop_nulls("value").filter(pl.col("readout").is_in([FINETUNE, ZERO_SHOT]))
    for (readout,), rows in scored.group_by("readout", maintain_order=True):
        if len(rows) > 1:
            best, by_probe = (rows.sort(column)["arm"][-1] for column in ("value", "probe"))
            compared = f"{len(rows)} arms on {counted(rows['outcomes'][0], 'outcome')}"
            probe = "as under the probe" if best == by_probe else f"where {by_probe} led under the probe"
            yield f"{READOUT_TITLES[readout].capitalize()}, {best} led {compared}, {probe}. The lead is not tested."


METRICS_OF_ALL = Topic(
    title="Every readout's metrics", tables={"readouts": Table()}, job=Job(readouts_table, metric_files)
)
MEANS = Topic(
    title="The readouts of {experiment}",
    per_experiment=True,
    tables={"readout_means": Table(MEAN_COLUMNS, print_means)},
    job=Job(
        means_table,
        prediction_files,
        params=lambda scope: scoring_params(scope)["scoring"],
        size="analysis",
    ),
    plot=Plot("readout_means", draw_means, MEAN_COLUMNS, values="delta"),
    is_wanted=lambda scope: bool(scope.readout_runs(scope.experiment)),
    section=SECTION,
    findings=findings,
)
