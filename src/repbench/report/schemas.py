"""The columns of every table that the report reads."""

import polars as pl

from repbench.io.schemas import COMPARISONS, METRICS

Schema = dict[str, type[pl.DataType]]


def _columns(text: str, whole: str = "", real: str = "", last_text: str = "", patients: str = "") -> Schema:
    """`patients` count the patients behind the other columns, which decides what the pages mask or flag."""
    kinds = ((text, pl.String), (whole, pl.Int64), (real, pl.Float64), (last_text, pl.String), (patients, pl.Int64))
    return {name: dtype for names, dtype in kinds for name in names.split()}


BEST = _columns(
    "experiment outcome arm",
    "tied seeds cases",
    "value ci_low ci_high lowest highest",
    "against_reference",
    "case_patients",
)
VERDICTS = _columns(
    "experiment arm reference outcome metric verdict",
    "seeds outcomes",
    "value reference_value delta ci_low ci_high patients_low patients_high p p_adjusted p_equivalent margin",
    "note",
) | {"comparisons": pl.Int64}
DIFFERENCES = _columns(
    "arm outcome metric",
    "seed cases",
    "value ci_low ci_high delta delta_low delta_high p_adjusted",
    "note",
    "case_patients",
) | {"verdict": pl.String}
LENGTHS = _columns("arm level timeline", "context low high admissions")
LENGTH_SUMMARY = _columns(
    "arm level timeline",
    "context admissions over_context",
    "mean median",
    patients="patients patients_over_context patients_within_context",
)

SCHEMAS: dict[str, Schema] = {
    "metrics": METRICS,
    "comparisons": COMPARISONS,
    "skipped": _columns("experiment arm reason"),
    "models": _columns("arm tokenization", "vocab_size parameters train_tokens"),
    "training": _columns("arm", "seed steps", "learning_rate tuning_token_loss unigram_loss"),
    "verdicts": VERDICTS,
    "recommended": _columns(
        "experiment arm reference verdict",
        "tuning_outcomes outcomes",
        "tuning_score value ci_low ci_high delta",
        "note candidate",
    ),
    "transfer": _columns(
        "arm code_map probes outcome metric",
        "outcomes",
        "value ci_low ci_high first_site change change_low change_high",
        "note",
    ),
    "transfer_coverage": _columns(
        "arm code_map",
        "codes codes_known events events_known events_converted events_other_unit",
        patients="patients patients_known patients_converted patients_other_unit patients_unknown",
    ),
    "notes_with_events": DIFFERENCES,
    "notes_with_events_counts": _columns("unit fate", "count", patients="patients"),
    "best_binary": BEST,
    "best_regression": BEST,
    "outcome_definitions": _columns("outcome task definition left_out codes"),
    "cohort_splits": _columns("cohort split", "admissions patients"),
    "cohort_events": _columns(
        "family",
        "codes events codes_with_range events_with_range",
        patients="patients patients_with_range patients_without_range",
    ),
    "outcome_counts": _columns(
        "cohort outcome", "eligible positive negative", patients="eligible_patients positive_patients negative_patients"
    ),
    "outcome_summaries": _columns("cohort outcome", "eligible", "mean sd", patients="eligible_patients"),
    "code_maps": _columns("arm family category items", "native_codes mapped_codes events"),
    "code_map_coverage": _columns(
        "arm family",
        "native_codes codes_renamed codes_after events events_renamed",
        patients="min_patients_renamed min_patients_not_renamed",
    ),
    "lengths_fusion": LENGTHS,
    "lengths_time": LENGTHS,
    "lengths_fusion_summary": LENGTH_SUMMARY,
    "lengths_time_summary": LENGTH_SUMMARY,
    "embeddings": _columns("arm concept code", "nominal_bins bin", "pc1 pc2 variance_explained", "note"),
    "boundary_probe": _columns("arm concept code", "bins abnormal_bins", "low high accuracy majority", "note"),
    "value_norms": _columns("arm", "layer positions", "z_low z_high mean p10 p90 near_zero_ratio", "note"),
    "replication_prevalence": _columns("cohort outcome", real="ours paper"),
    "replication_models": _columns("arm", "vocab_size paper_vocab_size parameters paper_parameters"),
    "replication_scores": _columns(
        "experiment outcome metric arm", "seed cases", "ours paper paper_low paper_high", "position", "case_patients"
    ),
}

# Each experiment has its own, named like exp1_axes.
EXPERIMENT_SCHEMAS: dict[str, Schema] = {
    "axes": _columns(
        "axis level baseline metric arms",
        "outcomes thin_outcomes",
        "value ci_low ci_high delta delta_low delta_high p p_adjusted verdict_low verdict_high",
        "verdict note",
    ),
    "differences": DIFFERENCES,
    "baselines": VERDICTS,
    "pairs": VERDICTS,
    "compute": _columns("arm metric", "parameters train_tokens outcomes", "flops value ci_low ci_high"),
    "probing": _columns(
        "arm pooling metric", "shots outcomes", "value ci_low ci_high delta delta_low delta_high", "note"
    ),
    "calibration": _columns("arm outcome", "seed admissions", "predicted observed", "note"),
    "loss": _columns("arm", "seed tokens", "loss"),
    "controls": VERDICTS | {"reading": pl.String},
}


def kind_of(name: str) -> str:
    """
    >>> kind_of("my_exp_axes"), kind_of("code_maps")
    ('axes', 'code_maps')
    """
    return name if name in SCHEMAS else name.rpartition("_")[2]


def schema_of(name: str) -> Schema:
    return (SCHEMAS | EXPERIMENT_SCHEMAS)[kind_of(name)]
