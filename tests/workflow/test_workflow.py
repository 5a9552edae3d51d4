"""The whole DAG at size=tiny, on the simulator's data."""

import json
import re
import shutil

import numpy as np
import polars as pl
import pytest
import yaml
from sklearn.metrics import roc_auc_score

from helpers.hospitals import ROOT
from helpers.pages import text_of
from helpers.raw_mimic import write_raw
from helpers.report import report_plan
from helpers.workflow import (
    N_ARMS,
    N_EXPERIMENTS,
    N_GRID_RATES,
    N_TOKENIZATIONS,
    TINY,
    failure,
    jobs_to_run,
    snakemake,
    snakemakes_logs,
    succeeded,
)
from repbench.evaluation.probes import probe_outcomes
from repbench.io.timelines import Timelines
from repbench.pipeline.status import status

pytestmark = pytest.mark.workflow

N_BASELINES = len(TINY.settings.baselines) * N_EXPERIMENTS
N_COMPARED = N_ARMS - N_EXPERIMENTS + N_BASELINES  # All but each experiment's reference.
(N_OUTCOMES,) = {len(TINY.tasks_of_experiment(name)) for name in TINY.experiments}
METRICS_PER_OUTCOME = 4
MAX_TRIALS = N_GRID_RATES + TINY.settings.protocol.search_extensions


def table(results, name):
    return pl.read_csv(results / "tables" / f"{name}.csv", infer_schema_length=None)


def test_a_dry_run_shows_the_whole_dag_before_anything_exists(tmp_path):
    jobs = jobs_to_run(tmp_path)
    assert [jobs[rule] for rule in ("audit", "search_trial", "train", "probe")] == [
        N_TOKENIZATIONS,
        N_GRID_RATES,
        N_ARMS,
        N_ARMS,
    ]
    assert not (tmp_path / "results").exists()
    drawn = re.findall(r">(\w+)</text>", (ROOT / "docs" / "rulegraph.svg").read_text())
    assert set(drawn) == set(jobs), "run: make rulegraph"


def test_a_dry_run_blames_changed_params_only_if_they_have_changed(tmp_path):
    def dry_run(**config):
        return succeeded(snakemake(tmp_path, "results/cohort/stays.parquet", "--dry-run", **config)).lower()

    few = "{patients: 20}"
    assert "missing output files: results/meds" in (first := dry_run(synthetic=few))
    assert not re.search("params have changed|provenance information", first)
    succeeded(snakemake(tmp_path, "results/meds", synthetic=few))
    assert "params have changed" in dry_run(synthetic=few, split_seed=2)


def test_one_figure_needs_only_its_own_experiment(tmp_path):
    jobs = jobs_to_run(tmp_path, "results/figures/exp2_sweep.pdf")
    arms = TINY.arms_of("exp2")
    assert (jobs["vocabulary"], jobs["train"]) == (len(set(map(TINY.tokenization_of, arms))), len(arms))
    assert [jobs[rule] for rule in ("search_trial", "evaluate", "figure")] == [0, 1, 1]


def test_a_given_rate_skips_the_search(tmp_path):
    jobs = jobs_to_run(tmp_path, learning_rate="1e-3", seeds="[1,2]")
    assert (jobs["search_trial"], jobs["train"], jobs["vocabulary"]) == (0, 2 * N_ARMS, N_TOKENIZATIONS)


def test_every_arm_has_every_metric_or_the_reason(results):
    metrics, comparisons = table(results, "metrics"), table(results, "comparisons")
    assert metrics.select("experiment", "arm", "outcome", "metric").n_unique() == len(metrics)
    assert len(metrics) == (N_ARMS + N_BASELINES) * N_OUTCOMES * METRICS_PER_OUTCOME
    assert len(comparisons) == N_COMPARED * N_OUTCOMES * METRICS_PER_OUTCOME
    assert metrics.filter(pl.col("value").is_null() | pl.col("ci_low").is_null())["note"].null_count() == 0
    assert metrics["value"].is_not_null().mean() > 0.9
    assert comparisons["p_adjusted"].is_null().equals(comparisons["delta"].is_null())
    tested = comparisons.drop_nulls("delta")
    assert len(tested) > 0
    assert (tested["p_adjusted"] >= tested["p"]).all(ignore_nulls=False)


