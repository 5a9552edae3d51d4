"""`lengths_fusion` and `lengths_time`: how long timelines are before truncation. The paper's Figures 10 and 11."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from repbench.config.arms import Arm
from repbench.evaluation.tables import build_table, columns
from repbench.io.timelines import Timelines
from repbench.report.canvas import Axes, Figure, empty_figure, new_figure
from repbench.report.masking import MASKED, Count, count_patients, in_bins, masked_part, merged_bins
from repbench.report.printing import PrintedTable
from repbench.report.style import BLACK, GUIDE_LINE, Style, level_style
from repbench.report.topic import REPRESENTATIONS, Job, Plot, Table, Tables, Topic
from repbench.report.view import View
from repbench.report.wording import counted, number

HISTOGRAM_COLUMNS = columns(pl.String, "arm level timeline") | columns(pl.Int64, "context low high admissions")
SUMMARY_COLUMNS = (
    columns(pl.String, "arm level timeline")
    | columns(pl.Int64, "context admissions over_context")
    | columns(pl.Float64, "mean median")
    | columns(pl.Int64, "patients patients_over_context patients_within_context")
)
# Four bins to a doubling. Each holds the lengths above its lower edge, up to its upper one.
EDGES = np.unique(np.round(2 ** np.arange(0, 32, 0.25)).astype(np.int64))
TIMELINE_TITLES = {"full": "Full timelines", "early": "Up to the prediction time"}
PALE = "#A0A0A0"


class Lengths(NamedTuple):
    """The length and the patient of each timeline."""

    tokens: NDArray[np.int64]
    patients: NDArray[np.int64]


def pair_differing_in(arms: Mapping[str, Arm], setting: str, first: bool) -> list[str]:
    """Two arms whose tokenizations differ only in this setting. The first of them has the value `first`."""
    by_spec = {arms[name].tokenization: name for name in reversed(list(arms))}
    for name, arm in arms.items():
        other = by_spec.get(arm.tokenization.model_copy(update={setting: not first}))
        if other and other != name and getattr(arm.tokenization, setting) == first:
            return [name, other]
    return []


def compute_tables(
    full: dict[str, list[Path]], early: dict[str, Path], name: str, levels: list[str], context: int, min_count: int
) -> Tables:
    lengths = {arm: {"full": untruncated(full[arm]), "early": untruncated([early[arm]])} for arm in full}
    histograms, summaries = length_tables(lengths, dict(zip(full, levels, strict=True)), context, min_count)
    return {name: histograms, f"{name}_summary": summaries}


def untruncated(paths: list[Path]) -> Lengths:
    timelines = Timelines.open(paths)
    keys = pl.DataFrame(timelines.keys)
    left_out = keys["tokens_left_out"].to_numpy() if "tokens_left_out" in keys else 0
    return Lengths(timelines.lengths + left_out, keys["subject_id"].to_numpy())


def length_tables(
    lengths: Mapping[str, Mapping[str, Lengths]], levels: Mapping[str, str], context: int, min_count: int
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The histograms and summaries of each arm's full timelines, and of its early ones."""
    bins, summaries = [], []
    for arm, by_timeline in lengths.items():
        for timeline, (tokens, patients) in by_timeline.items():
            key = {"arm": arm, "level": levels[arm], "timeline": timeline, "context": context}
            bins += [key | row for row in _histogram(tokens, patients, min_count)]
            counts = {
                "admissions": len(tokens),
                "over_context": int(np.sum(tokens > context)),
                "patients": count_patients(patients),
                "patients_over_context": count_patients(patients[tokens > context]),
                "patients_within_context": count_patients(patients[tokens <= context]),
            }
            summaries.append({**key, **counts, "mean": float(tokens.mean()), "median": float(np.median(tokens))})
    return build_table(HISTOGRAM_COLUMNS, bins), build_table(SUMMARY_COLUMNS, summaries)


def _histogram(lengths: NDArray[np.int64], patients: NDArray[np.int64], min_count: int) -> Iterator[dict[str, Any]]:
    upper = np.searchsorted(EDGES, lengths)
    bins, edges = upper - upper.min(), EDGES[upper.min() - 1 :]
    for run in merged_bins(bins, patients, min_count):
        yield {"low": int(edges[run.start]), "high": int(edges[run.stop]), "admissions": int(in_bins(bins, run).sum())}


