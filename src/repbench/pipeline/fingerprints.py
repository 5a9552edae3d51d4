"""Fingerprint a job's code: its script, and every repbench module that the script imports, directly or not.

Each rule has its script's fingerprint among its params, so Snakemake reruns the jobs whose code has changed.
"""

import ast
import hashlib
import importlib.util
import json
import pkgutil
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from repbench.errors import RepbenchError
from repbench.io.files import write_text

PACKAGE = Path(__file__).parents[1]
# These can change no result. Every job imports some, so an edit to one would otherwise rerun everything.
UNTRACKED_MODULES = {
    "repbench",
    "repbench.errors",
    "repbench.io.files",
    "repbench.io.logs",
    "repbench.training.progress",
}
# Adding a format must not rerun the jobs of other formats. A changed format also changes the code that writes it.
# Adding a baseline must retrain nothing. Its own jobs get its entry as a param.
UNTRACKED_CONSTANTS = {"FORMAT_VERSIONS", "BASELINES"}
# A module that is named in a string counts as imported: another process runs it, or an arm can name its class.
MODULE_NAME = re.compile(r"repbench(\.\w+)+(:\w+)?")
WITH_DOCSTRINGS = (ast.Module, ast.ClassDef, ast.FunctionDef)
# Parsing all modules takes a second, which each call of Snakemake would otherwise spend again.
PARSE_CACHE = Path(".snakemake/repbench/code.json")


class _Module(NamedTuple):
    source_digest: str
    syntax_digest: str
    imports: list[str]


def stage_fingerprints(scripts: Sequence[Path]) -> dict[str, str]:
    """Each script's fingerprint, by its name. The parsed modules are cached on disk for the jobs and the next run."""
    paths = {path for script in scripts for path in sources_of(script).values() if path.suffix == ".py"}
    parsed = {module.source_digest: [module.syntax_digest, module.imports] for module in map(_parse, paths)}
    if not parsed.keys() <= _parse_cache().keys():
        with suppress(OSError):
            write_text(PARSE_CACHE, json.dumps(parsed))
    return {script.stem: code_fingerprint(script) for script in scripts}


@cache
def code_fingerprint(script: Path) -> str:
    """A script's fingerprint. Comments, docstrings, layout, file times and the install location don't change it."""
    digest = hashlib.sha256()
    for name, path in sorted(sources_of(script).items()):
        content = _parse(path).syntax_digest.encode() if path.suffix == ".py" else path.read_bytes()
        digest.update(name.encode() + hashlib.sha256(content).digest())
    return digest.hexdigest()[:16]


def module_fingerprint(import_path: str) -> str:
    """The fingerprint of the module that holds `repbench.some.module:name`, with all that it imports."""
    _, *parts = import_path.partition(":")[0].split(".")
    return code_fingerprint(PACKAGE.joinpath(*parts).with_suffix(".py"))


def import_unchanged(import_path: str, fingerprint: str) -> Any:
    """Import `repbench.some.module:name`, unless its code has changed since the run took its `fingerprint`."""
    if module_fingerprint(import_path) != fingerprint:
        raise RepbenchError(
            f"The code of {import_path} has changed since this run began, so its results would not match the "
            "others. Run the same command again."
        )
    return pkgutil.resolve_name(import_path)


def user_code_fingerprint(import_path: str, kind: str = "encoder") -> str:
    """The fingerprint of the module that holds a user's encoder or binning rule. What it imports is not covered."""
    module = import_path.partition(":")[0]
    try:
        spec = importlib.util.find_spec(module)
    except ImportError:
        spec = None
    if not (spec and spec.origin and spec.origin.endswith(".py")):
        raise RepbenchError(
            f"The {kind} {import_path}: Python finds no source for the module {module}. "
            "Install it, or put its folder on PYTHONPATH."
        )
    try:
        return _parse.__wrapped__(Path(spec.origin)).syntax_digest[:16]
    except SyntaxError as error:
        raise RepbenchError(f"The {kind} {import_path}: {spec.origin}, line {error.lineno}: {error.msg}.") from None


def sources_of(script: Path) -> dict[str, Path]:
    """The modules and templates that a script's fingerprint covers, by name."""
    found, unread, components = {"script": script}, [script], set[str]()
    while unread:
        module = unread.pop()
        imports = set(_parse(module).imports)
        # A `module:name` string counts as an import only if the script already imports from that subpackage.
        components |= {name.partition(":")[0] for name in imports if ":" in name}
        packages = {name.split(".")[1] for name in found if "." in name}
        imports |= {name for name in components if name.split(".")[1] in packages}
        if "jinja2" in imports:
            found |= {f"template {path.name}": path for path in (module.parent / "templates").glob("[!.]*[!~]")}
        for name in imports - UNTRACKED_MODULES - set(found):
            if path := _module_file(name):
                found[name] = path
                unread.append(path)
    return found


def _module_file(name: str) -> Path | None:
    """The source of a repbench module or package. None for a library, or for a name within a module."""
    top, *parts = name.split(".")
    path = PACKAGE.joinpath(*parts)
    candidates = (path.with_suffix(".py"), path / "__init__.py") if top == PACKAGE.name else ()
    return next(filter(Path.is_file, candidates), None)


@cache
def _parse(path: Path) -> _Module:
    source = path.read_bytes()
    # An edit to this module may change any other's fingerprint.
    key = hashlib.sha256(Path(__file__).read_bytes() + source).hexdigest()
    if cached := _parse_cache().get(key):
        return _Module(key, *cached)
    tree = ast.parse(source, str(path))
    tree.body = [statement for statement in tree.body if not _is_untracked(statement)]
    return _Module(key, hashlib.sha256(repr(_syntax(tree)).encode()).hexdigest(), sorted(set(_imports(tree))))


@cache
def _parse_cache() -> dict[str, Any]:
    try:
        return dict(json.loads(PARSE_CACHE.read_bytes()))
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


def _syntax(node: Any) -> Any:
    """A syntax tree without docstrings. Unlike `ast.dump` it omits empty fields, which newer Pythons add."""
    if isinstance(node, list):
        return [_syntax(item) for item in node]
    if not isinstance(node, ast.AST):
        return node
    fields = dict(ast.iter_fields(node))
    if isinstance(node, WITH_DOCSTRINGS) and ast.get_docstring(node) is not None:
        fields["body"] = node.body[1:]
    return type(node).__name__, {name: _syntax(value) for name, value in fields.items() if value not in (None, [])}


def _is_untracked(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assign) and getattr(node.targets[0], "id", None) in UNTRACKED_CONSTANTS
