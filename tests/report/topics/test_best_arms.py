"""The highest-scoring arm of each outcome."""

from helpers.report import table_of
from repbench.report.topics.best_arms import best_arms


def test_the_best_arm_goes_by_its_mean_and_has_its_verdict():
    def rows(outcome, arm, column, values, **more):
        key = {"experiment": "e", "outcome": outcome, "arm": arm, "metric": "auroc", "reference": "a", **more}
        return [{**key, "seed": seed, column: value} for seed, value in enumerate(values)]

    values = {"x": ([0.9, 0.5], [0.8, 0.7]), "y": ([0.6, 0.6], [0.6, 0.6]), "z": ([None, None], [None, None])}
    metrics = [
        r
        for name, pair in values.items()
        for arm, by_seed in zip("ab", pair, strict=True)
        for r in rows(name, arm, "value", by_seed)
    ]
    for verdict in ("undetermined", "better"):
        tests = table_of("verdicts", rows("x", "b", "verdict", [verdict]))
        best = best_arms(table_of("metrics", metrics), tests, "auroc")
        assert best.select("arm", "tied", "value", "against_reference").rows() == [
            ("b", 1, 0.75, verdict),
            ("a", 2, 0.6, "is the reference"),
            (None, 0, None, None),
        ]
