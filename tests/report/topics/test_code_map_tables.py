"""What a code map did to the training codes."""

from helpers.hospitals import event, hospital, stay
from repbench.report.topics.code_maps import code_map_tables

K = "LAB//50971//mEq/L"


def test_a_realized_code_map_by_hand(tmp_path):
    codes = [K, K, "LAB//50822//mEq/L", "LAB//50822//UNK", "LAB//1//x"]
    data = hospital(tmp_path, stay(1, *(event(1, code, 4) for code in codes)))
    items = {"lab": {"50971": "potassium", "50822": "potassium", "50983": "sodium"}}
    training = data.counts().codes
    inventory, coverage = code_map_tables(
        {k: (data.fit(items=items, code_map=k), training) for k in ("mapped", "randomized")}, 1
    )
    assert inventory.rows() == [("mapped", "lab", "potassium", "50822, 50971", 3, 2, 4)]
    assert coverage.row(0) == ("mapped", "lab", 4, 3, 3, 5, 4, 1, 1)
