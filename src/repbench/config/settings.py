"""The schema of config/config.yaml, with the checks that span several of its keys."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import date, datetime, time
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from repbench.config import limits
from repbench.config.arms import Arm, History, Screen
from repbench.config.base import FrozenModel, Name, Seed
from repbench.config.baselines import BASELINES
from repbench.config.components import BACKBONES
from repbench.config.encoding import UTF8, Encoding
from repbench.config.notes import NotesArm, NotesExperiment, NotesSize, NotesTask, Phenotype
from repbench.config.outcomes import DESCRIPTIVE_KEYS, Horizon, Outcome
from repbench.config.patterns import Patterns
from repbench.config.readouts import FINETUNE, FROM_SCRATCH, EarlyStopping, Finetuning, Readout, ZeroShot
from repbench.config.reporting import Reporting
from repbench.config.site import TimeZone
from repbench.errors import RepbenchError, suggest

Pooling = Literal["last", "mean", "max"]
OVERALL = "overall"
DEFAULT_SEEDS = (42,)
NO_RATE = "the recipe has no learning rate. Add one, or several to search over."
Grid = Annotated[tuple[PositiveFloat, ...], Field(min_length=1)]
HoursOfStay = Annotated[float, Field(gt=0, le=limits.STAY_YEARS * 366 * 24)]


def _end_of_day(given: Any) -> Any:
    """A date alone means the end of that day, as it does in the data.

    >>> _end_of_day("2024-12-31")
    datetime.datetime(2024, 12, 31, 23, 59, 59)
    """
    if isinstance(given, int | float):
        raise ValueError("give a date, such as 2024-12-31.")
    try:
        return datetime.combine(date.fromisoformat(str(given)), time(23, 59, 59))
    except ValueError:
        return given


DateOrTime = Annotated[datetime, BeforeValidator(_end_of_day)]


class Synthetic(FrozenModel):
    """The size and the seed of the simulated dataset."""

    patients: PositiveInt | None
    seed: Seed


class Protocol(FrozenModel):
    """The choices on which our defaults depart from the published protocol, which is config/paper.yaml."""

    missing_storetime: Literal["fall_back", "drop"]
    onset_time: Literal["began", "stored"]
    # The records of earlier runs lack the keys that have a default here.
    settled_outcomes: Literal["leave_out", "label"] = "leave_out"
    bounded_results: Literal["use_bound", "no_value"] = "use_bound"
    text_results: Literal["keep", "drop"] = "keep"
    ignored_by_labels: Patterns = ()
    min_code_patients: PositiveInt = 11
    notes_for_mortality: Literal["early", "whole_stay"] = "early"
    tied_minimum: Literal["own_bin", "shared_bin"] = "own_bin"
    clif_rows: Literal["accepted", "as_published"] = "accepted"
    search_extensions: NonNegativeInt = 2
    notes_threshold: Literal["tuned", "half"] = "tuned"
    long_timelines: Literal["latest_events", "first_tokens"]
    resample: Literal["patients", "admissions"]
    adjust_within: Literal["metric", "metric_and_outcome_group"]


class Probes(FrozenModel):
    """The linear probes that are fitted to hidden states."""

    logistic_c: Grid
    ridge_alpha: Grid
    default_c: PositiveFloat
    default_alpha: PositiveFloat
    recalibrate: bool = True
    ridge_labels: Literal["ranks", "values"] = "ranks"
    pooling: Pooling = "last"
    other_poolings: tuple[Pooling, ...] = ()
    shots: tuple[PositiveInt, ...] = ()

    @property
    def penalties(self) -> dict[str, Any]:
        """The settings of the fit itself, without those that choose its states and rows."""
        return self.model_dump(mode="json", exclude={"pooling", "other_poolings", "shots"})


class Statistics(FrozenModel):
    """The resampling tests and their intervals."""

    resamples: int = Field(ge=20)
    seed: Seed
    confidence: float = Field(gt=0, lt=1)
    margin: float = Field(default=0.01, ge=0, lt=1)
    extend_permutations: bool = True


class Recipe(FrozenModel):
    """How an arm is trained: its batches and its optimizer."""

    sequences: Literal["packed", "windowed"]
    optimizer: Literal["adamw", "muon"]
    per_batch: PositiveInt
    accumulation: PositiveInt
    weight_decay: float = Field(ge=0)
    search_arm: Name | None = None
    search_seed: Seed = 42


class Model(FrozenModel):
    """The shape of the transformer."""

    hidden_size: PositiveInt
    mlp_size: PositiveInt
    layers: PositiveInt
    heads: PositiveInt
    head_size: PositiveInt = Field(multiple_of=2)
    tied_embeddings: bool = True


class Resources(FrozenModel):
    """What one job asks for."""

    threads: PositiveInt
    mem_mb: PositiveInt
    minutes: PositiveInt
    training_minutes: PositiveInt


class Size(FrozenModel):
    """One scale of the benchmark, such as `demo` or `paper`."""

    model: Model
    context: int = Field(ge=16)
    learning_rates: dict[Name, Grid]
    synthetic_patients: PositiveInt
    resources: Resources
    notes: NotesSize = NotesSize()
    seeds: tuple[Seed, ...] = Field(default=DEFAULT_SEEDS, min_length=1)


class Repeat(FrozenModel):
    """Of which experiment another is a copy, and what differs in it."""

    experiment: Name
    axis: Literal["backbone", "size"]
    level: Name


class Experiment(FrozenModel):
    """Arms that are compared with one reference, on the same outcomes."""

    arms: tuple[Name, ...] = Field(min_length=1)
    reference: Name
    title: str | None = None
    seeds: tuple[Seed, ...] | None = Field(default=None, min_length=1)
    outcomes: tuple[Name, ...] | None = Field(default=None, min_length=1)
    skip_outcomes: tuple[Name, ...] = ()
    mixed_recipes: bool = False
    pairs: tuple[tuple[Name, Name], ...] = ()
    other_poolings: tuple[Pooling, ...] = ()
    shots: tuple[PositiveInt, ...] = ()
    repeats: Repeat | None = None


def _check_names(key: str, names: Sequence[Any], known: Collection[str] | None = None) -> None:
    """Refuse a name that is repeated or, if `known` is given, not among those."""
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{key}: {name} is listed {count} times. Keep one.")
        if known is not None and name not in known:
            raise ValueError(f"{key}: '{name}' is not defined. {suggest(name, known)}")


class Settings(FrozenModel):
    """The whole config."""

    # A folder called 3.1 reaches us as a number.
    model_config = ConfigDict(coerce_numbers_to_str=True)

    data: str = Field(min_length=1)
    site: str = Field(min_length=1)
    encoding: Encoding = UTF8
    time_zone: TimeZone | None = None
    size: Name
    experiments: tuple[Name, ...] = Field(min_length=1)
    seeds: tuple[Seed, ...] = Field(min_length=1)
    baselines: tuple[Name, ...]
    baseline_features: PositiveInt | None
    transfer_data: str | None
    transfer_site: str = Field(min_length=1)
    transfer_arms: tuple[Name, ...] = Field(min_length=1)
    notes_with_events: bool
    notes_event_arm: Name
    observation_hours: tuple[HoursOfStay, ...] = Field(min_length=1)
    # The records of earlier runs lack the keys that have a default here.
    max_patients: PositiveInt | None = None
    tensorboard: bool = False
    pretraining_hours: float = Field(default=24, ge=0, le=limits.STAY_YEARS * 366 * 24)
    horizon_hours: Horizon | None = None
    data_end: DateOrTime | None = None
    history: History = "admission"
    coding_delay_days: float = Field(default=30, ge=0, le=limits.DAYS_OUTSIDE_STAY)
    text_encoder: str = Field(default="sentence-transformers/all-MiniLM-L6-v2", min_length=1)
    readouts: tuple[Readout, ...] = Field(default=("probe",), min_length=1)
    agreement_seeds: PositiveInt | None = None
    finetuning: Finetuning = Finetuning()
    zero_shot: ZeroShot = ZeroShot()
    early_stopping: EarlyStopping = EarlyStopping()
    other_backbones: tuple[Name, ...] = ()
    other_sizes: tuple[Name, ...] = ()
    learning_rate: PositiveFloat | None
    shards: Literal["auto"] | PositiveInt
    gpus: NonNegativeInt
    allow_cpu: bool
    save_every_minutes: PositiveFloat
    demo_url: str | None = Field(pattern=r"^https?://\S+$")
    gpu_tflops: PositiveFloat | None
    split_seed: Seed
    code_map_seed: Seed
    synthetic: Synthetic
    protocol: Protocol
    probes: Probes
    statistics: Statistics
    report: Reporting = Reporting()
    recipes: dict[Name, Recipe]
    sizes: dict[Name, Size]
    experiment_definitions: dict[Name, Experiment]
    arms: dict[Name, Arm]
    outcomes: dict[Name, Outcome]
    notes: str = Field(min_length=1)
    notes_labels: str | None
    notes_bert: str = Field(min_length=1)
    notes_cut_hours: PositiveFloat | None
    notes_experiments: tuple[Name, ...] = Field(min_length=1)
    notes_experiment_definitions: dict[Name, NotesExperiment]
    notes_tasks: dict[Name, NotesTask]
    notes_arms: dict[Name, NotesArm]
    notes_phenotypes: dict[Name, Phenotype] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _default_seeds_from_size(cls, given: Any) -> Any:
        if not isinstance(given, Mapping) or given.get("seeds") not in (None, "null", "None"):
            return given
        try:
            return {**given, "seeds": given["sizes"][str(given["size"])]["seeds"]}
        except (KeyError, TypeError):  # The size has none, or it is wrong and is refused later.
            return {**given, "seeds": DEFAULT_SEEDS}

    @field_validator("arms")
    @classmethod
    def _with_default_history(cls, arms: dict[str, Arm], info: ValidationInfo) -> dict[str, Arm]:
        default = {"history": info.data.get("history", "admission")}
        return {
            name: arm if "history" in arm.model_fields_set else arm.model_copy(update=default)
            for name, arm in arms.items()
        }

    @field_validator("outcomes")
    @classmethod
    def _with_default_horizon(cls, given: dict[str, Outcome], info: ValidationInfo) -> dict[str, Outcome]:
        outcomes = {name: each.with_default_horizon(info.data.get("horizon_hours")) for name, each in given.items()}
        for name, outcome in outcomes.items():
            # Without one, a patient who was followed for longer would be likelier to have the outcome.
            if outcome.looks_past_discharge and not outcome.horizon_hours:
                raise ValueError(f"{name} looks past the discharge, so it needs horizon_hours, such as 720.")
        return outcomes

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        _check_names("observation_hours", self.observation_hours)
        if self.notes_with_events and len(self.observation_hours) > 1:
            raise ValueError("notes_with_events reads the notes at one prediction time. Give one observation_hours.")
        _check_names("size", [self.size], self.sizes)
        _check_names("experiments", self.experiments, self.experiment_definitions)
        _check_names("seeds", self.seeds)
        _check_names(f"sizes.{self.size}.learning_rates", list(self.chosen_size.learning_rates), self.recipes)
        _check_names("baselines", self.baselines, BASELINES)
        _check_names("readouts", self.readouts)
        _check_names("finetuning.learning_rates", self.finetuning.learning_rates)
        _check_names("finetuning.outcomes", self.finetuning.outcomes or (), self.outcomes)
        _check_names("other_backbones", self.other_backbones, BACKBONES)
        _check_names("other_sizes", self.other_sizes, self.sizes)
        _check_names("transfer_arms", self.transfer_arms, self.arms)
        _check_names("notes_event_arm", [self.notes_event_arm], self.arms)
        if OVERALL in self.outcomes:
            raise ValueError(f"outcomes: {OVERALL} is our name for their mean. Rename it.")
        for name in self.arms:
            self._check_arm(name)
        for name in self.experiment_definitions:
            self._check_experiment(name)
        for name in self.recipes:
            self._check_recipe(name)
        self._check_notes()
        return self

    def _check_arm(self, name: str) -> None:
        arm = self.arms[name]
        _check_names(f"arms.{name}.recipe", [arm.recipe], self.recipes)
        if name in {*BASELINES, *(f"{base}_{exp}" for base in BASELINES for exp in self.experiment_definitions)}:
            raise ValueError(f"arms: {name} is the name of a baseline or of its folder. Rename the arm.")
        if arm.positions == "timestamps" and self.recipes[arm.recipe].sequences == "packed":
            raise ValueError(
                f"arms.{name}.recipe: a packed sequence would carry one patient's values into the next one's "
                "timestamps. Choose a recipe with windows, such as batched."
            )
        if arm.as_large_as:
            _check_names(f"arms.{name}.as_large_as", [arm.as_large_as], self.arms)
            if self.arms[arm.as_large_as].as_large_as:
                raise ValueError(f"arms.{name}.as_large_as: name an arm that has a size of its own.")

    def _check_notes(self) -> None:
        _check_names("notes_experiments", self.notes_experiments, self.notes_experiment_definitions)
        for name, experiment in self.notes_experiment_definitions.items():
            key = f"notes_experiment_definitions.{name}"
            _check_names(f"{key}.tasks", experiment.tasks, self.notes_tasks)
            _check_names(f"{key}.arms", experiment.arms, self.notes_arms)
            _check_names(f"{key}.reference", [experiment.reference], experiment.arms)
        for name, task in self.notes_tasks.items():
            known = self.notes_phenotypes if task.labels == "phenotypes" else None
            _check_names(f"notes_tasks.{name}.outcomes", task.outcomes or (), known)
        if "macro" in self.notes_phenotypes:
            raise ValueError("notes_phenotypes: macro is our name for their mean. Rename it.")

    def _check_recipe(self, name: str) -> None:
        rates = self.chosen_size.learning_rates.get(name)
        key = f"sizes.{self.size}.learning_rates.{name}"
        chosen_arms = (arm for chosen in self.experiments for arm in self.experiment_definitions[chosen].arms)
        if not rates:
            # A size need not know the recipes that it is never run with.
            if any(self.arms[arm].recipe == name for arm in chosen_arms):
                raise ValueError(f"{key}: {NO_RATE}")
            return
        _check_names(key, rates)
        search_arm = self.recipes[name].search_arm
        if len(rates) > 1 and (search_arm not in self.arms or self.arms[search_arm].recipe != name):
            raise ValueError(f"recipes.{name}.search_arm: name an arm of this recipe to try the learning rates on.")

    def _check_experiment(self, name: str) -> None:
        experiment, key = self.experiment_definitions[name], f"experiment_definitions.{name}"
        _check_names(f"{key}.arms", experiment.arms, self.arms)
        _check_names(f"{key}.seeds", experiment.seeds or ())
        _check_names(f"{key}.outcomes", experiment.outcomes or (), self.outcomes)
        _check_names(f"{key}.skip_outcomes", experiment.skip_outcomes, self.outcomes)
        _check_names(f"{key}.pairs", experiment.pairs)
        for pair in experiment.pairs:
            _check_names(f"{key}.pairs", pair, self.arms)
        if experiment.reference not in experiment.arms:
            raise ValueError(f"{key}.reference: {experiment.reference} is not among its arms. Add it to them.")
        if len({self.arms[arm].cohort for arm in experiment.arms}) > 1:
            raise ValueError(f"{key}.arms: a paired test needs one cohort, and these arms have two. Split them up.")
        recipe = self.arms[experiment.reference].recipe
        if not experiment.mixed_recipes and (others := [a for a in experiment.arms if self.arms[a].recipe != recipe]):
            raise ValueError(
                f"{key}.arms: {', '.join(others)} would train by another recipe than the reference, which can outweigh "
                f"the representation. Give them recipe: {recipe}, or set mixed_recipes: true if that is the question."
            )
        if not self.outcomes_of(name):
            raise ValueError(f"{key}.skip_outcomes: no outcome is left. Skip fewer.")

    @property
    def chosen_size(self) -> Size:
        return self.sizes[self.size]

    @property
    def window(self) -> dict[str, Any]:
        """Which part of a timeline is read at the prediction time, as a job's params."""
        keeps_first = self.protocol.long_timelines == "first_tokens"
        return {"context": self.chosen_size.context, "keep_first_tokens": keeps_first}

    @property
    def sampling(self) -> dict[str, Any]:
        """The settings that decide the prediction times, apart from label files, as a job's params."""
        return {
            "observation_hours": sorted(self.observation_hours),
            "at_discharge": any(outcome.is_at_discharge for outcome in self.outcomes.values()),
            "keep_settled": self.protocol.settled_outcomes == "label",
            "data_end": self.data_end and self.data_end.isoformat(),
        }

    @property
    def labelling(self) -> dict[str, Any]:
        """The settings that decide labels, as a job's params."""
        return self.protocol.model_dump(mode="json", include={"onset_time", "settled_outcomes", "ignored_by_labels"})

    @property
    def label_rules(self) -> dict[str, dict[str, Any]]:
        """What decides each outcome's labels, as a job's params."""
        return {name: each.model_dump(mode="json", exclude=DESCRIPTIVE_KEYS) for name, each in self.outcomes.items()}

    def seeds_of(self, *experiments: str) -> list[int]:
        """The seeds of these experiments: each one's own, or else the run's."""
        given = (self.experiment_definitions[name].seeds or self.seeds for name in experiments)
        return list(dict.fromkeys(seed for seeds in given for seed in seeds))

    def seeds_of_arm(self, arm: str) -> list[int]:
        """The seeds of all the chosen experiments that the arm is in."""
        return self.seeds_of(*(name for name in self.experiments if arm in self.experiment_definitions[name].arms))

    def further_readouts_of(self, experiment: str) -> list[str]:
        """The readouts beside the probe, with the control of fine-tuning. A repeat of an experiment has none."""
        chosen = () if self.experiment_definitions[experiment].repeats else self.readouts
        further = [[name, FROM_SCRATCH] if name == FINETUNE else [name] for name in chosen if name != "probe"]
        return [name for names in further for name in names]

    def agreement_seeds_of(self, experiment: str) -> list[int]:
        """The seeds that the experiment's further readouts, backbones and sizes get."""
        return self.seeds_of(experiment)[: self.agreement_seeds]

    def screen_of(self, arm: str) -> Screen:
        return self.arms[arm].screen(self.window["keep_first_tokens"])

    def outcomes_of(self, experiment_name: str) -> dict[str, Outcome]:
        experiment = self.experiment_definitions[experiment_name]
        names = experiment.outcomes or self.outcomes
        return {name: self.outcomes[name] for name in names if name not in experiment.skip_outcomes}

    def learning_rates(self, arm_name: str) -> tuple[float, ...]:
        """The arm's rate, or the several that its recipe's search chooses between."""
        arm = self.arms[arm_name]
        if arm.learning_rate:
            return (arm.learning_rate,)
        if not (rates := self.chosen_size.learning_rates.get(arm.recipe)):
            raise RepbenchError(f"sizes.{self.size}.learning_rates.{arm.recipe}: {NO_RATE}")
        return (self.learning_rate,) if self.learning_rate and len(rates) > 1 else rates
