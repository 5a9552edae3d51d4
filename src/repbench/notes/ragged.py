"""The tokens of all notes on disk: for each note its sentences, and for each sentence its tokens. Nothing is padded."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from repbench.io import storage

Array = NDArray[Any]

TOKENS, WORDS = "tokens.arrow", "words.parquet"
SCHEMA = pa.schema({"sentences": pa.list_(pa.list_(pa.int32()))})


def write_tokens(
    batches: Iterable[pa.ListArray], path: Path, data_name: str, marks: Sequence[int] = (), vocab_size: int = 0
) -> None:
    """Write batches of notes. `marks` are the tokens that a model puts around a sentence, and are stored only once."""
    schema = storage.stamped(SCHEMA.empty_table(), "note_tokens", data_name, marks=marks, vocab_size=vocab_size).schema
    with pa.ipc.new_file(str(path), schema) as writer:
        for batch in batches:
            writer.write_batch(pa.record_batch([batch], schema=schema))


class NoteTokens:
    """The tokens of a corpus, memory-mapped."""

    def __init__(self, folder: Path) -> None:
        file = pa.ipc.open_file(pa.memory_map(str(folder / TOKENS)))
        stamp = storage.read_stamp(file.schema, "note_tokens", folder / TOKENS)
        self.folder, self.marks, self.vocab_size = folder, list(stamp["marks"]), int(stamp["vocab_size"])
        columns = [file.get_batch(number).column(0) for number in range(file.num_record_batches)]
        self._firsts = [0, *accumulate(map(len, columns))]
        self._batches = [
            (column.offsets.to_numpy(), column.values.offsets.to_numpy(), column.values.values.to_numpy())
            for column in columns
        ]

    def words(self) -> list[str]:
        """What each token stands for, if they are words."""
        return storage.read_parquet(self.folder / WORDS, "note_words")["word"].to_pylist()

    def offsets(self, note: int) -> tuple[Array, Array]:
        """Where each of the note's sentences begins and the last one ends, and the array that these point into."""
        batch = bisect_right(self._firsts, note) - 1
        (note_offsets, sentence_offsets, tokens), row = self._batches[batch], note - self._firsts[batch]
        return sentence_offsets[note_offsets[row] : note_offsets[row + 1] + 1], tokens

    def sentences(self, note: int) -> list[Array]:
        offsets, tokens = self.offsets(note)
        return [tokens[start:end] for start, end in pairwise(offsets.tolist())]
