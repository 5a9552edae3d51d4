"""Say plainly why a pretrained model can't be loaded."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import transformers

from repbench.errors import RepbenchError


@contextmanager
def explain_load_errors(location: str) -> Iterator[None]:
    """Load a model in this block, by hub name or from a folder."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    # transformers, the hub's client and safetensors have many kinds of error between them.
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        if Path(location).is_dir():
            fix = "Give a folder that holds a config, a tokenizer and weights, as save_pretrained writes them"
            raise RepbenchError(f"The model in {location} can't be read: {cause}. {fix}.") from None
        raise RepbenchError(
            f"{location} is no folder, and can't be downloaded from the Hugging Face Hub: {cause}. Check the name and "
            "the network, or download the model elsewhere and give its folder in place of the name."
        ) from None
