from datetime import timedelta

import polars as pl
import pytest

from helpers.baselines import fitted_baseline
from repbench.checks.audit_sample import rewrite_sample
from repbench.checks.baseline_audit import audit_baseline
from repbench.cohort import sample_events
from repbench.errors import RepbenchError
from repbench.evaluation.baselines.bag import BagOfTokens
from repbench.evaluation.baselines.features import FEATURES
from repbench.evaluation.baselines.trees import BoostedTrees


@pytest.fixture(scope="module")
def audit(simulated, simulated_meds, tmp_path_factory):
    samples, folder = simulated.samples, tmp_path_factory.mktemp("sample") / "meds"
    settings = simulated.site.coding, simulated.sampling, simulated.coding_delay_days
    rewritten = rewrite_sample(simulated_meds, folder, samples, *settings)
    return lambda baseline, features: audit_baseline("it", baseline, features, samples["sample_id"], rewritten)


@pytest.mark.parametrize("cls", [BoostedTrees, BagOfTokens])
def test_a_prediction_time_that_is_one_second_late_fails(simulated, audit, cls, monkeypatch):
    audit(*fitted_baseline(cls, simulated, context=256))
    real, late = sample_events._with_ranges, pl.col("prediction_time") + timedelta(seconds=1)
    monkeypatch.setattr(sample_events, "_with_ranges", lambda rows, shard: real(rows.with_columns(late), shard))
    with pytest.raises(RepbenchError, match="Leakage audit of the baseline it"):
        audit(*fitted_baseline(cls, simulated, context=256))


def test_a_change_in_any_feature_of_the_trees_fails(simulated, audit):
    trees, features = fitted_baseline(BoostedTrees, simulated)
    first = trees.columns.filter(pl.col("code").str.starts_with("VITAL"), width=len(FEATURES))["column"][0]
    for column in range(first, first + len(FEATURES)):
        changed = features.copy()
        changed.data[changed.indices == column] += 1
        with pytest.raises(RepbenchError, match="Leakage audit of the baseline it"):
            audit(trees, changed)
