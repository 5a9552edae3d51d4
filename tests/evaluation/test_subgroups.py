"""Scores and verdicts within subgroups of patients, and within families of outcomes."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from helpers.hospitals import plan
from repbench.evaluation.resampling import Resampler
from repbench.evaluation.scores import outcome_scores
from repbench.evaluation.subgroups import Group, GroupScorer, check_recommendation, subgroups
from repbench.evaluation.verdicts import family_comparisons, with_verdicts

PATIENTS, SEEDS = 3000, range(4)
IDS = np.arange(PATIENTS)
SAMPLES = pl.DataFrame({"subject_id": IDS, "admission_id": IDS, "sample_id": IDS}).with_columns(
    sex=np.where(IDS % 2, "F", "M"),
    age=pl.Series([None, 17.9, 18, 44.9, 45, 79.9, 80, 30] * (PATIENTS // 8), dtype=pl.Float32),
    race=np.select([IDS < 4, IDS < 9, IDS < 30], ["CANARY", "OTHER CANARY", "ASIAN"], "WHITE"),
    insurance=pl.lit("UNK"),
)
LABELS = np.random.default_rng(0).random(PATIENTS) < 0.3
RESAMPLER = Resampler(IDS, plan().settings.statistics.model_copy(update={"resamples": 200}))


def predicted(skill, outcome="it"):
    """By seed, the predictions of an arm whose skill can differ from sample to sample."""
    rng, labelled = np.random.default_rng(1), SAMPLES.select("subject_id", "admission_id", "sample_id")
    scores = {seed: skill * LABELS + rng.normal(size=PATIENTS) for seed in SEEDS}
    columns = {"outcome": pl.lit(outcome), "label": LABELS.astype(float)}
    return {seed: labelled.with_columns(**columns, prediction=1 / (1 + np.exp(-x))) for seed, x in scores.items()}


def scored(predictions, min_count=11):
    return GroupScorer(subgroups(SAMPLES, min_count), RESAMPLER, "subject_id", min_count).score(
        predictions, {"it": "binary"}
    )


def test_groups_are_those_that_the_data_has_and_small_ones_have_no_name():
    sizes = {group: len(ids) for group, ids in subgroups(SAMPLES, 11).items()}
    bands = {"under 18": 1, "18 to 44": 3, "45 to 64": 1, "65 to 79": 1, "80 and over": 1, "not known": 1}
    assert sizes == {
        ("sex", "F"): 1500,
        ("sex", "M"): 1500,
        **{("age", band): eighths * PATIENTS // 8 for band, eighths in bands.items()},
        ("race", "ASIAN"): 21,
        ("race", "WHITE"): PATIENTS - 30,
        ("race", "smaller groups together"): 9,
    }


def test_a_groups_score_is_scikit_learns_on_its_samples():
    predictions = predicted(np.where(IDS % 2, 2, 0.5))
    rows = pl.DataFrame(scored({"a": predictions})[0], infer_schema_length=None).filter(metric="auroc", seed=2)
    for sex, is_member in {"F": IDS % 2 == 1, "M": IDS % 2 == 0}.items():
        row = rows.filter(group=sex).row(0, named=True)
        assert row["value"] == pytest.approx(
            roc_auc_score(LABELS[is_member], predictions[2]["prediction"].filter(is_member))
        )
        assert row["ci_low"] < row["value"] < row["ci_high"]
        assert (row["n"], row["cases"]) == (1500, LABELS[is_member].sum())


def test_a_small_cell_has_no_score_and_no_count_of_its_attribute_gives_it_away():
    assert 0 < LABELS[9:30].sum() < 11
    rows = pl.DataFrame(scored({"a": predicted(1)})[0], infer_schema_length=None).filter(attribute="race")
    assert rows.select("n", "cases", "case_patients").null_count().row(0) == (len(rows),) * 3
    assert rows.drop_nulls("value")["group"].unique().to_list() == ["WHITE"]
    assert set(rows.filter(group="ASIAN")["note"]) == {"the cases of fewer than 11 patients"}


def test_the_recommendation_fails_where_a_rival_is_better():
    skills = {"chosen": np.where(IDS % 2, 3, 1), "rival": np.full(PATIENTS, 2), "untrained": np.zeros(PATIENTS)}
    _, scores = scored({arm: predicted(skill) for arm, skill in skills.items()})
    rows = check_recommendation(scores, "chosen", ["rival"], ["chosen", "rival"], RESAMPLER)
    found = {Group(row["attribute"], row["group"]): row["recommendation"] for row in rows}
    assert [found[group] for group in [("sex", "F"), ("sex", "M"), ("race", "ASIAN")]] == [
        "holds",
        "fails",
        "undetermined",
    ]


def test_each_family_gets_its_own_verdict():
    family_of = {"sodium": "labs", "potassium": "labs", "death": "course"}
    skills = {"new": {"sodium": 2, "potassium": 3, "death": 0.3}, "old": dict.fromkeys(family_of, 1)}
    frames = {
        arm: [pl.concat(predicted(skill, name)[seed] for name, skill in by_outcome.items()) for seed in SEEDS]
        for arm, by_outcome in skills.items()
    }
    scores = list(outcome_scores(frames, dict.fromkeys(family_of, "binary"), RESAMPLER, "subject_id", 11))
    comparisons = family_comparisons([("new", "old")], scores, family_of, list(skills), RESAMPLER)
    labs, course = with_verdicts(comparisons, RESAMPLER.settings)
    assert [(row["outcome"], row["outcomes"], row["verdict"], row["comparisons"]) for row in (labs, course)] == [
        ("labs", 2, "better", 2),
        ("course", 1, "worse", 2),
    ]
    by_hand = [roc_auc_score(LABELS, predicted(skill)[seed]["prediction"]) for skill in (2, 3) for seed in SEEDS]
    assert labs["value"] == pytest.approx(np.mean(by_hand))
