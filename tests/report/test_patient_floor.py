"""`min_count` counts patients. The same admissions pass it if 30 patients had them, and not if one did."""

import numpy as np
import polars as pl
import pytest

from helpers.hospitals import event, hospital, site, stay
from helpers.report import printed, samples_of, table_of
from repbench.config.arms import Arm
from repbench.config.settings import Statistics
from repbench.evaluation.experiment import ArmResults, evaluate_experiment
from repbench.evaluation.multiplicity import with_adjusted_p
from repbench.evaluation.resampling import Resampler
from repbench.evaluation.scores import outcome_scores
from repbench.evaluation.tables import differences_table
from repbench.evaluation.terms import FIRST_SITE, FROZEN, REFITTED
from repbench.evaluation.verdicts import pair_comparisons, verdicts_table
from repbench.io.schemas import PROBES
from repbench.report.topics.best_arms import best_arms
from repbench.report.topics.calibration import calibration_table
from repbench.report.topics.code_maps import code_map_tables
from repbench.report.topics.cohorts import events_by_family, outcome_tables, splits_table
from repbench.report.topics.embeddings import TrainedArm, boundary_table, geometry_table
from repbench.report.topics.lengths import Lengths, length_tables
from repbench.report.topics.sweep import draw_sweep
from repbench.report.topics.value_norms import norms_table
from repbench.report.view import View
from repbench.sources.exclusions import KEPT, RowCounts
from repbench.studies.transfer.coverage import coverage, events_by_code, patients_covered
from repbench.studies.transfer.scores import transfer_rows
from repbench.tokens.reconcile import CodeMatcher

VIEW = View(data_name="ward", arms={"a": Arm()}, reference="a")

K, ODD_K, PULSE = "LAB//50971//mEq/L", "LAB//50822//mEq/L", "VITAL//220045//bpm"
# Of 90 admissions, the first 30 are the unusual ones.
IS_UNUSUAL = np.arange(90) < 30


@pytest.fixture(params=[True, False], ids=["one patient", "thirty patients"])
def is_one_patient(request):
    return request.param


@pytest.fixture
def patients(is_one_patient):
    return np.where(IS_UNUSUAL & is_one_patient, 1, np.arange(1, 91))


def rows(name, **tables):
    return printed(name, tables, VIEW).rows


def ward(folder, patients, usual, unusual, split="train"):
    """Each admission gets the usual events, and the first 30 the unusual ones too. 20 more are always in train."""

    def admission(n, patient):
        events = [*usual, *(unusual if IS_UNUSUAL[n] else ())]
        timed = (event(200 * n + hour, code, value, normal=normal) for hour, code, value, normal in events)
        return stay(n + 1, *timed, start=200 * n, end=200 * n + 100, patient=patient)

    stays = [admission(n, patient) for n, patient in enumerate(patients.tolist())]
    return hospital(folder, *stays, *map(stay, range(100, 120)), splits=dict.fromkeys(patients.tolist(), split))


def test_counts_of_outcomes_and_events_and_their_means(tmp_path, patients, is_one_patient):
    none = None, None
    data = ward(tmp_path, patients, [(30, K, 4, none)], [(31, K, 7, (3, 5)), (32, PULSE, 80, none)], "held_out")
    samples, tasks = data.samples, {"hyperkalemia": "binary", "max_heart_rate": "regression"}
    counts, summaries = outcome_tables(samples, data.labelled().labels, {"all": tasks}, tasks)
    splits = splits_table(samples, data.cohort.attrition, ["all"])
    tables = {"outcome_counts": counts, "outcome_summaries": summaries, "cohort_splits": splits}
    assert counts.select("eligible", "positive", "negative").rows() == [(90, 30, 60)]
    assert rows("outcome_counts", **tables)[0][3:] == (["masked"] * 3 if is_one_patient else ["30", "60", "33.3%"])
    assert rows("outcome_summaries", **tables)[0][2:] == (["masked"] * 3 if is_one_patient else ["30", "80", "0"])
    lab, vital = rows("cohort_events", cohort_events=events_by_family(data.shards, data.codes, samples))
    assert (lab[3:], vital[3]) == (
        (["120", "masked", "masked"], "masked") if is_one_patient else (["120", "30", "25.0%"], "30")
    )


