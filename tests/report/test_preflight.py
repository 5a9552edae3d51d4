"""The preflight page masks counts of few patients, however many rows they have."""

import re

import polars as pl
import pytest

from helpers.hospitals import at, event, hospital, plan, rows_of, stay
from helpers.pages import cells_of, text_of
from helpers.report import printed
from helpers.workflow import SMALL, snakemake, snakemakes_logs, succeeded
from repbench.checks.tokenizations import threshold_survival, tokenization_summary
from repbench.cohort.samples import count_samples
from repbench.io.frames import read_table, write_table
from repbench.report.preflight import preflight_page
from repbench.report.preflight_advice import Weight, on_labels
from repbench.report.preflight_tables import events_table, skipped_table
from repbench.report.topics.cohorts import outcome_tables, splits_table
from repbench.report.view import View
from repbench.sources.layout import read_description

OUTCOMES = {name: plan().settings.outcomes[name] for name in ("mortality", "hyperkalemia", "peak_potassium")}

K, SUGAR = "LAB//50971//mEq/L", "LAB//50931//mg/dL"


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


def experiments(seeds=3, outcomes=OUTCOMES):
    return {"exp1": {"seeds": seeds, "outcomes": list(outcomes), "cohort": "all"}}


def preflight(folder, data, min_count, **changes):
    tokenizer, described = data.fit(), read_description(folder / "meds")
    counts, timelines = data.counts(), (data.timelines(tokenizer), data.early(tokenizer))
    sizes = dict.fromkeys(("vocab_size", "parameters", "train_tokens", "trainings", "all_tokens", "gpu_hours"), 1000)
    tables = {
        "attrition": data.cohort.attrition,
        "samples": count_samples(data.samples),
        "events": events_table(described["event_counts"], [data.event_counts]),
        "columns": pl.DataFrame({"source": "admissions", "column": ["id", "time"], "rows": 187, "filled": 187}),
        "skipped": skipped_table([]),
        "concepts": data.concept_table(min_count),
        "outcomes": data.labelled().summary.filter(pl.col("outcome").is_in(list(OUTCOMES))),
        "tokenizations": pl.DataFrame([tokenization_summary(tokenizer, *timelines, [data.tokenized(tokenizer)[0][1]])]),
        "thresholds": threshold_survival(tokenizer, counts, OUTCOMES, data.site.concepts),
        "cost": pl.DataFrame([{"arm": "a", **sizes, "muon_share": 0.0, "tflops": 1, "measured_on": None}]).with_columns(
            flops=3.6e18
        ),
    }
    run = {"data": "ward", "site": "s", "size": "tiny", "context": 64, "confidence": 0.95, "readouts": []}
    run |= {"prediction_times": plan().prediction_times, "histories": ["admission"], "coding_delay_days": 30}
    audits = [{"samples_rewritten": 180, "changed_a_moment_later": 180, "patients_checked": 180}]
    run |= {"is_pilot": False, "baselines": ["untrained"], "experiments": experiments()}
    return preflight_page(tables, audits, OUTCOMES, run | {"min_count": min_count} | changes).page


def opening_of(page):
    return " ".join(text_of(page.partition('<div class="answer')[2].partition(">")[2].partition("</div>")[0]).split())


def test_the_page_opens_with_go_the_things_to_fix_and_the_cost(small_hospital):
    assert opening_of(preflight(*small_hospital, 11)).startswith("Go. The leakage audit passed")
    opening = opening_of(preflight(*small_hospital, 11, experiments=experiments(seeds=1), baselines=[]))
    assert re.match(r"Go, for scores only\. .* no arm of exp1 can get a verdict.* Add that to baselines\.", opening)
    assert "Cost: About 1,000 GPU hours at an assumed speed, for 1,000 trainings of 1 arm." in opening
    assert "On a CPU, roughly 30,000 core-hours." in opening
    assert opening_of(preflight(*small_hospital, 11, experiments=experiments(3, ["mortality"]))).startswith("No-go.")


def test_a_missing_outcome_is_a_thing_to_fix_only_if_the_site_file_is_the_cause(tmp_path):
    data = hospital(tmp_path, *(stay(n, event(30, K, 400 + n), event(30, SUGAR, 100)) for n in range(1, 41)))
    write_table(data.labelled().summary, tmp_path / "outcomes.csv", "test")
    outcomes = read_table(tmp_path / "outcomes.csv").filter(pl.col("outcome").is_in(["peak_potassium", "imv"]))
    weights = {advice.text.split()[3]: advice.weight for advice in on_labels(outcomes)}
    assert weights == {"imv:": Weight.REMARK, "peak_potassium:": Weight.FIX}


