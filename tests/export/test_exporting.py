"""Arms and predictions of the finished run, taken out of the workflow."""

import json
import shutil

import meds
import numpy as np
import polars as pl
import pytest
import torch
from meds_evaluation.evaluate import evaluate_binary_classification
from transformers import AutoModelForCausalLM, AutoTokenizer

import repbench
from helpers.hospitals import read_meds
from helpers.workflow import snakemake, succeeded
from repbench.cli import main
from repbench.errors import RepbenchError
from repbench.io.frames import read_frame, write_frame
from repbench.io.timelines import Timelines
from repbench.pipeline.fingerprints import user_code_fingerprint
from repbench.tokens.apply import Window

pytestmark = [pytest.mark.workflow, pytest.mark.filterwarnings("ignore:.*not in the arm's cohort")]


def exported(results, arm, folder):
    main(["export", arm, "--directory", str(results.parent), "--output", str(folder / "my arm")])
    return folder / "my arm"


def as_new_data(rows, folder):
    (folder / "data").mkdir(parents=True)
    rows.write_csv(folder / "data" / "rows.csv")
    return folder


@pytest.mark.parametrize("arm", ["deciles_fused", "xval_affine_rope", "mapped"])
def test_an_export_reproduces_the_workflows_predictions_from_the_held_out_patients_alone(results, tmp_path, arm):
    stored = pl.read_parquet(results / "arms" / arm / "seed-42" / "predictions.parquet")
    data = as_new_data(read_meds(results / "meds").join(stored, on="subject_id", how="semi"), tmp_path / "new")
    folder = exported(results, arm, tmp_path)
    keys = ["subject_id", "admission_id", "prediction_time", "outcome"]
    both = stored.join(repbench.load(folder).predict(data), on=keys, how="left")
    np.testing.assert_allclose(both["prediction_right"], both["prediction"], rtol=1e-3, atol=1e-4)
    assert {path.suffix for path in folder.iterdir()} == {".json", ".safetensors", ".parquet", ".md"}
    card, metrics = (folder / "README.md").read_text(), pl.read_csv(results / "tables" / "metrics.csv")
    score = metrics.filter(arm=arm, outcome="los_hours", metric="spearman")["value"].item()
    assert (f"| `los_hours` | Spearman | {score:.3f} |" in card, "simulated" in card) == (True, True)


def test_other_units_give_the_same_states_with_a_site_and_a_warning_without(results, tmp_path):
    rows = read_meds(results / "meds").filter(pl.col("subject_id") % 30 == 0)
    arm, is_molar = repbench.load(exported(results, "xval_tt", tmp_path)), pl.col("code") == "LAB//50912//mg/dL"
    other = rows.with_columns(
        numeric_value=pl.when(is_molar).then(pl.col("numeric_value") / 0.011312).otherwise("numeric_value"),
        code=pl.when(is_molar).then(pl.lit("LAB//50912//umol/L")).otherwise("code"),
    )
    states = [arm.embed(as_new_data(own, tmp_path / name), "mimic_iv") for name, own in (("a", rows), ("b", other))]
    assert len(rows.filter(is_molar))
    np.testing.assert_allclose(*(each["state"].to_numpy() for each in states), atol=1e-4)
    with pytest.warns(UserWarning, match="codes that the model has never seen"):
        arm.embed(as_new_data(rows.with_columns(pl.col("code").str.replace("^LAB//", "LAB//X")), tmp_path / "c"))


@pytest.mark.parametrize(
    ("arm", "tokenization"), [("discrete_tt", "bins10-unfused-tt"), ("discrete_rope", "bins10-unfused")]
)
def test_a_discrete_arm_gives_its_states_in_plain_transformers(results, tmp_path, arm, tokenization):
    timelines = Timelines.open([results / "samples" / f"{tokenization}.arrow"])
    early, folder = timelines[0], exported(results, arm, tmp_path)
    names, model = (
        json.loads((folder / "tokenizer.json").read_text())["tokens"],
        AutoModelForCausalLM.from_pretrained(folder),
    )
    text = "\n".join(names[token] for token in early.tokens)
    tokens = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")["input_ids"]
    minutes = {"position_ids": torch.tensor(early.minutes)[None]} if arm == "discrete_rope" else {}
    state = model.model(tokens, attention_mask=torch.ones_like(tokens), **minutes).last_hidden_state[0, -1]
    stored = pl.read_parquet(results / "arms" / arm / "seed-42" / "hidden.parquet")["state"][0]
    assert state.tolist() == pytest.approx(stored.to_list(), abs=1e-3)


