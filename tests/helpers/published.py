"""The authors' released tables, under our names for outcomes, metrics and columns."""

import polars as pl

from repbench.io.schemas import COMPARISONS, METRICS

OUTCOMES = {
    "same_admission_death": "mortality",
    "long_length_of_stay": "long_stay",
    "prolonged_icu_stay": "long_icu_stay",
    "imv_event": "imv",
    "vasopressor_initiation": "vasopressor",
    "crrt_initiation": "crrt",
    "hemodialysis_initiation": "hemodialysis",
    "tachycardia_hr130": "tachycardia",
    "length_of_stay": "los_hours",
}
METRIC_NAMES = {"roc_auc": "auroc", "pr_auc": "auprc", "ece_15": "ece", "spearman_rho": "spearman"}


def _read(real_data, name, schema, **columns):
    table = pl.read_csv(real_data / "published" / f"{name}.csv").with_columns(
        pl.col("outcome").replace(OUTCOMES),
        pl.col("metric").replace(METRIC_NAMES),
        experiment=pl.col("family_name").str.slice(0, 4),
        seed=42,
        note=None,
        **columns,
    )
    return table.select(pl.col(name).cast(dtype) for name, dtype in schema.items())


def published_metrics(real_data):
    names = {"arm": "handle", "n": "n_eval", "value": "point", "ci_low": "ci_lo", "ci_high": "ci_hi"}
    return _read(real_data, "metrics", METRICS, cases=None, case_patients=None, **names)


def published_comparisons(real_data):
    names = {"arm": "handle1", "reference": "handle0", "delta": "delta_raw", "p": "p_raw", "p_adjusted": "p_adj"}
    return _read(real_data, "comparisons", COMPARISONS, ci_low="delta_ci_lo_raw", ci_high="delta_ci_hi_raw", **names)
