"""Keep a run from losing or exposing files.

The results folder is private and locked, no input may lie inside it, and only files that repbench made are ever
replaced, deleted or moved. Any other file is called foreign.
"""

import json
import os
import stat
from base64 import urlsafe_b64encode
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from repbench.config.settings import Settings
from repbench.errors import RepbenchError
from repbench.io.files import PARTIAL, has_locks, try_lock
from repbench.pipeline.planning.datasets import resolve
from repbench.pipeline.provenance import LEDGER, Provenance, file_state, files_in
from repbench.pipeline.run_records import record_paths
from repbench.sources.meds.files import shard_root
from repbench.sources.mimic.tables import present_tables

OTHER_USERS = stat.S_IRWXG | stat.S_IRWXO
# Snakemake writes a file's metadata just after it has touched the file, and some copies round times to the second.
TIME_TOLERANCE_SECONDS = 2


def make_private(folder: Path) -> None:
    """Create the folder if it is missing, and close it to other users."""
    try:
        folder.resolve().mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
        if (mode := stat.S_IMODE(folder.stat().st_mode)) & OTHER_USERS:
            folder.chmod(mode & ~OTHER_USERS)
    except OSError as error:
        raise RepbenchError(
            f"{folder.absolute()} can't be made a folder that is closed to other users: {error.strerror}. "
            "Give a --directory of your own."
        ) from None


@contextmanager
def lock_results(results: Path) -> Iterator[bool]:
    """Keep other runs out of the folder. Yields False if its file system has no locks."""
    path = results / LEDGER / "lock"
    make_private(results)
    with ExitStack() as stack:
        try:
            is_free = stack.enter_context(try_lock(path))
        except OSError as error:
            raise RepbenchError(
                f"Can't write {path.absolute()}: {error.strerror}. Give a --directory that you can write to."
            ) from None
        if not is_free:
            raise RepbenchError(
                f"Another run is using {results.absolute()}, which is locked until it ends. "
                "Wait for it, stop it, or give another --directory."
            )
        yield has_locks(path)


def check_config_paths(settings: Settings, search_from: Sequence[Path], results: Path) -> None:
    """Refuse a path in the config that is inside the results, or a folder of tables that contains the results."""
    datasets = {"data": settings.data, "transfer_data": settings.transfer_data}
    labels = {f"outcomes.{name}.file": outcome.file for name, outcome in settings.outcomes.items()}
    others = {key: getattr(settings, key) for key in ("site", "transfer_site", "notes", "notes_labels", "notes_bert")}
    for name, arm in settings.notes_arms.items():
        others |= {f"notes_arms.{name}.{key}": getattr(arm, key) for key in ("bert", "tokenizer", "vectors")}
    for key, given in (datasets | labels | others).items():
        if not given:
            continue
        path = resolve(given, search_from)
        refuse_inputs_in_results({key: [path]}, results)
        # The tables of raw MIMIC-IV are opened by name, so its folder is not searched.
        if key not in others and _table_search_reaches(path, results) and (key in labels or not present_tables(path)):
            raise RepbenchError(
                f"{key}: {path} holds {results.absolute()}, so a run would read its own output as input. "
                "Give a --directory outside that folder."
            )


def refuse_inputs_in_results(paths_by_key: Mapping[str, Iterable[Path]], results: Path) -> None:
    """Refuse an input that a run might replace or move. Links are followed, on both sides."""
    folders = _output_folders(results)
    for key, paths in paths_by_key.items():
        for path in filter(Path.exists, paths):
            real = path.resolve()
            # Unlike a comparison of names, this sees through a second mount and a file system that ignores case.
            if any(place.samefile(folder) for place in (real, *real.parents) for folder in folders):
                link = "" if real == path.absolute() else f", which is {real},"
                raise RepbenchError(
                    f"{key}: {path}{link} is inside {results.absolute()}, where a run replaces and moves files. "
                    "Move it out of there, or give another --directory."
                )


def _output_folders(results: Path) -> list[Path]:
    """The results folder, and those of our folders in it that are links to another disk."""
    if not results.is_dir():
        return []
    links = (path for path in results.iterdir() if path.is_symlink() and path.is_dir())
    return [results, *(link for link in links if (Provenance(results).folder / link.name).is_dir())]


