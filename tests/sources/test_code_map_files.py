"""Reading a user's code map."""

from helpers.hospitals import CONFIG
from repbench.sources.code_map_files import read_item_categories


def test_the_items_of_a_yaml_code_map_stay_text(tmp_path):
    (tmp_path / "map.yaml").write_text("lab: &labs\n  010: [017, 2_0, 1:15, 1.50, off, null]\nvital: {<<: *labs}\n")
    items = dict.fromkeys(["017", "2_0", "1:15", "1.50", "off", "null"], "010")
    assert read_item_categories(["map.yaml"], tmp_path / "site.yaml", CONFIG) == {"lab": items, "vital": items}
