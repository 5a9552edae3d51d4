"""Keep the weights with the lowest tuning loss, and say when it has stopped falling."""

import copy
import logging
import math

from torch import nn

from repbench.errors import DivergedError

log = logging.getLogger(__name__)


class EarlyStopper(nn.Module):
    """It holds the model and its best weights, so that saving it saves both. `losses` must be saved beside them."""

    def __init__(self, model: nn.Module, patience: int) -> None:
        super().__init__()
        self.latest, self.best, self.patience = model, copy.deepcopy(model).requires_grad_(False), patience
        self.losses: list[float] = []

    @property
    def best_check(self) -> int:
        """Counted from 1."""
        return self.losses.index(min(self.losses)) + 1

    @property
    def has_stopped(self) -> bool:
        return bool(self.losses) and len(self.losses) - self.best_check >= self.patience

    def check(self, tuning_loss: float, is_last: bool) -> None:
        """Take the model's present loss. If the training ends here, the model goes back to its best weights."""
        if not math.isfinite(tuning_loss):
            raise DivergedError("The tuning loss is NaN. No checkpoint was written. Lower the learning rate.")
        self.losses.append(tuning_loss)
        log.info("Check %s: tuning loss %.4f. The best is check %s", len(self.losses), tuning_loss, self.best_check)
        if self.best_check == len(self.losses):
            self.best.load_state_dict(self.latest.state_dict())
        elif is_last or self.has_stopped:
            self.latest.load_state_dict(self.best.state_dict())
