"""A fingerprint of a stage's code: its script, and every module of ours that it imports, however indirectly."""

import ast
import hashlib
import importlib.util
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from repbench.errors import RepbenchError
from repbench.io.files import write_text

PACKAGE = Path(__file__).parents[1]
# These report, stop or store, and can change no number. Every stage imports some, so an edit would rerun everything.
PLUMBING = {"repbench", "repbench.errors", "repbench.io.files", "repbench.io.logs", "repbench.training.progress"}
# A new format says nothing of the others, and a changed one comes with a change to the code that writes it.
UNTRACKED_CONSTANTS = {"FORMAT_VERSIONS"}
# A module that is named in a string is one that another process runs.
MODULE_NAME = re.compile(r"repbench(\.\w+)+")
WITH_DOCSTRINGS = (ast.Module, ast.ClassDef, ast.FunctionDef)
# Parsing every module takes a second, which each call of Snakemake would pay, and each job in part.
PARSED = Path(".snakemake/repbench/code.json")


class _Module(NamedTuple):
    key: str  # A digest of the source.
    meaning: str  # A digest of its syntax tree.
    imports: list[str]


def stage_fingerprints(scripts: Sequence[Path]) -> dict[str, str]:
    """By the script's name. What was parsed is noted for the jobs and the next call."""
    modules = {path for script in scripts for path in sources_of(script).values() if path.suffix == ".py"}
    parsed = {_read(path).key: _read(path)[1:] for path in modules}
    if not parsed.keys() <= _parsed_before().keys():
        with suppress(OSError):
            write_text(PARSED, json.dumps(parsed))
    return {script.stem: code_fingerprint(script) for script in scripts}


@cache
def code_fingerprint(script: Path) -> str:
    """Comments, docstrings, layout, file times and the place of installation make no difference."""
    digest = hashlib.sha256()
    for name, path in sorted(sources_of(script).items()):
        content = _read(path).meaning.encode() if path.suffix == ".py" else path.read_bytes()
        digest.update(name.encode() + hashlib.sha256(content).digest())
    return digest.hexdigest()[:16]


def encoder_fingerprint(import_path: str) -> str:
    """Of the module that holds a user's encoder, and of nothing that it imports."""
    module = import_path.partition(":")[0]
    try:
        spec = importlib.util.find_spec(module)
    except ImportError:
        spec = None
    if not (spec and spec.origin and spec.origin.endswith(".py")):
        raise RepbenchError(
            f"The encoder {import_path}: Python finds no source for the module {module}. "
            "Install it, or put its folder on PYTHONPATH."
        )
    try:
        return _read.__wrapped__(Path(spec.origin)).meaning[:16]
    except SyntaxError as error:
        raise RepbenchError(f"The encoder {import_path}: {spec.origin}, line {error.lineno}: {error.msg}.") from None


def sources_of(script: Path) -> dict[str, Path]:
    found, unread = {"script": script}, [script]
    while unread:
        module = unread.pop()
        imports = set(_read(module).imports)
        if "jinja2" in imports:
            found |= {f"template {path.name}": path for path in (module.parent / "templates").glob("[!.]*[!~]")}
        for name in imports - PLUMBING - set(found):
            top, *parts = name.split(".")
            if top == PACKAGE.name and (path := PACKAGE.joinpath(*parts).with_suffix(".py")).is_file():
                found[name] = path
                unread.append(path)
    return found


@cache
def _read(path: Path) -> _Module:
    source = path.read_bytes()
    # An edit to this module may change any other's fingerprint.
    key = hashlib.sha256(Path(__file__).read_bytes() + source).hexdigest()
    if noted := _parsed_before().get(key):
        return _Module(key, *noted)
    tree = ast.parse(source, str(path))
    return _Module(key, hashlib.sha256(repr(_meaning(tree)).encode()).hexdigest(), sorted(set(_imports(tree))))


@cache
def _parsed_before() -> dict[str, Any]:
    try:
        return dict(json.loads(PARSED.read_bytes()))
    except (OSError, ValueError):
        return {}


def _imports(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and MODULE_NAME.fullmatch(str(node.value)):
            yield str(node.value)


def _meaning(node: Any) -> Any:
    """Unlike `ast.dump`, this leaves out empty fields, which newer versions of Python add."""
    if isinstance(node, list):
        return [_meaning(item) for item in node if not _is_untracked(item)]
    if not isinstance(node, ast.AST):
        return node
    fields = dict(ast.iter_fields(node))
    if isinstance(node, WITH_DOCSTRINGS) and ast.get_docstring(node) is not None:
        fields["body"] = node.body[1:]
    return type(node).__name__, {name: _meaning(value) for name, value in fields.items() if value not in (None, [])}


def _is_untracked(node: Any) -> bool:
    return isinstance(node, ast.Assign) and getattr(node.targets[0], "id", None) in UNTRACKED_CONSTANTS
