"""Read a code map: our YAML lists, a table of family, item and category, or CLIF's own mapping tables."""

import tempfile
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from repbench.config.encoding import UTF8
from repbench.config.site import ItemCategories
from repbench.config.yaml_files import read_yaml
from repbench.errors import RepbenchError, suggest
from repbench.io.conversions import Kind
from repbench.io.headers import read_any_header
from repbench.io.tables import read_small_table

Entry = tuple[str, str, str]  # A family, an item and its category.
YamlMap = dict[str, dict[str, list[str]]]  # Family, then category, then its items.

TABLE_COLUMNS = ("family", "item", "category")
CLIF_COLUMNS = {"lab": ("lab_category", "itemid", "decision"), "vital": ("vital_category", "itemid")}
CLIF_ACCEPTS = ("TO MAP", "UNSURE")
CLIF_NON_CATEGORIES = ("NO MAPPING", "MAPPED ELSEWHERE")


def read_item_categories(
    names: Sequence[str], site_path: Path, config_folder: Path, encoding: str = UTF8
) -> ItemCategories:
    """Merge these code maps into each item's category, by family. A name is a shipped map, or a path from the site."""
    shipped = {path.stem: path for path in (config_folder / "code_maps").glob("*.yaml")}
    categories: ItemCategories = {}
    for name in names:
        path = shipped.get(name, site_path.parent / name)
        if not path.is_file():
            raise RepbenchError(f"{site_path} names the code map {name}, which is not a file. {suggest(name, shipped)}")
        read = _from_yaml if path.suffix.lower() in (".yaml", ".yml") else _from_table
        entries = list(read(path, UTF8 if name in shipped else encoding))
        if not entries:
            raise RepbenchError(f"{path} maps no item. Add rows, or take it out of {site_path}.")
        for given_family, item, given_category in entries:
            # Two spellings that look the same must make one category.
            family, category = (unicodedata.normalize("NFKC", text) for text in (given_family, given_category))
            if categories.setdefault(family, {}).setdefault(item, category) != category:
                raise RepbenchError(f"{path} puts the {family} item {item} in a second category. Keep one.")
    return {family: dict(sorted(items.items())) for family, items in sorted(categories.items())}


def _from_yaml(path: Path, encoding: str) -> Iterator[Entry]:
    try:
        families = TypeAdapter(YamlMap).validate_python(read_yaml(path, encoding, as_text=True))
    except ValidationError:
        raise RepbenchError(
            f"{path} is not a code map. Give each family its categories, like: lab: {{sodium: [50983, 50824]}}"
        ) from None
    for family, items_by_category in families.items():
        yield from ((family, item, category) for category, items in items_by_category.items() for item in items)


def _from_table(path: Path, encoding: str) -> Iterator[Entry]:
    columns = read_any_header(path, [TABLE_COLUMNS, *CLIF_COLUMNS.values()], encoding)
    kinds: dict[str, Kind] = {name: "item" if name in ("item", "itemid") else "text" for name in columns}
    with tempfile.TemporaryDirectory() as scratch:
        rows = read_small_table(path, Path(scratch), kinds, encoding).to_pylist()
    for row in rows:
        if columns == TABLE_COLUMNS:
            if all(row.values()):
                yield row["family"].lower(), row["item"], row["category"]
            elif any(row.values()):
                raise RepbenchError(f"{path} has a row without its family, item or category. Fill it in or remove it.")
            continue
        family = columns[0].removesuffix("_category")
        is_accepted = family == "vital" or (row["decision"] or "").upper().startswith(CLIF_ACCEPTS)
        if is_accepted and row["itemid"] and row[columns[0]] not in (None, *CLIF_NON_CATEGORIES):
            yield family, row["itemid"], row[columns[0]]
