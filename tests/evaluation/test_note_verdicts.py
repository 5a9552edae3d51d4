"""The verdicts on the models of notes, and the marks that rest on them."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import t
from sklearn.metrics import roc_auc_score

from repbench.config.notes import NotesArm
from repbench.config.settings import Statistics
from repbench.evaluation.experiment import ArmResults
from repbench.evaluation.multiplicity import with_adjusted_p
from repbench.evaluation.note_scores import note_verdicts_table, score_task, task_comparisons
from repbench.io.schemas import PROBES
from repbench.notes.predictions import THRESHOLDS
from repbench.report.topics.note_scores import draw_scores, print_scores, scores_table
from repbench.report.view import NotesView

STATISTICS = Statistics(resamples=200, seed=1, confidence=0.95)
MODELS = {"htn": "htn", "han": "han", "bigbird": "bigbird", "words": "tfidf"}
# The mean of han's seeds is about htn's, but its first is far below.
SKILLS = {"htn": [1, 1.02, 0.98], "han": [0.8, 1.2, 1], "bigbird": [-1, -1, -1.02], "words": [6, 6, 6]}
PREVALENCES = {"phenotypes": {"a": 0.3, "overall": 0.5, "rare": 0.005}, "mortality": {"death": 0.4}}
PATIENTS = 600


def task_of(task, seeds=3):
    """The labels, and each arm's predictions for each seed."""
    rng, ids, prevalences = np.random.default_rng(0), np.arange(PATIENTS), PREVALENCES[task]
    labels = pl.concat(
        pl.DataFrame({"subject_id": ids, "admission_id": ids, "outcome": name, "label": 1.0 * (ids < share * PATIENTS)})
        for name, share in prevalences.items()
    )
    noise, truth = rng.normal(size=len(labels)), labels["label"].to_numpy()
    predictions = {
        arm: [labels.with_columns(prediction=1 / (1 + np.exp(-skill * truth - noise))) for skill in skills[:seeds]]
        for arm, skills in SKILLS.items()
    }
    return labels.with_columns(split=pl.lit("held_out")), predictions


def comparisons_of(task, seeds=3):
    return list(task_comparisons(task, *task_of(task, seeds), "htn", MODELS, STATISTICS, 11))


def aurocs(predictions, *outcomes):
    """For each seed, the mean over the outcomes."""
    each = [[own.filter(outcome=name).select("label", "prediction") for name in outcomes] for own in predictions]
    return np.mean([[roc_auc_score(*rows) for rows in of_seed] for of_seed in each], axis=1)


def test_verdicts_are_on_auroc_and_adjusted_over_all_tasks():
    comparisons = [*comparisons_of("phenotypes"), *comparisons_of("mortality")]
    table, predictions = note_verdicts_table("models", comparisons, STATISTICS), task_of("phenotypes")[1]
    own = table.filter(arm="bigbird")
    assert own.select("task", "outcome", "verdict", "comparisons").rows() == [
        ("phenotypes", "macro", "worse", 6),
        ("phenotypes", "a", "worse", 6),
        ("phenotypes", "overall", "worse", 6),
        ("phenotypes", "rare", "undetermined", None),
        ("mortality", "death", "worse", 6),
    ]
    first, second = (aurocs(predictions[arm], "a", "overall") for arm in ("bigbird", "htn"))
    assert own["delta"][0] == pytest.approx(first.mean() - second.mean())
    assert (own["note"][3], set(table["metric"])) == ("too few held-out cases", {"auroc"})


