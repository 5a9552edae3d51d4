"""`EXP_prediction_times`: each score at each of the `observation_hours`."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from repbench.config.settings import OVERALL
from repbench.evaluation.tables import Row, build_table, columns
from repbench.io.frames import read_frame
from repbench.report.canvas import Figure, dodge, empty_figure, new_figure, panels
from repbench.report.job_inputs import ArmFiles, read_predictions, scoring_params
from repbench.report.scope import SAMPLES
from repbench.report.style import GREY, LIGHT_GREY, Style, arm_styles
from repbench.report.topic import Job, Plot, Table, Tables, Topic
from repbench.report.topics.baselines import BASELINE_STYLES
from repbench.report.view import SHORT_METRIC_TITLES, View
from repbench.report.wording import NO_MEAN

if TYPE_CHECKING:
    from repbench.evaluation.resampling import Resampler
    from repbench.evaluation.scores import OutcomeScores

COLUMNS = columns(pl.String, "arm outcome metric") | columns(pl.Float64, "hours value ci_low ci_high")
PANELS_PER_ROW = 4


def compute_tables(predictions: ArmFiles, samples: Path, scoring: dict[str, Any], view: View) -> Tables:
    from repbench.evaluation.held_out import held_out_resampler
    from repbench.evaluation.scores import outcome_scores, with_enough_cases

    everyone = read_frame(samples, "samples")
    resampler, unit_column = held_out_resampler(everyone, **scoring["resampling"])
    frames, scores = read_predictions(predictions), {}
    for hours in everyone["hours"].drop_nulls().unique().sort():
        is_then = pl.col("sample_id").is_in(everyone.filter(hours=hours)["sample_id"].implode())
        then = {arm: [frame.filter(is_then) for frame in by_seed.values()] for arm, by_seed in frames.items()}
        scored = outcome_scores(then, scoring["tasks"], resampler, unit_column, scoring["min_cases"])
        scores[hours] = with_enough_cases(scored, *frames)
    return {"prediction_times": build_table(COLUMNS, _rows(scores, resampler))}


def _rows(scores: Mapping[float, Sequence["OutcomeScores"]], resampler: "Resampler") -> Iterator[Row]:
    """The mean is over the outcomes that have a score at every hour that has any."""
    from repbench.evaluation.scores import mean_over_outcomes

    names = [{each.outcome for each in at_hour} for at_hour in scores.values() if at_hour]
    for hours, at_hour in scores.items():
        groups = [(OVERALL, "mean", [each for each in at_hour if all(each.outcome in found for found in names)])]
        for outcome, metric, group in groups + [(each.outcome, each.metric, [each]) for each in at_hour]:
            for arm in group[0].by_arm if group else ():
                key = {"arm": arm, "outcome": outcome, "metric": metric, "hours": hours}
                yield key | resampler.columns(mean_over_outcomes(group, arm))


def draw_times(table: pl.DataFrame, view: View) -> Figure:
    title = f"{view.title}, by prediction time"
    if not table["value"].count():
        return empty_figure(view, title, NO_MEAN)
    styles = arm_styles(view.arms) | {
        name: Style(GREY, style.marker) for name, style in BASELINE_STYLES.items() if name in table["arm"]
    }
    hours = table["hours"].unique().sort().to_list()
    outcomes = [name for name in (OVERALL, *view.outcome_titles) if name in table["outcome"]]
    caption = (
        f"Held-out scores at each hour after admission, averaged over seeds, with {view.interval}. Each outcome has "
        "one probe for all hours. Later hours have fewer samples, as patients leave or have the outcome. A score with "
        "too few cases is left out, and the overall mean has only the outcomes that every hour can score."
    )
    columns_used = min(PANELS_PER_ROW, len(outcomes))
    figure, body = new_figure(view, title, 0.2 + 1.6 * math.ceil(len(outcomes) / columns_used), caption, styles)
    for axes, outcome in zip(panels(body, len(outcomes), columns_used), outcomes, strict=True):
        rows = table.filter(outcome=outcome)
        for place, (arm, style) in enumerate(styles.items()):
            line = rows.filter(arm=arm)
            x = [hours.index(each) + dodge(place, len(styles), 0.5) for each in line["hours"]]
            axes.vlines(x, line["ci_low"], line["ci_high"], color=style.colour, lw=0.4)
            dashes = "-" if arm in view.arms else ":"
            axes.plot(x, line["value"], dashes, color=style.colour, marker=style.marker, ms=2.5, lw=0.8)
        axes.set_xticks(range(len(hours)), [f"{each:g} h" for each in hours])
        axes.set_title(textwrap.fill(view.outcome(outcome), 24), fontsize=7.5)
        axes.set(ylabel=SHORT_METRIC_TITLES.get(rows["metric"][0], "Mean score"), xlim=(-0.5, len(hours) - 0.5))
        axes.tick_params(labelsize=6.5)
        axes.grid(axis="y", color=LIGHT_GREY, lw=0.4)
    return figure


TOPIC = Topic(
    title="The scores of {experiment} by prediction time",
    per_experiment=True,
    tables={"prediction_times": Table(COLUMNS)},
    job=Job(
        compute_tables,
        inputs=lambda scope: {"predictions": scope.predictions_with_baselines(), "samples": SAMPLES},
        params=scoring_params,
        size="analysis",
    ),
    plot=Plot("prediction_times", draw_times, COLUMNS, values="value"),
    is_wanted=lambda scope: len(scope.settings.observation_hours) > 1,
)
