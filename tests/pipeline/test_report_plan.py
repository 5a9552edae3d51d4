"""Which topics a run gets, with which arms, and why it lacks the others."""

import pytest

from helpers.report import plan_of_one_experiment, report_plan
from repbench.errors import RepbenchError
from repbench.report.registry import TOPICS
from repbench.report.topics.controls import mapped_and_controls


def test_the_default_run_gets_every_analysis_with_the_papers_arms():
    default = report_plan()
    assert not default.not_made()
    assert {entry.name: list(entry.scope.arms) for entry in default.made() if entry.topic.choose_arms} == {
        "lengths_fusion": ["deciles_unfused", "deciles_fused"],
        "lengths_time": ["deciles_unfused", "discrete_none"],
        "embeddings": ["centiles_unfused", "centiles_fused"],
        "boundary_probe": ["deciles_unfused", "ventiles_unfused", "trentiles_unfused", "centiles_unfused"],
        "value_norms": ["xval_tt", "xval_affine_tt"],
        "code_maps": ["mapped", "randomized", "freqmatched"],
    }
    controls = [mapped_and_controls(default.scope(name).arms) for name in ("exp1", "exp3")]
    assert controls == [[], ["mapped", "randomized", "freqmatched"]]
    assert "results/tables/replication_scores.tex" not in default.targets()
    assert "results/tables/replication_scores.tex" in report_plan("paper.yaml").targets()


def test_what_a_run_cannot_have_is_listed_with_the_reason():
    alone = plan_of_one_experiment(["mapped"], report={"concepts": ["potassium", "lactate"]})
    figures = [entry.figure for entry in alone.made() if entry.figure]
    first, *others = (f"mine_{name}" for name in ("baselines", "sweep", "axes", "calibration", "loss", "compute"))
    assert figures == [first, "mine_ranking", "screen", *others]
    missing = dict(alone.not_made())
    analyses = ("lengths_fusion", "lengths_time", "embeddings", "boundary_probe", "value_norms")
    assert set(missing) == {
        *(alone.entry(name).title for name in analyses),
        *(alone.entry(name, "mine").title for name in ("differences", "verdicts", "families", "controls")),
        "The embedding analyses of lactate",
    }
    assert missing["The differences figure of mine"] == "it has no arm besides its reference"
    assert missing["The embedding analyses of lactate"] == "the site has no such concept"
    with pytest.raises(RepbenchError, match="this run has no xVal arm"):
        _ = alone.entry("value_norms").table_inputs


def test_only_jobs_that_read_nothing_but_aggregates_stay_local():
    experiments = ["exp1", "exp2", "exp3", "frontier"]
    planned = report_plan("paper.yaml", experiments=experiments, observation_hours=[12, 24], readouts=["finetune"])
    entries = [entry for entry in planned.made() + planned.made(for_notes=True) if entry.topic.job]
    for entry in entries:
        reads_only_aggregates = all(path.endswith((".csv", "training.json")) for path in entry.table_inputs)
        assert (entry.topic.job.size == "local") == reads_only_aggregates, entry.name
    assert {entry.name for entry in entries} == {name for name, topic in TOPICS.items() if topic.job}
