"""The lengths of timelines."""

import numpy as np
import pytest

from helpers.hospitals import event, hospital, stay
from repbench.io.timelines import write_timelines
from repbench.report.topics.lengths import Lengths, length_tables, untruncated
from repbench.tokens.apply import Window, tokenize_samples

K = "LAB//50971//mEq/L"


@pytest.mark.parametrize("first_tokens", [False, True])
def test_lengths_are_those_before_truncation(tmp_path, first_tokens):
    data = hospital(tmp_path, stay(1, *(event(hour, K, hour) for hour in range(1, 31))), stay(2, patient=7))
    tokenizer = data.fit()
    tables = {
        "early": tokenize_samples(tokenizer, data.sample_events(), Window(20, first_tokens)),
        "full": [table for table, _ in data.tokenized(tokenizer)],
    }
    for name, parts in tables.items():
        write_timelines(parts, tokenizer.vocabulary.layout, tmp_path / name, "handmade")
    early, full = (untruncated([tmp_path / name]) for name in tables)
    assert (early.tokens.tolist(), full.tokens.tolist()) == ([8 + 24 * 3, 8], [8 + 30 * 3 + 3, 11])
    assert early.patients.tolist() == full.patients.tolist() == [1, 7]


def test_no_bar_of_a_length_histogram_is_a_small_count():
    lengths = np.int64(np.random.default_rng(0).lognormal(4, 1, 400)) + 8
    bars, summary = length_tables({"a": {"full": Lengths(lengths, np.arange(400))}}, {"a": "fused"}, 256, 11)
    counts = [np.sum((lengths > low) & (lengths <= high)) for low, high in bars.select("low", "high").rows()]
    assert bars["admissions"].to_list() == counts
    assert (sum(counts), min(counts) >= 11) == (400, True)
    assert summary.select("over_context", "median").row(0) == (np.sum(lengths > 256), np.median(lengths))
