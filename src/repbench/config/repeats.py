"""Repeat the chosen experiments with other backbones, and with the models of other sizes."""

from typing import Any

from repbench.config.arms import Arm, ModelOverrides
from repbench.config.settings import Experiment, Repeat, Settings
from repbench.errors import RepbenchError

LEVEL_WORDS = {"backbone": "on the backbone {}", "size": "on the {} size's model"}


def with_repeats(settings: Settings) -> Settings:
    """Add the experiment EXPERIMENT_LEVEL, of the arms ARM_LEVEL, for each of `other_backbones` and `other_sizes`."""
    levels = [("backbone", name) for name in settings.other_backbones]
    levels += [("size", name) for name in settings.other_sizes]
    arms: dict[str, Arm] = {}
    experiments: dict[str, Experiment] = {}
    for axis, level in levels:
        for name in settings.experiments:
            original = settings.experiment_definitions[name]
            present = {settings.size if axis == "size" else settings.arms[arm].backbone for arm in original.arms}
            if present == {level}:
                raise RepbenchError(f"other_{axis}s: {name} has the {axis} {level} already. Name another.")
            repeat = Repeat.model_validate({"experiment": name, "axis": axis, "level": level})
            experiments[f"{name}_{level}"] = _repeated_experiment(original, repeat, settings.agreement_seeds_of(name))
            needed = {*original.arms, *filter(None, (settings.arms[arm].as_large_as for arm in original.arms))}
            arms |= {f"{arm}_{level}": _repeated_arm(settings, settings.arms[arm], repeat) for arm in sorted(needed)}
    if taken := sorted(arms.keys() & settings.arms | experiments.keys() & settings.experiment_definitions):
        raise RepbenchError(f"other_backbones and other_sizes need the name {taken[0]}, which is taken. Rename yours.")
    changes = {
        "arms": settings.arms | arms,
        "experiment_definitions": settings.experiment_definitions | experiments,
        "experiments": (*settings.experiments, *experiments),
    }
    return settings.model_copy(update=changes)


def _repeated_experiment(original: Experiment, repeat: Repeat, seeds: list[int]) -> Experiment:
    level = repeat.level
    changes = {
        "title": f"{original.title or repeat.experiment}, {LEVEL_WORDS[repeat.axis].format(level)}",
        "arms": tuple(f"{arm}_{level}" for arm in original.arms),
        "reference": f"{original.reference}_{level}",
        "pairs": tuple((f"{one}_{level}", f"{other}_{level}") for one, other in original.pairs),
        "seeds": tuple(seeds),
        "repeats": repeat,
    }
    return original.model_copy(update=changes)


def _repeated_arm(settings: Settings, arm: Arm, repeat: Repeat) -> Arm:
    changes: dict[str, Any] = {"as_large_as": arm.as_large_as and f"{arm.as_large_as}_{repeat.level}"}
    if repeat.axis == "backbone":
        return arm.model_copy(update=changes | {"backbone": repeat.level})
    size = settings.sizes[repeat.level]
    # `as_large_as` chooses the width of the MLP itself.
    shape = size.model.model_dump(exclude={"mlp_size"} if arm.as_large_as else None)
    changes["model"] = ModelOverrides(**shape | arm.model.model_dump(exclude_none=True))
    if not (rates := sorted(size.learning_rates.get(arm.recipe, ()))) and not arm.learning_rate:
        raise RepbenchError(f"other_sizes: sizes.{repeat.level}.learning_rates has none for {arm.recipe}. Add one.")
    # The run's own search is over another size's rates.
    changes["learning_rate"] = arm.learning_rate or rates[len(rates) // 2]
    return arm.model_copy(update=changes)
