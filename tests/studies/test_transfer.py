"""A frozen tokenizer on another site's codes and units."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from helpers.hospitals import CONFIG, event, hospital, ingest, plan, site, spelled, stay, write_site
from helpers.report import samples_of
from repbench.config.concepts import Concept
from repbench.config.settings import Statistics
from repbench.errors import RepbenchError
from repbench.evaluation.resampling import Estimate, Resampler
from repbench.evaluation.scores import OutcomeScores
from repbench.evaluation.terms import FIRST_SITE, FROZEN, REFITTED
from repbench.io.timelines import Timelines
from repbench.pipeline.planning.transfer import transfer_dataset
from repbench.studies.transfer.coverage import coverage, events_by_code
from repbench.studies.transfer.scores import frozen_predictions, transfer_rows
from repbench.tokens.apply import Window, tokenize_samples
from repbench.tokens.reconcile import CodeMatcher

ITEMS = {"lab": {"50912": "creatinine", "50971": "potassium", "1": "calcium", "2": "po2"}}
CODES = ("LAB//50912//mg/dL", "LAB//50971//mEq/L", "LAB//1//mEq/L", "LAB//2//mm Hg")


@pytest.fixture
def first(tmp_path):
    (tmp_path / "first").mkdir()
    return hospital(
        tmp_path / "first", stay(1, *(event(1, code, value) for code in CODES for value in (1, 2, 3, 4, 5)))
    )


def transferred(tmp_path, tokenizer, events, concepts=None, item_lists=None):
    second = hospital(tmp_path, stay(1, *(event(hour, *each) for hour, each in enumerate(events))))
    reconciler = CodeMatcher(tokenizer, site().concepts, concepts or site("clif").concepts, item_lists or {})
    matches = reconciler.matches(second.codes)
    counts = coverage(matches, tokenizer.spec, [events_by_code(second.shards[0], second.cohort.admissions)])
    converted = replace(second.sample_events(), shards=[matches.converted(second.shards[0])])
    tables = tokenize_samples(reconciler.tokenizer, converted, Window(4096), matches.codes)
    early = Timelines(list(tables), tokenizer.vocabulary.layout)
    return spelled(tokenizer, early[0])[8:], counts


def test_units_are_converted_by_the_site_files_or_the_event_is_unknown(tmp_path, first):
    """The breakpoints are 2, 3 and 4. 310 umol/L of creatinine is 3.5 mg/dL, and 1 mmol/L of calcium is not 1 mEq/L."""
    events = [
        ("LAB//creatinine//µmol/L", 310),
        ("LAB//potassium//mmol/L", 2.5),
        ("LAB//po2//mmHg", 9),
        ("LAB//creatinine//mg/dL", 1),
        ("LAB//calcium//mmol/L", 1),
        ("LAB//other//mg/dL", 1),
    ]
    tokenizer = first.fit(items=ITEMS, bins=4, fused=True, time_tokens=False, code_map="mapped")
    tokens, counts = transferred(tmp_path, tokenizer, events)
    assert tokens == [
        "LAB//creatinine//mg/dL[Q2]",
        "LAB//potassium//mEq/L[Q1]",
        "LAB//po2//mm Hg[Q3]",
        "LAB//creatinine//mg/dL[Q0]",
        "[UNK]",
        "[UNK]",
    ]
    assert list(counts.values()) == [6, 4, 6, 4, 3, 1]


def test_native_codes_do_not_carry_over(tmp_path, first):
    tokens, counts = transferred(tmp_path, first.fit(time_tokens=False), [("LAB//creatinine//mg/dL", 1)])
    assert (tokens, counts["events_known"]) == (["[UNK]"], 0)


def test_a_site_with_its_own_items_and_units_goes_through_its_code_map_and_both_concepts(tmp_path, first):
    concepts = {"creatinine": Concept(codes=["LAB//KREA//*"], units={"umol/L": 1, "mmol/L": 1000})}
    tokenizer = first.fit(items=ITEMS, bins=4, fused=True, time_tokens=False, code_map="mapped")
    item_lists = {"mapped": {"lab": {"KREA": "creatinine"}}}
    tokens, _ = transferred(tmp_path, tokenizer, [("LAB//KREA//mmol/L", 0.31)], concepts, item_lists)
    assert tokens == ["LAB//creatinine//mg/dL[Q2]"]


def test_a_conversion_with_an_offset_is_undone_and_chained():
    degrees = Concept(codes=["*"], units={"C": 1, "F": {"multiply": 5 / 9, "add": -160 / 9}, "K": {"add": -273.15}})
    assert degrees.from_unit("K").then(degrees.from_unit("F").inverse).apply(310.15) == pytest.approx(98.6)


def test_the_change_in_the_mean_is_over_the_outcomes_that_both_sites_can_score():
    def scored(name, **values):
        estimates = {outcome: {name: Estimate(value, np.full(20, value))} for outcome, value in values.items()}
        return [OutcomeScores("auroc", False, own, outcome, {}, 100) for outcome, own in estimates.items()]

    resampler = Resampler(np.arange(3), Statistics(resamples=20, seed=0, confidence=0.95))
    tasks = dict.fromkeys("abc", "binary")
    second = {FROZEN: scored(FROZEN, a=0.7, b=0.9), REFITTED: scored(REFITTED, a=0.7, b=0.9, c=0.2)}
    overall, _, b, c = transfer_rows(FROZEN, {**second, FIRST_SITE: scored(FIRST_SITE, a=0.8, c=0.6)}, tasks, resampler)
    assert [overall[key] for key in ("outcomes", "value", "first_site", "change")] == pytest.approx([1, 0.7, 0.8, -0.1])
    assert (b["value"], "change" in b, "value" in c) == (0.9, False, False)
    means = [next(transfer_rows(probes, {**second, FIRST_SITE: []}, tasks, resampler))["value"] for probes in second]
    assert means == pytest.approx([0.8, 0.8])


@pytest.mark.parametrize(
    ("theirs", "code", "factor"),
    [
        ({"mg/dL": 1, "UNK": 18}, "LAB//glucose//UNK", 18),
        ({"mg/dL": 1, "UNK": 18}, "LAB//glucose//mg/dL", 1),
        ({"mg/dL": 1, "UNK": 1}, "LAB//glucose//UNK", 1),
        ({"mM": 1, "UNK": 2}, "LAB//glucose//UNK", None),
    ],
)
def test_each_site_says_for_itself_what_a_missing_unit_is(tmp_path, theirs, code, factor):
    tokenizer = hospital(tmp_path, stay(1, event(1, "LAB//glucose//UNK", 100))).fit()
    concepts = ({"glucose": Concept(codes=["LAB//glucose//*"], units=own)} for own in ({"mg/dL": 1, "UNK": 1}, theirs))
    found = CodeMatcher(tokenizer, *concepts, {}).matches(pl.DataFrame({"code": [code], "family": ["lab"]})).codes
    assert found.select("code", "multiply").row(0) == (("LAB//glucose//UNK", factor) if factor else ("[RARE lab]", 1))


@pytest.mark.parametrize("values", ["scores", "none"])
def test_a_unit_that_is_spelled_otherwise_is_matched_also_for_an_arm_without_values(tmp_path, values):
    tokenizer = hospital(tmp_path, stay(1, event(1, "LAB//k//mmol/L", 4))).fit(values=values)
    found = CodeMatcher(tokenizer, {}, {}, {}).matches(pl.DataFrame({"code": ["LAB//k//MMOL/L"], "family": ["lab"]}))
    assert found.codes["code"].to_list() == ["LAB//k//mmol/L"]


def test_the_first_sites_probes_keep_their_order_far_from_its_states():
    weights = pl.DataFrame({"outcome": ["it"], "task": ["binary"], "intercept": [100.0], "weights": [[1.0]]})
    keys = samples_of([1, 2])
    hidden = keys.with_columns(state=pl.Series(np.float32([[1], [2]])))
    labels = keys.with_columns(outcome=pl.lit("it"), value=pl.Series([0.0, 1]))
    found = frozen_predictions(weights, hidden, keys.with_columns(split=pl.lit("held_out")), labels)
    assert found.sort("sample_id")["prediction"].to_list() == [101, 102]


def test_bad_second_datasets_are_refused(tmp_path, simulated_meds):
    molar = write_site(tmp_path / "site.yaml", concepts={"glucose": {"units": {"mg/dL": 0.0555, "mmol/L": 1}}})
    (tmp_path / "other.yaml").write_text(molar.read_text().replace("    vital:", "    vitals:"))
    for overrides, message in (
        ({"transfer_site": str(tmp_path / "other.yaml")}, "has no family vital, which the arm meds reads"),
        ({"transfer_data": "nowhere"}, "In transfer_data .*nowhere is not a folder"),
        ({"data": str(simulated_meds)}, "is the data that the arms train on"),
        ({"transfer_site": str(molar)}, "the concept glucose is in mmol/L there and in mg/dL"),
    ):
        with pytest.raises(RepbenchError, match=message):
            transfer_dataset(plan(**{"transfer_data": str(simulated_meds), **overrides}), CONFIG, [tmp_path])


def test_clif_carries_mimics_vocabulary_to_eicu(real_data, tmp_path):
    mimic, eicu = (ingest(tmp_path / name, data=str(real_data / name)) for name in ("mimic-iv-demo", "eicu-demo-meds"))
    planned, counted = plan(), [events_by_code(events, eicu.cohort.admissions) for events in eicu.shards]
    for arm, is_covered in (("meds", False), ("mapped", True)):
        name = planned.tokenization_of(arm)
        tokenizer = mimic.fit(planned.tokenizations[name], planned.items_for(name))
        matches = CodeMatcher(tokenizer, mimic.site.concepts, eicu.site.concepts, {}).matches(eicu.codes)
        named = matches.codes.with_columns(native=eicu.codes["code"]).filter(pl.col("family").is_in(["lab", "vital"]))
        unknown = set(named.filter(pl.col("code").str.starts_with("[RARE "))["native"].str.split("//").list[1])
        assert (unknown == {"base_excess", "mcv", "fio2"}) == is_covered
        assert bool(coverage(matches, tokenizer.spec, counted)["events_known"]) == is_covered
