"""Find the arms that differ along one axis and match on all others."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from repbench.config.arms import Arm

AXIS_TITLES = {
    "fused": "Fusion",
    "bins": "Granularity",
    "anchoring": "Anchoring",
    "encoder": "Value encoder",
    "time": "Time",
    "minutes_per_position": "RoPE unit",
    "code_map": "Code map",
    "as_large_as": "Width",
}
AXES = [name for name in Arm.model_fields if name != "reads"]
# These may have to change with the representation, as the paper's affine xVal has a larger model.
COMPANION_AXES = ("model", "learning_rate")
TIME_TITLES = {"order": "order only", "tokens": "time tokens", "rope": "RoPE"}


class Contrast(NamedTuple):
    """The arms that can be compared along one axis."""

    axis: str
    levels: dict[str, list[str]]  # Each level's arms, all in the same order of the other axes.
    also_differs: list[str]  # The companion axes that change with this one.
    left_out: Sequence[str] = ()  # Arms with a match on this axis, whose level the contrast has no room for.


def axis_title(axis: str) -> str:
    return AXIS_TITLES.get(axis, axis.replace("_", " ").capitalize())


def level_of(arm: Arm, axis: str) -> str:
    """The arm's level on an axis, in words.

    >>> [level_of(Arm(fused=True), axis) for axis in ("fused", "bins", "time", "model", "budget")]
    ['fused', '10 bins', 'time tokens', 'default', 'default']
    """
    value = arm.as_dict()[axis]
    if axis == "fused":
        return "fused" if value else "unfused"
    if axis == "anchoring":
        return "anchored" if value else "population"
    if axis == "text_results":
        return "as tokens" if value else "ignored"
    if axis == "bins":
        return f"{value} bins"
    if axis == "minutes_per_position":
        return f"{value:g} min"
    if axis == "as_large_as" and value:
        return f"as large as {value}"
    if axis == "time":
        return TIME_TITLES.get(value, value)
    if isinstance(value, dict):
        value = [f"{key} {each}" for key, each in value.items() if each is not None]
    return (", ".join(sorted(value)) if isinstance(value, list) else str(value or "")) or "default"


def contrasts(arms: Mapping[str, Arm]) -> Iterator[Contrast]:
    """For each axis, as many of its levels as can be compared over arms that match on all other axes."""
    positions = {name: {axis: level_of(arm, axis) for axis in AXES} for name, arm in arms.items()}

    def distinct(*axes: str) -> int:
        return len({tuple(position[axis] for axis in axes) for position in positions.values()})

    for axis in AXES:
        # A companion follows this axis if it varies, but never within one of this axis's levels.
        follows = (other for other in COMPANION_AXES if distinct(other) > 1 and distinct(axis, other) == distinct(axis))
        companions = [] if axis in COMPANION_AXES else list(follows)
        # Both are by the arms' levels on the other axes: the first arm at each level of this one, and all the arms.
        groups: dict[tuple[str, ...], dict[str, str]] = {}
        alike: dict[tuple[str, ...], list[str]] = {}
        for name, position in positions.items():
            others = tuple(level for other, level in position.items() if other not in (axis, *companions))
            groups.setdefault(others, {}).setdefault(position[axis], name)
            alike.setdefault(others, []).append(name)
        widest = max(groups.values(), key=len)
        if len(widest) > 1:
            complete = [group for group in groups.values() if set(widest) <= set(group)]
            levels = {level: [group[level] for group in complete] for level in widest}
            used = [getattr(arms[name], axis) for names in levels.values() for name in names]
            matched = (name for names in alike.values() if len(names) > 1 for name in names)
            left_out = [name for name in matched if getattr(arms[name], axis) not in used]
            yield Contrast(axis, levels, companions, left_out)
