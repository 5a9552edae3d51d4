"""The tables behind the report, against hand-worked cases, scikit-learn and stock transformers."""

import numpy as np
import polars as pl
import pytest
import torch
from scipy.stats import t
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.preprocessing import scale
from transformers import LlamaForCausalLM

from helpers.hospitals import event, hospital, plan, site, stay
from repbench.config.arms import Arm
from repbench.config.settings import Statistics
from repbench.evaluation.resampling import Estimate, Resampler, drawn
from repbench.evaluation.scores import OutcomeScores, outcome_scores
from repbench.evaluation.verdicts import pair_comparisons, verdicts_table
from repbench.model.checkpoint import save_checkpoint
from repbench.model.network import EventModel
from repbench.model.settings import Architecture
from repbench.model.value_norms import norms_at_values
from repbench.pipeline.report_plan import Contents
from repbench.report.contrasts import contrasts
from repbench.report.table_files import table_of
from repbench.report.topics import controls
from repbench.report.topics.axes import axis_means
from repbench.report.topics.code_maps import code_map_tables
from repbench.report.topics.cohorts import events_by_family, outcome_tables, splits_table
from repbench.report.topics.curves import calibration_table, loss_table
from repbench.report.topics.definitions import definitions_table
from repbench.report.topics.differences import best_arms
from repbench.report.topics.embeddings import Learned, boundary_table, geometry_table, leave_one_out_accuracy
from repbench.report.topics.lengths import length_tables, untruncated_lengths
from repbench.report.topics.value_norms import norms_table

K = "LAB//50971//mEq/L"
PAIR = {"plain": Arm(), "fused": Arm(fused=True)}


def predicted(**outcomes):
    """Each outcome's labels and predictions, for one admission per patient."""
    return pl.concat(
        pl.DataFrame({"outcome": name, "label": np.float64(labels), "prediction": np.float64(scores)})
        .with_row_index("subject_id")
        .with_columns(admission_id="subject_id")
        for name, (labels, scores) in outcomes.items()
    )


def resampler(count, resamples=200):
    return Resampler(np.arange(count), Statistics(resamples=resamples, seed=1, confidence=0.95))


def means(predictions, include_few_cases=False, seeds=1):
    frame = predictions["plain"]
    tasks, own = dict.fromkeys(frame["outcome"], "binary"), resampler(frame["subject_id"].n_unique())
    scores = list(
        outcome_scores({arm: [each] * seeds for arm, each in predictions.items()}, tasks, own, "subject_id", 11)
    )
    return axis_means(scores, PAIR, "plain", own, include_few_cases).filter(axis="fused", metric="auroc")


def test_each_axis_compares_arms_that_are_alike_on_the_others():
    found = {each.axis: each.levels for each in contrasts(Contents(plan()).arms_of("exp1"))}
    assert found["bins"]["20 bins"] == ["ventiles_unfused", "ventiles_fused"]
    assert found["anchoring"]["population"] == [f"{n}tiles_{f}" for n in ("ven", "tren") for f in ("unfused", "fused")]
    assert {axis: list(map(len, levels.values())) for axis, levels in found.items()} == {
        "bins": [2, 2, 2, 2],
        "anchoring": [4, 4],
        "fused": [6, 6],
    }
    assert not list(contrasts({"a": Arm(), "b": Arm(bins=20, fused=True)}))
    assert not any(
        each.left_out for name in ("exp1", "exp2", "exp3") for each in contrasts(Contents(plan()).arms_of(name))
    )
    anchored = {"a": Arm(bins=20), "b": Arm(bins=20, anchoring=(5, 10, 5)), "c": Arm(bins=20, anchoring=(8, 4, 8))}
    assert [each.left_out for each in contrasts(anchored)] == [["c"]]
    published = {each.axis: each.also_differs for each in contrasts(Contents(plan("paper.yaml")).arms_of("exp2"))}
    assert published == {"encoder": ["model"], "time": []}


