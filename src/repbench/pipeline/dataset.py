"""A source of events with the site that describes it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from repbench.config.encoding import UTF8
from repbench.config.site import ItemCategories, Site, read_site, shipped_sites
from repbench.errors import RepbenchError, suggest
from repbench.pipeline.site_matching import check_site_columns, recognise_site
from repbench.sources.code_map_files import read_item_categories
from repbench.sources.locate import Source
from repbench.sources.meds.files import MedsFiles

PAPERS_SITE = "mimic_iv"


@dataclass(frozen=True)
class Dataset:
    source: Source
    site: Site
    site_name: str
    item_lists: dict[str, ItemCategories]

    @staticmethod
    def described(
        source: Source,
        files: MedsFiles | None,
        site_name: str,
        config_folder: Path,
        search_from: Sequence[Path],
        encoding: str = UTF8,
    ) -> "Dataset":
        path = _site_path(site_name, files, config_folder, search_from)
        is_shipped = path in shipped_sites(config_folder).values()
        site = read_site(path, UTF8 if is_shipped else encoding)
        if files:
            check_site_columns(site, path, files, is_shipped)
        item_lists = {
            name: read_item_categories(each, path, config_folder, encoding) for name, each in site.code_maps.items()
        }
        return Dataset(source, site, path.stem, item_lists)

    def with_published_map(self, config_folder: Path) -> "Dataset":
        """The paper's Tables 8 and 9 as `mapped`, in a site that takes that from the rows that CLIF accepts."""
        if self.site.code_maps.get("mapped") != ("clif_accepted",):
            return self
        published = read_item_categories(["clif_as_published"], config_folder, config_folder, UTF8)
        return replace(self, item_lists=self.item_lists | {"mapped": published})

    @property
    def data_name(self) -> str:
        # Snakemake would take a name in braces for a wildcard.
        return self.source.name.replace("{", "(").replace("}", ")")


def meds_files(source: Source) -> MedsFiles | None:
    return MedsFiles(source.folder, source.encoding) if source.kind == "meds" and source.folder else None


def resolve(given: str, search_from: Sequence[Path]) -> Path:
    candidates = [(start / Path(given).expanduser()).resolve() for start in search_from]
    return next((path for path in candidates if path.exists()), candidates[0])


def _site_path(given: str, files: MedsFiles | None, config_folder: Path, search_from: Sequence[Path]) -> Path:
    shipped = shipped_sites(config_folder)
    if given == "auto":
        return recognise_site(config_folder, files) if files else shipped[PAPERS_SITE]
    if given in shipped and given != PAPERS_SITE and not files:
        raise RepbenchError(f"site: {given} describes a MEDS dataset, and this data is not one. Set site: auto.")
    path = shipped.get(given) or resolve(given, search_from)
    if not path.is_file():
        raise RepbenchError(f"site: {given} is neither a file nor a shipped site. {suggest(given, ['auto', *shipped])}")
    return path
