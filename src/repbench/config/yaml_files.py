"""Read YAML files strictly, and find those that ship with repbench."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from repbench.config import limits
from repbench.config.encoding import UTF8, decoding
from repbench.errors import RepbenchError


def workflow_folder() -> Path:
    """The folder of the Snakefile and config/: inside the package after an install from a wheel, else the checkout."""
    package = Path(__file__).parents[1]
    return package / "bundled" if (package / "bundled").is_dir() else package.parents[1]


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"the key {key.value} comes twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _TextLoader(_Loader):
    """Reads every value as text. YAML would read the item 0123 as 83, and NO as false."""

    def resolve(self, kind: type[yaml.Node], value: str | None, implicit: Any) -> Any:
        is_merge = value == "<<"
        return super().resolve(kind, value, implicit if is_merge else (False, False))


def refuse_repeated_keys(config_file: Path) -> None:
    """Refuse a config with a repeated key, of which Snakemake silently keeps the last."""

    def check(pairs: list[tuple[str, Any]]) -> None:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise RepbenchError(f"{config_file}: the key {key} comes twice. Merge the two.")

    # Try JSON first, as Snakemake does. JSON that is indented with tabs is not YAML.
    try:
        json.loads(config_file.read_bytes(), object_pairs_hook=check)
    except ValueError:
        read_yaml(config_file)


def read_yaml(path: Path, encoding: str = UTF8, as_text: bool = False) -> Any:
    """Parse a file, within the limits on its size. With `as_text`, every value stays a string."""
    try:
        with path.open("rb") as file:
            content = file.read(limits.YAML_BYTES + 1)
    except OSError as error:
        raise RepbenchError(f"{path} can't be read: {error.strerror}. Check the path.") from None
    if len(content) > limits.YAML_BYTES:
        raise RepbenchError(f"{path} is over the limit of {limits.YAML_BYTES:,} bytes. Use patterns, or a CSV map.")
    with decoding(path, encoding) as codec:
        text = content.decode(codec)
    try:
        _check_size(text, path)
        return yaml.load(text, _TextLoader if as_text else _Loader)
    except yaml.YAMLError as error:
        raise RepbenchError(f"{path} is not valid YAML. Correct it at this place:\n{error}") from None


def _check_size(text: str, path: Path) -> None:
    """Check the depth and the number of values before building any: a few aliases can stand for billions."""
    values, opened = 0, []
    values_under: dict[str | None, int] = {}
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            values_under[event.anchor] = limits.YAML_VALUES
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            values_under[anchor] = values - before
        elif isinstance(event, yaml.AliasEvent):
            values += values_under.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            values += 1
        if len(opened) > limits.YAML_DEPTH:
            raise RepbenchError(f"{path} is nested over the limit of {limits.YAML_DEPTH} levels. Flatten it.")
        if values > limits.YAML_VALUES:
            raise RepbenchError(
                f"{path} expands to over the limit of {limits.YAML_VALUES:,} values. Use fewer aliases."
            )
