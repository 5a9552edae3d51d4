"""The leakage audit of a baseline, whose features no audit of a tokenization covers."""

import numpy as np
import polars as pl
from scipy import sparse

from repbench.checks.audit_sample import AuditSample
from repbench.errors import RepbenchError
from repbench.evaluation.baselines.base import Baseline, Matrix


def audit_baseline(name: str, baseline: Baseline, features: Matrix, ids: pl.Series, rewritten: AuditSample) -> None:
    """Raise if a sample's features change with its future. `features` has a row for each of `ids`."""
    events, rows = rewritten.read_by(baseline.reference), ids.to_frame("sample_id").with_row_index("row")
    before = features[events.samples.join(rows, on="sample_id", maintain_order="left")["row"].to_numpy()]
    after = baseline.transform(events)
    is_equal = not (before != after).nnz if sparse.issparse(before) else np.array_equal(before, after, equal_nan=True)
    if not is_equal:
        raise RepbenchError(
            f"Leakage audit of the baseline {name}: its features changed when the events after the prediction time "
            "were rewritten. Delete results/cohort and run again; if the audit still fails, the baseline has a fault."
        )
