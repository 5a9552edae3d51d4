"""`repbench export`: one trained arm as a folder that stands alone."""

import shutil
import warnings
from pathlib import Path

import numpy as np

from repbench import storage
from repbench.config.reporting import Reporting
from repbench.errors import RepbenchError
from repbench.evaluation.probes import apply_probes
from repbench.export.card import model_card
from repbench.export.loading import PROBES, TOKENIZER, USAGE, ExportedArm
from repbench.files import whole
from repbench.frames import read_frame, read_hidden
from repbench.runs.past import latest_record

CHECKED_ADMISSIONS = 32
# A GPU extracts in bfloat16, and the check runs in float32.
STATE_TOLERANCE = 0.05


def export_arm(results: Path, arm: str, seed: int | None, target: Path) -> str:
    if target.exists():
        raise RepbenchError(f"{target} exists. Remove it, or give another --output.")
    run = _run_folder(results, arm, seed)
    tokenizer = results / "vocab" / storage.read_json(run / USAGE, "export")["tokenization"] / TOKENIZER
    out_of_date = RepbenchError(
        f"{run} is out of date: the data and the tokenizer that are there now don't give its states and predictions. "
        "Run the workflow again with the arm's config."
    )
    if not tokenizer.is_file():
        raise out_of_date
    with whole(target) as partial:
        shutil.copytree(run / "checkpoint", partial, ignore=shutil.ignore_patterns(".*"))
        for source, name in ((run / "weights.parquet", PROBES), (run / USAGE, USAGE), (tokenizer, TOKENIZER)):
            shutil.copy(source, partial / name)
        if not _reproduces(exported := ExportedArm(partial), results, run):
            raise out_of_date
        record = latest_record(results)
        reporting = Reporting(**record["config"]["report"]) if record else Reporting()
        (partial / "README.md").write_text(model_card(exported, run, reporting.min_count), encoding="utf-8")
    return f"Wrote {target}. It reproduces the stored states and predictions; see its README.md."


def _run_folder(results: Path, arm: str, seed: int | None) -> Path:
    runs = [
        path.parent for path in results.glob("arms/*/seed-*/weights.parquet") if (path.parent / "checkpoint").is_dir()
    ]
    own = {int(run.name.removeprefix("seed-")): run for run in runs if run.parent.name == arm}
    if not own:
        done = ", ".join(sorted({run.parent.name for run in runs})) or "none"
        raise RepbenchError(
            f"{results} has no trained and probed arm {arm}. It has: {done}. Run it, or check --directory."
        )
    if seed is not None and seed not in own:
        raise RepbenchError(f"--seed: {arm} has no seed {seed}. Choose from: {', '.join(map(str, sorted(own)))}.")
    return own[min(own) if seed is None else seed]


def _reproduces(exported: ExportedArm, results: Path, run: Path) -> bool:
    if exported.model.layout != exported.tokenizer.vocabulary.layout:
        return False
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        again = next(exported.embed_shards(results / "meds", most=CHECKED_ADMISSIONS))
    hidden, stored = (
        read_hidden(run / "hidden.parquet"),
        read_frame(run / "predictions.parquet", "predictions"),
    )
    states = again.join(hidden, on="admission_id")
    ours, theirs = states["state"].to_numpy(), states["state_right"].to_numpy()
    is_close = np.linalg.norm(ours - theirs, axis=1) <= STATE_TOLERANCE * np.linalg.norm(theirs, axis=1)
    probed = apply_probes(exported.probes, hidden.join(stored, on="admission_id", how="semi"))
    both = stored.join(probed, on=["admission_id", "outcome"], how="left")
    return (
        len(states) == len(again)
        and bool(is_close.all())
        and np.allclose(both["prediction_right"], both["prediction"], atol=1e-6)
    )
