"""The page's methods paragraph, written from the resolved config."""

from collections.abc import Collection, Iterator

from repbench.config.arms import Arm
from repbench.config.baselines import BASELINES
from repbench.config.readouts import FINETUNE, ZERO_SHOT
from repbench.config.settings import Protocol
from repbench.report.view import Study
from repbench.report.wording import counted, listed, number, prediction_times

RECIPE_WORDS = {
    "packed": "admissions packed into blocks",
    "windowed": "windows from single admissions",
    "adamw": "AdamW",
    "muon": "Muon and AdamW",
}
FORECAST = "a forecast at each timestamp of every code's values over the next 24 hours, and of whether it is measured"
POOLING_WORDS = {
    "last": "at its last token",
    "mean": "averaged over its tokens",
    "max": "at its maximum over the tokens",
}
AXIS_WORDS = {
    ("objective", "next_token"): "predicted the next token",
    ("objective", "forecast"): f"made {FORECAST}",
    ("objective", "both"): f"predicted the next token, and made {FORECAST}",
    ("encoder", "direction"): (
        "read an event as its code's embedding plus the code's own direction times its normal score"
    ),
    ("encoder", "piecewise"): "read values through piecewise-linear bins",
    ("encoder", "blind"): "read no values",
    ("text_results", False): "read an event with a text result as its code alone",
    ("code_embeddings", "descriptions"): "had code embeddings that started from a text encoder's reading of the codes",
    ("backbone", "qwen3"): "had Qwen3's architecture in place of Llama's",
    ("positions", "timestamps"): "had one position for each timestamp, whose events were added up",
    ("carry", "last"): "also got each code's last value and its age at every timestamp",
    ("carry", "summary"): "also got a summary of each code's values so far in the context at every timestamp",
}
SEARCHED = ", chosen by tuning loss on one arm and shared by the others"
PROTOCOL_WORDS = {
    "began": "when they began",
    "stored": "when they were recorded",
    "leave_out": (
        "A stay that had by then ended or reached its threshold got no label for its length, and a stay within the "
        "admission, such as in an ICU, got one only if it was under way."
    ),
    "label": "Patients who were dead by then, and stays whose length was already settled, were labelled like others.",
    "use_bound": "A result given as a bound, such as <0.01, took the bound as its value.",
    "no_value": "A result given as a bound, such as <0.01, had no value.",
    "latest_events": (
        "So that all arms saw the same events, each early timeline kept its prefix and the latest events that would "
        "fit the context unfused and with time tokens, even where the arm's own tokens left room for more"
    ),
    "first_tokens": "An early timeline longer than the context kept its first tokens",
    "metric": "experiment and metric",
    "metric_and_outcome_group": "experiment, metric and outcome group (primary or not)",
}


def methods(study: Study, scored: Collection[str]) -> str:
    """Describe the data, the models, the evaluation and the verdicts. `scored` are the outcomes that have a score."""
    on_models = [*_models(study), *_training(study), *_readouts(study)]
    return " ".join([*_data(study), *on_models, *_evaluation(study, scored), *_verdicts(study)])


