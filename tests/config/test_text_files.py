"""A user's site and config, in another encoding or with a key twice."""

import json

import pytest

from helpers.hospitals import CONFIG, plan
from helpers.meds_folders import NOT_DECODED
from repbench.config.yaml_files import refuse_repeated_keys
from repbench.errors import RepbenchError


def test_the_setting_holds_for_a_users_site_and_not_for_ours(tmp_path):
    (path := tmp_path / "site.yaml").write_text((CONFIG / "sites" / "mimic_iv.yaml").read_text(), "utf-16")
    with pytest.raises(RepbenchError, match=rf"site\.yaml {NOT_DECODED}"):
        plan(site=str(path))
    assert plan(site=str(path), encoding="UTF-16").item_lists == plan(encoding="UTF-16").item_lists == plan().item_lists
    with pytest.raises(RepbenchError, match="encoding: excel is not an encoding"):
        plan(encoding="excel")


@pytest.mark.parametrize("text", ["seeds: [1]\nsize: tiny\nseeds: [2]\n", '{\n\t"seeds": [1],\n\t"seeds": [2]\n}'])
def test_a_config_that_repeats_a_key_is_refused(tmp_path, text):
    (path := tmp_path / "mine.yaml").write_text(json.dumps({"seeds": [1]}, indent="\t"))
    refuse_repeated_keys(path)
    path.write_text(text)
    with pytest.raises(RepbenchError, match=r"(?s)mine\.yaml.*the key seeds comes twice"):
        refuse_repeated_keys(path)
