"""Plan the benchmark of notes: which tasks and arms run on these notes, and the settings of each job."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from repbench.config.notes import NotesArm
from repbench.config.settings import Settings
from repbench.errors import RepbenchError
from repbench.io.headers import read_header, relevant_encoding
from repbench.pipeline.planning.datasets import resolve
from repbench.pipeline.planning.events import Plan
from repbench.sources.notes.files import LABELS, MIMIC_TABLES, NOTE_ROLES, NoteSource, locate_notes
from repbench.sources.reading import SourceReading
from repbench.sources.source import SYNTHETIC

FOLDER = Path("results/notes")
SYNTHETIC_FOLDER = FOLDER / SYNTHETIC
WORDS = "words"
MODEL_FILES = (".json", ".txt", ".model", ".safetensors", ".bin")
SCHEDULE_KEYS = {"per_step", "tokens_per_pass", "most_epochs", "patience", "warmup_epochs", "decay_per_epoch"}


@dataclass(frozen=True)
class NotesPlan:
    """The run's notes and settings, with all that the rules derive from them."""

    settings: Settings
    source: NoteSource
    # The models and word vectors on this machine, by their name in the config. Any other model is downloaded.
    local: dict[str, Path]
    source_reading: SourceReading

    @classmethod
    def from_events(cls, events: Plan, search_from: Sequence[Path]) -> Self:
        settings = events.settings
        if settings.notes == SYNTHETIC:
            tables = MIMIC_TABLES["mimic_iii"].items()
            files = {role: SYNTHETIC_FOLDER / f"{name}.parquet" for role, (name, _) in tables}
            source = NoteSource("synthetic", SYNTHETIC, files)
        else:
            source = locate_notes(resolve(settings.notes, search_from), events.source, settings.encoding)
        if settings.notes_labels:
            source = replace(source, files={**source.files, "labels": resolve(settings.notes_labels, search_from)})
        if labels := source.files.get("labels"):
            if not labels.is_file():
                raise RepbenchError(
                    f"notes_labels: {labels} is no file. Give a table of subject_id, outcome and value."
                )
            read_header(labels, LABELS, settings.encoding)
        local = _local_models(settings, search_from)
        if settings.notes_with_events and (source.kind == "synthetic") != (events.source.kind == "synthetic"):
            raise RepbenchError(
                f"notes_with_events: the notes ({source.name}) are not of the patients in the data "
                f"({events.source.name}). Give both notes and data, or neither."
            )
        encoding = relevant_encoding(source.files.values(), settings.encoding)
        reading = SourceReading(encoding=encoding, time_zone=events.reading_of(events).time_zone)
        plan = cls(settings, source, local, reading)
        # Notes that are probed with events take the labels of the events.
        if not plan.experiments and not settings.notes_with_events:
            causes = "; ".join(sorted({why for _, _, why in plan.skipped}))
            raise RepbenchError(
                f"notes_experiments: {source.name} supports none of their tasks: {causes}. Give notes_labels, or "
                "choose other experiments."
            )
        return plan

    @property
    def data_name(self) -> str:
        # Snakemake would take a name in braces for a wildcard.
        return self.source.name.replace("{", "(").replace("}", ")")

    @property
    def reader(self) -> str:
        """The layout of the tables. The simulator writes MIMIC-III's."""
        return "mimic_iii" if self.source.kind == "synthetic" else self.source.kind

    @property
    def note_tables(self) -> list[Path]:
        return [path for role in NOTE_ROLES for path in self.input_files.get(role, [])]

    @property
    def input_files(self) -> dict[str, list[Path]]:
        """The user's files, by their role or by the name that the config gives them."""
        files = {role: [path] for role, path in self.source.files.items() if not path.is_relative_to(SYNTHETIC_FOLDER)}
        for name, path in self.local.items():
            found = [path] if path.is_file() else sorted(file for file in path.iterdir() if file.suffix in MODEL_FILES)
            files[f"model {name}"] = found
        return files

    @property
    def tunes_thresholds(self) -> bool:
        return self.settings.protocol.notes_threshold == "tuned"

    def skip_reason(self, task: str) -> str | None:
        """Why these notes can't support the task, or None if they can."""
        labels, files = self.settings.notes_tasks[task].labels, self.source.files
        if labels == "file":
            return None if "labels" in files else "there are no notes_labels"
        if self.source.kind == "table":
            return "a table of notes has no deaths or diagnoses"
        return "there is no table diagnoses_icd" if labels == "phenotypes" and "diagnoses" not in files else None

    def tasks_of(self, experiment: str) -> list[str]:
        tasks = self.settings.notes_experiment_definitions[experiment].tasks
        return [task for task in tasks if not self.skip_reason(task)]

    def arms_of(self, experiment: str) -> list[str]:
        return list(self.settings.notes_experiment_definitions[experiment].arms)

    @property
    def experiments(self) -> list[str]:
        return [name for name in self.settings.notes_experiments if self.tasks_of(name)]

    @property
    def trainings(self) -> list[dict[str, Any]]:
        """The wildcards of each job that trains. Experiments share their arms."""
        pairs = ((task, arm) for name in self.experiments for task in self.tasks_of(name) for arm in self.arms_of(name))
        return [
            {"task": task, "notes_arm": arm, "seed": seed}
            for task, arm in dict.fromkeys(pairs)
            for seed in self.settings.seeds
        ]

    @property
    def skipped(self) -> list[tuple[str, str, str]]:
        """The experiment, the task and the reason, for the chosen experiments."""
        definitions = self.settings.notes_experiment_definitions
        pairs = ((name, task) for name in self.settings.notes_experiments for task in definitions[name].tasks)
        return [(name, task, why) for name, task in pairs if (why := self.skip_reason(task))]

    @property
    def warnings(self) -> list[str]:
        """Warn only of experiments that are left with no task."""
        empty = [name for name in self.settings.notes_experiments if name not in self.experiments]
        return [f"Skipping {task} in {name}: {why}." for name, task, why in self.skipped if name in empty]

    def phenotypes_of(self, task: str) -> dict[str, str]:
        """Each outcome's ICD-9 code."""
        spec, known = self.settings.notes_tasks[task], self.settings.notes_phenotypes
        return {name: known[name].icd9 for name in spec.outcomes or known} if spec.labels == "phenotypes" else {}

    def location_of(self, arm: NotesArm) -> str:
        """The folder or Hugging Face name of the arm's BERT or tokenizer."""
        return arm.bert or arm.tokenizer or self.settings.notes_bert

    @property
    def pretrained(self) -> dict[str, str]:
        """Each BERT or tokenizer as the config names it, by the name of its folders under results."""
        locations = {self.settings.notes_bert, *map(self.location_of, self.settings.notes_arms.values())}
        return {self.folder_name(location): location for location in sorted(locations)}

    @staticmethod
    def folder_name(location: str) -> str:
        readable = re.sub(r"[^\w-]+", "_", Path(location).name, flags=re.ASCII)
        return f"{readable}-{hashlib.sha256(location.encode()).hexdigest()[:6]}"

    def tokenization_of(self, arm_name: str) -> str:
        arm = self.settings.notes_arms[arm_name]
        return WORDS if arm.model in ("han", "tfidf") else self.folder_name(self.location_of(arm))

    def pretrained_input(self, task: str, arm_name: str) -> str | list[str]:
        """The file of the arm's pretrained weights or word vectors, as a rule's input."""
        model = self.settings.notes_arms[arm_name].model
        if model == "han":
            return f"{FOLDER}/vectors/{task}/{arm_name}.parquet"
        return [] if model == "bigbird" else f"{FOLDER}/pretrained/{self.tokenization_of(arm_name)}/bert"

    def reading(self, task: str, arm_name: str) -> dict[str, Any]:
        """How much of a patient's notes the arm reads, as a job's params."""
        arm = self.settings.notes_arms[arm_name]
        return {
            **arm.model_dump(include={"documents", "sentences", "wordpieces", "first_tokens"}),
            "segment_hours": self.settings.notes_tasks[task].segment_hours if arm.segmentation else None,
            "document_tokens": self.settings.chosen_size.notes.bigbird.tokens if arm.model == "bigbird" else None,
        }

    def search_grid(self, arm_name: str) -> list[float]:
        return self.settings.chosen_size.notes.search_grid(self.settings.notes_arms[arm_name])

    def training(self, task: str, arm_name: str) -> dict[str, Any]:
        """An arm's model, input limits and schedule, as a training job's params."""
        arm, size = self.settings.notes_arms[arm_name], self.settings.chosen_size.notes
        architectures: Mapping[str, dict[str, Any]] = {
            "htn": arm.model_dump(include={"layers", "pooling", "positions"}),
            "bertlstm": {},
            "han": {"size": size.han_size},
            "bigbird": size.bigbird.model_dump(exclude={"tokens"}),
        }
        return {
            "model": arm.model,
            "architecture": architectures[arm.model],
            "reading": self.reading(task, arm_name),
            "schedule": {**size.model_dump(include=SCHEDULE_KEYS), "rate": size.search_centre(arm)},
        }


def _local_models(settings: Settings, search_from: Sequence[Path]) -> dict[str, Path]:
    arms = settings.notes_arms
    names = {settings.notes_bert, *(name for arm in arms.values() for name in (arm.bert, arm.tokenizer) if name)}
    local = {name: path for name in sorted(names) if (path := resolve(name, search_from)).is_dir()}
    for name, arm in arms.items():
        if arm.vectors:
            local[arm.vectors] = path = resolve(arm.vectors, search_from)
            if not path.is_file():
                raise RepbenchError(f"notes_arms.{name}.vectors: {path} is no file. Correct the path.")
    return local
