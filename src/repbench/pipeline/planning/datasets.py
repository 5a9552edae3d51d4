"""Pair a source of events with the site file that describes it, and check that the two fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from repbench.config.encoding import UTF8
from repbench.config.site import MIN_RECOGNISED, ItemCategories, Site, fitting_sites, read_site, shipped_sites
from repbench.errors import RepbenchError, suggest
from repbench.sources.code_map_files import read_item_categories
from repbench.sources.layout import is_repbench_dataset
from repbench.sources.meds.files import MedsFiles
from repbench.sources.registry import SOURCES
from repbench.sources.source import Source

PAPERS_SITE = "mimic_iv"


@dataclass(frozen=True)
class Dataset:
    """A source with its site, and the site's code maps by name."""

    source: Source
    site: Site
    site_name: str
    item_lists: dict[str, ItemCategories]

    @staticmethod
    def from_source(
        source: Source,
        files: MedsFiles | None,
        site_name: str,
        config_folder: Path,
        search_from: Sequence[Path],
        encoding: str = UTF8,
    ) -> "Dataset":
        """`site_name` is a shipped site, a file or "auto". `files` is None unless the source is MEDS."""
        path = _site_path(site_name, SOURCES[source.kind].site, files, config_folder, search_from)
        is_shipped = path in shipped_sites(config_folder).values()
        site = read_site(path, UTF8 if is_shipped else encoding, config_folder)
        if files:
            check_site_columns(site, path, files, is_shipped)
        item_lists = {
            name: read_item_categories(maps, path, config_folder, encoding) for name, maps in site.code_maps.items()
        }
        return Dataset(source, site, path.stem, item_lists)

    def with_published_map(self, config_folder: Path) -> "Dataset":
        """Use the paper's Tables 8 and 9 as the code map `mapped`, if the site has our default one."""
        if self.site.code_maps.get("mapped") != ("clif_accepted",):
            return self
        published = read_item_categories(["clif_as_published"], config_folder, config_folder, UTF8)
        return replace(self, item_lists=self.item_lists | {"mapped": published})

    @property
    def data_name(self) -> str:
        # Snakemake would take a name in braces for a wildcard.
        return self.source.name.replace("{", "(").replace("}", ")")


def meds_files(source: Source) -> MedsFiles | None:
    return SOURCES[source.kind].meds_files(source)


def resolve(given: str, search_from: Sequence[Path]) -> Path:
    """Make a path from the config absolute, from the first of these folders under which it exists."""
    candidates = [(start / Path(given).expanduser()).resolve() for start in search_from]
    return next((path for path in candidates if path.exists()), candidates[0])


def check_site_columns(site: Site, site_path: Path, files: MedsFiles, is_shipped: bool) -> None:
    """Refuse data that lacks a column of its site. Only a shipped site has optional columns, as extracts differ."""
    if is_repbench_dataset(files.folder):
        return
    columns = site.columns
    # Without hadm_id, events join their admissions by time.
    admission_id = None if is_shipped and columns.admission_id == "hadm_id" else columns.admission_id
    needed = [admission_id, columns.unit, columns.end_time, columns.table]
    if not is_shipped:
        needed += [*columns.as_events, columns.onset_time, *(columns.reference_range or ())]
    if missing := [name for name in needed if name and name.lower() not in files.columns]:
        raise RepbenchError(
            f"No shard of {files.folder} has the column {', '.join(missing)}, which the site {site_path} needs. "
            "Add the column, or correct the site. There, null removes a key of columns that comes from extends."
        )


def _recognise_site(config_folder: Path, files: MedsFiles) -> str:
    counts = files.code_counts()
    fitting = fitting_sites(config_folder, files.columns, counts)
    if len(fitting) != 1:
        cause = f"fits several sites ({', '.join(fitting)})" if fitting else "fits none of the shipped sites"
        raise RepbenchError(
            f"The MEDS data in {files.folder} {cause}. Set site to one of {', '.join(shipped_sites(config_folder))}, "
            "or run `repbench inspect` on the folder to draft a site file of its own. "
            "For outpatient records and a label file, choose no_admissions."
        )
    name = fitting[0]
    site = read_site(shipped_sites(config_folder)[name], UTF8, config_folder)
    if (share := site.recognised_share(counts)) < MIN_RECOGNISED:
        raise RepbenchError(
            f"The MEDS data in {files.folder} looks like the site {name}, but that site recognises only "
            f"{math.floor(100 * share)}% of its events, and the rest would reach no timeline. Run `repbench inspect` "
            f"on the folder, which lists the rest and drafts a site file for them. Or set site: {name} to drop them."
        )
    return name


def _site_path(
    given: str, default: str, files: MedsFiles | None, config_folder: Path, search_from: Sequence[Path]
) -> Path:
    shipped = shipped_sites(config_folder)
    if given == "auto":
        return shipped[_recognise_site(config_folder, files) if files else default]
    if given in shipped and given != default and not files:
        is_of_a_source = any(given == kind.site for kind in SOURCES.values())
        described = "other data" if is_of_a_source else "a MEDS dataset, and this data is not one"
        raise RepbenchError(f"site: {given} describes {described}. Set site: auto.")
    path = shipped.get(given) or resolve(given, search_from)
    if not path.is_file():
        raise RepbenchError(f"site: {given} is neither a file nor a shipped site. {suggest(given, ['auto', *shipped])}")
    return path
