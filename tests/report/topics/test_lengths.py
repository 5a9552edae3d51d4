"""The lengths of timelines."""

import numpy as np
import pytest

from helpers.hospitals import event, hospital, stay
from repbench.report.topics.lengths import length_tables, untruncated_lengths

K = "LAB//50971//mEq/L"


@pytest.mark.parametrize("first_tokens", [False, True])
def test_lengths_are_those_before_truncation(tmp_path, first_tokens):
    data = hospital(tmp_path, stay(1, *(event(hour, K, hour) for hour in range(1, 31))), stay(2))
    shards = [table for table, _ in data.tokenized(data.fit(), context=20, keep_first_tokens=first_tokens)]
    found = untruncated_lengths(shards, 24, 20 if first_tokens else None)
    assert (found["early"].tolist(), found["full"].tolist()) == ([8 + 24 * 3, 8], [8 + 30 * 3 + 3, 11])


def test_no_bar_of_a_length_histogram_is_a_small_count():
    lengths = np.int64(np.random.default_rng(0).lognormal(4, 1, 400)) + 8
    bars, summary = length_tables({"a": {"full": lengths}}, {"a": np.arange(400)}, {"a": "fused"}, 256, 11)
    counts = [np.sum((lengths > low) & (lengths <= high)) for low, high in bars.select("low", "high").rows()]
    assert bars["admissions"].to_list() == counts
    assert (sum(counts), min(counts) >= 11) == (400, True)
    assert summary.select("over_context", "median").row(0) == (np.sum(lengths > 256), np.median(lengths))
