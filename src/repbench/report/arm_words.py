"""Describe arms in words, for a reader who does not know their names."""

from collections import Counter
from collections.abc import Callable, Mapping

from repbench.config.arms import Arm
from repbench.report.wording import counted, listed, number

WITHOUT_BINS = {
    "blind": "No values, only which codes occur",
    "direction": "Exact values",
    "xval": "Exact values that scale one embedding (xVal)",
    "xval_affine": "Exact values that scale and shift one embedding (xVal)",
    "xval_by_code": "Exact values that scale an embedding for each code (xVal)",
}
KINDS_OF_BINS = {"discrete": "bins", "soft": "blended bins", "piecewise": "piecewise-linear bins"}
TIMES = {"order": "order of events only", "tokens": "tokens for time gaps", "rope": "time as position"}
CARRIED = {"nothing": "", "last": ", with each code's last value", "summary": ", summarizing the past"}
OBJECTIVES = {
    "next_token": "predicts the next token",
    "forecast": "forecasts values",
    "both": "predicts the next token and forecasts values",
}
CODE_MAPS = {
    "native": "the hospital's codes",
    "mapped": "codes merged into clinical categories",
    "randomized": "codes merged at random",
    "freqmatched": "codes merged by frequency",
}


def describe_arms(arms: Mapping[str, Arm]) -> dict[str, str]:
    """Each arm's treatment of values, and whatever else tells it from the others.

    >>> describe_arms({"a": Arm(time="rope"), "b": Arm(time="rope", fused=True, objective="forecast")})["b"]
    'Values in 10 bins, in one token with their code; forecasts values'
    """
    varying = [phrase for phrase in PHRASES if len({phrase(arm) for arm in arms.values()}) > 1]
    words = {
        name: "; ".join([_values(arm), *filter(None, (phrase(arm) for phrase in varying))])
        + " (a control)" * arm.is_control
        for name, arm in arms.items()
    }
    uses = Counter(words.values())
    return {name: text if uses[text] == 1 else f"{text} ({name})" for name, text in words.items()}


def _values(arm: Arm) -> str:
    if arm.values != "bins":
        return WITHOUT_BINS.get(arm.encoder, f"Exact values, read by {arm.encoder}")
    text = f"Values in {arm.bins} {KINDS_OF_BINS.get(arm.encoder, f'bins read by {arm.encoder}')}"
    if arm.binning != "quantile":
        text += f" made by {arm.binning}"
    if arm.anchoring:
        text += f" ({arm.anchoring[1]} in the normal range)"
    return f"{text}, {'in one token with their code' if arm.fused else 'in a token after their code'}"


def _time(arm: Arm) -> str:
    unit = f" in steps of {arm.minutes_per_position:g} minutes" * (arm.minutes_per_position != 1)
    return TIMES.get(arm.time, f"time encoded as {arm.time}") + unit


def _budget(arm: Arm) -> str:
    if arm.budget.tokens or arm.budget.flops:
        return f"{arm.budget.flops:g} FLOPs" if arm.budget.flops else f"{number(arm.budget.tokens)} tokens"
    return counted(arm.budget.epochs or 1, "epoch")


def _model(arm: Arm) -> str:
    changes = [f"{key.replace('_', ' ')} {value}" for key, value in arm.model.model_dump(exclude_none=True).items()]
    return ", ".join(["a widened model"] * bool(arm.as_large_as) + changes)


# An empty phrase says that the arm has the usual choice.
PHRASES: tuple[Callable[[Arm], str], ...] = (
    lambda arm: f"one input per timestamp{CARRIED[arm.carry]}" * (arm.positions == "timestamps"),
    _time,
    lambda arm: CODE_MAPS.get(arm.code_map, f"codes merged by the map {arm.code_map}"),
    lambda arm: "no text results" * (not arm.text_results),
    lambda arm: "embeddings from the codes' descriptions" * (arm.code_embeddings == "descriptions"),
    lambda arm: "the patient's whole history" * (arm.history == "patient"),
    lambda arm: f"only {listed(arm.families)} events" if arm.families else "",
    lambda arm: "ICU admissions only" * (arm.cohort == "icu"),
    lambda arm: OBJECTIVES.get(arm.objective, f"the objective {arm.objective}"),
    _budget,
    lambda arm: f"the {arm.recipe} recipe",
    lambda arm: f"learning rate {arm.learning_rate:g}" if arm.learning_rate else "",
    lambda arm: f"on {arm.backbone.capitalize()}",
    _model,
)
