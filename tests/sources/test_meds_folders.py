"""A MEDS dataset gives the clean result however it was saved."""

import gzip
import hashlib

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from helpers.hospitals import (
    event,
    ingest,
    plan,
    read_meds,
    rows_of,
    stay,
    write_site,
)
from helpers.meds_folders import CLEAN, NOT_DECODED, ROWS, SPLITS, as_csv, read, saved
from helpers.text_forms import TEXT_FORMS, encoding_of
from repbench.cohort.events import BODY_SLOT
from repbench.config import limits
from repbench.errors import RepbenchError
from repbench.report.preflight_advice import source_advice
from repbench.report.preflight_tables import events_table
from repbench.sources.layout import read_description, read_splits

IDS, TIMES, VALUES = pl.col("subject_id", "hadm_id"), pl.col(pl.Datetime), pl.col(pl.Float32)


def without_columns():
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({}), sink)
    return sink.getvalue().to_pybytes()


RETYPED = {
    "float ids": IDS.cast(pl.Float64),
    "small ids": IDS.cast(pl.UInt16),
    "text ids": IDS.cast(pl.String),
    "float text ids": IDS.cast(pl.Float64).cast(pl.String),
    "milliseconds": TIMES.cast(pl.Datetime("ms")),
    "nanoseconds": TIMES.cast(pl.Datetime("ns")),
    "a zone": TIMES.dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Kolkata"),
    "text times": TIMES.dt.to_string("%Y-%m-%dT%H:%M:%S"),
    "float64 with NaN": VALUES.cast(pl.Float64).fill_null(float("nan")),
    "float32 with NaN": VALUES.fill_null(float("nan")),
    "categorical codes": pl.col("code").cast(pl.Categorical),
}
LAYOUTS = {
    "unsorted, with patients in several shards": {"data/a.parquet": ROWS[::-2], "data/b.parquet": ROWS[-2::-2]},
    "differently typed": {
        "data/0.parquet": ROWS[:7].with_columns(IDS.cast(pl.String)).rename(str.upper),
        "data/1.csv.gz": gzip.compress(as_csv(ROWS[7:]).encode()),
    },
    "nested beside Spark's markers": {
        "data/x.parquet/part=1/p.parquet": ROWS,
        "data/x.parquet/_SUCCESS": b"",
        "data/x.parquet/._p.parquet": b"junk",
        "data/_temporary/p.parquet": ROWS,
    },
    "with empty shards": {
        "data/0.parquet": without_columns(),
        "data/1.parquet": ROWS[:0],
        "data/2.csv": as_csv(ROWS[:0]).encode(),
        "data/3.parquet": ROWS,
    },
    "static rows in a shard of untyped nulls": {
        "data/0.parquet": ROWS.filter(pl.col("time").is_null()).select("subject_id", "code", time=None),
        "data/1.parquet": ROWS.drop_nulls("time"),
    },
    "no data folder": {"events.parquet": ROWS},
}


@pytest.mark.parametrize("form", RETYPED)
def test_column_types(tmp_path, form):
    assert read(tmp_path, {"data/0.parquet": ROWS.with_columns(RETYPED[form])}).equals(CLEAN)


@pytest.mark.parametrize("form", LAYOUTS)
def test_layouts(tmp_path, form):
    assert read(tmp_path, LAYOUTS[form]).equals(CLEAN)
    assert dict(read_splits(tmp_path / "meds").rows()) == SPLITS


@pytest.mark.parametrize("form", TEXT_FORMS)
def test_csv_shards_and_splits(tmp_path, form):
    splits = TEXT_FORMS[form]("subject_id,split\n1,Train\n2,validation\n3,test\n")
    files = {"data/0.csv": TEXT_FORMS[form](as_csv(ROWS)), "metadata/subject_splits.csv": splits}
    assert read(tmp_path, files, splits=None, encoding=encoding_of(form)).equals(CLEAN)
    assert dict(read_splits(tmp_path / "meds").rows()) == SPLITS


def test_without_metadata_the_folders_give_the_splits(tmp_path):
    read(tmp_path, {f"data/{name}/0.parquet": ROWS.filter(subject_id=n) for n, name in SPLITS.items()}, splits=None)
    assert dict(read_splits(tmp_path / "meds").rows()) == SPLITS


def test_no_static_rows(tmp_path):
    data = ingest(tmp_path / "meds", data=saved(tmp_path / "in", {"data/0.parquet": ROWS.drop_nulls("time")}))
    assert data.cohort.admissions.select("sex", "age").rows() == [("UNK", None)] * 3


def test_a_date_alone_means_the_end_of_that_day(tmp_path):
    times = read(tmp_path, {"data/0.parquet": ROWS.with_columns(TIMES.dt.date())})["time"].drop_nulls()
    assert set(times.dt.to_string("%T")) == {"23:59:59"}


def test_ids_that_are_names_become_numbers_by_the_documented_rule(tmp_path):
    named = ROWS.with_columns(("MRN-" + IDS.cast(pl.String)).name.keep())
    read(tmp_path, {"data/0.parquet": named}, {f"MRN-{n}": split for n, split in SPLITS.items()})
    expected = {-int(hashlib.md5(f"MRN-{n}".encode()).hexdigest()[:15], 16): split for n, split in SPLITS.items()}
    assert dict(read_splits(tmp_path / "meds").rows()) == expected


