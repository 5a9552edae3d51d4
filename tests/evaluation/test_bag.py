from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr

from helpers.baselines import fitted_baseline
from helpers.hospitals import event, hospital, ingest, plan, stay
from repbench.config.arms import Tokenization
from repbench.evaluation.baselines.bag import BagOfTokens, fused_deciles
from repbench.evaluation.probes import probe_outcomes


@pytest.mark.parametrize("reference", [Tokenization(), Tokenization(values="xval"), Tokenization(bins=100, fused=True)])
def test_the_bag_tells_whose_value_a_bin_is_whatever_the_reference(tmp_path, reference):
    stays = (
        stay(n, event(1, "LAB//1", a), event(1, "LAB//2", b), event(25, "LAB//1", n))
        for n, (a, b) in enumerate([(1, 9), (9, 1), (1, 9)], 1)
    )
    first, swapped, same = fitted_baseline(BagOfTokens, hospital(tmp_path, *stays), reference)[1].tolist()
    assert first == same != swapped


def test_the_bag_keeps_the_cohort_and_codes_of_its_reference_and_not_its_bins():
    shared = {"cohort": "icu", "families": ("lab",), "code_map": "mapped"}
    assert fused_deciles(Tokenization(bins=20, anchoring=(5, 10, 5), **shared)) == Tokenization(fused=True, **shared)


@pytest.mark.parametrize(("context", "max_features"), [(4096, 30), (64, None)])
def test_the_bag_counts_the_early_tokens_that_most_training_timelines_have(simulated, context, max_features):
    timelines = simulated.early(simulated.fit(fused=True), context=context)
    counts = [Counter(timelines[row].tokens.tolist()) for row in range(len(timelines))]
    n_timelines = Counter(token for row in timelines.rows_in("train") for token in counts[row])
    kept = sorted(n_timelines, key=lambda token: (-n_timelines[token], token))[:max_features]
    by_id = dict(zip(timelines.ids, counts, strict=True))
    expected = [[by_id[each][token] for token in kept] for each in simulated.samples["sample_id"]]
    _, features = fitted_baseline(BagOfTokens, simulated, context=context, max_features=max_features)
    assert np.expm1(features).round().tolist() == expected


def test_rows_follow_the_order_of_the_samples(simulated):
    bag, features = fitted_baseline(BagOfTokens, simulated)
    backwards = bag.transform(replace(simulated.sample_events(), samples=simulated.samples.reverse()))
    np.testing.assert_array_equal(backwards, features[::-1])


def test_the_bag_predicts_peak_creatinine_on_eicu(real_data, tmp_path):
    data, settings = ingest(tmp_path / "meds", data=str(real_data / "eicu-demo-meds")), plan().settings
    limits = {"context": settings.chosen_size.context, "min_patients": settings.protocol.min_code_patients}
    _, features = fitted_baseline(BagOfTokens, data, **limits)
    hidden, tasks = data.samples.select("sample_id", state=pl.Series(features)), {"peak_creatinine": "regression"}
    probed = probe_outcomes(hidden, data.samples, data.labelled().labels, tasks, settings.probes)
    assert spearmanr(probed.predictions["label"], probed.predictions["prediction"]).statistic >= 0.5
