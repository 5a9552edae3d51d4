"""Mean scores along one axis at a time, with intervals and tests from draws that all arms and outcomes share."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from repbench.analysis.matching import Contrast, axis_title, contrasts
from repbench.analysis.scores import OutcomeScores, without_gaps
from repbench.analysis.tables import table_of
from repbench.config.arms import Arm
from repbench.evaluation.multiplicity import with_adjusted_p
from repbench.evaluation.resampling import Estimate, Resampler, p_of_gaps
from repbench.evaluation.schemas import HEADLINE_OF_TASK


def axis_means(
    scores: Sequence[OutcomeScores],
    arms: Mapping[str, Arm],
    reference: str,
    resampler: Resampler,
    with_thin: bool,
    tasks: Collection[str] = tuple(HEADLINE_OF_TASK),
) -> pl.DataFrame:
    """Each level is also set against the reference's level. The last axis, `arm`, takes the arms one by one."""
    usable = [whole for own in scores if (with_thin or not own.is_thin) and (whole := without_gaps(own))]
    rows: list[dict[str, Any]] = []
    for contrast in [*contrasts(arms), Contrast("arm", {name: [name] for name in arms}, [])]:
        baseline = next((level for level, names in contrast.levels.items() if reference in names), None)
        for metric in (metric for task, metric in HEADLINE_OF_TASK.items() if task in tasks):
            own = [each for each in usable if each.metric == metric]
            rows += _rows(contrast, baseline or next(iter(contrast.levels)), metric, own, resampler)
    table = table_of("axes", rows)
    # The arms one by one ask the axes' questions again, so they are a family of their own.
    families = table.with_columns(experiment=pl.col("axis") == "arm", outcome=pl.lit("mean"))
    return with_adjusted_p(families).select(table.columns)


def _rows(
    contrast: Contrast, baseline: str, metric: str, scores: Sequence[OutcomeScores], resampler: Resampler
) -> Iterator[dict[str, Any]]:
    def mean_at(level: str) -> Estimate:
        return Estimate.mean(own.by_arm[arm] for own in scores for arm in contrast.levels[level])

    companions = " and ".join(axis_title(axis).lower() for axis in contrast.also_differs)
    notes = [f"the levels also differ in {companions}"] if companions else []
    notes += [f"this axis leaves out {', '.join(contrast.left_out)}"] if contrast.left_out else []
    for level, names in contrast.levels.items():
        row: dict[str, Any] = {
            "axis": contrast.axis,
            "level": level,
            "baseline": baseline,
            "metric": metric,
            "arms": " ".join(names),
            "outcomes": len(scores),
            "thin_outcomes": sum(own.has_few_patients for own in scores),
            "note": "; ".join(notes) or None,
        }
        if not scores:
            yield row | {"note": "no outcome has enough held-out cases and a score in every arm"}
            continue
        mean = mean_at(level)
        row["value"], row["ci_low"], row["ci_high"] = mean.value, *resampler.interval(mean)
        if level != baseline:
            delta = mean.minus(mean_at(baseline))
            row["delta"], row["delta_low"], row["delta_high"] = delta.value, *resampler.interval(delta)
            pairs = list(zip(names, contrast.levels[baseline], strict=True))
            row["p"] = p_of_gaps(np.mean([own.gaps(*pair) for own in scores for pair in pairs], axis=0))
        yield row