def test_a_unit_column_becomes_the_last_part_of_the_code(tmp_path):
    is_lab = pl.col("code").str.starts_with("LAB")
    rows = ROWS.with_columns(pl.col("code").str.strip_suffix("//µEq/L"), uom=pl.when(is_lab).then(pl.lit("µEq/L")))
    site = write_site(tmp_path / "site.yaml", columns={"unit": "uom"})
    assert read(tmp_path, {"data/0.parquet": rows}, site=str(site)).equals(CLEAN)


def parquet_bytes(rows):
    sink = pa.BufferOutputStream()
    pq.write_table(rows.to_arrow(), sink)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("shard", "message"),
    [
        (parquet_bytes(ROWS)[:-20], "is truncated or corrupt"),
        (b"PAR1" + bytes(300) + parquet_bytes(ROWS)[304:], "is truncated or corrupt"),
        (b"", "is truncated or corrupt"),
        (ROWS.drop("code"), "has no column code"),
        (ROWS.with_columns(TIMES.dt.epoch()), "the column time .* the unit of a bare number"),
        (ROWS.with_columns(TIMES.dt.to_string("%d/%m/%Y %H:%M")), "the column time .* Day and month are ambiguous"),
        (ROWS.with_columns(IDS + 0.5), "the column subject_id"),
        (ROWS.with_columns((IDS + 2**24).cast(pl.Float32)), "subject_id .* may have lost digits"),
        (ROWS.with_columns(subject_id=pl.lit("1.2E+07")), "subject_id .* may have lost digits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_shard_is_an_error_and_never_a_shorter_table(tmp_path, shard, message):
    with pytest.raises(RepbenchError, match=rf"bad\.parquet.*{message}"):
        read(tmp_path, {"data/a.parquet": ROWS, "data/bad.parquet": shard})
    assert not (tmp_path / "meds").exists()


def test_splits_that_share_a_patient_or_lack_one_are_refused(tmp_path):
    shards = {f"data/{name}/0.parquet": ROWS[n - 1 :: 3] for n, name in SPLITS.items()}
    with pytest.raises(RepbenchError, match="puts a patient in more than one split"):
        read(tmp_path, shards, splits=None)
    with pytest.raises(RepbenchError, match=r"subject_splits\.parquet has no patient in the split tuning"):
        read(tmp_path, shards, splits={1: "train", 2: "fold 2", 3: "held_out"})


def test_unknown_codes_point_to_inspect(tmp_path):
    with pytest.raises(RepbenchError, match=r"fits none of the shipped sites.*repbench inspect"):
        plan(data=saved(tmp_path, {"data/0.parquet": ROWS.with_columns(code=pl.lit("X"))}))


def test_too_many_or_too_long_codes_are_refused(tmp_path, monkeypatch):
    with pytest.raises(RepbenchError, match="a code over the limit of 1,000 characters"):
        read(
            tmp_path,
            {"data/0.parquet": ROWS, "data/1.parquet": ROWS[:1].with_columns(code=pl.lit("LAB//" + "x" * 996))},
        )
    monkeypatch.setattr(limits, "DISTINCT_CODES", 3)
    with pytest.raises(RepbenchError, match="over the limit of 3 distinct codes"):
        read(tmp_path, {"data/1.parquet": ROWS})


def test_a_unit_reaches_a_code_of_one_part_and_na_is_no_unit(tmp_path):
    rows = rows_of(stay(1, event(30, "LOINC/718-7", 6.2), event(31, "LOINC/718-7", 12), event(32, "LOINC/718-7", 1)))
    files = {"data/0.csv": as_csv(rows.with_columns(uom=pl.Series(["NA", "mmol/L", "g/dL", "NA", "x"]))).encode()}
    site = write_site(
        tmp_path / "site.yaml", columns={"unit": "uom"}, concepts={"hemoglobin": {"codes": "LOINC/718-7//*"}}
    )
    data = ingest(tmp_path / "meds", data=saved(tmp_path / "in", files), site=str(site))
    assert data.labels("min_hemoglobin") == pytest.approx({1: 6.2 * 1.611})
    assert {"LOINC/718-7", "HOSPITAL_DISCHARGE//HOME"} < set(read_meds(tmp_path / "meds")["code"])


@pytest.mark.parametrize("name", ["1.csv.zip", "1.csv.crdownload", "1.parquet.gzip", "part-00001"])
def test_a_file_that_might_be_a_shard_is_not_passed_over(tmp_path, name):
    with pytest.raises(RepbenchError, match=f"{name} lies among the tables"):
        read(tmp_path, {"data/0.parquet": ROWS, "data/README.txt": b"", f"data/{name}": b""})


def test_a_shard_without_values_beside_one_with_them_draws_a_warning(tmp_path):
    second = ROWS.drop("numeric_value")
    warning = f"numeric_value is empty in all {len(ROWS)} rows of MEDS shards without numeric_value"
    data = ingest(tmp_path / "meds", data=saved(tmp_path / "in", {"data/0.parquet": ROWS, "data/1.parquet": second}))
    described = read_description(tmp_path / "meds")
    events = events_table(described["event_counts"], [data.event_counts])
    found = source_advice(pl.DataFrame(described["column_counts"]), events, data.cohort.attrition)
    assert any(warning in each.text for each in found)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["data/0.csv", "0.csv"])
def test_a_shard_in_another_encoding_is_named_and_read_once_that_is_set(tmp_path, encoding, name):
    files = {name: as_csv(ROWS).encode(encoding)}
    with pytest.raises(RepbenchError, match=rf"0\.csv {NOT_DECODED}"):
        read(tmp_path, files)
    assert read(tmp_path, files, encoding=encoding).equals(CLEAN)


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
