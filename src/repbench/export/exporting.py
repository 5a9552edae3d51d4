"""`repbench export`: write one trained arm as a self-contained folder."""

import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import polars as pl
import tokenizers

from repbench.config.patterns import RESULT_MARK, matching, without_result
from repbench.config.reporting import Reporting
from repbench.errors import RepbenchError
from repbench.export.card import model_card
from repbench.export.loading import DATE_ROLES, GAPS, PROBES, RESULTS, TOKENIZER, USAGE, ExportedArm
from repbench.io import storage
from repbench.io.files import atomic_write
from repbench.io.frames import read_frame
from repbench.io.timelines import END, PAD, SPECIAL_TOKENS, START, UNKNOWN
from repbench.pipeline.provenance import Provenance, files_in, first_stale
from repbench.pipeline.run_records import latest_record
from repbench.sources.layout import IS_DATE
from repbench.sources.reading import Timing
from repbench.tokens.tokenizer import Tokenizer

# Weights and breakpoints come from patient records, so only the user can read an export until they share it.
FOLDER_MODE, FILE_MODE = 0o700, 0o600
# Our tokenizer has the usual name. transformers prefers a file that is named after one of its releases.
AUTO_TOKENIZER = "tokenizer.5.0.0.json"


def export_arm(results: Path, arm: str, seed: int | None, target: Path) -> str:
    """Export the arm's training with this seed, by default its lowest. Returns the text to print."""
    refuse_existing(target)
    try:
        run = _run_folder(results, arm, seed)
        with atomic_write(target) as partial:
            _write(results, run, partial)
            # Something may have been put there meanwhile.
            refuse_existing(target)
    except OSError as error:
        raise RepbenchError(
            f"Can't export to {target}: {error.strerror} at {error.filename or target}. Check --directory and --output."
        ) from None
    return f"Wrote {target}, which only you can read. See its README.md."


def _write(results: Path, run: Path, folder: Path) -> None:
    _refuse_stale(results, run, [run / USAGE])
    vocab = results / "vocab" / storage.read_json(run / USAGE, "export")["tokenization"]
    copied = {PROBES: run / "weights.parquet", USAGE: run / USAGE, TOKENIZER: vocab / TOKENIZER, GAPS: vocab / GAPS}
    codes = results / "cohort" / "codes.parquet"
    needed = [*copied.values(), codes, run / "checkpoint", run / "training.json", run / "predictions.parquet"]
    _refuse_stale(results, run, needed)
    folder.mkdir(FOLDER_MODE)
    for name, source in (files_in(run / "checkpoint") | copied).items():
        shutil.copyfile(source, folder / name)
    exported = ExportedArm(folder)
    code_table = read_frame(codes, "codes")
    usage = storage.read_json(folder / USAGE, "export") | {
        IS_DATE: _date_only_codes(code_table, exported.tokenizer),
        DATE_ROLES: _date_only_roles(code_table, Timing.from_coding(exported.site.coding)),
        RESULTS: [code for code in code_table.filter(role="event").drop_nulls("family")["code"] if RESULT_MARK in code],
    }
    storage.write_json(usage, folder / USAGE, "export", exported.usage["data"])
    write_auto_tokenizer(exported.tokenizer.vocabulary.names, exported.model.architecture.context, folder)
    record = latest_record(results)
    reporting = Reporting(**record["config"]["report"]) if record else Reporting()
    (folder / "README.md").write_text(model_card(exported, run, reporting.min_count), encoding="utf-8")
    for path in folder.iterdir():
        path.chmod(FILE_MODE)
    # A run may have changed the results meanwhile.
    _refuse_stale(results, run, needed)


def write_auto_tokenizer(tokens: Sequence[str], context: int, folder: Path) -> None:
    """Write the files with which transformers' AutoTokenizer maps tokens to ids. It takes one token on each line."""
    ids = {token: id_ for id_, token in enumerate(tokens)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, SPECIAL_TOKENS[UNKNOWN]))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Split("\n", "removed")
    tokenizer.save(str(folder / AUTO_TOKENIZER))
    roles = {"pad_token": PAD, "unk_token": UNKNOWN, "bos_token": START, "eos_token": END}
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "fast_tokenizer_files": [AUTO_TOKENIZER],
        "model_max_length": context,
        **{role: SPECIAL_TOKENS[token] for role, token in roles.items()},
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(config, indent=1), encoding="utf-8")


def _date_only_roles(codes: pl.DataFrame, timing: Timing) -> dict[str, bool]:
    """The same as `_date_only_codes` for admissions, discharges and the like, whose codes the tokenizer lacks."""
    is_date = dict(codes.select("code", IS_DATE).rows())
    found = {role: [is_date[code] for code in matching(is_date, patterns)] for role, patterns in timing.roles.items()}
    return {role: any(flags) for role, flags in found.items() if flags}


def _date_only_codes(codes: pl.DataFrame, tokenizer: Tokenizer) -> dict[str, bool]:
    """Whether a code's midnight stood for a date in training. Only codes in the tokenizer are named, so no rare one."""
    named = codes.filter(pl.col("code").is_in([*tokenizer.codes, *tokenizer.code_map]), role="event")
    return {without_result(code): is_date for code, is_date in named.select("code", IS_DATE).rows()}


def refuse_existing(target: Path) -> None:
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
    probed = (path.parent for path in results.glob("arms/*/seed-*/weights.parquet"))
    runs = [run for run in probed if (run / "checkpoint").is_dir()]
    by_seed = {int(run.name.removeprefix("seed-")): run for run in runs if run.parent.name == arm}
    if not by_seed:
        done = ", ".join(sorted({run.parent.name for run in runs})) or "none"
        raise RepbenchError(
            f"{results} has no trained and probed arm {arm}. It has: {done}. Run it, or check --directory."
        )
    if seed is not None and seed not in by_seed:
        raise RepbenchError(f"--seed: {arm} has no seed {seed}. Choose from: {', '.join(map(str, sorted(by_seed)))}.")
    return by_seed[min(by_seed) if seed is None else seed]
