"""The model card of an exported arm."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from repbench import __version__
from repbench.evaluation.prediction import headline_score
from repbench.export.loading import ExportedArm
from repbench.io import storage
from repbench.io.frames import read_frame
from repbench.io.schemas import FEW_CASES
from repbench.report.view import SIMULATED
from repbench.report.wording import prediction_times
from repbench.sources.source import SYNTHETIC

CARD = """\
# {arm}

A {backbone} of {parameters:,} parameters, pretrained by repbench {version} on {tokens:,} tokens of clinical events from
{data}, with seed {seed}. {simulated}

It is for research, and has not been validated for care. Its weights and its breakpoints come from patient records and
may reveal some, so share it only as you may share those.

| Setting | Value |
|---|---|
| Tokenization | `{tokenization}`, {vocab_size:,} tokens |
| Value encoder | `{encoder}` |
| Time | {time} |
| Positions | {positions} |
| Objective | `{objective}` |
| Cohort | {cohort} |
| Predictions | {times} |
| State | `{pooling}` pooling over {span} up to the prediction time, in a context of {context:,} tokens |

## Use

    import repbench

    arm = repbench.load("THIS_FOLDER")
    states = arm.embed("MEDS_FOLDER")
    predictions = arm.predict("MEDS_FOLDER", site="auto")  # With a site, for data that is coded otherwise.

A prediction is a probability for a binary outcome, and else a value. It is null for a sample that is not at risk, such
as one that has had the outcome already. Its calibration holds only for patients like those of the training data.

{transformers}

## Held-out scores

They describe this one model, at the site that it was trained on, and don't show that its representation is better than
another. The run's `tables/metrics.csv` has the intervals, and its report the verdicts and the baselines.

| Outcome | Metric | Score |
|---|---|---|
{scores}
"""
IN_TRANSFORMERS = """\
`transformers.AutoModelForCausalLM.from_pretrained` opens this folder too. `AutoTokenizer` gives the ids of tokens
that stand one on each line. It bins no values: `tokenizer.json` has the breakpoints, in repbench's format."""
WITH_MINUTES = """
Give minutes since admission, divided by {unit:g}, as `position_ids`. Give an `attention_mask` of ones too, and don't
use flash attention: transformers would take such positions for the starts of new sequences."""
NOT_IN_TRANSFORMERS = "Its input is no part of the stock model, so transformers alone would give other states."
POSITIONS = {
    "nothing": "One for each timestamp",
    "last": "One for each timestamp, with each code's last value and its age",
    "summary": "One for each timestamp, with a summary of each code so far",
}


def model_card(exported: ExportedArm, run: Path, min_count: int) -> str:
    """The text of an export's README.md. `run` is the arm's folder in the results."""
    training, architecture = storage.read_json(run / "training.json", "training"), exported.model.architecture
    minutes = WITH_MINUTES.format(unit=architecture.minutes_per_position) if architecture.time == "rope" else ""
    time = "time tokens" if exported.tokenizer.spec.time_tokens else "the order of events only"
    spec, predictions = exported.tokenizer.spec, read_frame(run / "predictions.parquet", "predictions")
    is_plain = architecture.encoder in ("discrete", "blind") and architecture.positions == "events"
    return CARD.format(
        **{name: training[name] for name in ("arm", "seed", "parameters", "vocab_size")},
        version=__version__,
        tokens=training["train_tokens"],
        data=f"`{' '.join(training['data'].replace('`', ' ').split())}`",
        simulated=SIMULATED if training["data"] == SYNTHETIC else "",
        backbone=architecture.backbone.capitalize(),
        tokenization=spec.name,
        encoder=architecture.encoder,
        positions=POSITIONS[architecture.carry] if architecture.positions == "timestamps" else "One for each token",
        objective=architecture.objective,
        time="RoPE positions" if minutes else time,
        cohort=_cohort(spec.cohort, exported.usage["labelling"]["settled_outcomes"] == "label"),
        times=prediction_times(
            exported.usage["observation_hours"] if exported.outcomes else [],
            any(outcome.is_at_discharge for outcome in exported.outcomes.values()),
            len(exported.probes) > len(exported.outcomes) or not exported.outcomes,
        ),
        span="the whole history" if spec.history == "patient" else "the admission",
        pooling=exported.usage["pooling"],
        context=architecture.context,
        transformers=IN_TRANSFORMERS + minutes if is_plain else NOT_IN_TRANSFORMERS,
        scores="\n".join(_scores(predictions, exported.probes, max(FEW_CASES, min_count))),
    )


def _cohort(cohort: str, keeps_settled: bool) -> str:
    icu = "with an ICU stay at any time" if keeps_settled else "that have reached an ICU by the prediction time"
    return "All patients" if cohort == "all" else f"Admissions {icu}"


def _scores(predictions: pl.DataFrame, probes: pl.DataFrame, min_patients: int) -> Iterator[str]:
    """The rows of the table of scores. An outcome needs `min_patients` in each class."""
    for outcome, task in probes.select("outcome", "task").rows():
        rows, is_binary = predictions.filter(outcome=outcome), task == "binary"
        labels, scores = rows["label"].to_numpy(), rows["prediction"].to_numpy()
        classes = [rows.filter(label=label) for label in (0, 1)] if is_binary else [rows]
        patients = min(group["subject_id"].n_unique() for group in classes)
        is_scored = patients >= min_patients and labels.min() < labels.max()
        score = f"{headline_score(labels, scores, is_binary):.3f}" if is_scored else "too few cases"
        yield f"| `{outcome}` | {'AUROC' if is_binary else 'Spearman'} | {score} |"
