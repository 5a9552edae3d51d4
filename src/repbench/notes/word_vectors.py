"""HAN's word vectors: read from a file, or learnt from the training notes."""

import io
import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from repbench.errors import RepbenchError
from repbench.io import storage
from repbench.io.files import StrPath
from repbench.io.headers import open_bytes
from repbench.notes.examples import Examples
from repbench.notes.ragged import Array

log = logging.getLogger(__name__)

WIDTH, WINDOW, MIN_COUNT, MAX_WORDS = 50, 5, 2, 50_000
CONTEXT_SMOOTHING = 0.75
SENTENCES_PER_BATCH = 100_000


@dataclass(frozen=True)
class WordVectors:
    """A row of `vectors` for each word."""

    words: list[str]
    vectors: Array

    def write(self, path: StrPath, data_name: str) -> None:
        column = pa.FixedSizeListArray.from_arrays(pa.array(self.vectors.ravel(), pa.float32()), self.vectors.shape[1])
        storage.write_parquet(pa.table({"word": self.words, "vector": column}), path, "word_vectors", data_name)

    @classmethod
    def read(cls, path: StrPath) -> Self:
        table = storage.read_parquet(path, "word_vectors")
        column = table["vector"].combine_chunks()
        return cls(table["word"].to_pylist(), column.values.to_numpy().reshape(len(table), -1))

    def table_for(self, corpus_words: list[str]) -> tuple[Array, Array]:
        """The vectors after one of zeros for unknown words, and the row of each word of the corpus."""
        row_of = {word: row for row, word in enumerate(self.words, start=1)}
        return np.pad(self.vectors, [(1, 0), (0, 0)]), np.array([row_of.get(word, 0) for word in corpus_words])


def learn_vectors(examples: Examples) -> WordVectors:
    """Factor the positive pointwise mutual information of nearby words, as skip-gram does implicitly."""
    words = examples.tokens.words()
    counts = sum((np.bincount(tokens, minlength=len(words)) for tokens, _ in _training_text(examples)), np.zeros(1))
    # Ties go by the word, since its number depends on the notes of other splits.
    known = sorted(np.flatnonzero(counts >= MIN_COUNT).tolist(), key=lambda n: (-counts[n], words[n]))[:MAX_WORDS]
    rows = np.full(len(words), -1)
    rows[known] = np.arange(len(known))
    together = sparse.csr_array((len(known), len(known)))
    for tokens, sentences in _training_text(examples):
        for gap in range(1, WINDOW + 1):
            left, right = rows[tokens[:-gap]], rows[tokens[gap:]]
            is_pair = (sentences[:-gap] == sentences[gap:]) & (left >= 0) & (right >= 0)
            together += sparse.csr_array((np.ones(is_pair.sum()), (left[is_pair], right[is_pair])), together.shape)
    if not together.nnz:
        raise RepbenchError(
            "The training notes are too few to learn word vectors from. Give the arm a file of vectors."
        )
    pairs = (together + together.T).tocoo()
    totals = pairs.sum(axis=1)
    context = totals**CONTEXT_SMOOTHING / (totals**CONTEXT_SMOOTHING).sum()
    pairs.data = np.log(pairs.data / (totals[pairs.row] * context[pairs.col])).clip(min=0)
    left, values, _ = randomized_svd(pairs.tocsr(), min(WIDTH, len(known)), random_state=0)
    vectors = np.pad(left * np.sqrt(values), [(0, 0), (0, WIDTH - len(values))])
    # About as long as GloVe's.
    vectors *= 0.5 * np.sqrt(WIDTH) / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-6)
    log.info("Learnt vectors for %s words", f"{len(known):,}")
    return WordVectors([words[number] for number in known], vectors.astype(np.float32))


def _training_text(examples: Examples) -> Iterator[tuple[Array, Array]]:
    """Tokens, and the sentence that each is in."""
    sentences: list[Array] = []
    patients = examples.in_split("train")
    for patient in patients:
        notes = (note for group in examples.grouped_notes(patient) for note in group)
        sentences += [sentence for note in notes for sentence in examples.tokens.sentences(note)]
        if len(sentences) >= SENTENCES_PER_BATCH or patient == patients[-1]:
            yield np.concatenate(sentences), np.repeat(np.arange(len(sentences)), list(map(len, sentences)))
            sentences = []


def read_vectors(path: Path, wanted: Collection[str]) -> WordVectors:
    """Read the text format of GloVe and word2vec. Letter case is ignored, and the first line for a word counts."""
    found: dict[str, Array] = {}
    width = None
    with open_bytes(path) as file:
        for number, line in enumerate(io.TextIOWrapper(io.BufferedReader(file), "utf-8-sig", "replace"), start=1):
            word, *cells = line.rstrip().replace("\t", " ").split(" ")
            if not line.strip() or (number == 1 and len(cells) == 1 and word.isdigit()):
                continue
            width = width or len(cells)
            # Some of GloVe's own entries hold spaces, and are no word of ours.
            is_phrase = len(cells) > width and not _is_vector(cells[:1])
            is_wanted = word.lower() in wanted and not is_phrase
            if not (is_phrase or len(cells) == width > 0) or (is_wanted and not _is_vector(cells)):
                raise RepbenchError(
                    f"{path}, line {number}: expected a word and {width or 'some'} numbers, apart by spaces. "
                    "Give complete vectors in the text format of GloVe or word2vec."
                )
            if is_wanted:
                found.setdefault(word.lower(), np.array(cells, dtype=np.float32))
    if not found:
        raise RepbenchError(f"{path} has a vector for no word of the notes. Give vectors of their language.")
    log.info("%s has vectors for %s of the notes' %s words", path.name, f"{len(found):,}", f"{len(wanted):,}")
    return WordVectors(list(found), np.stack(list(found.values())))


def _is_vector(cells: list[str]) -> bool:
    try:
        return bool(np.isfinite(np.array(cells, dtype=np.float32)).all())
    except ValueError:
        return False