def test_the_interval_of_a_mean_is_that_of_a_bootstrap_by_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.random((3, 80)) < 0.4
    scores = {arm: labels * gain + rng.normal(size=labels.shape) for arm, gain in (("plain", 0.3), ("fused", 1.5))}
    table = means({arm: predicted(**{f"o{i}": (labels[i], own[i]) for i in range(3)}) for arm, own in scores.items()})
    plain, fused = (
        np.array(
            [roc_auc_score(labels.T, own.T, sample_weight=weights) for weights in drawn(80, resampler(80).settings)[0]]
        )
        for own in scores.values()
    )
    row = table.row(1, named=True)
    assert [row["value"], row["ci_low"], row["ci_high"]] == pytest.approx(
        [fused[0], *np.percentile(fused[1:], [2.5, 97.5])]
    )
    assert [row["delta_low"], row["delta_high"]] == pytest.approx(np.percentile((fused - plain)[1:], [2.5, 97.5]))
    assert (row["delta_low"] > 0, row["p"], row["verdict"]) == (True, None, "undetermined")


def test_two_copies_of_an_arm_are_called_different_no_more_often_than_the_level():
    rng, labels, p_values = np.random.default_rng(0), np.arange(30) < 12, []
    for _ in range(100):
        # An arm errs alike on both outcomes, which a test that resampled each outcome apart would overrate.
        scores = {arm: labels + rng.normal(size=30) for arm in PAIR}
        p_values.append(
            means({arm: predicted(x=(labels, own), y=(labels, own)) for arm, own in scores.items()}, seeds=2)["p"][1]
        )
    assert 0.1 <= np.mean(np.array(p_values) < 0.2) <= 0.3


def test_a_level_is_judged_as_one_arm_against_the_variance_pooled_over_all():
    arms = {f"{bins}{fused}": Arm(bins=bins, fused=fused) for bins in (10, 20) for fused in (False, True)}
    by_seed = {name: 0.7 + 0.1 * arm.fused + np.array([-0.01, 0, 0.01]) for name, arm in arms.items()}
    by_arm = {name: Estimate(own.mean(), np.full(20, own.mean())) for name, own in by_seed.items()}
    scores = [OutcomeScores("auroc", False, by_arm, "it", by_seed, 100)]
    table = axis_means(scores, arms, "10False", resampler(2), False, ["binary"]).drop_nulls("delta")
    found = table.filter(pl.col("axis") != "arm")
    assert dict(found.select("level", "verdict").rows()) == {"20 bins": "undetermined", "fused": "better"}
    reach = t.isf(0.025 / 2, 6) * 0.01 * (2 / 3) ** 0.5
    assert found.filter(level="fused").select("verdict_low", "ci_low").row(0) == pytest.approx((0.1 - reach, 0.8))


def test_a_thin_outcome_enters_a_mean_only_on_request_and_never_drops_out_of_a_resample():
    common, rare = np.arange(40) < 20, np.arange(40) < 1
    frame = predicted(right=(common, common), wrong=(rare, ~rare), one_class=(rare & False, common))
    shown = "outcomes", "thin_outcomes", "value", "ci_low", "ci_high"
    assert means(dict.fromkeys(PAIR, frame)).select(shown).row(0) == (1, 0, 1, 1, 1)
    include_few_cases = means(dict.fromkeys(PAIR, frame), include_few_cases=True)
    assert include_few_cases.select(shown).row(0) == (2, 1, 0.5, 0.5, 0.5)
    assert include_few_cases["delta"][1] == 0


def test_the_best_arm_goes_by_its_mean_and_has_its_verdict():
    def rows(outcome, arm, column, values, **more):
        key = {"experiment": "e", "outcome": outcome, "arm": arm, "metric": "auroc", "reference": "a", **more}
        return [{**key, "seed": seed, column: value} for seed, value in enumerate(values)]

    values = {"x": ([0.9, 0.5], [0.8, 0.7]), "y": ([0.6, 0.6], [0.6, 0.6]), "z": ([None, None], [None, None])}
    metrics = [
        r
        for name, pair in values.items()
        for arm, own in zip("ab", pair, strict=True)
        for r in rows(name, arm, "value", own)
    ]
    for verdict in ("undetermined", "better"):
        tests = table_of("verdicts", rows("x", "b", "verdict", [verdict]))
        best = best_arms(table_of("metrics", metrics), tests, "auroc")
        assert best.select("arm", "tied", "value", "against_reference").rows() == [
            ("b", 1, 0.75, verdict),
            ("a", 2, 0.6, "is the reference"),
            (None, 0, None, None),
        ]