def test_the_admissions_of_a_split_and_the_mean_of_those_outside_the_icu(patients, is_one_patient):
    samples = samples_of(patients, icu=~IS_UNUSUAL)
    labels = samples.drop("icu").with_columns(outcome=pl.lit("it"), value=pl.lit(2.0))

    def tables(split):
        cohort = samples.with_columns(split=split)
        counts, summaries = outcome_tables(cohort, labels, {"all": ["it"], "icu": ["it"]}, {"it": "regression"})
        splits = splits_table(cohort, pl.DataFrame({"admissions": [200], "patients": [200]}), ["all", "icu"])
        return {"outcome_counts": counts, "outcome_summaries": summaries, "cohort_splits": splits}

    means = [row[3] for row in rows("outcome_summaries", **tables(pl.lit("held_out")))]
    assert means == ["2", "masked" if is_one_patient else "2"]
    splits = rows("cohort_splits", **tables(pl.Series(np.where(IS_UNUSUAL, "tuning", "train"))))
    assert ["All admissions", "tuning", *(["masked", "<11"] if is_one_patient else ["30", "30"])] in splits


def test_lengths(patients, is_one_patient):
    lengths = {"a": {"full": Lengths(np.where(IS_UNUSUAL, 900, 20), patients)}}
    bars, summary = length_tables(lengths, {"a": "fused"}, 256, 11)
    assert bars["admissions"].to_list() == ([90] if is_one_patient else [60, 30])
    assert rows("lengths_fusion_summary", lengths_fusion_summary=summary)[0][-1] == (
        "masked" if is_one_patient else "33.3%"
    )
    _, alone = length_tables({"a": {"full": Lengths(np.full(30, 900), patients[:30])}}, {"a": "fused"}, 256, 11)
    assert (
        rows("lengths_fusion_summary", lengths_fusion_summary=alone)[0][3:5]
        == ["masked" if is_one_patient else "900"] * 2
    )


def test_bands_of_norms(patients, is_one_patient):
    table = norms_table({"a": (np.where(IS_UNUSUAL, 4.0, 0), {0: np.where(IS_UNUSUAL, 8.0, 2)}, patients)}, 11)
    expected = [(90, 4, None)] if is_one_patient else [(60, 2, 0.25), (30, 8, 0.25)]
    assert table.select("positions", "mean", "near_zero_ratio").rows() == expected


def predictions(patients):
    columns = {"subject_id": patients, "admission_id": range(90), "outcome": "it", "label": np.float64(IS_UNUSUAL)}
    return pl.DataFrame(columns | {"prediction": np.random.default_rng(0).random(90)})


def resampler(patients):
    return Resampler(patients, Statistics(resamples=50, seed=1, confidence=0.95))


def has_open_marker(figure):
    return any(len(line.get_xdata()) and line.get_markerfacecolor() == "white" for line in figure.axes[0].lines)


def test_calibration(patients, is_one_patient):
    table = calibration_table({"a": {1: predictions(patients)}}, {"it": "binary"}, 11)
    assert table["admissions"].sum() == (0 if is_one_patient else 90)


def test_scores_are_flagged(patients, is_one_patient):
    probes = pl.DataFrame([("it", 9, 9, 90, 1.0, 0.5, None)], schema=PROBES, orient="row")
    arms = {"a": ArmResults(predictions(patients), probes)}
    metrics, tests = evaluate_experiment("e", 1, arms, "a", {"it": "binary"}, resampler(patients), "subject_id")
    assert metrics.select("cases", "case_patients").row(0) == (30, 1 if is_one_patient else 30)
    verdicts = table_of("verdicts", [])
    tests, name = with_adjusted_p(tests), "it \N{DAGGER}" if is_one_patient else "it"
    assert rows("differences", differences=differences_table(metrics, tests, verdicts))[0][0] == name
    assert rows("best_binary", best_binary=best_arms(metrics, verdicts, "auroc"))[0][0] == name
    assert has_open_marker(draw_sweep(metrics, VIEW)) == is_one_patient