def test_the_files_of_the_interface_are_there(results):
    run = results / "arms" / "soft_rope" / "seed-42"
    keys = ["subject_id", "admission_id", "prediction_time", "sample_id"]
    for path, columns in {
        results / "cohort" / "admissions.parquet": ["subject_id", "admission_id", "split"],
        results / "cohort" / "samples.parquet": keys,
        results / "cohort" / "labels.parquet": [*keys, "outcome", "value"],
        run / "hidden.parquet": ["sample_id", *keys[:-1], "split", "tokens_left_out", "state"],
        run / "predictions.parquet": [*keys, "outcome", "label", "prediction"],
    }.items():
        assert pl.read_parquet(path).columns[: len(columns)] == columns
    assert table(results, "models").columns[:4] == ["arm", "vocab_size", "parameters", "train_tokens"]
    counts = [len(list((results / name).iterdir())) for name in ("vocab", "tokens", "samples", "arms")]
    assert counts == [N_TOKENIZATIONS, N_TOKENIZATIONS, N_TOKENIZATIONS, N_ARMS + N_BASELINES]
    drawn = [entry.figure for entry in report_plan(size="tiny").made() if entry.figure]
    assert "exp2_sweep" in drawn
    figures = {f"{name}.{suffix}" for name in drawn for suffix in ("pdf", "png")}
    assert {path.name for path in (results / "figures").iterdir()} == figures
    splits = pl.read_parquet(run / "predictions.parquet").join(
        pl.read_parquet(results / "cohort" / "samples.parquet"), on=keys, how="left"
    )
    assert set(splits["split"]) == {"held_out"}


def test_every_output_says_synthetic(results):
    files = [path for path in results.rglob("*") if path.is_file() and not {"logs", "ledger"} & set(path.parts)]
    silent = [path for path in files if path.name[0] != "." and b"synthetic" not in path.read_bytes()]
    # These have no row to say it in.
    assert {path.name for path in silent} == {"skipped.csv", "exp1_pairs.csv", "exp2_pairs.csv", "exp3_pairs.csv"}


def test_the_preflight_page_needs_no_training_and_predicts_its_size(results, tmp_path):
    jobs = jobs_to_run(tmp_path, "results/preflight.html")
    assert (jobs["audit"], jobs["train"], jobs["search_trial"]) == (N_TOKENIZATIONS, 0, 0)
    columns, cost = ["arm", "vocab_size", "parameters", "train_tokens"], table(results, "cost")
    assert cost.select(columns).equals(table(results, "models").select(columns))
    assert cost["trainings"].sum() == N_ARMS + MAX_TRIALS


def test_a_failed_audit_stops_training(tmp_path, simulated_meds):
    data = shutil.copytree(simulated_meds, tmp_path / "data")
    shard = pl.read_parquet(data / "data" / "0.parquet")
    billed = shard.with_columns(pl.col("code").str.replace("^TRANSFER_TO//discharge", "PROCEDURE//CPT"))
    billed.write_parquet(data / "data" / "0.parquet")
    output = failure(snakemake(tmp_path, "results/arms/soft_tt/seed-42/checkpoint", data=data))
    assert "the timelines would hold 1 billing codes (PROCEDURE//CPT/)" in output
    assert not (tmp_path / "results" / "arms").exists()


