"""The value encoders, objectives and backbones that an arm can name. To add one, write its class and list it here.

They are listed by import path, so that reading the config imports no torch. The other two such dicts are
`BINNING_RULES` in arms.py and `TIME_ENCODINGS` in time_encodings.py.
"""

import pkgutil
from typing import Any, Literal, NamedTuple

from repbench.errors import RepbenchError


class Encoder(NamedTuple):
    """Where a value encoder is, and what it needs from the tokenizer."""

    import_path: str
    reads: Literal["bins", "z_scores", "normal_scores", "nothing"]


ENCODERS = {
    "discrete": Encoder("repbench.model.encoders:Discrete", reads="bins"),
    "soft": Encoder("repbench.model.encoders:soft_encoder", reads="bins"),
    "xval": Encoder("repbench.model.encoders:XVal", reads="z_scores"),
    "xval_affine": Encoder("repbench.model.encoders:AffineXVal", reads="z_scores"),
    "xval_by_code": Encoder("repbench.model.encoders:XValByCode", reads="z_scores"),
    "direction": Encoder("repbench.model.encoders:Direction", reads="normal_scores"),
    "piecewise": Encoder("repbench.model.encoders:PiecewiseLinear", reads="bins"),
    "blind": Encoder("repbench.model.encoders:Discrete", reads="nothing"),
}
OBJECTIVES = {
    "next_token": "repbench.model.objectives:NextToken",
    "forecast": "repbench.model.forecast:Forecast",
    "both": "repbench.model.forecast:NextTokenAndForecast",
}
BACKBONES = {
    "llama": "repbench.model.backbones:Llama",
    "qwen3": "repbench.model.backbones:Qwen3",
}


def import_component(import_path: str, kind: str) -> Any:
    """The class or function at `module:name`. `kind` says what it is, for the error."""
    try:
        return pkgutil.resolve_name(import_path)
    except (ImportError, AttributeError) as error:
        raise RepbenchError(
            f"The {kind} {import_path} can't be imported: {error}. "
            "Check its name, and install its module or put its folder on PYTHONPATH."
        ) from None