def _data(study: Study) -> Iterator[str]:
    yield (
        f"We compared {counted(len(study.arms), 'representation')} of clinical events on {study.view.source} with "
        "repbench, following Lee et al. 2026 (arXiv:2604.16775)."
    )
    leaves_out = study.protocol.settled_outcomes == "leave_out"
    if study.is_pilot:
        yield "As a pilot, we used a sample of the patients, chosen by a seeded hash of their ids."
    yield "Patients were split into training, tuning and held-out sets."
    if any(arm.history == "admission" for arm in study.arms.values()):
        alive = ", with the patient alive then" * leaves_out
        yield f"Models of one admission were pretrained on those of {study.pretraining_hours:g} hours or more{alive}."
    if whole := [name for name, arm in study.arms.items() if arm.history == "patient"]:
        yield (
            f"{listed(whole)} read each patient's whole history, which billing codes entered "
            f"{study.coding_delay_days:g} days after their admission had ended, or outside one after their own time."
        )
    if icu := [name for name, view in study.experiments.items() if any(a.cohort == "icu" for a in view.arms.values())]:
        which = "that had reached an ICU by the prediction time" if leaves_out else "with an ICU stay, however late,"
        yield f"Only admissions {which} entered {listed(icu)}."
    for families in dict.fromkeys(arm.families for arm in study.arms.values() if arm.families):
        names = [name for name, arm in study.arms.items() if arm.families == families]
        yield f"Only {listed(families)} events entered the timelines of {listed(names)}."
    if study.protocol.missing_storetime == "drop":
        yield "From raw MIMIC-IV tables, events without a storetime were left out."
    yield (
        f"Outcomes were predicted from what was known {prediction_times(**study.prediction_times)}, and onsets were "
        f"dated by {PROTOCOL_WORDS[study.protocol.onset_time]}."
    )
    if len(study.prediction_times["hours"]) > 1:
        yield "Each outcome had one probe and one score over all those hours, in the admissions that lasted until each."
    yield from _labels(study.protocol)
    if study.protocol.text_results == "keep":
        yield "A text result that enough training patients shared was part of its event's code."
    yield "Bins, scales, code maps and vocabularies were fitted on the training set alone."
    if (fewest := study.protocol.min_code_patients) > 1:
        yield f"Codes of fewer than {fewest:,} training patients shared their family's token and statistics."


def _labels(protocol: Protocol) -> Iterator[str]:
    yield PROTOCOL_WORDS[protocol.settled_outcomes]
    yield PROTOCOL_WORDS[protocol.bounded_results]
    ignored = [f"codes that match {listed(protocol.ignored_by_labels, 'or')}"] if protocol.ignored_by_labels else []
    yield f"Labels ignored {listed(['implausible values', 'times far outside the stay', *ignored])}."


def _models(study: Study) -> Iterator[str]:
    arms, model = study.arms, study.model
    is_alike = len(set(study.seeds.values())) == 1
    seeds = "; ".join(
        dict.fromkeys(
            f"{'seed' if len(each) == 1 else 'seeds'} {listed(each)}{'' if is_alike else f' in {name}'}"
            for name, each in study.seeds.items()
        )
    )
    objectives = {arm.objective for arm in arms.values()}
    yield (
        f"For each representation, a Llama with {counted(model.layers, 'layer')}, a hidden size of "
        f"{model.hidden_size:,}, {counted(model.heads, 'head')} and a context of {study.context:,} tokens was "
        f"pretrained{' on next-token prediction' if objectives == {'next_token'} else ''}, with {seeds}."
    )
    for (key, value), words in AXIS_WORDS.items():
        names = [name for name, arm in arms.items() if getattr(arm, key) == value]
        if names and (value != "next_token" or len(objectives) > 1):
            yield f"{listed(names)} {words}."
    for values, who in (("xval", "The xVal arms"), ("scores", "The arms with normal scores")):
        if any(arm.values == values and arm.objective != "forecast" for arm in arms.values()):
            yield f"{who} predicted a next token's standardized value too, by squared error."


def _training(study: Study) -> Iterator[str]:
    arms = study.arms
    for name in dict.fromkeys(arm.recipe for arm in arms.values()):
        recipe, users = study.recipes[name], [arm for arm in arms if arms[arm].recipe == name]
        rates = next((study.learning_rates[arm] for arm in users if not arms[arm].learning_rate), ())
        rate = f"a learning rate of {listed(map(number, rates), 'or')}" if rates else "each arm's own learning rate"
        yield (
            f"The {name} recipe ({counted(len(users), 'arm')}) used {RECIPE_WORDS[recipe.sequences]}, "
            f"{counted(recipe.per_batch * recipe.accumulation, 'sequence')} a step, and "
            f"{RECIPE_WORDS[recipe.optimizer]} at {rate}{SEARCHED if len(rates) > 1 else ''}."
        )
    exceptions: dict[str, list[str]] = {}
    for name, arm in arms.items():
        if own := _own_settings(arm):
            exceptions.setdefault(listed(own), []).append(name)
    unless = "; ".join(f"{listed(names)} had {words}" for words, names in exceptions.items())
    yield f"Training ran for one epoch.{f' As exceptions, {unless}.' if unless else ''}"
    if patience := study.early_stopping.patience:
        yield (
            f"The tuning loss was checked {counted(study.early_stopping.checks_per_epoch, 'time')} an epoch. Training "
            f"stopped after {counted(patience, 'check')} without a new low, and kept the best weights."
        )


