import polars as pl
import pytest

from helpers.baselines import fitted_baseline
from helpers.hospitals import SECOND
from repbench.checks.audit_sample import rewrite_sample
from repbench.checks.baseline_audit import audit_baseline
from repbench.errors import RepbenchError
from repbench.evaluation.baselines.bag import BagOfTokens
from repbench.evaluation.baselines.features import FEATURES
from repbench.evaluation.baselines.trees import BoostedTrees


@pytest.fixture(scope="module")
def audit(simulated, simulated_meds, tmp_path_factory):
    admissions, folder = simulated.cohort.admissions, tmp_path_factory.mktemp("sample") / "meds"
    sample = rewrite_sample(simulated_meds, folder, admissions, simulated.site.coding, 24)
    return lambda baseline, features: audit_baseline("it", baseline, features, admissions["admission_id"], sample)


@pytest.mark.parametrize("cls", [BoostedTrees, BagOfTokens])
def test_a_prediction_time_that_is_one_second_late_fails(simulated, audit, cls):
    audit(*fitted_baseline(cls, simulated, hours=24, context=256))
    with pytest.raises(RepbenchError, match="Leakage audit of the baseline it"):
        audit(*fitted_baseline(cls, simulated, hours=24 + SECOND, context=256))


def test_a_change_in_any_feature_of_the_trees_fails(simulated, audit):
    trees, features = fitted_baseline(BoostedTrees, simulated)
    first = trees.columns.filter(pl.col("code").str.starts_with("VITAL"), width=len(FEATURES))["column"][0]
    for column in range(first, first + len(FEATURES)):
        changed = features.copy()
        changed.data[changed.indices == column] += 1
        with pytest.raises(RepbenchError, match="Leakage audit of the baseline it"):
            audit(trees, changed)
