"""Widen a model until it has as many parameters as another."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from repbench.errors import RepbenchError
from repbench.io.timelines import Layout, Timelines
from repbench.model.network import parameters_of
from repbench.model.settings import Architecture

# A GPU's matrix units want a multiple of this.
WIDTH_STEP = 8


def sized(plain: Mapping[str, Any], layout: Layout) -> dict[str, Any]:
    """The settings with any `as_large_as` turned into a width. That has to wait until both vocabularies are known."""
    settled = dict(plain)
    if other := settled.pop("as_large_as", None):
        wanted = parameters_of(Architecture(**other["architecture"]), Timelines.open([other["timelines"]]).layout)
        width = mlp_size_for(wanted, Architecture(**plain["architecture"]), layout)
        settled["architecture"] = {**plain["architecture"], "mlp_size": width}
    return settled


def mlp_size_for(parameters: int, architecture: Architecture, layout: Layout) -> int:
    """Only the MLP grows, so that the probes of both arms get as many features."""
    narrowest, next_up = (parameters_of(replace(architecture, mlp_size=n * WIDTH_STEP), layout) for n in (1, 2))
    steps = 1 + round((parameters - narrowest) / (next_up - narrowest))
    if steps < 1:
        raise RepbenchError(
            f"as_large_as: the other arm has {parameters:,} parameters, and this one has {narrowest:,} with hardly "
            "any MLP. Widen the smaller arm to the larger, and not the other way round."
        )
    return steps * WIDTH_STEP
