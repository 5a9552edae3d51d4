"""Which tokens stand for an outcome, what is said where none can, and futures as events."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from helpers.hospitals import event, hospital, plan, stay
from helpers.models import CPU, pretrain
from repbench.config.outcomes import Outcome
from repbench.config.readouts import ZeroShot
from repbench.export.generating import as_events, sample_tokens
from repbench.model.checkpoint import load_checkpoint, save_checkpoint
from repbench.model.network import initial_model
from repbench.model.settings import Architecture, Training
from repbench.studies.zero_shot.predictions import outcome_tokens, zero_shot_predictions
from repbench.studies.zero_shot.vocabulary import OutcomeVocabulary
from repbench.tokens.gaps import even_gaps, observed_gaps

PULSE, VENTILATED = "VITAL//220045//bpm", "PROCEDURE//225792"
OUTCOMES = plan().settings.outcomes


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Every fourth patient comes in sick, is ventilated at hour 30 with a pulse of 140, and dies after two weeks."""

    def patient(n):
        if n % 4:
            return stay(n, event(20, "LAB//well"), event(30, PULSE, 70 + n % 4), end=60)
        return stay(n, event(20, "LAB//sick"), event(30, VENTILATED), event(30, PULSE, 140), end=400, to="DIED")

    splits = dict.fromkeys(range(1, 9), "held_out")
    return hospital(tmp_path_factory.mktemp("data"), *map(patient, range(1, 49)), splits=splits)


def vocabulary(data, **axes):
    tokenizer = data.fit(**axes)
    gaps = observed_gaps(data.timelines(tokenizer), tokenizer.spec)
    return OutcomeVocabulary(tokenizer, data.counts(), data.site.coding, data.site.concepts, gaps)


@pytest.fixture(scope="module", params=[False, True], ids=["unfused", "fused"])
def trained(data, request, tmp_path_factory):
    words = vocabulary(data, fused=request.param, bins=4)
    training = Training(Architecture(32, 32, 1, 2, 8, 32, time="tokens"), "windowed", "adamw", 8, 1, 0, epochs=30)
    folder = tmp_path_factory.mktemp("trained") / "checkpoint"
    save_checkpoint(pretrain(data.timelines(words.tokenizer), training, 0.01, 0, CPU).model, folder, "test")
    return words, load_checkpoint(folder)


def predicted(data, trained, outcomes=OUTCOMES, max_tokens=50):
    (words, model), labels = trained, data.labelled(outcomes={k: v.as_dict() for k, v in outcomes.items()}).labels
    early, settings = data.early(words.tokenizer), ZeroShot(futures=20, max_tokens=max_tokens)
    return zero_shot_predictions(model, words, early, data.samples, labels, outcomes, {}, settings, seed=0)


def test_a_model_that_has_learned_the_course_gives_each_risk(data, trained):
    soon = Outcome(kind="death", horizon_hours=48)
    outcomes = {name: OUTCOMES[name] for name in ("mortality", "long_stay", "imv", "tachycardia", "los_hours")}
    predictions, probes = predicted(data, trained, outcomes)
    assert len(predictions) == 4 * 8
    assert (predictions["prediction"] - predictions["label"]).abs().max() < 0.2
    assert probes["note"].drop_nulls().to_list() == ["sampled futures give risks, and this outcome is a number"]
    # The same deaths come too late for a horizon of two days.
    labels = data.labelled().labels.filter(outcome="mortality").with_columns(outcome=pl.lit("soon"))
    words, model = trained
    arguments = data.early(words.tokenizer), data.samples, labels, {"soon": soon}, {}, ZeroShot(max_tokens=50), 0
    assert zero_shot_predictions(model, words, *arguments).predictions["prediction"].max() < 0.1


def test_futures_that_are_mostly_cut_off_give_no_score(data, trained):
    predictions, probes = predicted(data, trained, {"mortality": OUTCOMES["mortality"]}, max_tokens=1)
    assert predictions.is_empty()
    assert probes["note"].item() == "100% of the futures were cut off at zero_shot.max_tokens"


def test_futures_are_events_with_their_values_and_times(data, trained):
    words, model = trained
    early = data.early(words.tokenizer)
    events = as_events(sample_tokens(model, words.tokenizer, words.gaps, early, 5, 50, seed=0), words.tokenizer)
    assert events.select("row", "future").n_unique() == 5 * len(early)
    sick = events.filter(row=early.keys["subject_id"].to_pylist().index(4))
    futures = sick.group_by("future").agg("code", "numeric_value", "minutes")
    usual = futures.filter(pl.col("code") == [VENTILATED, PULSE, "DISCHARGE_TYPE//DIED"])
    assert len(usual) >= 3
    for _, _, values, minutes in usual.rows():
        # Ten hours pass, which is a gap of 6 to 12, and then one of two weeks to a month.
        assert (values[0], values[2]) == (None, None)
        assert values[1] >= words.tokenizer.breakpoints[PULSE][-1]
        assert 6 * 60 <= minutes[0] == minutes[1] < 12 * 60
        assert 14 * 1440 <= minutes[2] - minutes[1] < 31 * 1440