@pytest.mark.parametrize(
    ("informed", "expected"),
    [
        (["mapped"], controls.GROUPING),
        (["mapped", "freqmatched"], controls.FREQUENCIES),
        (["mapped", "freqmatched", "randomized"], controls.COMPRESSION),
        (["mapped", "randomized"], controls.COMPRESSION),
        (["freqmatched"], controls.CONTROL_WINS),
    ],
)
def test_appendix_c_reads_a_planted_cause(informed, expected):
    labels, noise = np.arange(100) < 50, np.random.default_rng(0).random(100)
    arms, tasks, own = ("mapped", "randomized", "freqmatched"), {"it": "binary"}, resampler(100)
    for seeds, reading in ((3, expected), (1, "undetermined")):
        runs = {arm: [predicted(it=(labels, (noise + labels * (arm in informed)) / 2))] * seeds for arm in arms}
        scores = list(outcome_scores(runs, tasks, own, "subject_id", 11))
        comparisons = pair_comparisons([("mapped", control) for control in arms[1:]], scores, tasks, arms, own)
        table = controls.controls_table(verdicts_table("e", comparisons, own.settings), *arms[1:])
        assert table["reading"].to_list() == [reading] * 4


def test_calibration_is_scikit_learns_until_a_tenth_has_few_cases():
    rng = np.random.default_rng(0)
    risks = rng.random(500) ** 2
    labels = rng.random(500) < risks
    runs, tasks = {("a", 1): predicted(it=(labels, risks))}, {"it": "binary", "stay": "regression"}
    plain, masked = calibration_table(runs, tasks, 0), calibration_table(runs, tasks, 11)
    expected = calibration_curve(labels, risks, n_bins=10, strategy="quantile")
    assert pytest.approx(np.array(expected)) == plain.select("observed", "predicted").to_numpy().T
    positives = (masked["observed"] * masked["admissions"]).round()
    assert 1 < len(masked) < 10
    assert (positives.sum(), masked["admissions"].sum()) == (labels.sum(), 500)
    assert min(*positives, *(masked["admissions"] - positives)) >= 11
    assert calibration_table(runs, tasks, 300)["note"].to_list() == ["fewer than 300 held-out cases"]


def test_a_loss_curve_is_averaged_in_stretches():
    table = loss_table({("a", 1): pl.DataFrame({"tokens": np.arange(1, 101), "loss": np.arange(100.0)})})
    assert (len(table), table.row(0), table.row(-1)) == (50, ("a", 1, 2, 0.5), ("a", 1, 100, 98.5))


def test_cohort_tables_by_hand(tmp_path):
    stays = [
        stay(1, event(30, K, 4, normal=(3, 5)), event(31, K, 6), event(2, "ICU_ADMISSION//MICU"), to="DIED"),
        stay(2, event(30, K, 3), start=0, end=50),
        stay(3, event(30, "LAB//1//x", 1)),
        stay(4, start=200, end=300, patient=3),
        stay(5, end=5),
    ]
    data = hospital(tmp_path, *stays, splits={1: "held_out", 2: "held_out"})
    admissions = data.cohort.admissions
    splits = splits_table(admissions, data.cohort.attrition, ["all", "icu"]).filter(pl.col("admissions") > 0)
    assert splits.select("admissions", "patients").rows() == [(5, 4), (4, 3), (2, 1), (2, 2), (1, 1), (1, 1)]
    assert events_by_family(data.shards, data.codes, admissions).rows() == [
        ("lab", 2, 4, 1, 1, 3, 1, 3),
        ("movement", 1, 1, 0, 0, 1, 0, 1),
    ]
    tasks = {"mortality": "binary", "peak_potassium": "regression"}
    counts, summaries = outcome_tables(admissions, data.labelled().labels, {"all": tasks, "icu": tasks}, tasks)
    assert counts.rows() == [("all", "mortality", 2, 1, 1, 2, 1, 1), ("icu", "mortality", 1, 1, 0, 1, 1, 0)]
    assert summaries.drop("outcome").rows() == [("all", 2, 4.5, pytest.approx(4.5**0.5), 2), ("icu", 1, 6, None, 1)]


