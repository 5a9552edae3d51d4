"""Encodings, copies, older MEDS and ambiguous cells: the right result, or the cause."""

import json
from datetime import datetime

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from helpers.hospitals import CONFIG, ROOT, config, event, ingest, plan, read_meds, rows_of, stay, write_site
from helpers.raw_mimic import TABLES, write_raw
from repbench.cli import main
from repbench.cohort.events import BODY_SLOT
from repbench.config.site import read_site
from repbench.config.yaml_files import refuse_repeated_keys
from repbench.errors import RepbenchError
from repbench.pipeline.run import RunPlan
from repbench.sources.clock import Clock
from repbench.sources.code_map_files import read_item_categories
from repbench.sources.label_files import label_files, read_labels
from repbench.sources.layout import read_splits
from sources.test_meds_folders import CLEAN, ROWS, SPLITS, as_csv, read, saved

NOT_DECODED = r"is not text in the encoding utf-8\. .*set encoding .*UTF-16"


def run_of(tmp_path, monkeypatch, **overrides):
    monkeypatch.chdir(tmp_path)
    return RunPlan.from_config(config(**overrides), ROOT, [tmp_path])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["data/0.csv", "0.csv"])
def test_a_shard_in_another_encoding_is_named_and_read_once_that_is_set(tmp_path, encoding, name):
    files = {name: as_csv(ROWS).encode(encoding)}
    with pytest.raises(RepbenchError, match=rf"0\.csv {NOT_DECODED}"):
        read(tmp_path, files)
    assert read(tmp_path, files, encoding=encoding).equals(CLEAN)


def test_a_byte_that_does_not_decode_is_found_deep_in_a_table(tmp_path):
    raw, header = write_raw(tmp_path / "raw"), TABLES["hosp/emar"].partition("\n")[0]
    rows = "1,11,2150-01-01 11:00:00,Salt,,\n" * 20_000
    (raw / "hosp/emar.csv").write_text(f"{header}\n{rows}1,11,2150-01-01 11:00:00,Café,,\n", "cp1252")
    with pytest.raises(RepbenchError, match=rf"emar\.csv {NOT_DECODED}"):
        ingest(tmp_path / "meds", data=str(raw))


def test_the_setting_holds_for_a_users_site_and_not_for_ours(tmp_path):
    (path := tmp_path / "site.yaml").write_text((CONFIG / "sites" / "mimic_iv.yaml").read_text(), "utf-16")
    with pytest.raises(RepbenchError, match=rf"site\.yaml {NOT_DECODED}"):
        plan(site=str(path))
    assert plan(site=str(path), encoding="UTF-16").item_lists == plan(encoding="UTF-16").item_lists == plan().item_lists
    with pytest.raises(RepbenchError, match="encoding: excel is not an encoding"):
        plan(encoding="excel")


def test_inspect_takes_an_encoding_and_counts_patients_before_it_shows_a_code(tmp_path, capsys):
    rows = [f"{n},2150-01-01 08:00,{code}" for n in range(11) for code in ("Admission", "Discharge", "Lab_µ/K")]
    text = "\n".join(["subject_id,time,code", *rows, *["1,2150-01-01 09:00,Smith"] * 30])
    command = ["inspect", saved(tmp_path / "in", {"0.csv": text.encode("cp1252")}), "-o", str(tmp_path / "site.yaml")]
    with pytest.raises(SystemExit, match=NOT_DECODED):
        main(command)
    main([*command, "--encoding", "cp1252"])
    assert read_site(tmp_path / "site.yaml", "cp1252").coding.families == {"lab": ("Lab_µ/*",)}
    shown = capsys.readouterr().out
    assert ("Lab_µ/K" in shown, "Smith" in shown) == (True, False)


def test_a_copied_shard_is_refused_before_any_job_and_empty_ones_are_not(tmp_path, monkeypatch):
    empty = {
        f"data/{n}.{kind}": rows
        for n in "xy"
        for kind, rows in (("parquet", ROWS[:0]), ("csv", b"patient_id,time,code\n\n"))
    }
    data = saved(tmp_path / "in", {"data/a.parquet": ROWS, **empty})
    assert len(run_of(tmp_path, monkeypatch, data=data).source_digests) == 6
    saved(tmp_path / "in", {"data/b.parquet": ROWS})
    with pytest.raises(RepbenchError, match=r"b\.parquet is a copy of rows in .*a\.parquet"):
        run_of(tmp_path, monkeypatch, data=data)


@pytest.mark.parametrize(
    ("shards", "message"),
    [
        ({"data/a.parquet": ROWS, "data/b.csv": as_csv(ROWS.reverse()).encode()}, r"b\.csv is a copy .*a\.parquet"),
        ({"data/1.parquet": ROWS[:5], "data/2.parquet": ROWS[5:], "data/all.parquet": ROWS}, r"1\.parquet is .*all\."),
    ],
    ids=["saved again", "merged"],
)
def test_a_copy_with_other_bytes_is_refused_when_it_is_read(tmp_path, shards, message):
    with pytest.raises(RepbenchError, match=message):
        read(tmp_path, shards)


def test_meds_0_3_is_read_with_its_splits_and_in_any_arrow_types(tmp_path):
    table = ROWS.rename({"subject_id": "patient_id"}).to_arrow()
    table = table.set_column(2, "code", table["code"].cast(pa.large_string()).dictionary_encode())
    splits = pl.DataFrame({"patient_id": list(SPLITS), "split": list(SPLITS.values())})
    data = saved(tmp_path / "in", {"metadata/patient_splits.parquet": splits, "data/0.parquet": b""}, splits=None)
    pq.write_table(table.append_column("text_value", pa.nulls(len(table))), tmp_path / "in/data/0.parquet")
    ingest(tmp_path / "meds", data=data)
    assert read_meds(tmp_path / "meds").equals(CLEAN)
    assert dict(read_splits(tmp_path / "meds").rows()) == SPLITS


