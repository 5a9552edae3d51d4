"""What the jobs of several topics read: the arms' training records, and their held-out predictions and scores."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from repbench.io.frames import read_frame
from repbench.io.storage import read_json
from repbench.report.scope import SAMPLES, Scope

if TYPE_CHECKING:
    from repbench.evaluation.resampling import Resampler
    from repbench.evaluation.scores import OutcomeScores

ArmFiles = dict[str, dict[int, Path]]  # By arm and seed.


def read_trainings(files: ArmFiles) -> list[dict[str, Any]]:
    return [read_json(path, "training") for by_seed in files.values() for path in by_seed.values()]


def read_predictions(files: ArmFiles) -> dict[str, dict[int, pl.DataFrame]]:
    return {
        arm: {seed: read_frame(path, "predictions") for seed, path in by_seed.items()} for arm, by_seed in files.items()
    }


def read_scores(
    predictions: ArmFiles, samples: Path, scoring: Mapping[str, Any]
) -> tuple[list["OutcomeScores"], "Resampler"]:
    """Score each arm on each outcome, in every resample of the held-out split."""
    from repbench.evaluation.held_out import held_out_scores

    frames = {arm: list(by_seed.values()) for arm, by_seed in read_predictions(predictions).items()}
    return held_out_scores(frames, read_frame(samples, "samples"), **scoring)


def scoring_inputs(scope: Scope) -> dict[str, Any]:
    return {"predictions": scope.arm_files("predictions.parquet"), "samples": SAMPLES}


def scoring_params(scope: Scope) -> dict[str, Any]:
    scoring = {"tasks": scope.tasks, "resampling": scope.resampling, "min_cases": scope.view.min_cases}
    return {"scoring": scoring, "view": scope.view}