def test_a_bin_counts_by_its_share_of_values_beyond_the_threshold(tmp_path):
    pulses = [60, 70, 80, 90, 100, 135, 140, 150, 160]
    words = vocabulary(
        hospital(tmp_path, *(stay(n, event(1, PULSE, v)) for n, v in enumerate(pulses, 1))), bins=3, fused=True
    )
    names, tokens = words.tokenizer.vocabulary.names, words.tokens_of(OUTCOMES["tachycardia"])
    shares = {names[token]: share for token, share in tokens.select("token", "share").rows()}
    assert shares == {f"{PULSE}[Q1]": pytest.approx(1 / 3), f"{PULSE}[Q2]": 1}
    assert words.why_not(OUTCOMES["tachycardia"]) is None
    assert "both sides of its threshold" in words.why_not(Outcome(kind="threshold", any_of=["heart_rate >= 155"]))


@pytest.mark.parametrize(
    ("outcome", "axes", "reason"),
    [
        (OUTCOMES["long_stay"], {"time_tokens": False}, "does not say when its horizon has passed"),
        (Outcome(kind="death", horizon_hours=48), {"time_tokens": False}, "does not say when its horizon has passed"),
        (OUTCOMES["imv"], {"families": ("lab",)}, "no token stands for it"),
        (OUTCOMES["long_icu_stay"], {}, "no single token"),
        (Outcome(kind="readmission", horizon_hours=720), {}, "within one admission"),
    ],
)
def test_an_outcome_that_the_tokens_cannot_express_says_why(data, outcome, axes, reason):
    assert reason in vocabulary(data, **axes).why_not(outcome)


def test_a_rare_codes_shared_token_does_not_stand_for_it(tmp_path):
    codes = [VENTILATED, "PROCEDURE//1", "PROCEDURE//2"] * 2
    words = vocabulary(
        hospital(tmp_path, *(stay(n, event(1, code)) for n, code in enumerate(codes, 1))), min_patients=3
    )
    assert "mostly stand for other events too" in words.why_not(OUTCOMES["imv"])


def test_a_time_token_stands_for_the_gaps_that_it_had_in_training(tmp_path):
    # Two minutes have no token, and are counted in the hour that follows.
    hourly = [event(hours, PULSE, 80) for hours in (1, 1 + 2 / 60, 2 + 2 / 60)]
    words = vocabulary(hospital(tmp_path, *(stay(n, *hourly, end=26.05) for n in range(1, 101))))
    by_name = dict(zip(words.tokenizer.vocabulary.names[5:], words.gaps, strict=False))
    assert (set(by_name["[GAP 1h]"]), set(by_name["[GAP 1d]"])) == ({60, 62}, {1441})
    assert by_name["[GAP 2h]"] == even_gaps(words.tokenizer.spec)[3]


def test_a_flag_without_a_value_makes_no_onset_of_its_zeros(tmp_path):
    flags = [0] * 6 + [1] * 3 + [None]
    words = vocabulary(hospital(tmp_path, *(stay(n, event(1, VENTILATED, flag)) for n, flag in enumerate(flags, 1))))
    model = initial_model(Architecture(8, 8, 1, 1, 8, 16), words.tokenizer.vocabulary.layout, 0)
    tokens, code = outcome_tokens(model, words, [OUTCOMES["imv"]]), words.tokenizer.vocabulary.names.index(VENTILATED)
    zero, one = np.searchsorted(words.tokenizer.breakpoints[VENTILATED], [0, 1], side="right")
    assert not tokens.by_token.any()
    assert tokens.by_code_and_bin[code, [zero, one, -1], 0].tolist() == [0, 1, 1]


def test_a_death_is_found_where_the_site_names_its_whole_code(data):
    words = vocabulary(data)
    coding = words.coding.model_copy(update={"died_at_discharge": ("HOSPITAL_DISCHARGE//DIED",)})
    (token,) = replace(words, coding=coding).tokens_of(OUTCOMES["mortality"])["token"]
    assert words.tokenizer.vocabulary.names[token] == "DISCHARGE_TYPE//DIED"
