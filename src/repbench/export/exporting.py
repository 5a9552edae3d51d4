"""`repbench export`: one trained arm as a folder that stands alone."""

import json
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from repbench import storage
from repbench.config.settings import Settings
from repbench.errors import RepbenchError
from repbench.evaluation.probes import apply_probes
from repbench.export.card import model_card
from repbench.export.loading import PROBES, TOKENIZER, USAGE, ExportedArm
from repbench.files import whole
from repbench.frames import read_frame
from repbench.runs.past import records_of

CHECKED_ADMISSIONS = 32
# A GPU extracts in bfloat16, and the check runs in float32.
STATE_TOLERANCE = 0.05


def export_arm(results: Path, arm: str, seed: int | None, target: Path) -> str:
    if target.exists():
        raise RepbenchError(f"{target} exists. Remove it, or give another --output.")
    run = _run_folder(results, arm, seed)
    with whole(target) as partial:
        shutil.copytree(run / "checkpoint", partial, ignore=shutil.ignore_patterns(".*"))
        shutil.copy(run / "weights.parquet", partial / PROBES)
        for record, settings, usage in _candidates(results, arm):
            tokenizer = results / "vocab" / settings.arms[arm].tokenization.name / TOKENIZER
            if tokenizer.is_file():
                shutil.copy(tokenizer, partial / TOKENIZER)
                storage.write_json({"arm": arm, **usage}, partial / USAGE, "export", record["data"])
                if _reproduces(exported := ExportedArm(partial), results, run):
                    (partial / "README.md").write_text(model_card(exported, settings, record, run), encoding="utf-8")
                    return f"Wrote {target}. It reproduces the stored states and predictions; see its README.md."
        raise RepbenchError(
            f"{run} is out of date: no recorded config gives its states and predictions from the data and the "
            "tokenizer that are there now. Run the workflow again with the arm's config."
        )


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


def _candidates(results: Path, arm: str) -> Iterator[tuple[dict[str, Any], Settings, dict[str, Any]]]:
    """From the latest run back, since that may have had another config and left this arm alone."""
    seen = set()
    for record in reversed(records_of(results)):
        settings = Settings.parse(record["config"], f"A config in {results / 'runs'}")
        usage = {
            "window": settings.window,
            "pooling": settings.probes.pooling,
            "missing_storetime": settings.protocol.missing_storetime,
            "site_name": record["site_name"],
            "site": record["site"],
        }
        if arm in settings.arms and (key := (json.dumps(usage), settings.arms[arm])) not in seen:
            seen.add(key)
            yield record, settings, usage


def _reproduces(exported: ExportedArm, results: Path, run: Path) -> bool:
    if exported.model.layout != exported.tokenizer.vocabulary.layout:
        return False
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        again = next(exported.embed_shards(results / "meds", most=CHECKED_ADMISSIONS))
    hidden, stored = (
        read_frame(run / "hidden.parquet", "hidden"),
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
