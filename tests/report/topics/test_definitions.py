"""Outcome definitions in words."""

from helpers.hospitals import plan, site
from helpers.report import report_plan
from repbench.report.topics.definitions import compute_tables


def definitions_table(*arguments):
    return compute_tables(*arguments, has_end=False)["outcome_definitions"]


def test_definitions_follow_the_config_and_name_no_file():
    changed = plan(outcomes={"hyperkalemia": {"any_of": ["potassium > 6"]}}).settings.outcomes
    from_file = changed["mortality"].model_copy(update={"kind": "labels", "file": "/home/ann/mine.csv"})
    table = definitions_table(changed | {"own": from_file}, site().concepts, [12], plan("paper.yaml").settings.protocol)
    texts = dict(table.select("outcome", "definition").rows())
    assert texts["hyperkalemia"] == "potassium > 6 mEq/L after 12 h"
    assert texts["imv"].startswith("ventilation first was recorded after 12 h")
    assert texts["own"] == "The boolean_value of the label file, at its own prediction times"
    assert table.filter(outcome="peak_bnp")["codes"].item() == "bnp: LAB//50963//*"


def test_definitions_follow_the_protocol():
    def table(*files):
        settings = plan(*files).settings
        rows = definitions_table(settings.outcomes, site().concepts, [24], settings.protocol).to_dicts()
        return {row["outcome"]: row for row in rows}

    default, published = table(), table("paper.yaml")
    assert [rows["long_icu_stay"]["left_out"] for rows in (default, published)] == [
        "No spell open at 24 h, or one without an end, or 48 hours reached by 24 h",
        "No spell, or one without an end",
    ]
    assert [rows["los_hours"]["left_out"] for rows in (default, published)] == ["Ended by 24 h", None]
    assert ["a bound" in rows["peak_troponin"]["left_out"] for rows in (default, published)] == [False, True]
    assert published["vasopressor"]["codes"].endswith(", but not INFUSION_START//229630, INFUSION_START//229632")
    assert "but not" not in default["vasopressor"]["codes"] + published["hyperkalemia"]["codes"]


def test_the_definitions_wait_for_the_labels_without_reading_them():
    entry = report_plan().entry("definitions")
    assert entry.table_inputs == ["results/tables/outcomes.csv"]
    assert "outcomes.csv" not in str(entry.job_arguments)
