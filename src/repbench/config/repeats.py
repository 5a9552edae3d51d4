"""Repeat the chosen experiments with other backbones, and with the models of other sizes."""

from typing import Any

from repbench.config.arms import Arm, ModelOverrides
from repbench.config.settings import Experiment, Repeat, Settings
from repbench.errors import RepbenchError


def with_repeats(settings: Settings) -> Settings:
    """Add the experiment EXPERIMENT_LEVEL, of the arms ARM_LEVEL, for each of `other_backbones` and `other_sizes`."""
    levels = [("backbone", name) for name in settings.other_backbones]
    levels += [("size", name) for name in settings.other_sizes]
    arms: dict[str, Arm] = {}
    experiments: dict[str, Experiment] = {}
    for axis, level in levels:
        for name in settings.experiments:
            original = settings.experiment_definitions[name]
            repeat = Repeat.model_validate({"experiment": name, "axis": axis, "level": level})
            experiments[f"{name}_{level}"] = _repeated_experiment(original, repeat)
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


def _repeated_experiment(original: Experiment, repeat: Repeat) -> Experiment:
    level = repeat.level
    changes = {
        "title": f"{original.title or repeat.experiment}, with the {repeat.axis} {level}",
        "arms": tuple(f"{arm}_{level}" for arm in original.arms),
        "reference": f"{original.reference}_{level}",
        "pairs": tuple((f"{one}_{level}", f"{other}_{level}") for one, other in original.pairs),
        "repeats": repeat,
    }
    return original.model_copy(update=changes)


def _repeated_arm(settings: Settings, arm: Arm, repeat: Repeat) -> Arm:
    changes: dict[str, Any] = {"as_large_as": arm.as_large_as and f"{arm.as_large_as}_{repeat.level}"}
    if repeat.axis == "backbone":
        return arm.model_copy(update=changes | {"backbone": repeat.level})
    size = settings.sizes[repeat.level]
    changes["model"] = ModelOverrides(**size.model.as_dict() | arm.model.model_dump(exclude_none=True))
    # Where that size has a search, the arm shares this run's.
    if not arm.learning_rate and len(rates := size.learning_rates.get(arm.recipe, ())) == 1:
        changes["learning_rate"] = rates[0]
    return arm.model_copy(update=changes)
