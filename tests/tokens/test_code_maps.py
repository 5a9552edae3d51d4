import csv

import pytest

from helpers.hospitals import CONFIG, event, hospital, plan, spelled, stay
from repbench.errors import RepbenchError
from repbench.sources.code_map_files import read_item_categories
from repbench.tokens.code_maps import fit_code_map

ITEMS = {"lab": {"1": "salt", "2": "salt", "4": "salt"}, "vital": {"7": "pulse"}}
COUNTS = {"lab": {"LAB//1//u": 5, "LAB//2//u": 4, "LAB//3//u": 6, "LAB//4//v": 1}, "vital": {"VITAL//7//bpm": 2}}
LAB_TARGETS = {"LAB//salt//u", "LAB//3//u", "LAB//salt//v"}


def shipped(name):
    return read_item_categories([name], CONFIG / "sites" / "mimic_iv.yaml", CONFIG)


def test_mapped_keeps_units_and_unmapped_codes():
    assert fit_code_map("mapped", COUNTS, ITEMS, 0) == {
        "LAB//1//u": "LAB//salt//u",
        "LAB//2//u": "LAB//salt//u",
        "LAB//3//u": "LAB//3//u",
        "LAB//4//v": "LAB//salt//v",
        "VITAL//7//bpm": "VITAL//pulse//bpm",
    }


def test_freqmatched_by_hand():
    # The targets have room for 9, 6 and 1. The codes, of 6, 5, 4 and 1, leave (3, 6, 1), (3, 1, 1) and (-1, 1, 1).
    assert fit_code_map("freqmatched", COUNTS, ITEMS, 0) == {
        "LAB//3//u": "LAB//salt//u",
        "LAB//1//u": "LAB//3//u",
        "LAB//2//u": "LAB//salt//u",
        "LAB//4//v": "LAB//3//u",
        "VITAL//7//bpm": "VITAL//pulse//bpm",
    }


def test_randomized_cycles_through_the_shuffled_targets_of_each_family():
    maps = [fit_code_map("randomized", COUNTS, ITEMS, seed) for seed in range(8)]
    for found in maps:
        first, second, third, fourth = (found[code] for code in sorted(COUNTS["lab"]))
        assert ({first, second, third}, fourth) == (LAB_TARGETS, first)
        assert found["VITAL//7//bpm"] == "VITAL//pulse//bpm"
    assert maps[0] == fit_code_map("randomized", COUNTS, ITEMS, 0)
    assert any(found != maps[0] for found in maps)


def test_mapped_codes_pool_their_values_and_cover_unseen_items(tmp_path):
    training = stay(1, event(0, "LAB//1//u", 10), event(0, "LAB//2//u", 30))
    data = hospital(tmp_path, training, stay(2, event(0, "LAB//4//u", 20)), splits={2: "held_out"})
    mapped, control = (data.fit(bins=2, code_map=name, items=ITEMS) for name in ("mapped", "randomized"))
    assert mapped.breakpoints == {"LAB//salt//u": [20]}
    assert spelled(mapped, data.early(mapped)[1])[-2:] == ["LAB//salt//u", "[Q1]"]
    assert spelled(control, data.early(control)[1])[-1] == "[UNK]"


def test_a_map_that_matches_nothing_is_refused(tmp_path):
    with pytest.raises(RepbenchError, match="matches no code"):
        hospital(tmp_path, stay(1, event(0, "LAB//99//u", 10))).fit(code_map="mapped", items=ITEMS)


def test_the_published_map_has_the_counts_of_appendix_j():
    lab, vital = shipped("clif_as_published").values()
    assert (len(lab), len(set(lab.values())), len(vital), len(set(vital.values()))) == (95, 46, 26, 10)
    assert (lab["50852"], vital["224690"]) == ("hemoglobin", "MAPPED ELSEWHERE")


def test_mapped_takes_hba1c_for_hemoglobin_only_under_the_published_protocol():
    corrected, published = (plan(*files).item_lists["mapped"] for files in ([], ["paper.yaml"]))
    assert (corrected, published) == (shipped("clif_accepted"), shipped("clif_as_published"))


def test_the_curated_map_is_what_clif_accepts(real_data):
    def rows(name):
        with (real_data / "clif-mappings" / f"mimic-to-clif-mappings - {name}.csv").open(encoding="utf-8") as file:
            return list(csv.DictReader(file))

    labs = {row["itemid"]: row["lab_category"] for row in rows("labs") if row["decision"].startswith(("TO MAP", "UNS"))}
    rejected = ("NO MAPPING", "MAPPED ELSEWHERE", "")
    vitals = {row["itemid"]: row["vital_category"] for row in rows("vitals") if row["vital_category"] not in rejected}
    curated = shipped("clif_accepted")
    assert curated["lab"] | curated["vital"] == labs | vitals
    assert "50852" not in curated["lab"]
