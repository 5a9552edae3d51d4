"""A small BERT of our own, hand-written notes, and the stages before training run in one process."""

import re
import string
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl
import torch
from transformers import BertConfig, BertModel, BertTokenizer

from helpers.hospitals import config
from repbench.config.notes import NotesTask
from repbench.io.frames import read_table
from repbench.notes import corpus, tasks
from repbench.notes.examples import UNCROPPED, Examples
from repbench.notes.pretrained import fetch_tokenizer
from repbench.notes.tokenizing import write_wordpieces, write_words
from repbench.sources.notes.files import locate_notes
from repbench.sources.reading import DEFAULT_READING
from repbench.sources.source import Source
from repbench.sources.synthetic import notes

PHENOTYPES = config()["notes_phenotypes"]
NO_EVENTS = Source("synthetic", "synthetic")


def bert_config(vocab_size=50):
    return BertConfig(
        vocab_size=vocab_size, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32
    )


def small_bert(folder):
    """It knows the simulator's words, and spells any other. Its weights are random."""
    text = " ".join([*notes.ROUTINE, notes.RECOVERY, notes.DECLINE]).lower()
    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase), *",[]"]
    tokens = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *re.findall("[a-z]+", text)])
    torch.manual_seed(0)
    settings = bert_config(len(tokens))
    # At the usual 0.02, so narrow a BERT gives nearly the same output for every sentence.
    settings.initializer_range = 0.5
    settings.hidden_dropout_prob = settings.attention_probs_dropout_prob = 0
    BertModel(settings).save_pretrained(folder)
    BertTokenizer(vocab={token: number for number, token in enumerate(tokens)}).save_pretrained(folder)
    return folder


@dataclass
class Prepared:
    folder: Path

    @property
    def task(self):
        return self.folder / "task"

    def tokens(self, bert=None):
        target, texts = self.folder / ("pieces" if bert else "words"), self.folder / "corpus" / corpus.TEXTS
        if not target.exists() and bert:
            fetch_tokenizer(str(bert), self.folder / "tokenizer", "small")
            write_wordpieces(texts, self.folder / "tokenizer", target, "test")
        elif not target.exists():
            write_words(texts, target, "test")
        return target

    def examples(self, bert=None, **reading):
        return Examples(self.task, self.tokens(bert), replace(UNCROPPED, **reading))

    def read(self, **reading):
        """Each patient's documents as text, with a bar between sentences."""
        examples = self.examples(**reading)
        words = examples.tokens.words()
        return {
            subject: ["|".join(" ".join(words[n] for n in sentence) for sentence in each) for each in examples[row]]
            for row, subject in enumerate(examples.patients["subject_id"])
        }

    def labels(self):
        return {(row["subject_id"], row["outcome"]): row["value"] for row in self.examples().rows.to_dicts()}

    def counts(self, stage, unit):
        rows = read_table(self.folder / stage / "counts.csv").filter(unit=unit)
        return {reason.removeprefix("left out: "): count for reason, count in rows.select("reason", "count").rows()}


def prepare(
    notes,
    folder,
    labels="file",
    cut_hours=None,
    events=NO_EVENTS,
    outcomes=None,
    whole_stay=False,
    reading=DEFAULT_READING,
    **task,
):
    """`labels` is a kind of labels, or the path of a file of them."""
    source = locate_notes(notes, events, reading.encoding)
    files = {**source.files, "labels": labels} if isinstance(labels, Path) else source.files
    task = NotesTask(labels="file" if isinstance(labels, Path) else labels, outcomes=outcomes, **task)
    codes = {name: PHENOTYPES[name]["icd9"] for name in outcomes or PHENOTYPES if task.labels == "phenotypes"}
    corpus.write_corpus(source.kind, files, folder / "corpus", 0, "test", reading)
    folders = folder / "corpus", folder / "task"
    tasks.write_task(task, codes, cut_hours, (source.kind, files), *folders, "test", whole_stay, reading)
    return Prepared(folder)


def simulate(folder, patients):
    titles = {each["icd9"]: each["title"] for each in PHENOTYPES.values()}
    notes.write_synthetic_notes(folder, patients, patients, 0, titles)
    return folder


def table_of(folder, rows, labels=None):
    """A user's notes. Without labels, every patient gets one for `sick`."""
    folder.mkdir(parents=True, exist_ok=True)
    notes = pl.DataFrame(rows)
    notes.write_parquet(folder / "notes.parquet")
    patients = notes["subject_id"].unique(maintain_order=True).drop_nulls()
    labels = labels or [(subject, "sick", number % 2) for number, subject in enumerate(patients)]
    pl.DataFrame(labels, schema=["subject_id", "outcome", "value"], orient="row").write_csv(folder / "labels.csv")
    return folder
