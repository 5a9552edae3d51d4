"""Fetch a pretrained tokenizer or BERT, by hub name or from a folder, so that no later job needs the network."""

import logging
from pathlib import Path

import torch
import transformers

from repbench.errors import RepbenchError
from repbench.io import storage
from repbench.io.files import atomic_write
from repbench.notes.levels import HEADS
from repbench.notes.tokenizing import ORIGIN, TOKENIZER
from repbench.training.hub import explain_load_errors

log = logging.getLogger(__name__)


def fetch_tokenizer(location: str, folder: Path, name: str) -> None:
    """Copy a tokenizer into the folder, with the numbers of its CLS and SEP."""
    with explain_load_errors(location):
        tokenizer = transformers.AutoTokenizer.from_pretrained(location, trust_remote_code=False)
    marks = [tokenizer.cls_token_id, tokenizer.sep_token_id]
    # Given a config alone, transformers makes a tokenizer that knows no word.
    if None in marks or not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise RepbenchError(
            f"{location} has no tokenizer with a vocabulary, CLS and SEP. Choose a model of BERT's kind."
        )
    with atomic_write(folder) as partial:
        partial.mkdir()
        tokenizer.backend_tokenizer.save(str(partial / TOKENIZER))
        storage.write_json({"marks": marks, "vocab_size": len(tokenizer)}, partial / ORIGIN, "pretrained", name)


def fetch_bert(location: str, folder: Path, name: str) -> None:
    """Copy a BERT's weights into the folder, once they are known to suit our models."""
    torch.manual_seed(0)
    with explain_load_errors(location):
        bert, loading = transformers.AutoModel.from_pretrained(
            location, trust_remote_code=False, output_loading_info=True, dtype=torch.float32
        )
    if getattr(bert, "pooler", None) is None or bert.config.hidden_size % HEADS:
        raise RepbenchError(f"{location} has no pooler, or a width that {HEADS} heads can't share. Choose a BERT.")
    if missing := sorted(loading["missing_keys"]):
        if not all(key.startswith("pooler.") for key in missing):
            raise RepbenchError(f"{location} lacks weights, such as {missing[0]}. Download it again.")
        log.warning("Warning: %s has no weights for its pooler, which starts from random ones", location)
    with atomic_write(folder) as partial:
        bert.save_pretrained(partial)
        storage.write_json(
            {"revision": getattr(bert.config, "_commit_hash", None)}, partial / ORIGIN, "pretrained", name
        )
