"""What the report knows of a run besides its tables. It holds no path, and nothing of the hardware."""

from repbench.config.arms import Arm
from repbench.config.base import FrozenModel
from repbench.config.reporting import Reporting
from repbench.config.settings import Model, Protocol, Recipe
from repbench.report.view import View


class Study(FrozenModel):
    view: View
    experiments: dict[str, View]
    beside: dict[str, View]  # The transfer and the notes with events, if they were run.
    baselines: tuple[str, ...]
    pooling: str
    margin: float
    not_made: tuple[tuple[str, str], ...]
    site: str
    size: str
    model: Model
    context: int
    seeds: tuple[int, ...]
    observation_hours: float
    resamples: int
    extend_permutations: bool
    protocol: Protocol
    report: Reporting
    recipes: dict[str, Recipe]
    learning_rates: dict[str, tuple[float, ...]]  # By arm.
    tasks: dict[str, str]  # By outcome.

    @property
    def arms(self) -> dict[str, Arm]:
        return {name: arm for view in self.experiments.values() for name, arm in view.arms.items()}
