"""`snakemake notes`, as a user runs it."""

import json
import re
import shutil

import polars as pl
import pytest
from sklearn.metrics import f1_score

from helpers.hospitals import config, plan
from helpers.notes import small_bert, table_of
from helpers.workflow import failure, jobs_to_run, snakemake, succeeded
from repbench.errors import RepbenchError
from repbench.io.schemas import METRICS
from repbench.pipeline.planning.notes import NotesPlan

ARMS = ["htn", "bertlstm", "han", "bigbird", "tfidf"]
N_OUTCOMES = len(config()["notes_phenotypes"]) + 1  # With their mean.
N_METRICS = 5
STAGES = ("notes_corpus", "notes_task", "notes_tokens", "notes_train", "notes_tfidf", "notes_evaluate")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The folder and the config of a run that followed one of the event benchmark on other data."""
    folder = tmp_path_factory.mktemp("notes run")
    settings = {
        "notes_bert": small_bert(folder / "my bert"),
        "notes_experiment_definitions": "{models: {tasks: [phenotypes, own]}}",
        "sizes": "{tiny: {notes: {most_epochs: 1, synthetic_patients: 100}}}",
        # About ten patients are held out, so no outcome has enough cases.
        "report": "{thin_outcomes_in_means: true}",
    }
    succeeded(snakemake(folder, "results/meds", synthetic="{patients: 20, seed: 5}"))
    succeeded(snakemake(folder, "notes", **settings))
    return folder, settings


@pytest.mark.workflow
def test_every_arm_has_predictions_scores_tables_and_a_figure(finished):
    notes = finished[0] / "results" / "notes"
    metrics, comparisons = pl.read_csv(notes / "metrics.csv"), pl.read_csv(notes / "comparisons.csv")
    assert metrics.columns[: len(METRICS)] == list(METRICS)
    assert metrics.select("arm", "outcome", "metric").n_unique() == len(metrics) == len(ARMS) * N_OUTCOMES * N_METRICS
    assert metrics.filter(outcome="macro", metric="auroc")["value"].count() == len(ARMS)
    assert metrics.filter(pl.col("value").is_null())["note"].null_count() == 0
    assert (len(comparisons), set(comparisons["reference"]), set(metrics["data"])) == (
        (len(ARMS) - 1) * N_OUTCOMES * N_METRICS,
        {"htn"},
        {"synthetic"},
    )
    for arm in ARMS:
        assert pl.read_parquet_schema(notes / "arms" / "phenotypes" / arm / "seed-42" / "predictions.parquet") == {
            **dict.fromkeys(("subject_id", "admission_id"), pl.Int64),
            "outcome": pl.String,
            **dict.fromkeys(("label", "prediction"), pl.Float64),
        }
    for name in ("models_scores", "cohorts", "labels", "parameters"):
        assert "synthetic data" in (notes / "tables" / f"{name}.tex").read_text()
    verdicts = pl.read_csv(notes / "tables" / "verdicts.csv")
    assert verdicts.select("arm", "outcome").n_unique() == len(verdicts) == (len(ARMS) - 1) * N_OUTCOMES
    assert set(verdicts["verdict"]) == {"undetermined"}
    assert "There is no verdict: one seed" in (notes / "tables" / "models_scores.tex").read_text()
    assert (notes / "figures" / "models.pdf").read_bytes().startswith(b"%PDF")
    assert pl.read_csv(notes / "tables" / "skipped.csv").row(0)[:3] == ("models", "own", "there are no notes_labels")
    assert pl.read_csv(notes / "tables" / "search.csv")["arm"].to_list() == ARMS
    thresholds = pl.read_csv(notes / "tables" / "thresholds.csv")
    assert thresholds.filter(pl.col("tuning_f1").is_not_null())["arm"].unique(maintain_order=True).to_list() == ARMS
    scores = metrics.filter(metric="f1").drop_nulls("value").join(thresholds, on=["arm", "outcome"])
    assert len(scores) > len(ARMS)
    for arm, outcome, f1, threshold in scores.select("arm", "outcome", "value", "threshold").rows():
        own = pl.read_parquet(notes / "arms/phenotypes" / arm / "seed-42/predictions.parquet").filter(outcome=outcome)
        assert f1 == pytest.approx(f1_score(own["label"], own["prediction"] >= threshold))


@pytest.mark.workflow
def test_the_notes_get_a_page_which_the_report_reads_without_making_them_anew(finished):
    folder, settings = finished
    assert re.search(r"held-out AUROC: .*htn 0\.\d{3}", (folder / "results/notes/report.html").read_text())
    with_other_notes = jobs_to_run(folder, "all", notes_cut_hours=5)
    assert (with_other_notes["report_page"], [rule for rule in with_other_notes if "notes" in rule]) == (1, [])
    planned = succeeded(snakemake(folder, "all", "notes", "--dry-run", **settings))
    assert "results/notes/tables/findings.json" in re.search(r"rule report_page:\n\s+input: (.*)", planned)[1]


@pytest.mark.workflow
def test_seeds_share_a_search_whose_winner_is_reused(finished, tmp_path):
    notes = shutil.copytree(finished[0] / "results", tmp_path / "results") / "notes"
    settings = {
        **finished[1],
        "notes_experiment_definitions": "{models: {tasks: [phenotypes], arms: [han, tfidf], reference: han}}",
        "sizes": "{tiny: {notes: {most_epochs: 1, synthetic_patients: 100, search_trials: 2}}}",
        "protocol": "{search_extensions: 1}",
    }
    succeeded(snakemake(tmp_path, "results/notes/tables/search.csv", seeds="[1,42]", **settings))
    search = pl.read_csv(notes / "tables" / "search.csv")
    assert search.select("arm", "parameter").rows() == [("han", "learning_rate")] * 3 + [("tfidf", "c")] * 3
    for seed, is_reused in ((1, False), (42, True)):
        summary = json.loads((notes / f"arms/phenotypes/han/seed-{seed}/training.json").read_text())
        assert summary["learning_rate"] == search.filter("chosen", arm="han")["value"].item()
        assert (
            "so it is not repeated" in (notes / f"logs/train/phenotypes/han/seed-{seed}.log").read_text()
        ) == is_reused


@pytest.mark.parametrize(
    ("overrides", "arm", "grid"),
    [
        ({"size": "paper"}, "htn", [1.67e-5, 5e-5, 1.5e-4]),
        ({"size": "demo"}, "tfidf", [1, 10, 100]),
        ({"size": "demo", "sizes": {"demo": {"notes": {"learning_rates": {"han": 0.03}}}}}, "han", [0.01, 0.03, 0.09]),
        ({"size": "demo", "notes_arms": {"han": {"learning_rate": 0.12345}}}, "han", [0.12345]),
        ({"size": "tiny"}, "han", [0.003]),
    ],
)
def test_a_grid_lies_around_the_sizes_value_unless_the_arm_has_its_own(tmp_path, overrides, arm, grid):
    assert NotesPlan.from_events(plan(**overrides), [tmp_path]).search_grid(arm) == grid


@pytest.mark.workflow
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"gpus": 2, "allow_cpu": "true", "observation_hours": 12}, None),
        ({"statistics": "{resamples: 100}"}, {"notes_evaluate": 1}),
        ({"protocol": "{notes_threshold: half}"}, {"notes_evaluate": 1}),
        ({"notes_arms": "{htn: {pooling: max}}"}, {"notes_train": 1, "notes_evaluate": 1}),
        ({"notes_cut_hours": 48}, {"notes_task": 1, "notes_train": 4, "notes_tfidf": 1, "notes_evaluate": 1}),
    ],
)
def test_a_changed_setting_reruns_exactly_what_depends_on_it(finished, change, expected):
    jobs = jobs_to_run(finished[0], "notes", **finished[1], **change)
    assert ({rule: count for rule, count in jobs.items() if rule in STAGES} if jobs else None) == expected


@pytest.mark.workflow
def test_other_notes_set_aside_the_old_ones_and_each_part_leaves_the_other_alone(finished, tmp_path):
    results = shutil.copytree(finished[0] / "results", tmp_path / "results")
    assert (results / "meds").exists() and not (results / "superseded").exists()
    assert "Moved the earlier results" in succeeded(snakemake(tmp_path, "results/meds", synthetic="{patients: 21}"))
    assert (results / "notes" / "metrics.csv").exists()
    ward = table_of(tmp_path / "ward", {"subject_id": [1, 2], "text": ["Well", "Ill"]})
    output = failure(snakemake(tmp_path, "results/notes/tasks/own", notes=ward, notes_tasks="{own: {outcomes: [sik]}}"))
    assert "results/notes/ was made with the data synthetic, not ward" in output
    assert "has no outcome sik. Did you mean sick?" in output
    assert not (results / "notes" / "metrics.csv").exists()
    assert len(list(results.glob("notes/superseded/*/metrics.csv"))) == 1
    assert (results / "meds").exists()
    record = json.loads(max((results / "notes" / "runs").iterdir()).read_text())
    assert (record["data"], record["succeeded"], set(record["inputs"])) == (
        "ward",
        False,
        {"notes/notes.parquet", "labels/labels.csv"},
    )


@pytest.mark.workflow
def test_the_ablations_are_opt_in_and_share_their_arms(tmp_path):
    jobs = jobs_to_run(tmp_path, "notes", size="demo")
    assert [jobs[rule] for rule in ("notes_trial", "notes_search", "notes_train")] == [2 * 4 * 3, 2 * 4, 2 * 4]
    jobs = jobs_to_run(tmp_path, "notes", notes_experiments=f"[{','.join(config()['notes_experiment_definitions'])}]")
    # Table 3 has 8 arms, Table 4 has 14, Table 5 adds 9, and Table A.4 one more. Five BERTs come in two parts each.
    assert [jobs[rule] for rule in ("notes_train", "notes_figure", "notes_pretrained")] == [8 + 32, 7, 10]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"notes": "nowhere"}, "notes: .*nowhere does not exist"),
        ({"notes_labels": "nowhere.csv"}, "notes_labels: .*nowhere.csv is no file"),
        ({"notes": "ward/notes.parquet"}, "supports none of their tasks: .* Give notes_labels"),
        ({"notes": "ward/labels.csv"}, "labels.csv has no column text"),
        ({"notes_experiments": ["encoders"]}, "Did you mean encoder"),
        ({"notes_arms": {"han": {"pooling": "max"}}}, "pooling has no effect on han"),
        ({"notes_arms": {"han": {"vectors": "glove.txt"}}}, "notes_arms.han.vectors: .* is no file"),
        ({"notes_tasks": {"mortality": {"discharge_summary_only": True}}}, "states the death"),
        ({"notes_tasks": {"mortality": {"discharge_summaries": True}}}, "Remove discharge_summaries"),
        ({"notes_tasks": {"hypertension_from_summary": {"discharge_summaries": False}}}, "needs the summaries"),
        ({"notes_tasks": {"hypertension": {"outcomes": ["gout"]}}}, "'gout' is not defined"),
    ],
)
def test_a_bad_config_is_refused_by_name(tmp_path, overrides, message):
    table_of(tmp_path / "ward", {"subject_id": [1], "text": ["Well"]})
    with pytest.raises(RepbenchError, match=message):
        NotesPlan.from_events(plan(**overrides), [tmp_path])
