"""`metrics.csv` and `comparisons.csv`: the scores and the paired tests of all experiments and seeds."""

from pathlib import Path

from repbench.config.settings import Settings
from repbench.io.schemas import COMPARISONS, METRICS
from repbench.report.topic import Job, Table, Tables, Topic, read_joined


def outcomes_adjusted_apart(settings: Settings) -> list[str]:
    """The outcomes whose p-values are adjusted as a family of their own."""
    by_group = settings.protocol.adjust_within == "metric_and_outcome_group"
    return [name for name, outcome in settings.outcomes.items() if by_group and outcome.primary]


def read_evaluations(metrics: list[Path], comparisons: list[Path], adjusted_apart: list[str]) -> Tables:
    from repbench.evaluation.multiplicity import with_adjusted_p

    tests = with_adjusted_p(read_joined(comparisons, COMPARISONS), adjusted_apart)
    return {"metrics": read_joined(metrics, METRICS), "comparisons": tests}


TOPIC = Topic(
    title="All metrics and comparisons",
    tables={"metrics": Table(), "comparisons": Table()},
    job=Job(
        read_evaluations,
        inputs=lambda scope: {name: scope.evaluation_files(f"{name}.csv") for name in ("metrics", "comparisons")},
        params=lambda scope: {"adjusted_apart": outcomes_adjusted_apart(scope.settings)},
    ),
)
