"""One colour and one marker for each level of an axis, the same in every figure."""

from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

from repbench.config.arms import Arm

# Okabe and Ito's palette, which colour-blind readers can tell apart. Its yellow is too faint to print.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#222222")
BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE, BLACK = PALETTE
MARKERS = ("o", "s", "D", "^", "v", "P", "X", "<", ">", "p", "h", "*")
GREY, LIGHT_GREY, BAND = "#666666", "#DDDDDD", "#F2F2F2"
# The line that marks chance, zero or a limit.
GUIDE_LINE: dict[str, Any] = {"color": GREY, "lw": 0.6, "ls": (0, (3, 2))}

COLOURS: dict[str, dict[Any, str]] = {
    "encoder": {
        "discrete": BLUE,
        "soft": ORANGE,
        "xval": GREEN,
        "xval_affine": PURPLE,
        "xval_by_code": SKY,
        "direction": VERMILION,
        "blind": BLACK,
    },
    "code_map": {"native": BLUE, "mapped": VERMILION, "randomized": SKY, "freqmatched": BLACK, "mapped_curated": GREEN},
    "recipe": {"packed": BLUE, "windowed": VERMILION},
    "binning": {10: BLUE, 20: ORANGE, (5, 10, 5): VERMILION, 30: GREEN, (10, 10, 10): PURPLE, 100: BLACK},
}
SHAPES: dict[str, dict[Any, str]] = {
    "fused": {False: "o", True: "s"},
    "time": {"tokens": "o", "order": "^", "rope": "D"},
}
MATPLOTLIB_SETTINGS: dict[Any, Any] = {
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


class Style(NamedTuple):
    colour: str
    marker: str


ALL_STYLES = [Style(colour, marker) for marker, colour in product(MARKERS, PALETTE)]


def arm_styles(arms: Mapping[str, Arm]) -> dict[str, Style]:
    """A style for each arm. Colour and marker each follow an axis on which the arms differ; a tie gets a spare."""

    def by_varying_axis(axes: Mapping[str, Mapping[Any, str]]) -> dict[str, str | None]:
        values = {axis: {name: _level(arm, axis) for name, arm in arms.items()} for axis in axes}
        axis = next((axis for axis in axes if len(set(values[axis].values())) > 1), list(axes)[-1])
        return {name: axes[axis].get(value) for name, value in values[axis].items()}

    colours, markers = by_varying_axis(COLOURS), by_varying_axis(SHAPES)
    chosen: dict[str, Style] = {}
    for name in arms:
        if (colour := colours[name]) and (marker := markers[name]) and Style(colour, marker) not in chosen.values():
            chosen[name] = Style(colour, marker)
    for name in arms:
        if name not in chosen:
            # A colour that the axis has taken would say something untrue of this arm.
            chosen[name] = min(
                (style for style in ALL_STYLES if style not in chosen.values()),
                key=lambda style: (style.colour in colours.values(), style.marker != markers[name]),
                default=Style(GREY, MARKERS[0]),
            )
    return {name: chosen[name] for name in arms}


def level_style(arm: Arm, axis: str) -> Style:
    """The style of all arms at this arm's level of the axis. An axis without colours is drawn in grey."""
    if axis == "bins":
        return Style(COLOURS["binning"].get(arm.bins, GREY), MARKERS[0])
    value = getattr(arm, axis)
    return Style(COLOURS.get(axis, {}).get(value, GREY), SHAPES.get(axis, {}).get(value, MARKERS[0]))


def _level(arm: Arm, axis: str) -> Any:
    return (arm.anchoring or arm.bins) if axis == "binning" else getattr(arm, axis)
