"""Turn the corpus into wordpieces or into words, a batch of notes at a time. Nothing is fitted here."""

from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from tokenizers import Tokenizer
from tokenizers.pre_tokenizers import BertPreTokenizer

from repbench.io import storage
from repbench.io.files import atomic_write
from repbench.notes.ragged import TOKENS, WORDS, write_tokens
from repbench.notes.text import WORD

Encode = Callable[[list[str]], list[list[int]]]

TOKENIZER, ORIGIN = "tokenizer.json", "repbench.json"
MAX_CACHED = 500_000


def write_wordpieces(texts: Path, tokenizer_folder: Path, folder: Path, data_name: str) -> None:
    """Tokenize the corpus with a pretrained tokenizer."""
    tokenizer = Tokenizer.from_file(str(tokenizer_folder / TOKENIZER))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    # A [SEP] in a note is text.
    tokenizer.encode_special_tokens = True
    origin = storage.read_json(tokenizer_folder / ORIGIN, "pretrained")

    def encode(units: list[str]) -> list[list[int]]:
        return [encoding.ids for encoding in tokenizer.encode_batch_fast(units, add_special_tokens=False)]

    # BERT's pieces never span a space, so each distinct word needs tokenizing only once.
    by_word = isinstance(tokenizer.pre_tokenizer, BertPreTokenizer)
    with atomic_write(folder) as partial:
        partial.mkdir()
        batches = _encoded(texts, encode, " " if by_word else "\n")
        write_tokens(batches, partial / TOKENS, data_name, origin["marks"], origin["vocab_size"])


def write_words(texts: Path, folder: Path, data_name: str) -> None:
    """Give every word a number. Which of them a model knows is decided later, on its training split."""
    numbers: dict[str, int] = {}

    def encode(units: list[str]) -> list[list[int]]:
        found = pl.Series(units, dtype=pl.String).str.to_lowercase().str.extract_all(WORD).to_list()
        return [[numbers.setdefault(word, len(numbers)) for word in words] for words in found]

    with atomic_write(folder) as partial:
        partial.mkdir()
        write_tokens(_encoded(texts, encode, " "), partial / TOKENS, data_name)
        storage.write_parquet(pa.table({"word": list(numbers)}), partial / WORDS, "note_words", data_name)


def _encoded(texts: Path, encode: Encode, separator: str) -> Iterator[pa.ListArray]:
    """Each row group's notes as lists of sentences. Text is split at `separator`, and each piece encoded once."""
    cached: dict[str, list[int]] = {}
    with pq.ParquetFile(texts) as file:
        storage.read_stamp(file.schema_arrow, "note_texts", texts)
        for group in range(file.num_row_groups):
            notes = pc.split_pattern(file.read_row_group(group).column(0).combine_chunks(), "\n")
            sentences = pc.split_pattern(notes.values, separator)
            units = sentences.values.dictionary_encode()
            distinct = units.dictionary.to_pylist()
            if len(cached) > MAX_CACHED:
                cached.clear()
            new = [unit for unit in distinct if unit not in cached]
            cached.update(zip(new, encode(new), strict=True))
            tokens = pa.array([cached[unit] for unit in distinct], pa.list_(pa.int32())).take(units.indices)
            by_sentence = pa.ListArray.from_arrays(tokens.offsets.take(sentences.offsets), tokens.values)
            yield pa.ListArray.from_arrays(notes.offsets, by_sentence)
