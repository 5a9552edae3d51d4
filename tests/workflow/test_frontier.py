"""Our own inputs and objectives, from the data to an export, in an experiment that has its own seeds."""

import polars as pl
import pytest

import repbench
from helpers.workflow import jobs_to_run, snakemake, succeeded
from repbench.cli import main

pytestmark = pytest.mark.workflow


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """The experiment that `make demo` gives three seeds, with fewer resamples and baselines."""
    folder = tmp_path_factory.mktemp("planted")
    config = {"experiments": "[planted]", "baselines": "[untrained]", "statistics": "{resamples: 200}"}
    succeeded(snakemake(folder, "results/tables/planted_gains.csv", "results/tables/verdicts.csv", **config))
    return folder


def table(folder, name):
    return pl.read_csv(folder / "results" / "tables" / f"{name}.csv", infer_schema_length=None)


def test_the_signal_that_is_planted_in_the_values_gets_a_verdict(planted):
    (verdict,) = table(planted, "verdicts").filter(arm="summary_forecast", outcome="overall").to_dicts()
    assert (verdict["seeds"], verdict["verdict"]) == (3, "better")
    assert table(planted, "recommended")["arm"].to_list() == ["summary_forecast"]


def test_each_input_has_its_own_untrained_score_and_the_baseline_stays_the_references(planted):
    untrained = dict(table(planted, "planted_gains").filter(group="all").select("arm", "untrained").rows())
    baseline = table(planted, "verdicts").filter(arm="untrained", outcome="overall")["value"].item()
    assert untrained["blind_forecast"] == pytest.approx(baseline)
    assert untrained["summary_forecast"] > baseline + 0.1


def test_an_export_gives_the_states_and_predictions_of_the_run(planted):
    main(["export", "summary_forecast", "--directory", str(planted), "--output", str(planted / "arm")])
    arm, run = repbench.load(planted / "arm"), planted / "results/arms/summary_forecast/seed-42"
    stored = pl.read_parquet(run / "predictions.parquet")
    both = stored.join(arm.predict(planted / "results/meds"), on=["admission_id", "outcome"])
    assert len(both) == len(stored)
    assert both["prediction_right"].to_list() == pytest.approx(both["prediction"].to_list(), rel=1e-3, abs=1e-3)
    assert "with a summary of each code so far" in (planted / "arm/README.md").read_text()


def test_an_experiments_seeds_train_no_other_arm_again(tmp_path):
    alone = jobs_to_run(tmp_path, "all", experiments="[exp3]")
    together = jobs_to_run(tmp_path, "all", experiments="[planted, exp3]")
    assert (alone["train"], together["train"]) == (4, 4 + 2 * 3)


def test_the_screen_trains_nothing_and_needs_no_stored_timelines(tmp_path):
    jobs = jobs_to_run(tmp_path, "results/tables/screen.csv", experiments="[frontier]")
    # Deciles, normal scores, no values, and exact values.
    assert jobs["screen"] == 4
    assert not {"train", "search_trial", "timelines", "sample_timelines"} & set(jobs)