def test_definitions_follow_the_config_and_name_no_file():
    changed = plan(outcomes={"hyperkalemia": {"any_of": ["potassium > 6"]}}).settings.outcomes
    own = changed["mortality"].model_copy(update={"kind": "labels", "file": "/home/ann/mine.csv"})
    table = definitions_table(changed | {"own": own}, site().concepts, 12, plan("paper.yaml").settings.protocol)
    texts = dict(table.select("outcome", "definition").rows())
    assert texts["hyperkalemia"] == "potassium > 6 mEq/L after 12 h"
    assert texts["imv"].startswith("ventilation first was recorded after 12 h")
    assert texts["own"] == "The first boolean_value from 12 h on in the label file"
    assert table.filter(outcome="peak_bnp")["codes"].item() == "bnp: LAB//50963//*"


def test_definitions_follow_the_protocol():
    def table(*files):
        settings = plan(*files).settings
        rows = definitions_table(settings.outcomes, site().concepts, 24, settings.protocol).to_dicts()
        return {row["outcome"]: row for row in rows}

    default, published = table(), table("paper.yaml")
    assert [own["long_icu_stay"]["left_out"] for own in (default, published)] == [
        "No spell open at 24 h, or one without an end, or 48 hours reached by 24 h",
        "No spell, or one without an end",
    ]
    assert [own["los_hours"]["left_out"] for own in (default, published)] == ["Ended by 24 h", None]
    assert ["a bound" in own["peak_troponin"]["left_out"] for own in (default, published)] == [False, True]
    assert published["vasopressor"]["codes"].endswith(", but not INFUSION_START//229630, INFUSION_START//229632")
    assert "but not" not in default["vasopressor"]["codes"] + published["hyperkalemia"]["codes"]


def test_a_realized_code_map_by_hand(tmp_path):
    codes = [K, K, "LAB//50822//mEq/L", "LAB//50822//UNK", "LAB//1//x"]
    data = hospital(tmp_path, stay(1, *(event(1, code, 4) for code in codes)))
    items = {"lab": {"50971": "potassium", "50822": "potassium", "50983": "sodium"}}
    training = data.counts().codes
    inventory, coverage = code_map_tables(
        {k: (data.fit(items=items, code_map=k), training) for k in ("mapped", "randomized")}, 1
    )
    assert inventory.rows() == [("mapped", "lab", "potassium", "50822, 50971", 3, 2, 4)]
    assert coverage.row(0) == ("mapped", "lab", 4, 3, 3, 5, 4, 1, 1)


@pytest.mark.parametrize("first_tokens", [False, True])
def test_lengths_are_those_before_truncation(tmp_path, first_tokens):
    data = hospital(tmp_path, stay(1, *(event(hour, K, hour) for hour in range(1, 31))), stay(2))
    shards = [table for table, _ in data.tokenized(data.fit(), context=20, keep_first_tokens=first_tokens)]
    found = untruncated_lengths(shards, 24, 20 if first_tokens else None)
    assert (found["early"].tolist(), found["full"].tolist()) == ([8 + 24 * 3, 8], [8 + 30 * 3 + 3, 11])


def test_no_bar_of_a_length_histogram_is_a_small_count():
    lengths = np.int64(np.random.default_rng(0).lognormal(4, 1, 400)) + 8
    bars, summary = length_tables({"a": {"full": lengths}}, {"a": np.arange(400)}, {"a": "fused"}, 256, 11)
    counts = [np.sum((lengths > low) & (lengths <= high)) for low, high in bars.select("low", "high").rows()]
    assert bars["admissions"].to_list() == counts
    assert (sum(counts), min(counts) >= 11) == (400, True)
    assert summary.select("over_context", "median").row(0) == (np.sum(lengths > 256), np.median(lengths))


def test_leave_one_out_accuracy_is_scikit_learns():
    rng = np.random.default_rng(0)
    labels = np.arange(20) < 8
    vectors = 0.02 * (rng.normal(size=(20, 64)) + 0.4 * labels[:, None])
    expected = cross_val_score(LogisticRegression(), scale(vectors), labels, cv=LeaveOneOut()).mean()
    assert 0.6 < leave_one_out_accuracy(vectors, labels) == expected < 1


