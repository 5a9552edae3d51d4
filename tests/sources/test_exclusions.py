"""The counter that every stage leaves rows out with."""

from enum import StrEnum

import polars as pl

from repbench.sources.exclusions import KEPT, RowCounts


class Reason(StrEnum):
    NEGATIVE = "left out: negative"
    SMALL = "left out: small"
    NEVER = "left out: never"


X = pl.col("x")
TESTS = {Reason.NEGATIVE: X < 0, Reason.SMALL: X < 5, Reason.NEVER: X > 99}
NOTES = pl.DataFrame({"subject_id": [1, 1, 2, 3, None, 4, 5], "x": [-1, -2, 3, 4, 4, None, 7]})


def test_a_row_counts_under_the_first_test_that_it_meets_and_null_meets_none():
    counts = RowCounts()
    assert counts.exclude(NOTES, "notes", TESTS)["x"].to_list() == [None, 7]
    assert counts.nonzero() == [("notes", "left out: negative", 2, 1), ("notes", "left out: small", 3, 2)]
    assert counts.get("notes", Reason.NEVER) == ("notes", "left out: never", 0, 0)


def test_rows_add_up_over_blocks_and_a_patient_counts_once():
    counts = RowCounts()
    for block in NOTES.iter_slices(1):
        counts.exclude(block, "notes", TESTS)
    counts.add("patients", KEPT, 0)
    assert counts.table_with_patients().rows() == [
        ("patients", "kept", 0, None),
        ("notes", "left out: negative", 2, 1),
        ("notes", "left out: small", 3, 2),
    ]
    assert counts.summary() == "patients kept (0); notes left out: negative (2); notes left out: small (3)"


def test_past_the_cap_rows_are_still_counted_and_patients_are_not():
    counts = RowCounts(max_patients=3)
    for block in NOTES.iter_slices(2):
        counts.add_rows("notes", KEPT, block)
    assert counts.nonzero() == [("notes", "kept", len(NOTES), 3)]
