"""A masked count must not follow from the rest of its page. The check is a search over every possible value."""

import re
from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.hospitals import event, hospital, plan, stay
from helpers.pages import cells_of, text_of
from repbench.checks.tokenizations import profile, threshold_survival
from repbench.report.masking import CellSuppression
from repbench.report.preflight import preflight_page
from repbench.report.sheets import sheet_of
from repbench.report.tables import FATES, events_table, skipped_table
from repbench.report.topics.cohorts import outcome_tables, splits_table
from repbench.report.view import View
from repbench.sources.layout import read_description

OUTCOMES = {name: plan().settings.outcomes[name] for name in ("mortality", "hyperkalemia", "peak_potassium")}
K = "LAB//50971//mEq/L"


@given(st.lists(st.integers(0, 7), min_size=4, max_size=4))
def test_no_small_cell_of_a_table_with_its_margins_has_one_solution(cells):
    def with_margins(a, b, c, d):
        return [a, b, c, d, a + b, c + d, a + c, b + d, a + b + c + d]

    ledger = CellSuppression(4)
    counts = a, b, c, d, top, bottom, left, right, total = [ledger.count(value) for value in with_margins(*cells)]
    for whole, *parts in (
        [top, a, b],
        [bottom, c, d],
        [left, a, c],
        [right, b, d],
        [total, top, bottom],
        [total, left, right],
    ):
        ledger.adds_up([whole], parts)
    ledger.settle()

    nearby = (with_margins(*each) for each in product(*(range(cell - 2, cell + 3) for cell in cells)))
    possible = [v for v in nearby if all(n.is_hidden or n.value == x for n, x in zip(counts, v, strict=True))]
    for position, count in enumerate(counts):
        assert not count.is_small or len({values[position] for values in possible}) > 1
    assert any(count.is_hidden for count in counts) == any(0 < cell < 4 for cell in cells)


@settings(max_examples=200)
@given(
    st.lists(st.integers(0, 12), min_size=6, max_size=6),
    st.lists(st.sets(st.integers(0, 5), min_size=1, max_size=4), min_size=1, max_size=8),
)
def test_overlapping_sums_give_no_small_count_away_and_none_is_masked_without_need(values, subsets):
    ledger = CellSuppression(5)
    parts = [ledger.count(value) for value in values]
    totals = [ledger.count(sum(values[n] for n in subset)) for subset in subsets]
    for total, subset in zip(totals, subsets, strict=True):
        ledger.adds_up([total], [parts[n] for n in subset])
    ledger.settle()

    # Each count as a sum of the parts. One follows if it adds nothing to the rank of those that are shown.
    sums = [*({n} for n in range(6)), *subsets]
    rows = {count: [n in own for n in range(6)] for count, own in zip([*parts, *totals], sums, strict=True)}
    secrets = [row for count, row in rows.items() if count.is_small]
    secrets += [[n in subset and parts[n].is_small for n in range(6)] for subset in subsets]

    def any_follows(*also_shown):
        shown = [[0] * 6, *(row for count, row in rows.items() if not count.is_hidden), *also_shown]
        return any(any(row) and np.linalg.matrix_rank([*shown, row]) == np.linalg.matrix_rank(shown) for row in secrets)

    assert not any_follows()
    assert all(any_follows(row) for count, row in rows.items() if count.is_hidden)


@pytest.mark.parametrize("small", [1, 10])
def test_two_small_counts_do_not_give_each_other_away_by_their_sum(small):
    ledger = CellSuppression(11)
    total, parts = ledger.count(50 + 2 * small), [ledger.count(value) for value in (50, small, small)]
    ledger.adds_up([total], parts)
    ledger.settle()
    assert list(map(str, parts)) == ["masked", "<11", "<11"]


@pytest.fixture(scope="module")
def small_hospital(tmp_path_factory):
    """187 admissions, of which 7 are too short. The 60 held-out ones have 3 deaths, and the others have 20 each."""
    splits = dict(enumerate(["train"] * 80 + ["tuning"] * 40 + ["held_out"] * 60, start=1))
    died = {*range(1, 21), *range(81, 101), 121, 122, 123}
    stays = [stay(n, event(30, K, 7 if n % 3 else 4), to="DIED" if n in died else "HOME") for n in splits]
    short = [stay(n, end=5) for n in range(181, 188)]
    odd = [{**row, "subject_id": 1, "hadm_id": 1} for row in [event(30, "LAB//50983//<b>$x$", 1)] * 2]
    folder = tmp_path_factory.mktemp("small")
    return folder, hospital(folder, *stays, *short, odd, splits=splits)