def learned(tmp_path, values, normal, **axes):
    """Each token's embedding lies on a line, at the token's number."""
    data = hospital(tmp_path, *(stay(n, event(1, K, value, normal=normal)) for n, value in enumerate(values, 1)))
    tokenizer = data.fit(**axes)
    embeddings = np.arange(tokenizer.vocabulary.layout.vocab_size)[:, None] * np.float32([3, 0, 4])
    return {"arm": Learned(tokenizer, data.counts(), embeddings)}


@pytest.mark.parametrize(
    ("normal", "expected"),
    [
        ((0, 50), (5, 1.0, 0.5, None)),
        ((0, 86), (1, 0.9, 0.9, None)),
        ((0, 500), (0, None, None, "every bin is normal")),
        ((None, None), (None, None, None, "no reference range in the data or the site")),
    ],
)
def test_the_boundary_probe_labels_bins_by_their_midpoints(tmp_path, normal, expected):
    arms = learned(tmp_path, range(101), normal)
    arms["arm"].shared_bins[:] = np.arange(10)[:, None] >= 5
    table = boundary_table(arms, {"potassium": site().concepts["potassium"]}, 11)
    assert table.select("abnormal_bins", "accuracy", "majority", "note").rows() == [expected]


def test_the_geometry_of_a_fused_code_has_its_realized_bins_only(tmp_path):
    arms = learned(tmp_path, [1] * 40 + [2] * 40 + [3] * 41, (None, None), fused=True)
    table = geometry_table(arms, site().concepts, 11)
    assert table["bin"].to_list() == [0, 3, 6, 9]
    assert table["pc1"].abs().to_list() == pytest.approx([7.5, 2.5, 2.5, 7.5])
    assert geometry_table(arms, site().concepts, 200)["note"].item().startswith("no concept")


def test_norms_are_those_of_a_stock_llama_and_embeddings_are_read_without_torch(tmp_path):
    rows = [event(hour, K, hour**2) for hour in range(1, 8)]
    data = hospital(tmp_path, stay(1, *rows), stay(2, *rows[:4], event(30, K, 1)), splits={2: "held_out"})
    tokenizer = data.fit(values="xval")
    timelines = data.timelines(tokenizer)
    model = EventModel(Architecture(16, 32, 3, 2, 8, 64, encoder="xval"), timelines.layout).eval()
    save_checkpoint(model, tmp_path / "model", "handmade")
    scores, norms, admission_ids = norms_at_values(model, timelines)

    stock, early = LlamaForCausalLM.from_pretrained(tmp_path / "model").model, timelines.early(1)
    stock.norm = torch.nn.Identity()
    has_value = ~np.isnan(early.values)
    with torch.no_grad():
        inputs = (
            stock.embed_tokens(torch.tensor(early.tokens)) * torch.tensor(np.where(has_value, early.values, 1))[:, None]
        )
        states = stock(inputs_embeds=inputs[None], output_hidden_states=True).hidden_states
    assert (len(scores), list(norms), admission_ids.tolist()) == (4, [0, 2], [2] * 4)
    for layer, own in norms.items():
        assert own == pytest.approx(states[layer + 1][0].norm(dim=1).numpy()[has_value], rel=1e-4)

    tokenizer.save(tmp_path / "tokenizer.json", "handmade")
    data.counts().save(tmp_path / "counts", "handmade")
    loaded = Learned.load(tmp_path / "tokenizer.json", tmp_path / "counts", tmp_path / "model")
    assert np.array_equal(loaded.embeddings, stock.embed_tokens.weight.detach())


def test_the_near_zero_ratio_by_hand():
    scores, norms = np.repeat([-0.4, 0.5, -5], [11, 12, 3]), np.repeat([2.0, 4, 9], [11, 12, 3])
    table = norms_table({"a": (scores, {0: norms}, np.arange(26))}, 11)
    assert table.select("z_low", "z_high", "positions", "mean", "near_zero_ratio").rows() == [
        (0, 0.5, 11, 2, 0.4),
        (0.5, 5, 15, 5, 0.4),
    ]
