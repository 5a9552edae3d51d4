"""A task's patients as one model sees them: their labels, and their notes segmented and cropped."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from repbench.io.frames import read_frame
from repbench.notes.ragged import Array, NoteTokens

Document = list[Array]
Patient = list[Document]

NOTES, LABELS = "notes.parquet", "labels.parquet"
MICROSECONDS_PER_HOUR = 3_600_000_000


@dataclass(frozen=True)
class Reading:
    """How a patient's notes are grouped into documents, and how much of them a model reads."""

    documents: int
    sentences: int
    wordpieces: int  # With CLS and SEP, where there are such.
    segment_hours: float | None
    first_tokens: int | None = None
    document_tokens: int | None = None


UNCROPPED = Reading(sys.maxsize, sys.maxsize, sys.maxsize, segment_hours=None)


class Examples:
    """A task's patients, numbered in order of id. `labels` has a column for each outcome, and NaN for no label."""

    def __init__(self, task_folder: Path, tokens_folder: Path, reading: Reading) -> None:
        self.tokens, self.reading = NoteTokens(tokens_folder), reading
        self.rows = read_frame(task_folder / LABELS, "note_labels")
        self.patients = self.rows.select("subject_id", "split").unique().sort("subject_id")
        self.outcomes: list[str] = self.rows["outcome"].unique(maintain_order=True).to_list()
        self.labels = np.full((len(self.patients), len(self.outcomes)), np.nan, dtype=np.float32)
        self.labels[self.cells(self.rows)] = self.rows["value"].to_numpy()
        notes = read_frame(task_folder / NOTES, "task_notes")
        # Counted from each patient's first note, times are small enough for a float to hold exactly.
        since_first = (pl.col("time") - pl.min("time").over("subject_id")).dt.total_microseconds().cast(pl.Float64)
        self._notes, self._times = notes["note"].to_numpy(), notes.select(since_first).to_series().to_numpy()
        self._starts = np.append(np.searchsorted(notes["subject_id"], self.patients["subject_id"]), len(notes))

    def __len__(self) -> int:
        return len(self.patients)

    def cells(self, rows: pl.DataFrame) -> tuple[Array, Array]:
        """Where these labels stand in `labels`."""
        columns = rows["outcome"].cast(pl.Enum(self.outcomes)).to_physical().to_numpy()
        return np.searchsorted(self.patients["subject_id"].to_numpy(), rows["subject_id"].to_numpy()), columns

    def in_split(self, split: str) -> Array:
        return np.flatnonzero((self.patients["split"] == split).to_numpy())

    def learnable(self) -> Array:
        """Whether each outcome has both classes in the training split."""
        training = self.labels[self.in_split("train")]
        return (training == 0).any(axis=0) & (training == 1).any(axis=0)

    def can_tune(self) -> bool:
        """Whether there is a tuning loss: some outcome that can be learnt has a label in the tuning split."""
        return bool(np.isfinite(self.labels[self.in_split("tuning")][:, self.learnable()]).any())

    def grouped_notes(self, patient: int) -> list[list[int]]:
        """The notes of each document, before any cropping."""
        rows, hours = slice(*self._starts[patient : patient + 2]), self.reading.segment_hours
        notes = self._notes[rows].tolist()
        if hours is None:
            return [[note] for note in notes]
        groups = segments(self._times[rows].tolist(), round(hours * MICROSECONDS_PER_HOUR))
        return [notes[group.start : group.stop] for group in groups]

    def __getitem__(self, patient: int) -> Patient:
        reading, groups = self.reading, self.grouped_notes(patient)
        documents: list[Iterator[Array]] = [chain.from_iterable(map(self.tokens.sentences, group)) for group in groups]
        if reading.first_tokens:
            documents = [iter(document) for document in _first_tokens(documents, reading.first_tokens)]
        room = reading.wordpieces - len(self.tokens.marks)
        cropped = [
            [sentence[:room] for sentence in islice(document, reading.sentences)]
            for document in documents[-reading.documents :]
        ]
        if reading.document_tokens:
            room = reading.document_tokens - len(self.tokens.marks)
            return [_first_tokens([iter(document)], room)[0] for document in cropped]
        return cropped

    def token_counts(self) -> dict[str, int]:
        """How many tokens the model reads, and how many are cropped away."""
        read = sum(count_tokens(self[patient]) for patient in range(len(self)))
        total = sum(int(np.ptp(self.tokens.offsets(note)[0])) for note in self._notes.tolist())
        return {"tokens_read": read, "tokens_cropped": total - read}


def segments(times: Sequence[float], span: float) -> Iterator[range]:
    """Group notes that come in a burst: the fewest runs of these sorted times that each last `span` or less.

    A time that is NaN stands alone.

    >>> list(segments([0, 1, 2, 2.5, 9], span=2))
    [range(0, 3), range(3, 4), range(4, 5)]
    """
    start = 0
    for index in range(1, len(times) + 1):
        if index == len(times) or not times[index] - times[start] <= span:
            yield range(start, index)
            start = index


def count_tokens(patient: Patient) -> int:
    return sum(len(sentence) for document in patient for sentence in document)


def _first_tokens(documents: list[Iterator[Array]], room: int) -> Patient:
    """The documents as far as their first `room` tokens."""
    kept: Patient = []
    for document in documents:
        kept.append([])
        for sentence in document:
            kept[-1].append(sentence[:room])
            if (room := room - len(sentence)) <= 0:
                return kept
    return kept
