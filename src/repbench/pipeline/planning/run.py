"""Plan a whole run: events, notes and transfer, with the digests of its code and inputs as they were at its start."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from repbench.config.baselines import BASELINES
from repbench.config.settings import Settings
from repbench.errors import RepbenchError
from repbench.io.digests import file_digests
from repbench.io.files import write_text
from repbench.pipeline.fingerprints import module_fingerprint, stage_fingerprints
from repbench.pipeline.planning.datasets import Dataset, resolve
from repbench.pipeline.planning.events import Plan
from repbench.pipeline.planning.notes import FOLDER as NOTES_FOLDER
from repbench.pipeline.planning.notes import NotesPlan
from repbench.pipeline.planning.transfer import transfer_dataset
from repbench.pipeline.safety import check_config_paths, refuse_inputs_in_results
from repbench.sources.copies import refuse_equal_files
from repbench.sources.download import downloaded_digests
from repbench.sources.notes.files import LABEL_ROLES
from repbench.sources.registry import SOURCES

RESULTS = Path("results")
STATE = Path(".snakemake/repbench")
# The environment variable that tells a cluster job where the plan of its run is stored.
PLAN_VARIABLE = "REPBENCH_RUN"


@dataclass(frozen=True)
class ResultsFolder:
    """The results of the events, or those of the notes. Each has its data and its records, and runs by itself."""

    path: Path
    data_name: str
    source: dict[str, Any]  # Tells this version of the data from any other.
    input_digests: dict[str, str]

    def contains(self, path: Path) -> bool:
        # The notes' folder lies within that of the events.
        return path.is_relative_to(NOTES_FOLDER) == (self.path == NOTES_FOLDER)


@dataclass(frozen=True)
class RunPlan:
    """All plans of a run, with the digests of its code and its input files."""

    plan: Plan
    code: dict[str, str]  # Fingerprints, by the name of a script or the import path of a baseline.
    source_digests: dict[str, str]
    label_digests: dict[str, dict[str, str]]  # By outcome, then by path.
    notes: NotesPlan
    notes_digests: dict[str, dict[str, str]]  # By role, then by file name.
    transfer: Dataset | None
    transfer_digests: dict[str, str]

    @classmethod
    def from_config(cls, config: Mapping[str, Any], workflow_folder: Path, search_from: Sequence[Path]) -> Self:
        check_config_paths(Settings.parse(config, "The config"), search_from, RESULTS)
        plan = Plan.from_config(config, workflow_folder / "config", search_from)
        if plan.settings.tensorboard and not find_spec("tensorboard"):
            raise RepbenchError("tensorboard is set, but TensorBoard is not installed. Run: pip install tensorboard")
        notes = NotesPlan.from_events(plan, search_from)
        transfer = transfer_dataset(plan, workflow_folder / "config", search_from)
        transfer_files = transfer.source.files if transfer else ()
        inputs = {
            "data": plan.source.files,
            "outcomes": list(chain(*plan.label_files.values())),
            "notes": list(chain(*notes.input_files.values())),
            "transfer_data": transfer_files,
        }
        code_maps = {
            "site": _code_map_files(plan, plan.settings.site, search_from),
            "transfer_site": _code_map_files(transfer, plan.settings.transfer_site, search_from) if transfer else [],
        }
        # A folder outside the results may still hold links into them.
        refuse_inputs_in_results(inputs | code_maps, RESULTS)
        found = file_digests(list(chain(*inputs.values())), STATE / "digests.json")
        for tables in (plan.source.files, transfer_files, notes.note_tables, *plan.label_files.values()):
            refuse_equal_files({file: found[file] for file in tables}, plan.settings.encoding)

        def digests_of(data: Dataset) -> dict[str, str]:
            return {os.path.relpath(file, data.source.folder): found[file] for file in data.source.files}

        scripts = sorted((workflow_folder / "workflow" / "scripts").glob("[!._]*.py"))
        baseline_code = {spec.code: module_fingerprint(spec.code) for spec in BASELINES.values()}
        return cls(
            plan=plan,
            code=stage_fingerprints(scripts) | baseline_code,
            source_digests=digests_of(plan),
            label_digests={
                name: {str(file): found[file] for file in files} for name, files in plan.label_files.items()
            },
            notes=notes,
            notes_digests={
                role: {file.name: found[file] for file in files} for role, files in notes.input_files.items()
            },
            transfer=transfer,
            transfer_digests=digests_of(transfer) if transfer else {},
        )

    def save_for_jobs(self, name: str) -> None:
        """Store the plan for cluster jobs. They parse the workflow again, and must not see a config edited since."""
        path = (STATE / "runs" / f"{name}.json").resolve()
        write_text(path, TypeAdapter(RunPlan).dump_json(self).decode())
        os.environ[PLAN_VARIABLE] = str(path)

    @classmethod
    def load_in_job(cls) -> Self | None:
        """The plan that `save_for_jobs` stored, if this process was started by such a run."""
        path = os.environ.get(PLAN_VARIABLE)
        return TypeAdapter(cls).validate_json(Path(path).read_bytes()) if path else None

    @property
    def source(self) -> dict[str, Any]:
        """What identifies the events: the simulator's settings or the files' digests, but not their folder."""
        return self.plan.source.parameters or {"files": self.source_digests}

    @property
    def notes_source(self) -> dict[str, Any]:
        """What identifies the notes, without their labels."""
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
    def results_folders(self) -> tuple[ResultsFolder, ResultsFolder]:
        """That of the events, and that of the notes."""
        labels = {
            f"labels of {outcome}/{Path(file).name}": digest
            for outcome, files in self.label_digests.items()
            for file, digest in files.items()
        }
        transfer = {f"transfer_data/{name}": digest for name, digest in self.transfer_digests.items()}
        notes = {
            f"{role.partition(' ')[0]}/{name}": digest
            for role, files in self.notes_digests.items()
            for name, digest in files.items()
        }
        return (
            ResultsFolder(RESULTS, self.plan.data_name, self.source, self.source_digests | labels | transfer),
            ResultsFolder(NOTES_FOLDER, self.notes.data_name, self.notes_source, notes),
        )

    def describe(self, folder: ResultsFolder) -> dict[str, Any]:
        """What this folder's run record says of the run."""
        return {
            "source": folder.source,
            "inputs": folder.input_digests,
            "code": self.code,
            "config": self.plan.settings.as_dict(),
            "site_name": self.plan.site_name,
            "site": self.plan.site.as_dict(),
            "code_maps": self.plan.item_lists,
            "transfer_site": self.transfer.site.as_dict() if self.transfer else None,
        }

    def download_digests(self, folder: ResultsFolder) -> dict[str, str]:
        """The digests of the data that this run downloads for the folder. They are known only after the download."""
        source = self.plan.source
        is_downloaded = source.is_downloaded and folder.data_name == source.name
        return downloaded_digests(source.folder) if is_downloaded and source.folder else {}

    def usage_of(self, arm: str) -> dict[str, Any]:
        """The arm's usage.json: how its states were made. An export needs it after the config has changed."""
        plan = self.plan
        return {
            "arm": arm,
            "tokenization": plan.tokenization_of(arm),
            "window": plan.settings.window,
            "observation_hours": sorted(plan.settings.observation_hours),
            "coding_delay_days": plan.settings.coding_delay_days if plan.settings.arms[arm].history == "patient" else 0,
            "labelling": plan.settings.labelling,
            "outcomes": {name: rule for name, rule in plan.settings.label_rules.items() if not rule["file"]},
            "pooling": plan.settings.probes.pooling,
            "site": plan.site.model_dump(mode="json", exclude={"code_maps", "recognise"}),
            "reading": plan.reading_of(plan).model_dump(mode="json", exclude={"columns", "timing"}),
        }

    def reading_of(self, data: Dataset) -> dict[str, Any]:
        """The reading options that this kind of source uses. A change to any other must not rerun it."""
        return {"reading": SOURCES[data.source.kind].relevant_reading(self.plan.reading_of(data)).as_dict()}


def _code_map_files(data: Dataset, site_file: str, search_from: Sequence[Path]) -> list[Path]:
    folder = resolve(site_file, search_from).parent
    return [folder / name for names in data.site.code_maps.values() for name in names]