@pytest.mark.parametrize(
    ("tuning", "held_out", "reason"),
    [(11, 11, None), (10, 11, "11 tuning cases"), (11, 10, "11 held-out cases")],
)
def test_it_is_no_go_if_no_outcome_has_the_cases_to_choose_or_to_judge(tmp_path, tuning, held_out, reason):
    splits = dict(enumerate(["train"] * 30 + ["tuning"] * tuning + ["held_out"] * held_out, start=1))
    data = hospital(tmp_path, *(stay(n, event(30, K, 3 + n / 50)) for n in splits), splits=splits)
    opening = opening_of(preflight(tmp_path, data, 11, is_pilot=True))
    assert re.match(f"No-go.* No outcome of exp1 has the {reason}.* Raise max_patients" if reason else "Go", opening)


def test_the_preflight_page_masks_small_counts_and_what_would_give_them_away(small_hospital):
    unmasked, masked = (cells_of(preflight(*small_hospital, min_count)) for min_count in (0, 11))
    assert unmasked["mortality"][:7] == ["180 (43)", "80 (20)", "40 (20)", "60 (3)", "0", "0", "0.61"]
    assert masked["mortality"][:4] == ["180 (43)", "80 (masked)", "40 (20)", "60 (<11)"]
    assert masked["mortality"][6] == "masked"
    assert masked["hyperkalemia"] == unmasked["hyperkalemia"]
    assert unmasked["Lasting 24 hours or more"] == ["180", "180", "7"]
    assert masked["Lasting 24 hours or more"][2] == "<11"


def test_the_preflight_page_prints_no_side_of_a_small_difference_twice_over(small_hospital):
    unmasked, masked = (text_of(preflight(*small_hospital, min_count)) for min_count in (0, 11))
    for expected, page in ((True, unmasked), (False, masked)):
        assert bool(re.search(r"\b187\b", page) and re.search(r"\b180\b", page)) == expected
        assert ("LAB//50983//<b>$x$" in page) == expected
    assert "180 (43)" in masked
    assert "[rare codes]" in masked


def test_one_patients_many_admissions_and_values_do_not_pass_the_floor(tmp_path):
    splits = dict(enumerate(["train", "tuning", "held_out"] * 20, start=1))
    others = [stay(n, event(30, K, 4)) for n in splits]
    spans = [(n, 200 * n) for n in range(100, 137)]
    repeated = [stay(n, event(t + 30, "LAB//50822//mEq/L", 7), start=t, end=t + 99, patient=1) for n, t in spans]
    data = hospital(tmp_path, *others, *repeated, splits=splits)
    unmasked, masked = (preflight(tmp_path, data, min_count) for min_count in (0, 11))
    assert cells_of(unmasked)["hyperkalemia"][:2] == ["97 (37)", "57 (37)"]
    assert not re.search(r"\b37\b|50822", text_of(masked))


def test_admissions_left_out_early_do_not_follow_from_another_outcome_of_the_concept(tmp_path):
    splits = dict(enumerate(["train", "tuning", "held_out"] * 60, start=1))
    stays = [
        stay(n, event(1, K, 7 if n <= 4 else 4), *([event(30, K, 7 if n % 2 else 4)] if n <= 150 else []))
        for n in splits
    ]
    data = hospital(tmp_path, *stays, splits=splits)
    unmasked, masked = (cells_of(preflight(tmp_path, data, min_count)) for min_count in (0, 11))
    assert (unmasked["peak_potassium"][0], unmasked["hyperkalemia"][0], unmasked["hyperkalemia"][4]) == (
        "150",
        "146 (73)",
        "4",
    )
    assert (masked["peak_potassium"][0], masked["hyperkalemia"][4:6]) == ("150", ["<11", "30"])
    assert [cell.split()[0] for cell in masked["hyperkalemia"][:4]] == ["masked", "masked", "49", "49"]


def test_the_reports_cohort_tables_mask_the_other_class_and_the_prevalence(small_hospital):
    data, tasks = small_hospital[1], {name: outcome.task for name, outcome in OUTCOMES.items()}
    counts, summaries = outcome_tables(data.samples, data.labelled().labels, {"all": tasks}, tasks)
    splits = splits_table(data.samples, data.cohort.attrition, ["all"])
    tables = {"outcome_counts": counts, "outcome_summaries": summaries, "cohort_splits": splits}

    def rows(name, min_count):
        return [row[2:] for row in printed(name, tables, View(data_name="ward", min_count=min_count)).rows]

    assert rows("outcome_counts", 3) == [["60", "3", "57", "5.0%"], ["60", "40", "20", "66.7%"]]
    assert rows("outcome_counts", 11) == [["60", "<11", "masked", "masked"], ["60", "40", "20", "66.7%"]]
    assert rows("outcome_summaries", 11)[0][:2] == ["60", "6"]
    assert rows("outcome_summaries", 61) == [["<61", "masked", "masked"]]


