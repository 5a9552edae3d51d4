"""The files by which transformers' AutoTokenizer gives an export's tokens their ids."""

import json
from collections.abc import Sequence
from pathlib import Path

from tokenizers import Tokenizer, models, pre_tokenizers

from repbench.io.timelines import END, PAD, SPECIAL_TOKENS, START, UNKNOWN

# Our own tokenizer has the usual name. transformers takes a file that is named after a release of its own in its place.
VOCABULARY = "tokenizer.5.0.0.json"


def write_auto_tokenizer(tokens: Sequence[str], context: int, folder: Path) -> None:
    """A text is one token on each line, since codes may hold spaces."""
    tokenizer = Tokenizer(models.WordLevel({token: id_ for id_, token in enumerate(tokens)}, SPECIAL_TOKENS[UNKNOWN]))
    tokenizer.pre_tokenizer = pre_tokenizers.Split("\n", "removed")
    tokenizer.save(str(folder / VOCABULARY))
    roles = {"pad_token": PAD, "unk_token": UNKNOWN, "bos_token": START, "eos_token": END}
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "fast_tokenizer_files": [VOCABULARY],
        "model_max_length": context,
        **{role: SPECIAL_TOKENS[token] for role, token in roles.items()},
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(config, indent=1), encoding="utf-8")
