"""The scores of the models of notes, against scikit-learn, and their tables and figure."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as reference

from repbench.config.notes import NotesArm
from repbench.config.settings import Statistics
from repbench.evaluation.experiment import ArmResults
from repbench.evaluation.multiplicity import with_adjusted_p
from repbench.evaluation.note_scores import score_task
from repbench.evaluation.tables import NOTE_VERDICTS
from repbench.io.frames import write_table
from repbench.io.schemas import PROBES
from repbench.notes.predictions import NOT_TUNED, THRESHOLDS, best_threshold, read_thresholds, tune_thresholds
from repbench.report.printing import latex
from repbench.report.topics.note_cohorts import LABEL_COLUMNS, print_labels
from repbench.report.topics.note_scores import draw_scores, findings, print_scores, scores_table
from repbench.report.view import NotesView

STATISTICS = Statistics(resamples=200, seed=1, confidence=0.95)
OUTCOMES = ["a", "$b_1$", "c"]


def thresholds_at(values):
    rows = [(name, value, None, None) for name, value in zip(OUTCOMES, values, strict=False)]
    return pl.DataFrame(rows, THRESHOLDS, orient="row")


def scored(labels, thresholds=None, family=(), **predictions):
    """Each argument has a row for each patient and a column for each outcome. The first arm is the reference."""
    ids, names = np.arange(len(labels)), OUTCOMES[: labels.shape[1]]
    keys = pl.DataFrame({"subject_id": ids.repeat(len(names)), "outcome": names * len(ids), "label": labels.ravel()})
    keys = keys.with_columns(admission_id="subject_id", label=pl.col("label").cast(float), split=pl.lit("held_out"))
    probes = pl.DataFrame([(name, 9, 9, len(ids), None, None, None) for name in names], PROBES, orient="row")
    arms = {arm: ArmResults(keys.with_columns(prediction=own.ravel()), probes) for arm, own in predictions.items()}
    tables = dict.fromkeys(arms, thresholds_at([0.5] * len(names))) | (thresholds or {})
    return score_task("models", 42, arms, tables, next(iter(arms)), keys, STATISTICS, 11, *family)


def noisy(labels, rng, signal=0.25):
    """Rounded, so that there are ties, and some on the threshold."""
    return np.clip(0.4 + signal * labels + rng.normal(0, 0.2, labels.shape), 0, 1).round(1)


def by_scikit_learn(labels, predictions, average, thresholds=0.5):
    decided = reference.precision_recall_fscore_support(labels, predictions >= thresholds, average=average)[:3]
    ranked = (
        score(labels, predictions, average=average)
        for score in (reference.roc_auc_score, reference.average_precision_score)
    )
    return np.array([*ranked, *decided])


def test_each_outcome_and_the_macro_average_equal_scikit_learns():
    rng = np.random.default_rng(0)
    labels = rng.random((120, 3)) < [0.2, 0.4, 0.6]
    htn, han = noisy(labels, rng), noisy(labels, rng, signal=0)
    metrics, comparisons = scored(labels, htn=htn, han=han)
    own = metrics.filter(arm="htn")
    assert own["metric"].head(5).to_list() == ["auroc", "auprc", "precision", "recall", "f1"]
    np.testing.assert_allclose(own["value"][5:], by_scikit_learn(labels, htn, None).T.ravel())
    np.testing.assert_allclose(own["value"][:5], by_scikit_learn(labels, htn, "macro"))
    macro = comparisons.filter(outcome="macro")
    np.testing.assert_allclose(macro["delta"], by_scikit_learn(labels, han, "macro") - own["value"][:5].to_numpy())
    assert macro["p"].to_list() == [1 / 201] * 5

    draws = np.random.default_rng(STATISTICS.seed)
    resamples = [draws.integers(120, size=120) for _ in range(STATISTICS.resamples)]
    aurocs = [reference.roc_auc_score(labels[rows], htn[rows]) for rows in resamples]
    assert own.select("ci_low", "ci_high").row(0) == pytest.approx(np.quantile(aurocs, [0.025, 0.975]))


@pytest.mark.parametrize("seed", range(5))
def test_the_threshold_has_the_best_f1_on_scikit_learns_curve(seed):
    rng = np.random.default_rng(seed)
    labels = rng.random(80) < 0.3
    predictions = noisy(labels, rng, signal=seed / 10)
    precision, recall, _ = reference.precision_recall_curve(labels, predictions)
    threshold, f1 = best_threshold(labels, predictions)
    assert f1 == pytest.approx(np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12)))
    assert f1 == pytest.approx(reference.f1_score(labels, predictions >= threshold))


@pytest.mark.parametrize(
    ("labels", "predictions", "expected"),
    [
        ([0, 0, 1], [0.1, 0.25, 0.75], (0.5, 1)),
        ([0, 1], [0.5, np.nextafter(0.5, 1)], (np.nextafter(0.5, 1), 1)),
        ([0, 1], [0.2, 0.2], (0.2, 2 / 3)),
        ([1, 0, 0, 1], [0, 0.25, 0.5, 1], (0.75, 2 / 3)),
    ],
)
def test_the_threshold_lies_halfway_and_is_the_highest_of_equals(labels, predictions, expected):
    assert best_threshold(np.array(labels), np.array(predictions)) == expected


def test_scores_and_intervals_are_at_each_arms_own_thresholds():
    rng = np.random.default_rng(0)
    labels = rng.random((120, 3)) < [0.2, 0.4, 0.6]
    # Adding a constant to such small probabilities would make ties of them.
    arms = {"htn": noisy(labels, rng), "han": noisy(labels, rng) * 1e-20}
    thresholds = {"htn": np.array([0.7, 0.45, 0]), "han": np.array([0.3, 0.6, 0.55]) * 1e-20}
    metrics, _ = scored(labels, {arm: thresholds_at(own) for arm, own in thresholds.items()}, **arms)
    draws = np.random.default_rng(STATISTICS.seed)
    resamples = [draws.integers(120, size=120) for _ in range(STATISTICS.resamples)]
    for arm, predictions in arms.items():
        own, called = metrics.filter(arm=arm), predictions >= thresholds[arm]
        macro, each = (by_scikit_learn(labels, predictions, average, thresholds[arm]) for average in ("macro", None))
        np.testing.assert_allclose(own["value"], [*macro, *each.T.ravel()])
        f1s = [reference.f1_score(labels[rows], called[rows], average="macro") for rows in resamples]
        assert own.select("ci_low", "ci_high").row(4) == pytest.approx(np.quantile(f1s, [0.025, 0.975]))


def test_the_paired_test_swaps_decisions_whatever_the_scale_of_an_arm():
    rng = np.random.default_rng(0)
    labels = rng.random((80, 2)) < 0.4
    htn, han = noisy(labels, rng), noisy(labels, rng)
    scaled = scored(labels, {"han": thresholds_at([0.5 / 8] * 2)}, htn=htn, han=han / 8)[1]
    assert scaled.equals(scored(labels, htn=htn, han=han)[1])
    assert scaled.filter(metric="f1")["p"].min() > 0.05


def test_a_threshold_that_cannot_be_tuned_is_a_half_and_the_scores_say_so(tmp_path):
    tuning = pl.DataFrame({"outcome": ["a", "a", OUTCOMES[1]], "label": [0.0, 1, 0], "prediction": [0.0, 0.5, 0.1]})
    write_table(tune_thresholds(tuning, OUTCOMES), tmp_path / "thresholds.csv", "test")
    tuned, fixed = (read_thresholds(tmp_path / "thresholds.csv", is_tuned) for is_tuned in (True, False))
    assert tuned.drop("outcome").rows() == [(0.25, 1, None), *[(0.5, None, NOT_TUNED)] * 2]
    assert fixed.equals(thresholds_at([0.5] * 3))
    rng = np.random.default_rng(0)
    labels = rng.random((80, 3)) < 0.4
    for table in scored(labels, {"htn": tuned, "han": tuned}, htn=noisy(labels, rng), han=noisy(labels, rng)):
        noted = table.filter(arm="han").drop_nulls("note")
        assert noted["metric"].to_list() == ["precision", "recall", "f1"] * 3
        assert dict(noted.select("outcome", "note").rows()) == {
            "macro": f"{NOT_TUNED} for 2 of 3 outcomes",
            **dict.fromkeys(OUTCOMES[1:], NOT_TUNED),
        }


def test_the_macro_test_holds_its_level_when_outcomes_move_together():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(100):
        labels = rng.random((60, 1)) < 0.4
        copies = [np.tile(each, 2) for each in (labels, noisy(labels, rng), noisy(labels, rng))]
        p_values.append(scored(copies[0], htn=copies[1], han=copies[2])[1].filter(outcome="macro")["p"].to_numpy())
    assert (np.mean(np.array(p_values) <= 0.1, axis=0) <= 0.17).all()


def test_the_least_p_survives_adjustment_among_all_seeds_and_tasks():
    rng = np.random.default_rng(0)
    labels = rng.random((120, 2)) < 0.4
    tests = scored(labels, family=(6, [1, 4]), htn=noisy(labels, rng, 0.6), han=noisy(labels, rng, 0))[1]
    # Six seeds of two macro averages, and of seven outcomes.
    assert tests.filter(metric="auroc")["p"].to_list() == pytest.approx([0.05 / 12, *[0.05 / 42] * 2], rel=0.01)
    assert tests.filter(metric="auroc", outcome="a")["p"].item() * 42 < 0.05


@pytest.fixture
def awkward():
    """The last outcome has no positive, and `timid` calls none for the first."""
    rng = np.random.default_rng(0)
    labels = rng.random((80, 3)) < [0.3, 0.5, 0]
    return scored(labels, htn=noisy(labels, rng), timid=noisy(labels, rng) * [0.4, 1, 1])


def test_what_cannot_be_computed_is_empty_with_the_reason(awkward):
    rows = {(row["outcome"], row["metric"]): row for row in awkward[0].filter(arm="timid").to_dicts()}
    assert [rows["a", metric]["value"] for metric in ("precision", "recall", "f1")] == [None, 0, 0]
    assert rows["a", "precision"]["note"] == "undefined: no prediction reaches the threshold"
    assert rows["c", "f1"]["note"] == "the held_out split has one class"
    assert rows["macro", "auroc"]["value"] == pytest.approx(
        np.mean([rows[name, "auroc"]["value"] for name in OUTCOMES[:2]])
    )
    assert rows["macro", "auroc"]["note"] == "over the 2 of 3 outcomes with enough cases and a score"
    assert (rows["macro", "precision"]["value"], rows["macro", "precision"]["ci_low"]) == (None, None)
    assert rows["macro", "precision"]["note"].endswith("no prediction reaches the threshold for 1 of 2 outcomes")
    assert awkward[1]["p"].is_null().equals(awkward[1]["delta"].is_null())


@pytest.mark.parametrize("outcomes", [["macro", *OUTCOMES], ["a"], ["c"]])
def test_the_figure_and_the_table_hold_up_with_empty_scores(awkward, outcomes, tmp_path):
    metrics, comparisons = (table.with_columns(task=pl.lit("own")) for table in awkward)
    scores = scores_table(metrics, with_adjusted_p(comparisons), pl.DataFrame(schema=NOTE_VERDICTS))
    scores = scores.filter(pl.col("outcome").is_in(outcomes))
    arms = {"htn": NotesArm(), "timid": NotesArm(documents=6)}
    view = NotesView(data_name="x", title="T", reference="htn", note_arms=arms, task_titles={"own": "Own"})
    figure = draw_scores(scores, view)
    drawn = sorted(x for line in figure.axes[0].lines for x in line.get_xdata())
    assert drawn == sorted(scores.filter(outcome=outcomes[0], metric="auroc")["value"].drop_nulls())
    sheet = print_scores(scores, view)
    assert [row[1:3] for row in sheet.rows] == [["htn", "22/50/64"], ["timid", "6/50/64"]] * len(outcomes)
    assert "$b" not in latex(sheet, view, "t").replace(r"\$", "")


def test_without_an_outcome_with_enough_cases_the_findings_rank_no_model():
    rng = np.random.default_rng(0)
    labels = np.arange(40)[:, None] < [4, 10]
    tables = scored(labels, htn=noisy(labels, rng), han=noisy(labels, rng))
    metrics, comparisons = (table.with_columns(task=pl.lit("own")) for table in tables)
    scores = scores_table(metrics, with_adjusted_p(comparisons), pl.DataFrame(schema=NOTE_VERDICTS))
    assert scores.filter(metric="auroc")["value"].count() == 4
    view = NotesView(data_name="x", reference="htn", task_titles={"own": "Own"})
    assert list(findings({"scores": scores}, view)) == [
        "Own: no outcome has enough held-out cases to compare the models."
    ]


def test_small_counts_of_labels_are_masked_also_as_a_complement():
    rows = [("own", name, None, None, None, 200, count) for name, count in {"a": 3, "b": 195, "c": 50}.items()]
    view = NotesView(data_name="x", task_titles={"own": "Own"})
    sheet = print_labels(pl.DataFrame(rows, LABEL_COLUMNS, orient="row"), view)
    assert [row[4:] for row in sheet.rows] == [
        ["200", "<11", "masked"],
        ["200", "masked", "masked"],
        ["200", "50", "25.0%"],
    ]
