"""Time and peak memory of preparing many notes, from a NOTEEVENTS.csv to a task's wordpieces."""

import argparse
import tempfile
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measure import seconds_and_peak
from repbench.config.notes import NotesTask
from repbench.notes import corpus
from repbench.notes.tasks import write_task
from repbench.notes.tokenizing import write_wordpieces

BERT = "google/bert_uncased_L-2_H-128_A-2"
NOTES_PER_PATIENT, NOTES_PER_WRITE = 40, 20_000
DISTINCT_WORDS, DISTINCT_SENTENCES, WORDS_PER_SENTENCE = 100_000, 200_000, 12
TABLES = {"notes": "NOTEEVENTS.csv", "admissions": "ADMISSIONS.csv", "patients": "PATIENTS.csv"}


def write_tables(folder: Path, notes: int, sentences_per_note: int) -> None:
    """Made-up words with Zipf's frequencies, in notes with line breaks and quotes. Every note is in the cohort."""
    rng, admitted = np.random.default_rng(0), datetime(2150, 1, 1)
    words = pl.Series(["".join(rng.choice(list("etaoinshr"), rng.integers(2, 8))) for _ in range(DISTINCT_WORDS)])

    def joined(parts: pl.Series, chosen: np.ndarray, separator: str) -> pl.Series:
        return parts.gather(chosen.ravel()).reshape(chosen.shape).arr.join(separator)

    sentences = joined(words, rng.zipf(1.2, (DISTINCT_SENTENCES, WORDS_PER_SENTENCE)) % DISTINCT_WORDS, " ")
    ids = pl.DataFrame({"subject_id": range(notes // NOTES_PER_PATIENT)}).with_columns(hadm_id="subject_id")
    ids.with_columns(dob=datetime(2100, 1, 1)).write_csv(folder / TABLES["patients"])
    stays = ids.with_columns(admittime=admitted, dischtime=datetime(2150, 2, 1), deathtime=None)
    stays.with_columns(hospital_expire_flag=pl.col("subject_id") % 7 == 0).write_csv(folder / TABLES["admissions"])
    with (folder / TABLES["notes"]).open("wb") as file:
        for start in range(0, notes, NOTES_PER_WRITE):
            count = min(NOTES_PER_WRITE, notes - start)
            text = joined(sentences, rng.integers(DISTINCT_SENTENCES, size=(count, sentences_per_note)), ' "1.5".\n')
            rows = ids[rng.integers(len(ids), size=count)].with_columns(
                charttime=admitted + pl.duration(minutes=pl.lit(rng.integers(40_000, size=count))),
                **dict.fromkeys(("chartdate", "storetime", "category", "iserror")),
                text=text,
            )
            rows.write_csv(file, include_header=not start)


def fetch(folder: Path) -> None:
    from repbench.notes.pretrained import fetch_tokenizer

    fetch_tokenizer(BERT, folder, "bert")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.notes_memory", description=__doc__)
    parser.add_argument("--notes", type=int, default=2_000_000)
    parser.add_argument("--sentences", type=int, default=25, help="in each note")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        at = Path(scratch)
        files, made, data = {role: at / name for role, name in TABLES.items()}, at / "corpus", "synthetic"
        mortality = NotesTask(labels="death")
        stages: dict[str, Callable[[], None]] = {
            "(writing the input)": partial(write_tables, at, options.notes, options.sentences),
            "(fetching the tokenizer)": partial(fetch, at / "bert"),
            "corpus": partial(corpus.write_corpus, "mimic_iii", files, made, 0, data),
            "task": partial(
                write_task, mortality, {}, None, ("mimic_iii", files), made, at / "task", data, whole_stay=True
            ),
            "wordpieces": partial(write_wordpieces, made / corpus.TEXTS, at / "bert", at / "tokens", data),
        }
        for name, work in stages.items():
            print("{}: {:.0f} s, {:.0f} MB".format(name, *seconds_and_peak(work)), flush=True)
        print(f"{options.notes:,} notes, {files['notes'].stat().st_size / 1e9:.1f} GB of CSV")


if __name__ == "__main__":
    main()
