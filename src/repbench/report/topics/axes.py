"""Mean scores along one axis at a time, and the verdict on each level against the reference's."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from repbench.config.arms import Arm
from repbench.evaluation.resampling import Resampler
from repbench.evaluation.scores import OutcomeScores, mean_score, without_gaps
from repbench.evaluation.verdicts import Comparison, compared, judged
from repbench.io.schemas import HEADLINE_OF_TASK
from repbench.report.contrasts import Contrast, axis_title, contrasts
from repbench.report.table_files import table_of


def axis_means(
    scores: Sequence[OutcomeScores],
    arms: Mapping[str, Arm],
    reference: str,
    resampler: Resampler,
    include_few_cases: bool,
    tasks: Collection[str] = tuple(HEADLINE_OF_TASK),
) -> pl.DataFrame:
    """Each level is also set against the reference's level. The last axis, `arm`, takes the arms one by one."""
    usable = [whole for own in scores if (include_few_cases or not own.too_few_cases) and (whole := without_gaps(own))]
    comparisons: list[Comparison] = []
    for contrast in [*contrasts(arms), Contrast("arm", {name: [name] for name in arms}, [])]:
        baseline = next((level for level, names in contrast.levels.items() if reference in names), None)
        for metric in (metric for task, metric in HEADLINE_OF_TASK.items() if task in tasks):
            own = [each for each in usable if each.metric == metric]
            comparisons += _levels(
                contrast, baseline or next(iter(contrast.levels)), metric, own, list(arms), resampler
            )
    return table_of("axes", map(_row, comparisons, judged(comparisons, resampler.settings)))


def _row(comparison: Comparison, test: Mapping[str, Any]) -> dict[str, Any]:
    """Here `ci_low` and `ci_high` belong to the level's mean, so the verdict's interval has other names."""
    if "delta" not in test:
        return comparison.row
    ends = {f"verdict_{end}": test[f"ci_{end}"] for end in ("low", "high") if comparison.difference}
    return {**test, **comparison.row, **ends}


def _levels(
    contrast: Contrast,
    baseline: str,
    metric: str,
    scores: Sequence[OutcomeScores],
    arms: Sequence[str],
    resampler: Resampler,
) -> Iterator[Comparison]:
    # The arms one by one ask the axes' questions again, so they are a family of their own.
    family = contrast.axis == "arm"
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
            "thin_outcomes": sum(own.too_few_cases for own in scores),
            "note": "; ".join(notes) or None,
        }
        if not scores:
            yield Comparison(row | {"note": "no outcome has enough held-out cases and a score in every arm"}, family)
            continue
        mean, difference = mean_score(scores, *names), None
        row["value"], row["ci_low"], row["ci_high"] = mean.value, *resampler.interval(mean)
        if level != baseline:
            found, difference = compared(names, contrast.levels[baseline], scores, arms, resampler)
            row |= {"delta": found["delta"], "delta_low": found["patients_low"], "delta_high": found["patients_high"]}
        yield Comparison(row, family, difference)
