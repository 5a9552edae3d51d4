"""`repbench export`: one trained arm as a folder that stands alone."""

import os
import shutil
from pathlib import Path

import polars as pl

from repbench.config.reporting import Reporting
from repbench.errors import RepbenchError
from repbench.export.auto_tokenizer import write_auto_tokenizer
from repbench.export.card import model_card
from repbench.export.loading import PROBES, TOKENIZER, USAGE, ExportedArm
from repbench.io import storage
from repbench.io.files import atomic_write
from repbench.io.frames import read_frame
from repbench.pipeline.past_runs import latest_record
from repbench.pipeline.provenance import Provenance, files_of
from repbench.pipeline.staleness import first_stale
from repbench.sources.layout import IS_DATE
from repbench.tokens.tokenizer import Tokenizer

# Weights and breakpoints come from patient records, so sharing them takes a step of the user's own.
FOLDER_MODE, FILE_MODE = 0o700, 0o600


def export_arm(results: Path, arm: str, seed: int | None, target: Path) -> str:
    _refuse_existing(target)
    try:
        run = _run_folder(results, arm, seed)
        with atomic_write(target) as partial:
            _write(results, run, partial)
            # Something may have been put there meanwhile.
            _refuse_existing(target)
    except OSError as error:
        raise RepbenchError(
            f"Can't export to {target}: {error.strerror} at {error.filename or target}. Check --directory and --output."
        ) from None
    return f"Wrote {target}, which only you can read. See its README.md."


def _write(results: Path, run: Path, folder: Path) -> None:
    _refuse_stale(results, run, [run / USAGE])
    tokenizer = results / "vocab" / storage.read_json(run / USAGE, "export")["tokenization"] / TOKENIZER
    copied = {PROBES: run / "weights.parquet", USAGE: run / USAGE, TOKENIZER: tokenizer}
    codes = results / "cohort" / "codes.parquet"
    needed = [*copied.values(), codes, run / "checkpoint", run / "training.json", run / "predictions.parquet"]
    _refuse_stale(results, run, needed)
    folder.mkdir(FOLDER_MODE)
    for name, source in (files_of(run / "checkpoint") | copied).items():
        shutil.copyfile(source, folder / name)
    exported = ExportedArm(folder)
    usage = exported.usage | {IS_DATE: _midnights(read_frame(codes, "codes"), exported.tokenizer)}
    storage.write_json(usage, folder / USAGE, "export", exported.usage["data"])
    write_auto_tokenizer(exported.tokenizer.vocabulary.names, exported.model.architecture.context, folder)
    record = latest_record(results)
    reporting = Reporting(**record["config"]["report"]) if record else Reporting()
    (folder / "README.md").write_text(model_card(exported, run, reporting.min_count), encoding="utf-8")
    for path in folder.iterdir():
        path.chmod(FILE_MODE)
    # A run may have been at work meanwhile.
    _refuse_stale(results, run, needed)


def _midnights(codes: pl.DataFrame, tokenizer: Tokenizer) -> dict[str, bool]:
    """Whether midnight was a date in training, for the codes that the tokenizer names anyway. So no rare one leaves."""
    named = codes.filter(pl.col("code").is_in([*tokenizer.codes, *tokenizer.code_map]), role="event")
    return dict(named.select("code", IS_DATE).rows()) if IS_DATE in codes.columns else {}


def _refuse_existing(target: Path) -> None:
    if os.path.lexists(target):
        raise RepbenchError(f"{target} exists. Remove it, or give another --output.")


def _refuse_stale(results: Path, run: Path, outputs: list[Path]) -> None:
    if stale := first_stale(Provenance(results), outputs):
        target, forced = (path.relative_to(results.parent) for path in (run / "weights.parquet", stale.output))
        force = f"--forcerun {forced}" if stale.is_recorded else "--forceall"
        raise RepbenchError(
            f"{run} is out of date: {stale.output} {stale.cause}. Run the workflow again with the arm's config and "
            f"the target {target}. If it finds nothing to do, add {force}."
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
