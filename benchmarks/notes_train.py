"""Seconds to train htn on one patient: ragged, against the paper's padded tensor of 22 x 50 x 64."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from benchmarks.inputs import Inputs
from benchmarks.measure import Measured, seconds
from repbench.io.frames import write_frame
from repbench.io.memory import peak_mb
from repbench.notes.examples import LABELS, NOTES, Examples, Patient, Reading
from repbench.notes.models import Hierarchy, htn
from repbench.notes.parameters import bert_of_size
from repbench.notes.ragged import TOKENS, Array, write_tokens
from repbench.notes.training import NotesTraining, Schedule
from repbench.training.trainer import Trainer

DOCUMENTS, SENTENCES, WORDPIECES = 22, 50, 64
MARKS, VOCABULARY = (101, 102), 30_522
# The median and the 80th percentile of Table 1's phenotype cohort, whose notes are the longer.
TABLE_1 = {"documents": (11, 22), "sentences": (21, 50), "wordpieces": (12, 22)}
Z_OF_80 = 0.8416
PATIENTS, PER_STEP = 32, 8
# A padded patient costs the same whatever it holds, so a few are enough.
PADDED_PATIENTS = 2


def lengths(rng: np.random.Generator, unit: str, count: int) -> Array:
    median, high = TABLE_1[unit]
    return rng.lognormal(np.log(median), np.log(high / median) / Z_OF_80, count).round().clip(min=1).astype(np.int32)


def examples_in(folder: Path) -> Examples:
    """Random tokens, so that sentences don't repeat and nothing is gained from those that do."""
    rng = np.random.default_rng(0)
    documents = lengths(rng, "documents", PATIENTS)
    sentences = lengths(rng, "sentences", documents.sum())
    wordpieces = lengths(rng, "wordpieces", sentences.sum())
    nested = pa.array(rng.integers(1000, VOCABULARY, wordpieces.sum(), dtype=np.int32))
    for counts in (wordpieces, sentences):
        nested = pa.ListArray.from_arrays(pa.array(np.cumsum([0, *counts]), pa.int32()), nested)
    write_tokens([nested], folder / TOKENS, "synthetic", MARKS, VOCABULARY)
    ids = np.arange(PATIENTS)
    notes = pl.DataFrame({"subject_id": ids.repeat(documents)}).with_row_index("note")
    write_frame(notes.with_columns(time=pl.lit(None, pl.Datetime("us"))), folder / NOTES, "task_notes", "synthetic")
    labels = pl.DataFrame({"subject_id": ids, "split": "train", "outcome": "odd", "value": ids % 2.0})
    write_frame(labels, folder / LABELS, "note_labels", "synthetic")
    return Examples(folder, folder, Reading(DOCUMENTS, SENTENCES, WORDPIECES, segment_hours=None))


def padded_logits(model: Hierarchy, patient: Patient) -> Tensor:
    """The same modules on the whole tensor, with masks. Patients go one at a time, which suits a CPU best."""
    tokens = torch.zeros(DOCUMENTS, SENTENCES, WORDPIECES, dtype=torch.int64)
    for number, document in enumerate(patient):
        for row, sentence in enumerate(document):
            tokens[number, row, : len(sentence) + 2] = torch.tensor([MARKS[0], *sentence.tolist(), MARKS[1]])
    is_word = tokens > 0
    is_sentence = is_word.any(dim=2)

    def attending(mask: Tensor) -> Tensor:
        """A row of padding alone needs one place to attend to. The level above masks the whole row."""
        return mask | (torch.arange(mask.shape[-1]) == 0)

    states = torch.stack(
        [model.words(own, attending(mask)) for own, mask in zip(model.words.embed(tokens), is_word, strict=True)]
    )
    states = model.sentences(states, attending(is_sentence))
    return model.head(model.documents(states[None], is_sentence.any(dim=1)[None]))


def run(_: Inputs) -> list[Measured]:
    with tempfile.TemporaryDirectory() as folder:
        examples = examples_in(Path(folder))
        torch.manual_seed(0)
        model = htn(bert_of_size("tiny"), 1, MARKS)
        task = NotesTraining(model, examples, Schedule(5e-5, PER_STEP, 30_000, 1, 1, 0, 1), seed=0)
        trainer = Trainer(task)
        trainer.step(model, trainer.load([0]))
        steps = np.arange(PATIENTS).reshape(-1, PER_STEP).tolist()
        ours, memory = (
            seconds(lambda: [trainer.step(model, trainer.load(rows)) for rows in steps]) / PATIENTS,
            peak_mb(),
        )

        # With no optimizer step charged to it.
        def padded_step(row: int) -> Tensor:
            loss = binary_cross_entropy_with_logits(padded_logits(model, examples[row])[0], task.labels[row])
            loss.backward()
            return loss.detach()

        padded_step(0)
        baseline = seconds(lambda: [padded_step(row) for row in range(PADDED_PATIENTS)]) / PADDED_PATIENTS
        model.eval()
        with torch.no_grad():
            patients = [examples[row] for row in range(PADDED_PATIENTS)]
            torch.testing.assert_close(model(patients), torch.cat([padded_logits(model, each) for each in patients]))
    return [Measured("notes_train", ours, baseline, memory)]
