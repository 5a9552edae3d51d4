"""The settings of the models of clinical notes."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from repbench.config.base import FrozenModel, Name, Seed

Model = Literal["htn", "bertlstm", "han", "bigbird", "tfidf"]
Location = Annotated[str, Field(min_length=1)]

MODELS_WITH_KEY = {
    "bert": ("htn", "bertlstm"),
    "tokenizer": ("bigbird",),
    "vectors": ("han",),
    "layers": ("htn",),
    "pooling": ("htn",),
    "positions": ("htn",),
    "learning_rate": ("htn", "bertlstm", "han", "bigbird"),
}

# When mortality is predicted, in hours after admission, unless notes_cut_hours is set.
MORTALITY_HOURS = 24
# The factors between neighbours in a search. A model changes far less with C than with its learning rate.
RATE_STEP, C_STEP = 3, 10


class NotesArm(FrozenModel):
    """One entry of `notes_arms`: a model, and how much of a patient's notes it reads."""

    model: Model = "htn"
    documents: PositiveInt = 22
    sentences: PositiveInt = 50
    wordpieces: int = Field(default=64, ge=3)
    first_tokens: PositiveInt | None = None
    segmentation: bool = True
    bert: Location | None = None
    tokenizer: Location | None = None
    vectors: Location | None = None
    layers: PositiveInt = 1
    pooling: Literal["first", "mean", "max", "mean_max"] = "mean_max"
    positions: bool = True
    learning_rate: PositiveFloat | None = None

    @model_validator(mode="after")
    def _check_keys_have_effect(self) -> Self:
        for key, models in MODELS_WITH_KEY.items():
            if self.model not in models and getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f"{key} has no effect on {self.model}, only on {', '.join(models)}. Remove it.")
        return self


class NotesTask(FrozenModel):
    """One entry of `notes_tasks`: what is predicted, and from which notes."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    title: str | None = None
    labels: Literal["death", "phenotypes", "file"]
    outcomes: tuple[str, ...] | None = Field(default=None, min_length=1)
    segment_hours: float = Field(default=12, ge=0)
    discharge_summaries: bool | None = None
    discharge_summary_only: bool = False

    @property
    def reads_summaries(self) -> bool:
        """Whether discharge summaries are read. They state the outcome, so by default only phenotypes use them."""
        if self.discharge_summaries is None:
            return self.discharge_summary_only or self.labels == "phenotypes"
        return self.discharge_summaries

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        for key in ("discharge_summaries", "discharge_summary_only"):
            if self.labels == "death" and getattr(self, key):
                raise ValueError(f"a discharge summary states the death. Remove {key}.")
        if self.labels == "death" and self.outcomes:
            raise ValueError("death is one outcome. Remove outcomes.")
        if self.discharge_summary_only and not self.reads_summaries:
            raise ValueError("discharge_summary_only needs the summaries. Remove discharge_summaries.")
        return self


class Phenotype(FrozenModel):
    """A diagnosis to predict, by its ICD-9 code."""

    title: str
    # As text, since a number would lose a leading zero.
    icd9: str = Field(pattern=r"^[VE]?\d{2,5}$")
    course: str | None = None


class NotesExperiment(FrozenModel):
    """Arms that are compared with a reference on some tasks."""

    title: str | None = None
    tasks: tuple[Name, ...] = Field(min_length=1)
    arms: tuple[Name, ...] = Field(min_length=1)
    reference: Name


class Rates(FrozenModel):
    """Each model's default learning rate."""

    htn: PositiveFloat = 5e-5
    bertlstm: PositiveFloat = 5e-5
    han: PositiveFloat = 1e-3
    bigbird: PositiveFloat = 2e-5


class BigBird(FrozenModel):
    """The size of the BigBird model."""

    hidden_size: PositiveInt = 768
    mlp_size: PositiveInt = 3072
    layers: PositiveInt = 12
    heads: PositiveInt = 12
    tokens: int = Field(default=1024, ge=192, le=4096)
    least_vocab_size: PositiveInt = 50358

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        if self.hidden_size % self.heads:
            raise ValueError("hidden_size must be a multiple of heads.")
        return self


class NotesSize(FrozenModel):
    """How the models of notes are trained at one size. The defaults are those of the `paper` size."""

    synthetic_patients: PositiveInt = 30_000
    per_step: PositiveInt = 32
    tokens_per_pass: PositiveInt = 30_000
    most_epochs: PositiveInt = 30
    patience: PositiveInt = 3
    warmup_epochs: float = Field(default=1, ge=0)
    decay_per_epoch: float = Field(default=0.9, gt=0, le=1)
    learning_rates: Rates = Rates()
    tfidf_c: PositiveFloat = 10
    search_trials: int = Field(default=3, ge=1, le=15)
    search_seed: Seed = 42
    han_size: int = Field(default=300, ge=2)
    bigbird: BigBird = BigBird()

    def search_centre(self, arm: NotesArm) -> float:
        """The arm's learning rate, or its C, where no search chooses one."""
        return self.tfidf_c if arm.model == "tfidf" else arm.learning_rate or getattr(self.learning_rates, arm.model)

    def search_grid(self, arm: NotesArm) -> list[float]:
        """The values that the arm's search begins with. One value means no search."""
        centre, step = self.search_centre(arm), C_STEP if arm.model == "tfidf" else RATE_STEP
        trials = 1 if arm.learning_rate else self.search_trials
        powers = (number - trials // 2 for number in range(trials))
        return [float(f"{centre * step**power:.3g}") if power else float(centre) for power in powers]