@pytest.mark.parametrize(
    ("site", "lab", "vital"),
    [
        ("mimic_iv", "LAB//50971//x", "VITAL//220045//bpm"),
        ("mimic_iv_meds", "LAB//RESULT//50971//x", "LAB//220045//bpm"),
        ("mimic_iv_meds_older", "LAB//50971//x", "LAB//220045//bpm"),
    ],
)
def test_a_shipped_site_is_told_and_read_without_any_optional_column(tmp_path, site, lab, vital):
    rows = rows_of(*(stay(n, event(1, lab), event(2, vital)) for n in SPLITS)).select("subject_id", "time", "code")
    data = saved(tmp_path / "in", {"data/0.parquet": rows})
    prepared = ingest(tmp_path / "meds", data=data)
    assert (plan(data=data).site_name, len(prepared.cohort.admissions)) == (site, 3)
    assert pl.concat(prepared.shards).filter(slot=BODY_SLOT).height == 6


def test_a_stray_file_beside_the_shards_is_named(tmp_path):
    with pytest.raises(RepbenchError, match=r"^\S*todo\.txt lies among the tables"):
        plan(data=saved(tmp_path, {"0.parquet": ROWS, "todo.txt": b"ask"}))


@pytest.mark.parametrize(("switch", "value"), [("use_bound", 10), ("no_value", None)])
def test_the_protocol_decides_whether_a_bound_is_a_value(tmp_path, switch, value):
    rows = ROWS.with_columns(numeric_value=None, text_value=pl.lit("<10"))
    events = read(tmp_path, {"data/0.parquet": rows}, protocol={"bounded_results": switch})
    assert set(events.filter(code="LAB//50971//µEq/L")["numeric_value"]) == {value}


def test_only_the_settings_that_ingest_needs_reach_it(tmp_path, monkeypatch):
    def reading(site=None, **overrides):
        path = write_site(tmp_path / "site.yaml", coding=site or {})
        run = run_of(tmp_path, monkeypatch, data=data, site=str(path), **overrides)
        return run.reading_of(run.plan)

    data = saved(tmp_path / "in", {"data/0.parquet": ROWS})
    unneeded = {"families": {"other": "X*"}, "died_at_discharge": ["gone"]}
    assert reading() == reading(unneeded, encoding="cp1252", protocol={"missing_storetime": "drop"})
    assert reading() not in (reading(time_zone="UTC"), reading({"delay_hours": {"lab": 1}}))


def labels(tmp_path, *values, header="subject_id;prediction_time;float_value", time="2150-01-02 08:00:00"):
    (tmp_path / "labels.csv").write_text("\n".join([header, *(f"{n};{time};{v}" for n, v in enumerate(values))]))
    return read_labels(label_files(tmp_path, "float_value"), "float_value", tmp_path, Clock())


@pytest.mark.parametrize("values", [("7.000", "0,25"), ("7.000", "950"), ("7,000", "0.25")])
def test_a_mark_that_may_group_thousands_is_refused(tmp_path, values):
    with pytest.raises(RepbenchError, match=r"labels\.csv: the column float_value holds a number that is ambiguous"):
        labels(tmp_path, *values)


@pytest.mark.parametrize("values", [("7.125", "0.25"), ("7,125", "0,25"), ("7.1250", "0,25")])
def test_a_mark_that_is_surely_decimal_is_read(tmp_path, values):
    assert labels(tmp_path, *values)["value"].to_list() == [7.125, 0.25]


@pytest.mark.parametrize("time", ["03:15:00 -04:00", "03:15 -0400", "07:15:00UTC", "07:15:00 Z", "09:15:00.0 +02"])
def test_an_offset_may_follow_a_space_in_labels_of_meds_0_3(tmp_path, time):
    found = labels(tmp_path, 1, header="patient_id;prediction_time;float_value", time=f"2150-06-01 {time}")
    assert found.rows() == [(0, datetime(2150, 6, 1, 7, 15), 1)]


def test_a_copied_label_file_is_refused(tmp_path):
    labels(tmp_path, 1, 2).rename({"time": "prediction_time", "value": "float_value"}).write_parquet(
        tmp_path / "a.parquet"
    )
    with pytest.raises(RepbenchError, match=r"labels\.csv is a copy of rows in .*a\.parquet"):
        labels(tmp_path, 1, 2)


def test_the_items_of_a_yaml_code_map_stay_text(tmp_path):
    (tmp_path / "map.yaml").write_text("lab: &labs\n  010: [017, 2_0, 1:15, 1.50, off, null]\nvital: {<<: *labs}\n")
    items = dict.fromkeys(["017", "2_0", "1:15", "1.50", "off", "null"], "010")
    assert read_item_categories(["map.yaml"], tmp_path / "site.yaml", CONFIG) == {"lab": items, "vital": items}


@pytest.mark.parametrize("text", ["seeds: [1]\nsize: tiny\nseeds: [2]\n", '{\n\t"seeds": [1],\n\t"seeds": [2]\n}'])
def test_a_config_that_repeats_a_key_is_refused(tmp_path, text):
    (path := tmp_path / "mine.yaml").write_text(json.dumps({"seeds": [1]}, indent="\t"))
    refuse_repeated_keys(path)
    path.write_text(text)
    with pytest.raises(RepbenchError, match=r"(?s)mine\.yaml.*the key seeds comes twice"):
        refuse_repeated_keys(path)
