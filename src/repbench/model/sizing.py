"""Widen a model until it has as many parameters as another."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from repbench.errors import RepbenchError
from repbench.io.timelines import Layout, Timelines
from repbench.model.network import count_parameters
from repbench.model.settings import Architecture

# A GPU's matrix units want a multiple of this.
WIDTH_STEP = 8


def with_matched_width(settings: Mapping[str, Any], layout: Layout) -> dict[str, Any]:
    """The settings with any `as_large_as` turned into a width. That has to wait until both vocabularies are known."""
    resolved = dict(settings)
    if other := resolved.pop("as_large_as", None):
        wanted = count_parameters(Architecture(**other["architecture"]), Timelines.open([other["timelines"]]).layout)
        width = mlp_size_for(wanted, Architecture(**settings["architecture"]), layout)
        resolved["architecture"] = {**settings["architecture"], "mlp_size": width}
    return resolved


def mlp_size_for(parameters: int, architecture: Architecture, layout: Layout) -> int:
    """The MLP width that gives this many parameters. Only the MLP grows, so that both probes get as many features."""
    narrowest, next_up = (count_parameters(replace(architecture, mlp_size=n * WIDTH_STEP), layout) for n in (1, 2))
    steps = 1 + round((parameters - narrowest) / (next_up - narrowest))
    if steps < 1:
        raise RepbenchError(
            f"as_large_as: the other arm has {parameters:,} parameters, and this one has {narrowest:,} with hardly "
            "any MLP. Widen the smaller arm to the larger, and not the other way round."
        )
    return steps * WIDTH_STEP
