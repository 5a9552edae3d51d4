"""`repbench init` and `repbench run`: use the installed workflow from a project folder."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from repbench.config.yaml_files import workflow_folder
from repbench.errors import RepbenchError
from repbench.io.files import write_text

CONFIG = "config/config.yaml"
EDITABLE = (CONFIG, "config/paper.yaml", "config/README.md", "profiles/slurm/config.yaml")
IGNORED_BY_GIT = "# These hold patient-level data.\nresults/\nexports/\n.snakemake/\n"


def init_project(folder: Path) -> str:
    """Write the files that a user edits, keeping any that exist. Returns the text to print."""
    contents = {name: (workflow_folder() / name).read_text(encoding="utf-8") for name in EDITABLE}
    lines = []
    for name, text in {**contents, ".gitignore": IGNORED_BY_GIT}.items():
        path = folder / name
        if os.path.lexists(path):
            lines.append(f"Kept {path}, which was already there")
            continue
        try:
            write_text(path, text)
        except OSError as error:
            raise RepbenchError(f"Can't write {path}: {error.strerror}. Choose another folder.") from None
        lines.append(f"Wrote {path}")
    where = "" if folder.resolve() == Path.cwd() else f" from {folder}"
    return "\n".join([*lines, f"Set data and size in {CONFIG}, then{where}: repbench run all --cores 8"])


def run_workflow(arguments: Sequence[str]) -> NoReturn:
    """Replace this process with Snakemake, which then gets the signals and sets the exit status."""
    # The Snakefile reads it. Given as --configfile, it would be displaced by the user's own --configfile.
    project_config = {"REPBENCH_CONFIG": str(Path(CONFIG).resolve())} if Path(CONFIG).is_file() else {}
    command = [sys.executable, "-m", "snakemake", "--snakefile", str(workflow_folder() / "Snakefile"), *arguments]
    os.execve(sys.executable, command, {**os.environ, **project_config, "PWD": str(Path.cwd())})