def _table_search_reaches(folder: Path, results: Path) -> bool:
    """Whether a search for tables, which goes to any depth but skips hidden folders, would enter the results."""
    root = shard_root(folder).resolve()
    return any(
        place.is_relative_to(root) and not any(part[0] in "._" for part in place.relative_to(root).parts)
        for place in (results.absolute(), results.resolve())
    )


def refuse_foreign_files(provenance: Provenance, outputs: Iterable[Path]) -> None:
    """Stop before Snakemake deletes a foreign file: it clears a job's outputs and logs, whoever made them."""
    if found := [path for output in outputs for path in foreign_files(provenance, output)]:
        more = f" The same holds for {len(found) - 1:,} more, such as {found[-1]}." if len(found) > 1 else ""
        raise RepbenchError(
            f"This run would delete {found[0]}, and repbench has no record of making it as it is now.{more} "
            f"Move what you want to keep out of {provenance.results}/ and delete the rest, or give another --directory."
        )


def foreign_files(provenance: Provenance, output: Path) -> list[Path]:
    """The files at this path that repbench didn't make, or that were changed afterwards."""
    if not os.path.lexists(output) or _is_job_log(provenance, output):
        return []
    files = files_in(output) or ({".": output} if output.is_symlink() else {})
    entry = provenance.entry_of(output)
    if entry is None:
        return _foreign_files_by_time(provenance, output, list(files.values()))
    if entry["files"] is None:
        return []  # Its job was killed.
    found = []
    for name, path in files.items():
        recorded = entry["files"].get(name)
        # A dry run may look while a job replaces the file.
        with suppress(FileNotFoundError):
            if not recorded or file_state(path, recorded)["sha256"] != recorded["sha256"]:
                found.append(path)
    return found


def generated_paths(provenance: Provenance, folder: Path, skip: Collection[Path]) -> Iterator[Path]:
    """The outputs, logs and half-written files under this folder that hold nothing foreign."""
    for path in sorted(set(folder.iterdir()).difference(skip)):
        is_output = provenance.entry_of(path) or _job_metadata(provenance, path) or _is_job_log(provenance, path)
        if path.name.startswith(PARTIAL) or (is_output and not foreign_files(provenance, path)):
            yield path
        # The last test keeps a link to a parent folder from looping.
        elif not is_output and path.is_dir() and not folder.resolve().is_relative_to(path.resolve()):
            yield from generated_paths(provenance, path, skip)


def _is_job_log(provenance: Provenance, path: Path) -> bool:
    """Whether this is a log of ours. Logs grow after their job has ended, so they are known by place, not digest."""
    if path.suffix != ".log" or not provenance.name_of(path).startswith(("logs/", "notes/logs/")):
        return False
    results = provenance.results
    has_metadata = provenance.folder.exists() or (results / LEDGER / "metadata").exists()
    return has_metadata or bool(record_paths(results) or record_paths(results / "notes"))


def _job_metadata(provenance: Provenance, output: Path) -> Path | None:
    """The file in which Snakemake recorded the job that made this output, if there is one."""
    name = urlsafe_b64encode(f"results/{provenance.name_of(output)}".encode()).decode()
    candidates = (provenance.results / LEDGER / kind / name for kind in ("incomplete", "metadata"))
    return next(filter(os.path.isfile, candidates), None)


def _foreign_files_by_time(provenance: Provenance, output: Path, files: list[Path]) -> list[Path]:
    """The files that are newer than their job. This serves results of the first release, which kept no digests."""
    if not (metadata := _job_metadata(provenance, output)):
        return files
    try:
        ended = json.loads(metadata.read_bytes())["endtime"]
    except (ValueError, KeyError):
        return []  # The job was killed.
    if abs(metadata.stat().st_mtime - ended) > TIME_TOLERANCE_SECONDS:
        return []  # The folder was copied without its times, so they tell nothing.
    return [path for path in files if path.lstat().st_mtime > ended + 2 * TIME_TOLERANCE_SECONDS]