def preflight(folder, data, floor):
    tokenizer, described = data.fit(), read_description(folder / "meds")
    counts = data.counts()
    sizes = dict.fromkeys(("vocab_size", "parameters", "train_tokens", "trainings", "all_tokens", "gpu_hours"), 1000)
    tables = {
        "attrition": data.cohort.attrition,
        "events": events_table(
            described["event_counts"], [pl.DataFrame(list(data.fates.items()), FATES, orient="row")]
        ),
        "columns": pl.DataFrame({"source": "admissions", "column": ["id", "time"], "rows": 187, "filled": 187}),
        "skipped": skipped_table([]),
        "concepts": data.concept_table(floor),
        "outcomes": data.labelled().summary.filter(pl.col("outcome").is_in(list(OUTCOMES))),
        "tokenizations": pl.DataFrame(
            [profile(tokenizer, data.timelines(tokenizer), [data.tokenized(tokenizer)[0][1]])]
        ),
        "thresholds": threshold_survival(tokenizer, counts, OUTCOMES, data.site.concepts),
        "cost": pl.DataFrame([{"arm": "a", **sizes, "muon_share": 0.0, "tflops": 1, "measured_on": None}]),
    }
    run = {"data": "ward", "site": "s", "size": "tiny", "context": 64, "observation_hours": 24, "confidence": 0.95}
    audits = [{"admissions_rewritten": 180, "full_timelines_changed": 180, "patients_checked": 180}]
    return preflight_page(tables, audits, OUTCOMES, run | {"min_count": floor})


def test_the_preflight_page_masks_small_counts_and_what_would_give_them_away(small_hospital):
    plain, masked = (cells_of(preflight(*small_hospital, floor)) for floor in (0, 11))
    assert plain["mortality"][:7] == ["180 (43)", "80 (20)", "40 (20)", "60 (3)", "0", "0", "0.61"]
    assert masked["mortality"][:4] == ["180 (43)", "80 (masked)", "40 (20)", "60 (<11)"]
    assert masked["mortality"][6] == "masked"
    assert masked["hyperkalemia"] == plain["hyperkalemia"]
    assert plain["Lasting 24 hours or more"] == ["180", "180", "7"]
    assert masked["Lasting 24 hours or more"][2] == "<11"


def test_the_preflight_page_prints_no_side_of_a_small_difference_twice_over(small_hospital):
    plain, masked = (text_of(preflight(*small_hospital, floor)) for floor in (0, 11))
    for expected, page in ((True, plain), (False, masked)):
        assert bool(re.search(r"\b187\b", page) and re.search(r"\b180\b", page)) == expected
        assert ("LAB//50983//<b>$x$" in page) == expected
    assert "180 (43)" in masked
    assert "[rare codes]" in masked


def test_one_patients_many_admissions_and_values_do_not_pass_the_floor(tmp_path):
    splits = dict(enumerate(["train", "tuning", "held_out"] * 20, start=1))
    others = [stay(n, event(30, K, 4)) for n in splits]
    spans = [(n, 200 * n) for n in range(100, 137)]
    own = [stay(n, event(t + 30, "LAB//50822//mEq/L", 7), start=t, end=t + 99, patient=1) for n, t in spans]
    data = hospital(tmp_path, *others, *own, splits=splits)
    plain, masked = (preflight(tmp_path, data, floor) for floor in (0, 11))
    assert cells_of(plain)["hyperkalemia"][:2] == ["97 (37)", "57 (37)"]
    assert not re.search(r"\b37\b|50822", text_of(masked))


def test_admissions_left_out_early_do_not_follow_from_another_outcome_of_the_concept(tmp_path):
    splits = dict(enumerate(["train", "tuning", "held_out"] * 60, start=1))
    stays = [
        stay(n, event(1, K, 7 if n <= 4 else 4), *([event(30, K, 7 if n % 2 else 4)] if n <= 150 else []))
        for n in splits
    ]
    data = hospital(tmp_path, *stays, splits=splits)
    plain, masked = (cells_of(preflight(tmp_path, data, floor)) for floor in (0, 11))
    assert (plain["peak_potassium"][0], plain["hyperkalemia"][0], plain["hyperkalemia"][4]) == ("150", "146 (73)", "4")
    assert (masked["peak_potassium"][0], masked["hyperkalemia"][4:6]) == ("150", ["<11", "30"])
    assert [cell.split()[0] for cell in masked["hyperkalemia"][:4]] == ["masked", "masked", "49", "49"]


def test_the_reports_cohort_tables_mask_the_other_class_and_the_prevalence(small_hospital):
    data, tasks = small_hospital[1], {name: outcome.task for name, outcome in OUTCOMES.items()}
    counts, summaries = outcome_tables(data.cohort.admissions, data.labelled().labels, {"all": tasks}, tasks)
    splits = splits_table(data.cohort.admissions, data.cohort.attrition, ["all"])
    tables = {"outcome_counts": counts, "outcome_summaries": summaries, "cohort_splits": splits}

    def rows(name, floor):
        return [row[2:] for row in sheet_of(name, tables, View(data_name="ward", min_count=floor)).rows]

    assert rows("outcome_counts", 3) == [["60", "3", "57", "5.0%"], ["60", "40", "20", "66.7%"]]
    assert rows("outcome_counts", 11) == [["60", "<11", "masked", "masked"], ["60", "40", "20", "66.7%"]]
    assert rows("outcome_summaries", 11)[0][:2] == ["60", "6"]
    assert rows("outcome_summaries", 61) == [["<61", "masked", "masked"]]