def test_scores_at_a_second_site_are_left_out(patients, is_one_patient):
    tasks, bootstrap = {"it": "binary"}, resampler(patients)
    scores = {
        name: list(outcome_scores({name: [predictions(patients)]}, tasks, bootstrap, "subject_id", 11))
        for name in (FIRST_SITE, FROZEN, REFITTED)
    }
    table = table_of("transfer", [{"arm": "a", **row} for row in transfer_rows(FROZEN, scores, tasks, bootstrap)])
    assert len(rows("transfer", transfer=table)) == table["value"].count() == (0 if is_one_patient else 2)


def test_an_outcome_gets_no_verdict_and_stays_out_of_the_overall_score(patients, is_one_patient):
    tasks, bootstrap = {"it": "binary"}, resampler(patients)
    scores = list(
        outcome_scores({arm: [predictions(patients)] * 3 for arm in "ab"}, tasks, bootstrap, "subject_id", 11)
    )
    table = verdicts_table("e", pair_comparisons(["ab"], scores, tasks, "ab", bootstrap), bootstrap.settings)
    assert (
        table.select("outcomes", "verdict").rows()
        == [(None, "undetermined") if is_one_patient else (1, "equivalent")] * 2
    )


def test_coverage_at_a_second_site(tmp_path, patients, is_one_patient):
    usual = [(hour, K, 4, (None, None)) for hour in range(1, 11)]
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
    tokenizer = ward(tmp_path / "first", patients, usual, []).fit()
    second = ward(tmp_path / "second", patients, usual, [(hour, PULSE, *rest) for hour, _, *rest in usual])
    matches, admissions = (
        CodeMatcher(tokenizer, site().concepts, site().concepts, {}).matches(second.codes),
        second.cohort.admissions,
    )
    counts = coverage(matches, tokenizer.spec, [events_by_code(second.shards[0], admissions)])
    counts |= patients_covered(matches, tokenizer.spec, second.shards[0], admissions)
    table = table_of("transfer_coverage", [{"arm": "a", "code_map": "native", **counts}])
    assert rows("transfer_coverage", transfer_coverage=table)[0][3:5] == [
        "1,200",
        "masked" if is_one_patient else "75%",
    ]


def test_counts_of_notes(patients, is_one_patient):
    tally, notes = RowCounts(), pl.DataFrame({"subject_id": patients, "is_late": IS_UNUSUAL})
    tally.add_rows("notes", KEPT, tally.exclude(notes, "notes", {"left out: late": pl.col("is_late")}))
    tally.add("notes", "of patients unknown", 50)
    printed = rows("notes_with_events_counts", notes_with_events_counts=tally.table_with_patients())
    assert [row[-1] for row in printed] == ["masked" if is_one_patient else "30", "60", "masked"]


@pytest.mark.parametrize("min_code_patients", [1, 11])
def test_no_table_names_a_rare_code(tmp_path, patients, is_one_patient, min_code_patients):
    data = ward(tmp_path, patients, [(1, K, 4, (3, 5))], [(1, ODD_K, 5, (3, 5)), (1, PULSE, 80, (None, None))])
    counts, items = data.counts(), {"lab": {"50971": "potassium", "50822": "potassium"}, "vital": {"220045": "pulse"}}
    mapped = data.fit(items=items, code_map="mapped", min_patients=min_code_patients)
    inventory, covered = code_map_tables({"mapped": (mapped, counts.codes)}, 11)
    assert inventory["items"].to_list() == (["50971"] if is_one_patient else ["50822, 50971", "220045"])
    lab, vital = rows("code_map_coverage", code_map_coverage=covered)
    assert (lab[5:], vital[5]) == (["120", "120", "100%"], "masked" if is_one_patient else "30")

    for analyse, fused in ((geometry_table, True), (boundary_table, False)):
        tokenizer = data.fit(fused=fused, min_patients=min_code_patients)
        embeddings = np.random.default_rng(0).random((tokenizer.vocabulary.layout.vocab_size, 4))
        table = analyse({"a": TrainedArm(tokenizer, counts, embeddings)}, site().concepts, 11)
        assert set(table["code"]) == ({K} if is_one_patient else {K, ODD_K, PULSE})
