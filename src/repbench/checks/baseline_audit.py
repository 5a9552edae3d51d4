"""The leakage audit of a baseline, whose features no audit of a tokenization covers."""

import numpy as np
import polars as pl
from scipy import sparse

from repbench.checks.audit_sample import AuditSample
from repbench.errors import RepbenchError
from repbench.evaluation.baselines.base import Baseline, Events, Matrix


def audit_baseline(name: str, baseline: Baseline, features: Matrix, ids: pl.Series, sample: AuditSample) -> None:
    """Raise if a sampled admission's features change with its future. `features` has a row for each of `ids`."""
    rows = ids.to_frame("admission_id").with_row_index("row")
    sampled = rows.join(sample.admissions, on="admission_id", maintain_order="left")
    before = features[sampled["row"].to_numpy()]
    after = baseline.transform(Events(sampled.drop("row"), [sample.events], sample.codes))
    is_equal = not (before != after).nnz if sparse.issparse(before) else np.array_equal(before, after, equal_nan=True)
    if not is_equal:
        raise RepbenchError(
            f"Leakage audit of the baseline {name}: its features changed when the events after the prediction time "
            "were rewritten. Delete results/cohort and run again; if the audit still fails, the baseline has a fault."
        )
