"""What the report knows of a run besides its tables."""

from repbench.config.base import Frozen
from repbench.config.settings import Settings
from repbench.report.view import View


class Study(Frozen):
    settings: Settings  # Its data and its site are names, not paths.
    view: View
    experiments: dict[str, View]
    not_made: tuple[tuple[str, str], ...]

    @property
    def arms(self) -> list[str]:
        return list(dict.fromkeys(arm for view in self.experiments.values() for arm in view.arms))
