"""One colour and one marker for each value of an axis, in every figure."""

from collections.abc import Mapping
from itertools import chain, cycle, product
from typing import Any, NamedTuple

from repbench.config.arms import Arm
from repbench.config.baselines import BASELINES

# Okabe and Ito's palette, which colour-blind readers can tell apart. Its yellow is too faint to print.
BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE, BLACK = PALETTE = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#56B4E9",
    "#CC79A7",
    "#222222",
)
MARKERS = ("o", "s", "D", "^", "v", "P", "X", "<", ">", "p", "h", "*")
GREY, BAND = "#666666", "#F2F2F2"

COLOURS: dict[str, dict[Any, str]] = {
    "encoder": {"discrete": BLUE, "soft": ORANGE, "xval": GREEN, "xval_affine": PURPLE, "xval_by_code": SKY},
    "code_map": {"native": BLUE, "mapped": VERMILION, "randomized": SKY, "freqmatched": BLACK, "mapped_curated": GREEN},
    "recipe": {"packed": BLUE, "windowed": VERMILION},
    "binning": {10: BLUE, 20: ORANGE, (5, 10, 5): VERMILION, 30: GREEN, (10, 10, 10): PURPLE, 100: BLACK},
}
SHAPES: dict[str, dict[Any, str]] = {
    "fused": {False: "o", True: "s"},
    "time": {"tokens": "o", "order": "^", "rope": "D"},
}

RC: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,
    "text.parse_math": False,
}


class Look(NamedTuple):
    colour: str
    marker: str


BASELINE_LOOKS = dict(zip(BASELINES, map(Look, cycle((GREEN, ORANGE, GREY, BLUE)), cycle("vPXs^")), strict=False))


def looks(arms: Mapping[str, Arm]) -> dict[str, Look]:
    """Colour and marker each follow an axis along which the arms differ. An arm that this leaves alike gets a spare."""

    def along(axes: Mapping[str, Mapping[Any, str]]) -> dict[str, str | None]:
        values = {axis: {name: _position(arm, axis) for name, arm in arms.items()} for axis in axes}
        axis = next((axis for axis in axes if len(set(values[axis].values())) > 1), list(axes)[-1])
        return {name: axes[axis].get(value) for name, value in values[axis].items()}

    colours, markers = along(COLOURS), along(SHAPES)
    chosen: dict[str, Look] = {}
    for name in arms:
        if (colour := colours[name]) and (marker := markers[name]) and Look(colour, marker) not in chosen.values():
            chosen[name] = Look(colour, marker)
    for name in arms:
        if name not in chosen:
            spares = [Look(colour, marker) for marker, colour in product(MARKERS, PALETTE)]
            # A colour that the axis has taken would say something untrue of this arm.
            spares.sort(key=lambda look: (look.colour in colours.values(), look.marker != markers[name]))
            unused = (look for look in spares if look not in chosen.values())
            chosen[name] = next(chain(unused, [Look(GREY, MARKERS[0])]))
    return {name: chosen[name] for name in arms}


def look_of_level(arm: Arm, axis: str) -> Look:
    """What the arms at this one's level of the axis share. An axis that has no colours is drawn in grey."""
    if axis == "bins":
        return Look(COLOURS["binning"].get(arm.bins, GREY), MARKERS[0])
    value = getattr(arm, axis)
    return Look(COLOURS.get(axis, {}).get(value, GREY), SHAPES.get(axis, {}).get(value, MARKERS[0]))


def _position(arm: Arm, axis: str) -> Any:
    return arm.anchoring or arm.bins if axis == "binning" else getattr(arm, axis)
