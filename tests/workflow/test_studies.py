"""Transfer, notes with events and probe settings, added to the finished run."""

import shutil
from datetime import timedelta

import polars as pl
import pytest

from helpers.hospitals import plan, read_meds
from helpers.notes import small_bert
from helpers.pages import text_of
from helpers.workflow import TINY, jobs_to_run, snakemake, snakemakes_logs, succeeded

pytestmark = pytest.mark.workflow


@pytest.fixture(scope="module")
def studied(results, tmp_path_factory):
    """The second site has the first one's events a year later, with creatinine in another unit."""
    folder = tmp_path_factory.mktemp("studies")
    shutil.copytree(results, folder / "results")
    (folder / "ward").mkdir()
    is_molar = pl.col("code") == "LAB//50912//mg/dL"
    read_meds(results / "meds").with_columns(
        pl.col("time", "onset_time") + timedelta(weeks=52),
        numeric_value=pl.when(is_molar).then(pl.col("numeric_value") / 0.011312 + 1e-3).otherwise("numeric_value"),
        code=pl.when(is_molar).then(pl.lit("LAB//50912//umol/L")).otherwise("code"),
    ).write_parquet(folder / "ward" / "rows.parquet")
    config = {
        "experiments": "[one]",
        "experiment_definitions": "{one: {arms: [mapped], reference: mapped, skip_outcomes: [icu_admission]}}",
        "baselines": "[]",
        "probes": "{other_poolings: [mean], shots: [2]}",
        "transfer_data": folder / "ward",
        "transfer_arms": "[mapped]",
        "notes_with_events": "true",
        "notes_bert": small_bert(folder / "bert"),
    }
    succeeded(snakemake(folder, "results/report.html", shards=2, **config))
    return folder / "results", snakemakes_logs(folder)


def table(results, name):
    return pl.read_csv(results / "tables" / f"{name}.csv", infer_schema_length=None)


def test_they_train_nothing_and_each_gets_a_section_of_the_report(studied):
    results, output = studied
    assert ("rule transfer_states:" in output, "rule train:" in output) == (True, False)
    text = text_of((results / "report.html").read_text())
    for words in ("Do the models transfer from synthetic to ward?", "Do notes add to the events?", "or few labels"):
        assert words in text


def test_the_same_patients_in_another_unit_lose_nothing(studied):
    covered, scores = table(studied[0], "transfer_coverage").row(0, named=True), table(studied[0], "transfer")
    assert (covered["events_converted"] > 0, covered["events_other_unit"]) == (True, 0)
    assert scores["change"].count() > 10
    assert scores["change"].abs().max() < 1e-6


def test_notes_events_and_both_are_scored_on_the_same_admissions(studied):
    folder = studied[0] / "with_notes"
    events, notes, both = (
        pl.read_parquet(folder / f"predictions/seed-42/{name}.parquet") for name in ("events", "notes", "both")
    )
    assert events.drop("prediction").equals(notes.drop("prediction"))
    assert events.drop("prediction").equals(both.drop("prediction"))
    assert len({frame["prediction"].sum() for frame in (events, notes, both)}) == 3
    assert set(events["admission_id"]) <= set(pl.read_parquet(folder / "notes.parquet")["admission_id"])
    assert not pl.read_parquet(folder / "notes.parquet")["text"].str.contains("died|went home").any()


def test_the_main_probe_setting_is_that_of_the_results_and_two_labels_do_worse(studied):
    probing = table(studied[0], "one_probing").filter(metric="spearman")
    mean = table(studied[0], "one_compute").filter(metric="spearman")["value"].item()
    assert probing.select("pooling", "shots").rows() == [("last", None), ("mean", None), ("last", 2)]
    assert probing["value"][0] == pytest.approx(mean)
    assert probing["delta"][1] != 0 > probing["delta"][2]


def test_the_two_further_experiments_share_what_they_can_with_the_default_ones(results):
    jobs = jobs_to_run(results.parent, shards=2, experiments="[matched,extensions]")
    further = plan(size="tiny", experiments=["matched", "extensions"])
    pooled = len(further.arms_of("extensions")) * len(further.other_poolings_of("extensions"))
    assert (jobs["train"], jobs["pooled_states"]) == (len(set(further.arms) - set(TINY.arms)), pooled)
    assert jobs["search_trial"] == 0
    assert (jobs["trees"], jobs["shared_trees"]) == (0, 2)
