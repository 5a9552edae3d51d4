"""Which arms a dataset can't support, and why."""

import pytest

from helpers.hospitals import event, plan, rows_of, stay, write_meds, write_site
from repbench.errors import RepbenchError

IN_MG = "LAB//50931//mg/dl"


def skipped(tmp_path, *events, **site_changes):
    data = write_meds(tmp_path / "data", rows_of(stay(1, *events)))
    planned = plan(data=str(data), site=str(write_site(tmp_path / "site.yaml", **site_changes)))
    return {arm: reason for _, arm, reason in planned.skipped_arms}


ICU = event(1, "ICU_ADMISSION//MICU")
RANGED = event(1, "LAB//50931//mg/dL", 90, normal=(70, 105))
CONTROLS = ["mapped", "randomized", "freqmatched"]


def test_nothing_is_skipped_where_all_is_there(tmp_path):
    assert not skipped(tmp_path, ICU, RANGED)


def test_range_columns_that_are_empty_skip_the_anchored_arms(tmp_path):
    found = skipped(tmp_path, ICU, event(1, IN_MG, 90, normal=(float("nan"), 105)))
    assert set(found) == {name for name, arm in plan().settings.arms.items() if arm.anchoring}
    assert "reference ranges" in found["trentiles_10_10_10_fused"]


def test_a_range_in_the_site_brings_them_back(tmp_path):
    assert not skipped(tmp_path, ICU, event(1, IN_MG, 90), concepts={"glucose": {"reference_range": [70, 105]}})


def test_a_code_map_that_matches_nothing_skips_its_arms(tmp_path):
    found = skipped(tmp_path, ICU, event(1, "LAB//59999//x", 1, normal=(0, 2)))
    assert found == dict.fromkeys(CONTROLS, "the code map mapped changes no code in the data")


def test_without_an_icu_the_third_experiment_is_skipped(tmp_path):
    assert skipped(tmp_path, RANGED) == dict.fromkeys(["meds", *CONTROLS], "the data has no ICU admission")


def test_a_code_map_with_a_mistyped_family_is_refused(tmp_path):
    (tmp_path / "map.csv").write_text("family,item,category\nlab,1,a\nlabs,2,a\n")
    with pytest.raises(RepbenchError, match="code map mapped: the site does not define 'labs'"):
        skipped(tmp_path, RANGED, code_maps={"mapped": "map.csv"})


def test_an_arm_that_would_copy_another_is_skipped_and_a_skipped_search_arm_is_replaced(tmp_path):
    planned = plan(
        data=str(write_meds(tmp_path / "data", rows_of(stay(1, ICU, event(1, IN_MG, 90))))),
        arms={"labs": {"families": ["lab"]}, "more": {"families": ["lab", "medication"]}},
        experiment_definitions={"mine": {"arms": ["more", "labs", "discrete_tt"], "reference": "labs"}},
        recipes={"packed": {"search_arm": "ventiles_5_10_5_fused"}},
    )
    assert (planned.arms_of("mine"), planned.search_arm("packed")) == (["labs", "discrete_tt"], "deciles_unfused")
    assert "a copy of labs" in planned.skipped["more"]