def test_the_macro_average_is_over_the_outcomes_of_its_verdict():
    labels, predictions = task_of("phenotypes", seeds=1)
    names = PREVALENCES["phenotypes"]
    probes = pl.DataFrame([(name, 9, 9, PATIENTS, None, None, None) for name in names], PROBES, orient="row")
    thresholds = pl.DataFrame([(name, 0.5, None, None) for name in names], THRESHOLDS, orient="row")
    arms = {arm: ArmResults(own[0], probes) for arm, own in predictions.items()}

    def macro(min_cases):
        metrics, _ = score_task(
            "models", 0, arms, dict.fromkeys(arms, thresholds), "htn", labels, STATISTICS, min_cases
        )
        return metrics.filter(arm="han", outcome="macro", metric="auroc").select("value", "note").row(0)

    expected = pytest.approx(aurocs(predictions["han"], "a", "overall")[0])
    assert macro(11) == (expected, "over the 2 of 3 outcomes with enough cases and a score")
    assert comparisons_of("phenotypes", seeds=1)[0].row["value"] == expected
    over_all, note = macro(0)
    assert over_all == pytest.approx(aurocs(predictions["han"], *names)[0])
    assert note.startswith("rests on only 3 cases for one outcome; the interval leaves out")
    assert macro(301) == (None, "no outcome has enough held-out cases and a score")


def test_tfidf_stays_out_of_the_pooled_variance():
    predictions = task_of("mortality")[1]
    variances = [aurocs(predictions[arm], "death").var(ddof=1) for arm in ("htn", "han", "bigbird")]
    difference = comparisons_of("mortality")[-1].difference
    assert (difference.variances.pooled, difference.variances.pooled_arms) == (pytest.approx(np.mean(variances)), 3)
    assert difference.half_width(0.05) >= t.isf(0.025, 4) * np.sqrt(2 * np.mean(variances) / 3)


def shown(seeds):
    """The table of scores, as printed and as drawn."""
    labels, predictions = task_of("mortality", seeds)
    probes = pl.DataFrame([("death", 9, 9, PATIENTS, None, None, None)], PROBES, orient="row")
    thresholds = dict.fromkeys(SKILLS, pl.DataFrame([("death", 0.5, None, None)], THRESHOLDS, orient="row"))
    tables = []
    for seed in range(seeds):
        arms = {arm: ArmResults(own[seed], probes) for arm, own in predictions.items()}
        tables.append(score_task("models", seed, arms, thresholds, "htn", labels, STATISTICS, 11))
    metrics, tests = (pl.concat(own).with_columns(task=pl.lit("mortality")) for own in zip(*tables, strict=True))
    verdicts = note_verdicts_table("models", comparisons_of("mortality", seeds), STATISTICS)
    scores = scores_table(metrics, with_adjusted_p(tests), verdicts)
    # Every trained model of the first seed differs from the reference's, which must earn no arm a mark.
    assert scores.filter(seed=0, metric="auroc")["p_adjusted"].max() < 0.05
    arms = {arm: NotesArm(model=model) for arm, model in MODELS.items()}
    view = NotesView(data_name="x", title="T", reference="htn", note_arms=arms, task_titles={"mortality": "Death"})
    return print_scores(scores, view), draw_scores(scores, view)


def marks(figure):
    return [(axes.get_xlabel(), own.get_position()[1], own.get_text()) for axes in figure.axes for own in axes.texts]


def test_marks_come_from_the_verdicts_alone():
    sheet, figure = shown(seeds=3)
    assert sheet.headings[-1] == "Verdict"
    expected = {"htn": "", "han": "undetermined", "bigbird": "worse", "words": "better"}
    assert {(row[1], row[-1]) for row in sheet.rows} == set(expected.items())
    assert "*" not in str(sheet.rows)
    assert marks(figure) == [("AUROC", 2, "<"), ("AUROC", 3, ">")]


def test_with_one_seed_nothing_is_marked_and_the_captions_say_why():
    sheet, figure = shown(seeds=1)
    assert (sheet.headings[-1], marks(figure)) == ("F1", [])
    assert "*" not in str(sheet.rows)
    drawn = " ".join(" ".join(own.get_text() for own in figure.findobj(lambda own: hasattr(own, "get_text"))).split())
    for caption in (sheet.caption, drawn):
        assert "There is no verdict: one seed" in caption
