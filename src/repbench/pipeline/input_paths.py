"""Refuse inputs that lie among the results, where a run would replace them or read its own output."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from repbench.config.settings import Settings
from repbench.config.site import Site
from repbench.errors import RepbenchError
from repbench.pipeline.dataset import resolve
from repbench.pipeline.provenance import Provenance
from repbench.sources.meds.files import shard_root
from repbench.sources.mimic.tables import present_tables


def check_named_inputs(settings: Settings, search_from: Sequence[Path], results: Path) -> None:
    """The paths in the config, before any of them is read."""
    datasets = {"data": settings.data, "transfer_data": settings.transfer_data}
    labels = {f"outcomes.{name}.file": outcome.file for name, outcome in settings.outcomes.items()}
    others = {key: getattr(settings, key) for key in ("site", "transfer_site", "notes", "notes_labels", "notes_bert")}
    for name, arm in settings.notes_arms.items():
        others |= {f"notes_arms.{name}.{key}": getattr(arm, key) for key in ("bert", "tokenizer", "vectors")}
    for key, given in (datasets | labels | others).items():
        if not given:
            continue
        path = resolve(given, search_from)
        check_inputs({key: [path]}, results)
        if key not in others and _search_reaches(path, results) and (key in labels or not present_tables(path)):
            raise RepbenchError(
                f"{key}: {path} holds {results.absolute()}, so a run would read its own output as input. "
                "Give a --directory outside that folder."
            )


def check_inputs(paths_by_key: Mapping[str, Iterable[Path]], results: Path) -> None:
    """Links are followed, those of the inputs and those of the results."""
    folders = _result_folders(results)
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


def code_map_paths(site: Site, given: str, search_from: Sequence[Path]) -> Iterator[Path]:
    folder = resolve(given, search_from).parent
    return (folder / name for names in site.code_maps.values() for name in names)


def _result_folders(results: Path) -> list[Path]:
    """A folder that we write into may be a link to another disk."""
    if not results.is_dir():
        return []
    links = (path for path in results.iterdir() if path.is_symlink() and path.is_dir())
    return [results, *(link for link in links if (Provenance(results).folder / link.name).is_dir())]


def _search_reaches(folder: Path, results: Path) -> bool:
    """Tables are looked for at any depth, except in hidden folders."""
    root = shard_root(folder).resolve()
    return any(
        place.is_relative_to(root) and not any(part[0] in "._" for part in place.relative_to(root).parts)
        for place in (results.absolute(), results.resolve())
    )