def _own_settings(arm: Arm) -> list[str]:
    """Where the arm departs from the run's model, learning rate and budget."""
    changes = arm.model.model_dump(exclude_none=True) | arm.model_dump(include={"learning_rate"}, exclude_none=True)
    parts = [f"{key.replace('_', ' ')} {value}".lower() for key, value in changes.items()]
    parts += [f"a budget of {amount:g} {unit}" for unit, amount in arm.budget.model_dump(exclude_none=True).items()]
    return parts + ([f"an MLP widened to the parameter count of {arm.as_large_as}"] if arm.as_large_as else [])


def _readouts(study: Study) -> Iterator[str]:
    if FINETUNE in study.readouts:
        tuning = study.finetuning
        yield (
            "Each model was also fine-tuned whole, with a linear head for each outcome, by AdamW on "
            f"{tuning.per_step} samples a step for at most {counted(tuning.most_epochs, 'epoch')}. The tuning loss "
            f"chose when to stop, and each arm's rate, starting from {listed(map(number, tuning.learning_rates))}. The "
            "same was done from random weights."
        )
    if ZERO_SHOT in study.readouts:
        yield (
            f"Zero-shot risks summed an outcome's probability along each of {study.zero_shot.futures} sampled futures, "
            f"of up to {study.zero_shot.max_tokens:,} tokens."
        )


def _evaluation(study: Study, scored: Collection[str]) -> Iterator[str]:
    view, binary = study.view, [study.tasks[name] for name in scored].count("binary")
    yield (
        f"{PROTOCOL_WORDS[study.protocol.long_timelines]}. The final "
        f"hidden state {POOLING_WORDS[study.pooling]} was standardized and probed by logistic regression "
        f"({counted(binary, 'binary outcome')}) or ridge regression ({len(scored) - binary} continuous), with the "
        "penalty chosen on the tuning set where that set could score it."
    )
    if study.ridge_labels == "ranks":
        yield "Ridge regression was fitted to the normal scores of the labels' ranks, unless they were very few."
    if unscored := len(study.tasks) - len(scored):
        yield f"The data could not score {counted(unscored, 'further outcome')}."
    yield (
        f"We report held-out AUROC and Spearman correlation with {view.percent} percentile intervals from "
        f"{study.statistics.resamples:,} bootstrap resamples of {view.resample}."
    )
    further = ", and more where few were as extreme (Besag and Clifford)" * study.statistics.extend_permutations
    yield (
        "Each trained model was compared with the reference's of the same seed by a two-sided paired permutation test "
        f"with as many permutations{further}, and p-values were adjusted by Benjamini and Hochberg's method within "
        f"{PROTOCOL_WORDS[study.protocol.adjust_within]}. These tests compare two trained models, and no claim about "
        "a representation rests on them."
    )
    enough_cases = f"outcomes with {view.min_cases} or more cases"
    which = "all scored outcomes" if study.report.thin_outcomes_in_means else enough_cases
    yield f"Means along an axis were taken over {which} and over arms matched on the other axes."


def _verdicts(study: Study) -> Iterator[str]:
    if study.baselines:
        named = listed(f"{name} ({BASELINES[name].description})" for name in study.baselines)
        yield f"The baselines, whose tests were adjusted apart from the arms', were {named}."
    if (where := study.where_seed_count_is(1)) is not None:
        yield f"With one seed{where}, no representation was judged better than, worse than or equivalent to another."
        if not where:
            return
    yield (
        "Every verdict was read off one interval, which joins a t interval over training seeds with one from the "
        "bootstrap's standard error, as Banerjee's does. The seed variance was the larger of the pair's own and that "
        "pooled over the experiment's arms, with pooled degrees of freedom; it was raised for a baseline, and for a "
        "reference whose mean lay far from the other arms'. Intervals were adjusted by Bonferroni's method within each "
        "table, apart for overall scores and single outcomes. Equivalence meant an interval within "
        f"{study.statistics.margin:g} of zero."
    )
    yield (
        "The arm with the best mean tuning score, controls aside, was recommended only if it was better than the "
        "untrained baseline, adjusting for every arm that could have been chosen."
    )