def test_the_verdicts_agree_with_the_comparisons_and_the_report_opens_with_the_baselines(results):
    verdicts, keys = table(results, "verdicts"), ["experiment", "arm", "reference", "outcome", "metric"]
    assert (len(verdicts), set(verdicts["verdict"])) == (N_COMPARED * (N_OUTCOMES + 1), {"undetermined"})
    both = verdicts.drop_nulls("delta").join(table(results, "comparisons"), on=keys)
    assert set(both["arm"]) > {"trees", "bag_of_tokens", "untrained"}
    np.testing.assert_allclose(
        both.select("delta", "patients_low"), both.select("delta_right", "ci_low_right"), atol=0.01
    )
    first, second, third = (results / f"arms/trees_exp{n}/seed-42/predictions.parquet" for n in (1, 2, 3))
    assert first.read_bytes() == second.read_bytes() != third.read_bytes()
    assert re.search(r'<ul class="box warn"><li>In exp1, one seed can', (results / "report.html").read_text())
    recommended = table(results, "recommended")
    assert (recommended["arm"].count(), recommended["note"].str.contains("one seed").sum()) == (0, N_EXPERIMENTS)
    assert recommended["candidate"][2] in ("meds", "mapped")


def test_the_report_is_small_and_the_console_short(results):
    page, console = (results / "report.html").read_text(), (results.parent / "console.txt").read_text()
    assert len(page.encode()) < 4_000_000
    assert len(text_of(page.partition("<figure>")[0]).split()) < 150
    lines = [line for line in console.splitlines() if line]
    warnings = [line for line in lines if "Warning" in line]
    assert len(lines) < 60
    assert len(set(warnings)) == len(warnings) > 0
    assert "\x1b" not in console
    log = snakemakes_logs(results.parent)
    assert log.index("(Rule: preflight)") < min(log.index(f"rule {name}:") for name in ("train", "search_trial"))
    assert console.endswith(f"{(results / 'report.txt').read_text()}\nRead on in {results / 'report.html'}\n")
    assert snakemakes_logs(results.parent).count("rule train:") == N_ARMS
    assert len(re.findall(r"train \w+ seed-42: step (\d+) of \1, loss \d", status(results))) == N_ARMS


def test_the_ranking_has_each_arms_mean_over_the_outcomes_with_enough_cases(results):
    scores = table(results, "metrics").filter(pl.col("metric").is_in(["auroc", "spearman"]), experiment="exp2")
    usable = scores.filter(pl.col("case_patients") >= 11, pl.col("value").is_not_null().all().over("outcome"))
    means = usable.group_by("arm").agg(pl.mean("value")).sort("value", descending=True)
    ranking = table(results, "exp2_ranking")
    assert set(ranking["arm"]) >= set(TINY.arms_of("exp2"))
    assert ranking["arm"].equals(means["arm"])
    np.testing.assert_allclose(ranking["value"], means["value"])


def test_timelines_take_under_four_bytes_a_token(results):
    binned = {TINY.tokenization_of(arm) for arm in TINY.arms if TINY.settings.arms[arm].values == "bins"}
    assert binned
    for name in binned:
        files = sorted((results / "tokens" / name).glob("*.arrow"))
        assert sum(file.stat().st_size for file in files) < 4 * Timelines.open(files).lengths.sum(), name


def test_every_arm_beats_a_unigram_model(results):
    training = table(results, "training")
    assert len(training) == N_ARMS
    assert (training["tuning_token_loss"] < 0.9 * training["unigram_loss"]).all(ignore_nulls=False)


def test_experiment_1_shares_the_best_rate_of_its_search(results):
    trials = [pl.read_json(path).row(0, named=True) for path in (results / "search" / "packed").glob("rate-*")]
    tried = json.loads((results / "search" / "packed" / "choice.json").read_text())["trials"]
    best = min((trial for trial in tried if trial["tuning_loss"]), key=lambda trial: trial["tuning_loss"])
    assert {trial["tuning_loss"] for trial in trials} <= {trial["tuning_loss"] for trial in tried}
    assert best in tried[1:-1] or len(tried) == MAX_TRIALS
    rates = table(results, "training").filter(pl.col("arm").is_in(TINY.arms_of("exp1")))
    assert (len(trials), set(rates["learning_rate"])) == (N_GRID_RATES, {best["learning_rate"]})
    assert rates.filter(arm="deciles_unfused")["tuning_loss"].item() == best["tuning_loss"]


