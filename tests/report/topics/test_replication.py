"""The authors' released results, through our tables, against what their paper prints."""

import numpy as np
import polars as pl
import pytest

from helpers.hospitals import CONFIG, plan
from helpers.published import published_comparisons, published_metrics
from helpers.report import report_plan, table_of
from repbench.config.yaml_files import read_yaml
from repbench.evaluation.multiplicity import with_adjusted_p
from repbench.evaluation.resampling import Estimate, Resampler
from repbench.evaluation.scores import OutcomeScores
from repbench.evaluation.tables import IS_HEADLINE, differences_table
from repbench.report.topics.axes import axis_means
from repbench.report.topics.best_arms import best_arms
from repbench.report.topics.metrics import outcomes_adjusted_apart
from repbench.report.topics.replication import PaperResults, replication_tables

PAPER = report_plan("paper.yaml")

PRINTED = PaperResults(**read_yaml(CONFIG / "paper_results.yaml"))


def published_axes(real_data, experiment):
    """The release has no resamples, so only the means are of use."""
    rows = published_metrics(real_data).filter(IS_HEADLINE, experiment=experiment)
    scores = []
    for (outcome, metric), scored in rows.group_by("outcome", "metric"):
        by_arm = {arm: Estimate(value, np.full(20, value)) for arm, value in scored.select("arm", "value").rows()}
        by_seed = {arm: np.array([each.value]) for arm, each in by_arm.items()}
        scores.append(OutcomeScores(metric, False, by_arm, outcome, by_seed, 100))
    view = PAPER.scope(experiment).view
    resampler = Resampler(np.arange(2), PAPER.plan.settings.statistics)
    return axis_means(scores, view.arms, view.reference, resampler, True, ["binary", "regression"])


def test_the_best_arms_are_those_of_tables_1_and_2(real_data):
    of_one_seed = published_comparisons(real_data).filter(IS_HEADLINE).with_columns(verdict=pl.lit("undetermined"))
    tables = published_metrics(real_data), of_one_seed
    best = pl.concat(best_arms(*tables, metric) for metric in ("auroc", "spearman"))
    ours = best.select("experiment", "outcome", "arm", pl.col("value", "ci_low", "ci_high").round(3)).rows()
    printed = [(experiment, *row) for experiment, rows in PRINTED.scores.items() for row in rows[:29]]
    assert len(ours) == 87
    assert sorted(ours) == sorted(printed)
    assert best.filter(outcome="mortality").sort("experiment")["against_reference"].to_list() == [
        "undetermined",
        "is the reference",
        "undetermined",
    ]


@pytest.mark.parametrize(
    ("experiment", "axis", "printed"),
    [
        ("exp2", "time", {"order only": (0.7822, 0.4210), "RoPE": (0.7794, 0.4161), "time tokens": (0.7786, 0.4143)}),
        ("exp2", "encoder", {"discrete": (0.8157, 0.4790), "soft": (0.8116, 0.4658), "xval": (0.7517, 0.3867)}),
        ("exp2", "encoder", {"xval_affine": (0.7411, 0.3372)}),
        ("exp3", "code_map", {"native": (0.7751, 0.3855), "mapped": (0.7730, 0.3812)}),
        ("exp3", "code_map", {"freqmatched": (0.7728, 0.3864), "randomized": (0.7688, 0.3710)}),
    ],
)
def test_the_axis_means_are_those_of_section_4(real_data, experiment, axis, printed):
    table = published_axes(real_data, experiment).filter(axis=axis)
    assert {level: tuple(table.filter(level=level)["value"].round(4)) for level in printed} == printed


def test_fusion_raises_the_mean_spearman_of_deciles_as_the_abstract_says(real_data):
    means = dict(published_axes(real_data, "exp1").filter(metric="spearman").select("level", "value").rows())
    assert (round(means["deciles_unfused"], 3), round(means["deciles_fused"], 3)) == (0.414, 0.494)


def test_the_release_ranks_the_granularities_otherwise_than_section_4_1(real_data):
    means = published_axes(real_data, "exp1").filter(axis="bins", metric="auroc").sort("value")
    assert means.select("level", pl.col("value").round(3))[[0, -1]].rows() == [("10 bins", 0.806), ("30 bins", 0.816)]


def test_the_papers_config_adjusts_as_the_authors_did_and_the_default_does_not(real_data):
    theirs = published_comparisons(real_data)
    for run, agrees in ((PAPER.plan, True), (plan(), False)):
        ours = with_adjusted_p(theirs, outcomes_adjusted_apart(run.settings))
        assert np.allclose(ours["p_adjusted"], theirs["p_adjusted"], rtol=1e-9) == agrees


def test_no_two_models_of_experiment_3_differ_in_auroc(real_data):
    tables = (table(real_data).filter(experiment="exp3") for table in (published_metrics, published_comparisons))
    p = differences_table(*tables, table_of("verdicts", [])).filter(metric="auroc")["p_adjusted"]
    assert (p.count(), p.min() > 0.05) == (48, True)


def test_the_printed_counts_are_the_released_ones(real_data):
    metrics = published_metrics(real_data).filter(metric="auroc")
    for cohort, arm in (("all", "deciles_unfused"), ("icu", "meds")):
        eligible = {outcome: n for outcome, (_, n) in PRINTED.counts[cohort].items()}
        assert eligible == dict(metrics.filter(arm=arm).select("outcome", "n").rows())


def test_the_printed_models_follow_from_their_vocabularies():
    assert list(PRINTED.models) == PAPER.plan.arms
    extra = {"soft": 10_240, "xval": 1_025}
    plain = {arm: sizes for arm, sizes in PRINTED.models.items() if "affine" not in arm}
    assert {"deciles_unfused", "soft_rope", "xval_tt"} <= set(plain)
    for arm, (vocabulary, parameters) in plain.items():
        assert parameters == 67_126_272 + 1024 * vocabulary + extra.get(arm.split("_")[0], 0)


def test_only_scores_outside_the_papers_interval_are_marked():
    key = {"experiment": "exp1", "arm": "deciles_fused", "outcome": "mortality", "metric": "auroc"}
    values = [0.9, 0.9078, 0.922, 0.93, None]
    tables = {
        "metrics": table_of("metrics", [{**key, "seed": seed, "value": x} for seed, x in enumerate(values)]),
        "models": table_of("models", [{"arm": "meds", "vocab_size": 7}, {"arm": "mine", "vocab_size": 8}]),
        "outcome_counts": table_of(
            "outcome_counts", [{"cohort": "icu", "outcome": "crrt", "eligible": 8, "positive": 2}]
        ),
    }
    found = replication_tables(tables, PRINTED)
    assert found["replication_scores"]["position"].to_list() == ["below", "inside", "inside", "above", None]
    assert found["replication_scores"]["ours"].to_list() == values
    assert found["replication_models"].select("vocab_size", "paper_vocab_size").rows() == [(7, 13394)]
    assert found["replication_prevalence"].select("ours", "paper").rows() == [(0.25, 45 / 2424)]
