"""A run's plan with the fingerprints of its code and inputs, fixed at the moment when it starts."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from repbench.files import write_text
from repbench.plan import Plan
from repbench.runs.code import code_fingerprint
from repbench.runs.inputs import digests

STATE = Path(".snakemake/repbench")
HANDED_OVER = "REPBENCH_RUN"


@dataclass(frozen=True)
class Run:
    plan: Plan
    code: dict[str, str]
    source_digests: dict[str, str]
    label_digests: dict[str, dict[str, str]]  # By outcome, then by path.

    @classmethod
    def of(cls, config: Mapping[str, Any], workflow_folder: Path, search_from: Sequence[Path]) -> Self:
        plan = Plan.of(config, workflow_folder / "config", search_from)
        scripts = sorted((workflow_folder / "workflow" / "scripts").glob("[!.]*.py"))
        labels = [file for files in plan.label_files.values() for file in files]
        found = digests([*plan.source.files, *labels], STATE / "digests.json")
        return cls(
            plan,
            {script.stem: code_fingerprint(script) for script in scripts},
            {os.path.relpath(file, plan.source.folder): found[file] for file in plan.source.files},
            {name: {str(file): found[file] for file in files} for name, files in plan.label_files.items()},
        )

    @classmethod
    def inherited(cls) -> Self | None:
        """A cluster job parses the workflow again, maybe days later. It must not pick up a config edited since."""
        path = os.environ.get(HANDED_OVER)
        return TypeAdapter(cls).validate_json(Path(path).read_bytes()) if path else None

    def hand_to_jobs(self, name: str) -> None:
        path = (STATE / "runs" / f"{name}.json").resolve()
        write_text(path, TypeAdapter(Run).dump_json(self).decode())
        os.environ[HANDED_OVER] = str(path)

    @property
    def source(self) -> dict[str, Any]:
        """What the data is, wherever its folder lies."""
        if self.plan.source.kind == "synthetic":
            return {"patients": self.plan.synthetic_patients, "seed": self.plan.settings.synthetic.seed}
        return {"files": self.source_digests}

    @property
    def reading(self) -> dict[str, Any]:
        """Only the settings that this kind of source is read with, so that no other reruns it."""
        plan = self.plan
        if plan.source.kind == "mimic":
            return {"missing_storetime": plan.settings.protocol.missing_storetime}
        return {"columns": plan.site.columns.plain()} if plan.source.kind == "meds" else {}