def test_an_export_takes_the_config_that_made_the_arm_or_refuses(results, tmp_path):
    copy = tmp_path / "results"
    for name in ("arms/meds", "cohort", "meds", "runs", "vocab"):
        shutil.copytree(results / name, copy / name)
    (first,) = (copy / "runs").iterdir()
    later = json.loads(first.read_text())
    later["config"]["observation_hours"], later["config"]["protocol"]["long_timelines"] = [12], "first_tokens"
    (copy / "runs" / "9999.json").write_text(json.dumps(later))
    arm = repbench.load(exported(copy, "meds", tmp_path))
    assert (arm.usage["observation_hours"], arm.window) == ([24], Window(128, keep_first_tokens=False))
    with pytest.raises(SystemExit, match=r"exists\. Remove it"):
        exported(copy, "meds", tmp_path)
    with pytest.raises(SystemExit, match=r"no trained and probed arm mapped\. It has: meds"):
        exported(copy, "mapped", tmp_path / "other")
    path = copy / "arms/meds/seed-42/weights.parquet"
    write_frame(
        read_frame(path, "probe_weights").with_columns(pl.col("intercept") + 1), path, "probe_weights", "synthetic"
    )
    with pytest.raises(SystemExit, match="is out of date"):
        exported(copy, "meds", tmp_path / "other")
    assert not list((tmp_path / "other").iterdir())
    with pytest.raises(RepbenchError, match="Give a folder that `repbench export` wrote"):
        repbench.load(copy)


def test_an_export_is_refused_once_its_own_encoder_has_changed(results, tmp_path, monkeypatch):
    folder, module = exported(results, "xval_tt", tmp_path), tmp_path / "edited_later.py"
    module.write_text("from repbench.model.encoders import XVal")
    monkeypatch.syspath_prepend(tmp_path)
    settings = json.loads((folder / "repbench.json").read_text())
    settings["architecture"] |= {
        "encoder": "edited_later:XVal",
        "encoder_code": user_code_fingerprint("edited_later:XVal"),
    }
    (folder / "repbench.json").write_text(json.dumps(settings))
    repbench.load(folder)
    module.write_text("from repbench.model.encoders import AffineXVal as XVal")
    with pytest.raises(RepbenchError, match="has changed since"):
        repbench.load(folder)


def test_meds_evaluation_reads_the_predictions_and_gets_our_scores(results, tmp_path):
    shutil.copytree(results, tmp_path / "results")
    target = "results/arms/deciles_fused/seed-42/meds_evaluation"
    succeeded(snakemake(tmp_path, target, shards=2))
    theirs = evaluate_binary_classification(pl.read_parquet(tmp_path / target / "mortality.parquet"))
    ours = pl.read_csv(results / "tables" / "metrics.csv").filter(arm="deciles_fused", outcome="mortality")
    for metric, name in (("auroc", "roc_auc_score"), ("auprc", "average_precision_score")):
        assert theirs["samples_equally_weighted"][name] == pytest.approx(ours.filter(metric=metric)["value"].item())


def test_an_export_samples_timed_futures_or_says_why_it_cannot(results, tmp_path):
    patients = pl.read_parquet(results / "cohort" / "samples.parquet")["subject_id"].unique().sort().head(3)
    data = as_new_data(
        read_meds(results / "meds").filter(pl.col("subject_id").is_in(patients.implode())), tmp_path / "new"
    )
    arm = repbench.load(exported(results, "deciles_fused", tmp_path))
    events = arm.generate(data, futures=4, max_tokens=200)
    meds.DataSchema.validate(meds.DataSchema.align(events.to_arrow()))
    assert events.equals(arm.generate(data, futures=4, max_tokens=200))
    futures = events.group_by("admission_id", "future", maintain_order=True).agg(
        hours=(pl.col("time") - pl.col("prediction_time")).dt.total_hours()
    )
    assert len(futures) == 4 * len(arm.embed(data))
    assert all(hours[0] >= 0 and hours == sorted(hours) for hours in futures["hours"].to_list())
    assert futures["hours"].list.last().median() > 1
    potassium = events.filter(pl.col("code").str.starts_with("LAB//50971"))["numeric_value"]
    assert 3 < potassium.median() < 5
    with pytest.raises(RepbenchError, match="can't generate: its positions follow the clock"):
        repbench.load(exported(results, "meds", tmp_path / "other")).generate(data)
