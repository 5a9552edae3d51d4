"""The tables that describe a task's patients, text and labels: the paper's Tables 1 and A.5."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from repbench.io.frames import read_table
from repbench.notes import corpus, tasks
from repbench.notes.examples import UNCROPPED, Examples
from repbench.report.topics.note_tables import SCHEMAS
from repbench.sources.exclusions import COUNTS


def describe(
    corpus_folder: Path,
    task_folders: Sequence[Path],
    tokens_folder: Path,
    segment_hours: Mapping[str, float],
    phenotypes: Mapping[str, Mapping[str, Mapping[str, Any]]],
) -> dict[str, pl.DataFrame]:
    def of_task(task: str | None, table: pl.DataFrame) -> pl.DataFrame:
        return table.select(pl.lit(task, pl.String).alias("task"), pl.exclude("data", "format_version"))

    parts = {"attrition": [of_task(None, read_table(corpus_folder / corpus.COUNTS, COUNTS))]}
    for folder in task_folders:
        task = folder.name
        examples = Examples(folder, tokens_folder, replace(UNCROPPED, segment_hours=segment_hours[task]))
        tables = {
            "cohorts": cohort_table(task, examples),
            "labels": label_table(task, examples.rows, phenotypes[task]),
            "attrition": of_task(task, read_table(folder / tasks.COUNTS, COUNTS)),
            "duplicates": of_task(task, read_table(folder / tasks.DUPLICATES)),
        }
        for name, table in tables.items():
            parts.setdefault(name, []).append(table)
    return {name: pl.concat(tables) for name, tables in parts.items()}


def cohort_table(task: str, examples: Examples) -> pl.DataFrame:
    """Before any cropping. A document is a segment of notes."""
    notes: Counter[int] = Counter()
    documents: Counter[int] = Counter()
    sentences: Counter[int] = Counter()
    wordpieces: Counter[int] = Counter()
    for patient in range(len(examples)):
        groups = examples.grouped_notes(patient)
        notes[sum(map(len, groups))] += 1
        documents[len(groups)] += 1
        for group in groups:
            lengths = np.concatenate([np.diff(examples.tokens.offsets(note)[0]) for note in group])
            sentences[len(lengths)] += 1
            wordpieces.update(lengths.tolist())
    rows = [
        (task, "patients", None, len(examples), None, None, None),
        (task, "notes", "patient", *_summary(notes)),
        (task, "documents", "patient", *_summary(documents)),
        (task, "sentences", "document", *_summary(sentences)),
        (task, "wordpieces", "sentence", *_summary(wordpieces)),
    ]
    return pl.DataFrame(rows, schema=SCHEMAS["cohorts"], orient="row")


def _summary(frequencies: Mapping[int, int]) -> tuple[Any, ...]:
    values, weights = np.array(list(frequencies)), np.array(list(frequencies.values()))
    total = int(values @ weights)
    return total, total / weights.sum(), *np.quantile(values, [0.5, 0.8], weights=weights, method="inverted_cdf")


def label_table(task: str, labels: pl.DataFrame, phenotypes: Mapping[str, Mapping[str, Any]]) -> pl.DataFrame:
    def of_phenotype(key: str) -> pl.Expr:
        known = {name: phenotype[key] for name, phenotype in phenotypes.items()}
        return pl.col("outcome").replace_strict(known, default=None, return_dtype=pl.String).alias(key)

    counts = labels.group_by("outcome", maintain_order=True).agg(
        patients=pl.len(), positives=pl.sum("value").cast(pl.Int64), prevalence=pl.mean("value")
    )
    described = [pl.lit(task).alias("task"), pl.col("outcome"), *map(of_phenotype, ("title", "icd9", "course"))]
    return counts.select(*described, "patients", "positives", "prevalence")
