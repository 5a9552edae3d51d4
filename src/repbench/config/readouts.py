"""The ways to get predictions out of a pretrained model, and their settings."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from repbench.config.base import FrozenModel, Name

Readout = Literal["probe", "finetune", "zero_shot"]
PROBE, FINETUNE, ZERO_SHOT = "probe", "finetune", "zero_shot"
# The control of `finetune`: the same model and search, from random weights.
FROM_SCRATCH = "from_scratch"
READOUT_TITLES = {
    PROBE: "linear probe",
    FINETUNE: "fine-tuned",
    FROM_SCRATCH: "trained from scratch",
    ZERO_SHOT: "zero-shot",
}


class Finetuning(FrozenModel):
    """How every arm is tuned on the labels."""

    learning_rates: tuple[PositiveFloat, ...] = Field(default=(0.0001, 0.0003, 0.001), min_length=1)
    per_step: PositiveInt = 32
    most_epochs: PositiveInt = 10
    patience: PositiveInt = 2  # In checks of the tuning loss, of which each epoch has two.
    outcomes: tuple[Name, ...] | None = Field(default=None, min_length=1)


class ZeroShot(FrozenModel):
    """How many futures are sampled for each risk, and how far."""

    futures: PositiveInt = 10
    max_tokens: PositiveInt = 4096


class EarlyStopping(FrozenModel):
    """Pretraining stops once the tuning loss has not fallen in `patience` checks. Without that it never does."""

    patience: PositiveInt | None = None
    checks_per_epoch: PositiveInt = 4