def print_summary(table: pl.DataFrame, view: View) -> PrintedTable:
    rows = []
    for arm, level, timeline, _, admissions, over, mean, median, *patients in table.rows():
        is_small = Count(admissions, view.min_count, patients=patients[0]).is_small
        shown = (MASKED if is_small else number(middle) for middle in (mean, median))
        # The count beside its share would give the cohort's size, which may be masked.
        rows.append([arm, level, timeline, *shown, masked_part(over, admissions, view.min_count, patients)[-1]])
    caption = f"Tokens per timeline, before any truncation. The context is {table['context'][0]:,} tokens."
    caption += " Which events an early timeline keeps does not follow from these; the methods give the rule."
    headings = ["Arm", "Level", "Timeline", "Mean", "Median", "Over the context"]
    return PrintedTable(f"Lengths, {' and '.join(table['level'].unique(maintain_order=True))}", caption, headings, rows)


def draw_lengths(table: pl.DataFrame, view: View) -> Figure:
    if table.is_empty():
        return empty_figure(view, view.title, f"the cohort has fewer than {view.min_count} patients")
    levels, context = dict(table.select("arm", "level").unique(maintain_order=True).rows()), table["context"][0]
    axis = "fused" if len({arm.fused for arm in view.arms.values()}) > 1 else "time"
    styles = {
        arm: Style(colour, level_style(view.arms[arm], axis).marker)
        for arm, colour in zip(levels, (PALE, BLACK), strict=True)
    }
    caption = (
        f"Tokens per timeline before any truncation, in all splits. The dashed line is the context of {context:,} "
        f"tokens. Bins are merged until each holds {counted(max(view.min_count, 1), 'patient')} or more, and a "
        "bar's area is its share."
    )
    legend = {f"{levels[arm]} ({arm})": style for arm, style in styles.items()}
    figure, body = new_figure(view, view.title, 4.2, caption, legend)
    for (bars, cumulative), (timeline, title) in zip(body.subplots(2, 2), TIMELINE_TITLES.items(), strict=True):
        for arm, style in styles.items():
            bins = table.filter(arm=arm, timeline=timeline)
            edges, shares = np.array([bins["low"][0], *bins["high"]]), bins["admissions"] / bins["admissions"].sum()
            density = shares.to_numpy() / np.diff(np.log2(edges))
            bars.stairs(density, edges, color=style.colour, fill=style.colour == PALE)
            cumulative.plot(edges, [0, *shares.cum_sum()], color=style.colour, marker=style.marker, ms=2.5, lw=0.8)
        bars.set(title=title, ylabel="Density, per doubling")
        cumulative.set(title=f"{title}, cumulative", ylabel="Share this long or shorter")
        cumulative.yaxis.set_major_formatter("{x:.0%}")
        for axes in (bars, cumulative):
            _format_length_axis(axes, context)
    return figure


def _format_length_axis(axes: Axes, context: int) -> None:
    from matplotlib.ticker import LogLocator, MaxNLocator

    axes.axvline(context, **GUIDE_LINE)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_locator(LogLocator(2, numticks=7))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.minorticks_off()
    axes.yaxis.set_major_locator(MaxNLocator(5))
    axes.tick_params(labelsize=7)
    axes.set_xlabel("Tokens")


def _topic(name: str, subject: str, setting: str, levels: Mapping[bool, str]) -> Topic:
    """Compare two tokenizations. `levels` names the two values of the setting in which they differ."""
    return Topic(
        title=f"Timeline lengths by {subject}",
        tables={name: Table(HISTOGRAM_COLUMNS), f"{name}_summary": Table(SUMMARY_COLUMNS, print_summary)},
        job=Job(
            compute_tables,
            inputs=lambda scope: {"full": scope.timelines, "early": scope.sample_timelines},
            params=lambda scope: {
                "name": name,
                "levels": list(levels.values()),
                "context": scope.settings.chosen_size.context,
                "min_count": scope.min_count,
            },
            size="scan",
        ),
        plot=Plot(name, draw_lengths, HISTOGRAM_COLUMNS, values="admissions"),
        choose_arms=partial(pair_differing_in, setting=setting, first=next(iter(levels))),
        no_arms_reason=f"no two arms of this run are tokenized alike but for {subject}",
        section=REPRESENTATIONS,
    )


BY_FUSION = _topic("lengths_fusion", "fusion", "fused", {False: "unfused", True: "fused"})
BY_TIME_TOKENS = _topic("lengths_time", "time tokens", "time_tokens", {True: "time tokens", False: "no time tokens"})