def write_ward(folder, owner):
    """Each oddity has a number of rows of its own, and `owner` gives the patient of each row."""
    usual = [stay(n, event(2, K, 4), event(30, SUGAR, 100 + n % 9), start=1) for n in range(1, 301)]

    def odd(count, row, **columns):
        return [{"subject_id": owner(n), "hadm_id": owner(n), **row(n), **columns} for n in range(count)]

    spans = [(n, 200 * (n + 1)) for n in range(53)]
    rows = rows_of(
        *usual,
        odd(37, lambda n: event(3.1 + n, None)),
        odd(41, lambda n: event(3.1 + n, K, 4), hadm_id=None),
        odd(43, lambda n: event(3.1 + n, K, 4, began=2)),
        odd(47, lambda n: event(3.1 + n, f"LAB//9{n}//x")),
        odd(59, lambda n: event(24 * (1 + n % 3), "LAB//59999//x", n)),
        *(stay(1000 + n, event(t + 30, "LAB//50931//odd", 5), start=t, end=t + 99, patient=owner(n)) for n, t in spans),
    )
    (folder / "data").mkdir(parents=True)
    rows.write_parquet(folder / "data" / "0.parquet")
    labels = [(n, at(40), n % 2 == 0) for n in range(1, 301)] + [(owner(n), at(5), None) for n in range(61)]
    pl.DataFrame(labels, ["subject_id", "prediction_time", "boolean_value"], orient="row").write_csv(folder / "own.csv")


@pytest.mark.workflow
@pytest.mark.parametrize("is_one_patient", [True, False], ids=["one patient", "many patients"])
def test_one_patients_rows_are_masked_at_every_stage(tmp_path, is_one_patient):
    write_ward(tmp_path / "ward", lambda n: 1 if is_one_patient else n + 1)
    config = {"data": tmp_path / "ward", "outcomes": f"{{own: {{kind: labels, file: {tmp_path}/ward/own.csv}}}}"}
    succeeded(snakemake(tmp_path / "run", "results/preflight.html", **SMALL, **config, site="mimic_iv"))
    page = (tmp_path / "run/results/preflight.html").read_text()
    text, tables = " ".join(text_of(page).split()), tmp_path / "run/results/tables"
    for pattern in (
        r"left out: no code\W+37\b",
        r"in no admission\W+41\b",
        r"onset_time\W+43\b",
        r"end of that day\W+59\b",
        r"53 left out of the admissions",
        r"rows incomplete: 61 left out",
    ):
        assert bool(re.search(pattern, text)) != is_one_patient, pattern
    (row,) = pl.read_csv(tables / "tokenizations.csv").to_dicts()
    # The one patient alone has the last three oddities' codes, and is not in the train split.
    name, events, patients = ("unseen_codes", 47 + 59 + 53, 1) if is_one_patient else ("rare_codes", 47, 47)
    assert (row[name], row[f"{name}_patients"], row["admissions_patients"]) == (events, patients, 300)
    assert (f"<td>{events}</td>" in page) != is_one_patient


@pytest.mark.workflow
def test_a_rerun_on_changed_data_logs_no_file_name(tmp_path):
    (data := tmp_path / "ward").mkdir()
    for patients in (20, 21):
        rows_of(*map(stay, range(1, patients))).write_parquet(data / "Jones.parquet")
        output = succeeded(snakemake(tmp_path / "run", "results/meds", data=data, site="mimic_iv"))
        assert "Jones" not in output + snakemakes_logs(tmp_path / "run")
    assert "Params have changed" in snakemakes_logs(tmp_path / "run")


@pytest.mark.workflow
def test_a_pilot_that_is_too_small_is_a_no_go_also_in_a_later_call(tmp_path):
    config = SMALL | {"max_patients": 60}
    output = succeeded(snakemake(tmp_path, "results/preflight.html", **config))
    assert re.search(r"No-go\. No outcome of small has the 11 tuning cases.*Raise max_patients", output)
    assert pl.read_parquet(tmp_path / "results/cohort/patients.parquet").height == 60
    targets = "results/preflight.html", "results/tables/outcome_definitions.csv"
    assert "No-go. results/preflight.html finds too few" in succeeded(snakemake(tmp_path, *targets, **config))
