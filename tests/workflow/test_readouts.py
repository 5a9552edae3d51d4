"""All readouts and a second backbone, from the data to the tables."""

import json

import polars as pl
import pytest

from helpers.workflow import jobs_to_run, snakemake, succeeded
from repbench.io.schemas import METRICS

pytestmark = pytest.mark.workflow
CONFIG = {
    "experiments": "[two]",
    "experiment_definitions": "{two: {arms: [fused_time_tokens, meds_all], reference: fused_time_tokens}}",
    "arms": "{meds_all: {recipe: batched, time: rope}}",
    "readouts": "[finetune, zero_shot]",
    "baselines": "[]",
    "synthetic": "{patients: 300}",
    "statistics": "{resamples: 50}",
    "protocol": "{search_extensions: 0}",
    "finetuning": "{learning_rates: [0.001, 0.003], most_epochs: 1}",
    "zero_shot": "{futures: 2}",
}
TARGETS = ("results/figures/agreement.png", "results/figures/two_readout_means.png")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    succeeded(snakemake(folder := tmp_path_factory.mktemp("readouts"), *TARGETS, **CONFIG))
    return folder


def table(folder, name):
    return pl.read_csv(folder / "results" / "tables" / f"{name}.csv", infer_schema_length=None)


def test_every_readout_has_a_score_or_a_reason_for_every_row_of_the_probe(folder):
    rows = table(folder, "readouts")
    assert rows.columns[: len(METRICS) + 1] == [*METRICS, "readout"]
    keys = {name: each.select("arm", "outcome", "metric").rows() for (name,), each in rows.group_by("readout")}
    assert keys == dict.fromkeys(("probe", "finetune", "from_scratch", "zero_shot"), keys["probe"])
    assert rows.filter(pl.col("value").is_null(), pl.col("note").is_null()).is_empty()
    deaths = rows.filter(readout="zero_shot", outcome="mortality", metric="auroc")
    assert deaths["value"].is_not_null().to_list() == [True, False]
    assert deaths["note"][1] == "the arm can't generate: its positions follow the clock, which it does not predict"
    assert table(folder, "agreement")["level"].to_list() == ["screen", "finetune", "from_scratch", "zero_shot"]


def test_time_passes_in_the_futures_of_a_stored_model(folder):
    predictions = pl.read_parquet(folder / "results/readouts/zero_shot/fused_time_tokens/seed-42/predictions.parquet")
    assert predictions.filter(outcome="long_stay")["prediction"].mean() > 0.02


def test_the_searchs_winner_is_reused(folder):
    run = folder / "results/readouts/finetune/meds_all"
    search, tuned = (json.loads((run / name).read_text()) for name in ("search.json", "seed-42/finetuning.json"))
    assert tuned["tuning_loss"] == min(trial["tuning_loss"] for trial in search["trials"])
    assert "so it is not repeated" in (folder / "results/logs/finetune/meds_all/seed-42.log").read_text()


def test_a_readouts_settings_pretrain_nothing_and_a_backbone_gets_no_readouts(folder):
    jobs = jobs_to_run(folder, *TARGETS, **CONFIG | {"zero_shot": "{futures: 3}", "other_backbones": "[qwen3]"})
    assert (jobs["train"], jobs["zero_shot"], jobs["finetune"]) == (2, 2, 0)
