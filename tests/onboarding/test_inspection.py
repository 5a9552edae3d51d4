"""`repbench inspect`, and the way from its draft to a first result."""

import re

import polars as pl
import pytest

from helpers.hospitals import CONFIG, at, ingest, site
from helpers.new_hospital import export
from helpers.workflow import snakemake, succeeded
from repbench.cli import main
from repbench.config.site import read_site
from repbench.config.yaml_files import read_yaml
from repbench.onboarding.draft import draft_site
from repbench.onboarding.survey import survey
from repbench.sources.meds.files import MedsFiles


@pytest.fixture
def drafted(simulated_meds, tmp_path, capsys):
    data, draft = export(simulated_meds, tmp_path / "Hôpital neuf"), tmp_path / "draft.yaml"
    main(["inspect", str(data), "--output", str(draft)])
    return data, draft, capsys.readouterr().out


def test_the_draft_of_an_unknown_hospital_gives_the_true_labels(drafted, simulated, tmp_path):
    data, draft, printed = drafted
    # The albumin that a clinic measures before each admission has no admission id.
    assert re.search(r"^Chemistry// +[\d,]+ +19 +\d+% +100% +97% +lab ", printed, re.MULTILINE)
    assert re.search(r"^ICD10// .* billing", printed, re.MULTILINE)
    assert re.search(r"To do: In no family.*Misc//\*", printed)
    assert re.search("To do: No code looks like sodium", printed)
    hospital = ingest(tmp_path / "meds", data=str(data), site=str(draft))
    for outcome in (
        "mortality",
        "los_hours",
        "long_icu_stay",
        "hyperkalemia",
        "peak_creatinine",
        "min_glucose",
        "tachycardia",
    ):
        assert hospital.labels(outcome) == pytest.approx(simulated.labels(outcome), rel=1e-5), outcome


def test_a_site_file_is_never_overwritten(drafted):
    data, draft, _ = drafted
    draft.write_text("my edits")
    with pytest.raises(SystemExit, match="already exists"):
        main(["inspect", str(data), "--output", str(draft)])
    assert draft.read_text() == "my edits"


def test_known_data_gets_its_shipped_site(simulated_meds, tmp_path, capsys):
    main(["inspect", str(simulated_meds), "--output", str(tmp_path / "site.yaml")])
    assert "recognises this data as mimic_iv" in capsys.readouterr().out
    assert read_site(tmp_path / "site.yaml") == site()


def test_the_copy_of_a_site_that_extends_another_reads_as_that_site(tmp_path):
    codes = ["HOSPITAL_ADMISSION//URGENT//CLINIC", "LAB//RESULT//50971//mEq/L"]
    pl.DataFrame({"subject_id": 1, "time": at(0), "code": codes}).write_parquet(tmp_path / "0.parquet")
    main(["inspect", str(tmp_path), "--output", str(tmp_path / "site.yaml")])
    assert read_site(tmp_path / "site.yaml") == site("mimic_iv_meds")


def test_text_from_the_data_stays_text_and_rare_codes_stay_unprinted(tmp_path, capsys):
    codes = ["odd\n\x1b[2Jcoding: x"] * 20 + ["Mr Smith fell"]
    pl.DataFrame({"subject_id": 1, "time": at(0), "code": codes}).write_parquet(tmp_path / "0.parquet")
    main(["inspect", str(tmp_path), "--output", str(tmp_path / "site.yaml")])
    printed = capsys.readouterr().out + (tmp_path / "site.yaml").read_text()
    assert not re.search("\x1b|Smith", printed)
    assert read_yaml(tmp_path / "site.yaml")["coding"]["admission"] == "FILL_IN"


def test_only_what_marks_a_stay_is_drafted_as_one(tmp_path):
    codes = ["ADMISSION", "ADMISSION_WEIGHT", "DISCHARGE", "DISCHARGE_MEDICATION//x", "DISCHARGE_PLANNED"]
    rows = pl.DataFrame({"subject_id": 1, "time": at(0), "code": codes, "numeric_value": [None, 70, None, None, None]})
    rows.write_parquet(tmp_path / "0.parquet")
    draft, to_do = draft_site(survey(MedsFiles(tmp_path)), {})
    assert draft["coding"]["admission"] == ["ADMISSION"]
    assert "several families look like it: DISCHARGE, DISCHARGE_PLANNED." in to_do[0]


def test_the_draft_for_eicu_gives_the_shipped_sites_labels(real_data, tmp_path):
    data, draft = real_data / "eicu-demo-meds", tmp_path / "draft.yaml"
    hints = read_yaml(CONFIG / "concept_hints.yaml")
    draft.write_text(draft_site(survey(MedsFiles(data)), hints).as_yaml(), encoding="utf-8")
    guessed, shipped = (
        ingest(tmp_path / name, data=str(data), site=s) for name, s in (("a", str(draft)), ("b", "auto"))
    )
    assert guessed.labelled().labels.equals(shipped.labelled().labels)


@pytest.mark.workflow
def test_from_inspect_to_a_first_result(drafted, tmp_path):
    data, draft, _ = drafted
    events = pl.read_csv(data / "data" / "events.csv", try_parse_dates=True, infer_schema_length=None)
    discharges = events.filter(pl.col("code").str.starts_with("Discharge"))
    labels = discharges.select("subject_id", prediction_time="time", boolean_value=pl.col("code") == "Discharge//HOME")
    labels.write_csv(tmp_path / "home.csv")
    experiment = "{first: {arms: [discrete_tt, ventiles_5_10_5_fused], reference: discrete_tt, mixed_recipes: true}}"
    config = {"experiments": "[first]", "experiment_definitions": experiment, "data": data, "site": draft}
    config["baselines"] = "[]"
    targets = ["results/preflight.html", "results/tables/metrics.csv"]
    succeeded(snakemake(tmp_path, *targets, outcomes="{home: {kind: labels, file: home.csv}}", **config))

    metrics = pl.read_csv(tmp_path / "results/tables/metrics.csv").filter(metric="auroc")
    assert metrics.filter(outcome="home")["ci_low"].item() > 0.5
    assert metrics.filter(outcome="imv").select("value", "note").rows() == [
        (None, "the site has no concept ventilation")
    ]
    assert pl.read_csv(tmp_path / "results/tables/skipped.csv")["arm"].to_list() == ["ventiles_5_10_5_fused"]
    page = (tmp_path / "results/preflight.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;alert(1)" in page
    assert not re.search(r"<script|src=|https?://|P100\d{5}", page)
    assert "Chemistry//Creatinine//µmol/L" in page
    assert re.search(r"GPU hours\.</strong></p>\s*</body>", page)