@pytest.mark.parametrize("arm", ["deciles_fused", "discrete_none"])
def test_a_trained_arm_finds_the_planted_signal(results, arm):
    metrics = table(results, "metrics").filter(arm=arm)
    assert metrics.filter(outcome="mortality", metric="auroc")["ci_low"].item() > 0.55
    assert metrics.filter(outcome="peak_creatinine", metric="spearman")["ci_low"].item() > 0.1


def test_shuffled_labels_score_at_chance(results):
    hidden = pl.read_parquet(results / "arms" / "discrete_none" / "seed-42" / "hidden.parquet")
    samples = pl.read_parquet(results / "cohort" / "samples.parquet")
    deaths = pl.read_parquet(results / "cohort" / "labels.parquet").filter(outcome="mortality")
    shuffles = [deaths.with_columns(pl.col("value").shuffle(seed), outcome=pl.lit(str(seed))) for seed in range(40)]
    tasks = dict.fromkeys(map(str, range(40)), "binary")
    predictions = probe_outcomes(hidden, samples, pl.concat(shuffles), tasks, TINY.settings.probes).predictions
    scores = [roc_auc_score(rows["label"], rows["prediction"]) for _, rows in predictions.group_by("outcome")]
    assert np.mean(scores) == pytest.approx(0.5, abs=0.04)


def test_another_run_with_other_shards_gives_the_same_predictions(results, tmp_path):
    target = "arms/soft_rope/seed-42/predictions.parquet"
    succeeded(snakemake(tmp_path, f"results/{target}", shards=1))
    assert pl.read_parquet(tmp_path / "results" / target).equals(pl.read_parquet(results / target))


def test_the_slurm_profile_sends_every_rule_that_asks_for_a_gpu_to_the_gpus(tmp_path, simulated_meds):
    studies = {"transfer_data": simulated_meds, "notes_with_events": "true", "probes": "{other_poolings: [max]}"}
    studies["sizes"] = "{tiny: {notes: {search_trials: 3}}}"
    studies["readouts"] = "[finetune, zero_shot]"
    arguments = ["all", "notes", "--dry-run", "--resources", "gpu=1"]
    output = succeeded(snakemake(tmp_path, *arguments, experiments="[matched,exp1,planted]", **studies))
    jobs = re.findall(r"^(?:local)?rule (\w+):.*?resources: ([^\n]*)", output, re.MULTILINE | re.DOTALL)
    profile = yaml.safe_load((ROOT / "profiles/slurm/config.yaml").read_text())
    assert {rule for rule, resources in jobs if "gpu=1" in resources} == set(profile["set-resources"])


def test_snakemakes_lint_finds_nothing(tmp_path):
    assert "good condition" in succeeded(snakemake(tmp_path, "--lint"))


def test_a_bad_config_stops_before_any_job(tmp_path):
    assert "unknown key 'sizee'" in failure(snakemake(tmp_path, "all", sizee="tiny"))
    assert not (tmp_path / "results").exists()


def test_bad_tables_stop_the_run_with_a_message_and_no_partial_output(tmp_path):
    raw = write_raw(tmp_path / "raw {data}")
    charts = raw / "icu" / "chartevents.csv"
    charts.write_bytes(charts.read_bytes()[:-20])
    assert "chartevents.csv, line 2" in failure(snakemake(tmp_path, "all", data=raw))
    assert sorted(path.name for path in (tmp_path / "results").iterdir()) == ["ledger", "logs", "runs"]
    charts.unlink()
    assert "has no table icu/chartevents" in failure(snakemake(tmp_path, "--dry-run", data=raw))
