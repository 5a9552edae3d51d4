"""The scores of the models of notes, against scikit-learn, and their tables and figure."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as reference

from repbench.analysis.note_tables import SCHEMAS, scores_table
from repbench.config.notes import NotesArm
from repbench.config.settings import Statistics
from repbench.evaluation.experiment import ArmResults
from repbench.evaluation.multiplicity import with_adjusted_p
from repbench.evaluation.schemas import PROBES
from repbench.notes.scoring import score_task
from repbench.report.note_figure import note_figure
from repbench.report.note_sheets import labels_sheet, scores_sheet
from repbench.report.note_view import NotesView
from repbench.report.sheet import latex

STATISTICS = Statistics(resamples=200, seed=1, confidence=0.95)
OUTCOMES = ["a", "$b_1$", "c"]


def scored(labels, **predictions):
    """Each argument has a row for each patient and a column for each outcome. The first arm is the reference."""
    ids, names = np.arange(len(labels)), OUTCOMES[: labels.shape[1]]
    keys = pl.DataFrame({"subject_id": ids.repeat(len(names)), "outcome": names * len(ids), "label": labels.ravel()})
    keys = keys.with_columns(admission_id="subject_id", label=pl.col("label").cast(float), split=pl.lit("held_out"))
    probes = pl.DataFrame([(name, 9, 9, len(ids), None, None, None) for name in names], PROBES, orient="row")
    arms = {arm: ArmResults(keys.with_columns(prediction=own.ravel()), probes) for arm, own in predictions.items()}
    return score_task("models", 42, arms, next(iter(arms)), keys, STATISTICS)


def noisy(labels, rng, signal=0.25):
    """Rounded, so that there are ties, and some on the threshold."""
    return np.clip(0.4 + signal * labels + rng.normal(0, 0.2, labels.shape), 0, 1).round(1)


def by_scikit_learn(labels, predictions, average):
    decided = reference.precision_recall_fscore_support(labels, predictions >= 0.5, average=average)[:3]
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


def test_the_macro_test_holds_its_level_when_outcomes_move_together():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(100):
        labels = rng.random((60, 1)) < 0.4
        copies = [np.tile(each, 2) for each in (labels, noisy(labels, rng), noisy(labels, rng))]
        p_values.append(scored(copies[0], htn=copies[1], han=copies[2])[1].filter(outcome="macro")["p"].to_numpy())
    assert (np.mean(np.array(p_values) <= 0.1, axis=0) <= 0.17).all()


@pytest.fixture
def awkward():
    """The last outcome has no positive, and `timid` calls none for the first."""
    rng = np.random.default_rng(0)
    labels = rng.random((80, 3)) < [0.3, 0.5, 0]
    return scored(labels, htn=noisy(labels, rng), timid=noisy(labels, rng) * [0.4, 1, 1])


def test_what_cannot_be_computed_is_empty_with_the_reason(awkward):
    rows = {(row["outcome"], row["metric"]): row for row in awkward[0].filter(arm="timid").to_dicts()}
    assert [rows["a", metric]["value"] for metric in ("precision", "recall", "f1")] == [None, 0, 0]
    assert rows["a", "precision"]["note"] == "undefined: no prediction reaches 0.5"
    assert rows["c", "f1"]["note"] == "the held_out split has one class"
    assert rows["macro", "auroc"]["value"] == pytest.approx(
        np.mean([rows[name, "auroc"]["value"] for name in OUTCOMES[:2]])
    )
    assert rows["macro", "auroc"]["note"] == "over the 2 of 3 outcomes that can be scored"
    assert (rows["macro", "precision"]["value"], rows["macro", "precision"]["ci_low"]) == (None, None)
    assert rows["macro", "precision"]["note"].endswith("no prediction reaches 0.5 for 1 of 2 outcomes")
    assert awkward[1]["p"].is_null().equals(awkward[1]["delta"].is_null())


@pytest.mark.parametrize("outcomes", [["macro", *OUTCOMES], ["a"], ["c"]])
def test_the_figure_and_the_table_hold_up_with_empty_scores(awkward, outcomes, tmp_path):
    metrics, comparisons = (table.with_columns(task=pl.lit("own")) for table in awkward)
    scores = scores_table(metrics, with_adjusted_p(comparisons)).filter(pl.col("outcome").is_in(outcomes))
    arms = {"htn": NotesArm(), "timid": NotesArm(documents=6)}
    view = NotesView(data_name="x", title="T", reference="htn", note_arms=arms, task_titles={"own": "Own"})
    figure = note_figure(scores, view)
    drawn = sorted(x for line in figure.axes[0].lines for x in line.get_xdata())
    assert drawn == sorted(scores.filter(outcome=outcomes[0], metric="auroc")["value"].drop_nulls())
    sheet = scores_sheet(scores, view)
    assert [row[1:3] for row in sheet.rows] == [["htn", "22/50/64"], ["timid", "6/50/64"]] * len(outcomes)
    assert "$b" not in latex(sheet, view, "t").replace(r"\$", "")


def test_small_counts_of_labels_are_masked_also_as_a_complement():
    rows = [("own", name, None, None, None, 200, count) for name, count in {"a": 3, "b": 195, "c": 50}.items()]
    view = NotesView(data_name="x", task_titles={"own": "Own"})
    sheet = labels_sheet(pl.DataFrame(rows, SCHEMAS["labels"], orient="row"), view)
    assert [row[4:] for row in sheet.rows] == [
        ["200", "<11", "masked"],
        ["200", "masked", "masked"],
        ["200", "50", "25.0%"],
    ]
