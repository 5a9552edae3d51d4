"""A run's plan with the fingerprints of its code and inputs, fixed at the moment when it starts."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from repbench.config.settings import Settings
from repbench.io.digests import digests
from repbench.io.files import write_text
from repbench.pipeline.dataset import Dataset
from repbench.pipeline.fingerprints import stage_fingerprints
from repbench.pipeline.input_paths import check_inputs, check_named_inputs, code_map_paths
from repbench.pipeline.notes_plan import FOLDER as NOTES_FOLDER
from repbench.pipeline.notes_plan import NotesPlan
from repbench.pipeline.plan import Plan
from repbench.pipeline.transfer_plan import second_dataset
from repbench.sources.copies import refuse_equal_files
from repbench.sources.notes.files import LABEL_ROLES

RESULTS = Path("results")
STATE = Path(".snakemake/repbench")
HANDED_OVER = "REPBENCH_RUN"


@dataclass(frozen=True)
class Part:
    """The events' results or the notes'. Each has its own data and records, and a run of one leaves the other alone."""

    folder: Path
    data_name: str
    source: dict[str, Any]
    inputs: dict[str, str]

    def holds(self, path: Path) -> bool:
        return path.is_relative_to(NOTES_FOLDER) == (self.folder == NOTES_FOLDER)


@dataclass(frozen=True)
class Run:
    plan: Plan
    code: dict[str, str]
    source_digests: dict[str, str]
    label_digests: dict[str, dict[str, str]]  # By outcome, then by path.
    notes: NotesPlan
    notes_digests: dict[str, dict[str, str]]  # By role, then by file name.
    second: Dataset | None  # That of a transfer.
    second_digests: dict[str, str]

    @classmethod
    def of(cls, config: Mapping[str, Any], workflow_folder: Path, search_from: Sequence[Path]) -> Self:
        check_named_inputs(Settings.parse(config, "The config"), search_from, RESULTS)
        plan = Plan.of(config, workflow_folder / "config", search_from)
        scripts = sorted((workflow_folder / "workflow" / "scripts").glob("[!._]*.py"))
        labels = [file for files in plan.label_files.values() for file in files]
        notes = NotesPlan.of(plan, search_from)
        for_notes = [file for files in notes.input_files.values() for file in files]
        second = second_dataset(plan, workflow_folder / "config", search_from)
        for_second = second.source.files if second else ()
        # A folder outside the results may still hold links into them.
        files_by_key: dict[str, Iterable[Path]] = {
            "data": plan.source.files,
            "outcomes": labels,
            "notes": for_notes,
            "transfer_data": for_second,
            "site": code_map_paths(plan.site, plan.settings.site, search_from),
            "transfer_site": code_map_paths(second.site, plan.settings.transfer_site, search_from) if second else (),
        }
        check_inputs(files_by_key, RESULTS)
        found = digests([*plan.source.files, *labels, *for_notes, *for_second], STATE / "digests.json")
        for tables in (plan.source.files, for_second, notes.note_tables, *plan.label_files.values()):
            refuse_equal_files({file: found[file] for file in tables}, plan.settings.encoding)
        return cls(
            plan,
            stage_fingerprints(scripts),
            {os.path.relpath(file, plan.source.folder): found[file] for file in plan.source.files},
            {name: {str(file): found[file] for file in files} for name, files in plan.label_files.items()},
            notes,
            {role: {file.name: found[file] for file in files} for role, files in notes.input_files.items()},
            second,
            {os.path.relpath(file, second.source.folder): found[file] for file in for_second} if second else {},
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
    def notes_source(self) -> dict[str, Any]:
        """What the corpus is made from."""
        settings = self.plan.settings
        if self.notes.source.kind == "synthetic":
            return {
                "patients": self.plan.synthetic_patients,
                "most": min(self.plan.synthetic_patients, settings.chosen_size.notes.synthetic_patients),
                "seed": settings.synthetic.seed,
                "phenotypes": [[each.icd9, each.title] for each in settings.notes_phenotypes.values()],
            }
        return {role: self.notes_digests[role] for role in self.notes.source.files if role not in LABEL_ROLES}

    @property
    def parts(self) -> tuple[Part, Part]:
        labels = {
            f"labels of {outcome}/{Path(file).name}": digest
            for outcome, files in self.label_digests.items()
            for file, digest in files.items()
        }
        of_second = {f"transfer_data/{name}": digest for name, digest in self.second_digests.items()}
        of_notes = {
            f"{role.partition(' ')[0]}/{name}": digest
            for role, files in self.notes_digests.items()
            for name, digest in files.items()
        }
        return (
            Part(RESULTS, self.plan.data_name, self.source, self.source_digests | labels | of_second),
            Part(NOTES_FOLDER, self.notes.data_name, self.notes_source, of_notes),
        )

    def usage_of(self, arm: str) -> dict[str, Any]:
        """How the arm's states came about. It is kept beside its probes, since a later run may have another config."""
        plan = self.plan
        return {
            "arm": arm,
            "tokenization": plan.tokenization_of(arm),
            "window": plan.settings.window,
            "settled_outcomes": plan.settings.protocol.settled_outcomes,
            "pooling": plan.settings.probes.pooling,
            "site": plan.site.model_dump(mode="json", exclude={"code_maps", "recognise"}),
            "reading": plan.reading_of(plan).model_dump(mode="json", exclude={"columns", "timing"}),
        }

    def reading_of(self, data: Dataset) -> dict[str, Any]:
        """Only the settings that this kind of source is read with, so that no other reruns it."""
        reading = self.plan.reading_of(data)
        if data.source.kind == "synthetic":
            # Its midnights are exact.
            has_delays = reading.timing and reading.timing.delays
            reading = reading.model_copy(update={"midnight": "as_stamped"})
            return {"reading": reading.only("time_zone", "midnight", *["timing"] * bool(has_delays)).plain()}
        own = "missing_storetime" if data.source.kind == "mimic" else "columns"
        return {"reading": reading.only("encoding", "time_zone", "bounded_results", "timing", own).plain()}
