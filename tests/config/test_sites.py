import polars as pl
import pytest

from helpers.hospitals import CONFIG, event, hospital, plan, rows_of, stay, write_meds, write_site
from helpers.text_forms import TEXT_FORMS, encoding_of
from repbench.config.encoding import encoding_name
from repbench.config.site import read_site
from repbench.errors import RepbenchError
from repbench.sources.code_map_files import read_item_categories

IN_MG, IN_MMOL = "LAB//50931//mg/dl", "LAB//50931//mmol/L"


def test_values_are_converted_before_they_meet_a_threshold(tmp_path):
    values = [(IN_MG, 53), (IN_MMOL, 2.9), (IN_MMOL, 3.0), ("LAB//50931//g/L", 0.9)]
    data = hospital(tmp_path, *(stay(n, event(30, *pair)) for n, pair in enumerate(values, start=1)))
    assert data.labels("hypoglycemia") == {1: 1, 2: 1, 3: 0}
    assert data.labels("min_glucose") == pytest.approx({1: 53, 2: 52.2464, 3: 54.048})
    assert data.labelled().summary.filter(outcome="hypoglycemia")["values_in_other_units"].item() == 1


def test_a_conversion_can_add(tmp_path):
    units = {"°C": 1, "°F": {"multiply": 5 / 9, "add": -160 / 9}}
    stays = stay(1, event(30, "VITAL//temp//°F", 104)), stay(2, event(30, "VITAL//temp//°C", 37))
    data = hospital(tmp_path, *stays, concepts={"temperature": {"codes": ["VITAL//temp//*"], "units": units}})
    assert data.labels("hottest", outcomes={"hottest": {"kind": "max", "concept": "temperature"}}) == {1: 40, 2: 37}


def test_a_concept_only_in_unlisted_units_says_so(tmp_path):
    summary = hospital(tmp_path, stay(1, event(30, "LAB//50931//g/L", 1))).labelled().summary
    assert "no plausible value in a unit that the site lists" in summary.filter(outcome="hypoglycemia")["note"].item()


def test_the_sites_range_anchors_each_unit_where_the_data_has_none(tmp_path):
    rows = stay(1, event(1, IN_MG, 90), event(1, IN_MMOL, 5), event(1, "LAB//50809//mg/dL", 90, normal=(70, 105)))
    data = hospital(tmp_path, rows, concepts={"glucose": {"reference_range": [72.064, 108.096]}})
    assert data.fit(bins=3, anchoring=(1, 1, 1)).breakpoints == {
        IN_MG: pytest.approx([72.064, 108.096]),
        IN_MMOL: pytest.approx([4, 6]),
        "LAB//50809//mg/dL": pytest.approx([70, 105]),
    }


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
    assert len(found) == 4
    assert "reference ranges" in found["trentiles_10_10_10_fused"]


def test_a_range_in_the_site_brings_them_back(tmp_path):
    assert not skipped(tmp_path, ICU, event(1, IN_MG, 90), concepts={"glucose": {"reference_range": [70, 105]}})


def test_a_code_map_that_matches_nothing_skips_its_arms(tmp_path):
    found = skipped(tmp_path, ICU, event(1, "LAB//59999//x", 1, normal=(0, 2)))
    assert found == dict.fromkeys(CONTROLS, "the code map mapped changes no code in the data")


def test_without_an_icu_the_third_experiment_is_skipped(tmp_path):
    assert skipped(tmp_path, RANGED) == dict.fromkeys(["meds", *CONTROLS], "the data has no ICU admission")


def code_map(path, encoding="utf-8"):
    return read_item_categories([path.name], path.with_name("site.yaml"), CONFIG, encoding)


@pytest.mark.parametrize("form", TEXT_FORMS)
def test_a_code_map_as_people_save_it(tmp_path, form):
    text = 'family,item,category,note\nlab,50931,glucose,"a ""b"",\nc"\nlab,K+,potassium,\n,,,\nvital,T°,temp,\n'
    (tmp_path / "map.csv").write_bytes(TEXT_FORMS[form](text))
    assert code_map(tmp_path / "map.csv", encoding_of(form)) == {
        "lab": {"50931": "glucose", "K+": "potassium"},
        "vital": {"T°": "temp"},
    }


def test_a_code_map_in_parquet_with_float_items(tmp_path):
    pl.DataFrame({"family": ["lab"], "item": [50931.0], "category": ["glucose"]}).write_parquet(tmp_path / "m.parquet")
    assert code_map(tmp_path / "m.parquet") == {"lab": {"50931": "glucose"}}


def test_clifs_own_tables_give_the_curated_map(real_data):
    tables = [str(path) for path in (real_data / "clif-mappings").glob("*.csv")]
    theirs, ours = (read_item_categories(names, CONFIG / "x", CONFIG) for names in (tables, ["clif_accepted"]))
    assert theirs["lab"] | theirs["vital"] == ours["lab"] | ours["vital"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("family,item,category\nlab,1,a\nlab,1,b\n", "puts the lab item 1 in a second category"),
        ("family,item,category\nlab,1,\n", "has a row without its family, item or category"),
        ('family,item,category\nlab,"50,931",a\n', "the column item holds a value that is not an item"),
        ("family,item,category\n", "maps no item"),
        ("family,item\nlab,1\n", "has no column category"),
    ],
)
def test_a_bad_code_map(tmp_path, text, message):
    (tmp_path / "map.csv").write_text(text)
    with pytest.raises(RepbenchError, match=rf"map\.csv:? {message}"):
        code_map(tmp_path / "map.csv")


def test_a_code_map_with_a_mistyped_family_is_refused(tmp_path):
    (tmp_path / "map.csv").write_text("family,item,category\nlab,1,a\nlabs,2,a\n")
    with pytest.raises(RepbenchError, match="code map mapped: the site does not define 'labs'"):
        skipped(tmp_path, RANGED, code_maps={"mapped": "map.csv"})


SMALLEST = "coding:\n  admission: IN\n  discharge: OUT\n  families: {lab: µ*}\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_a_site_file_in_the_encoding_that_is_named(tmp_path, encoding):
    (tmp_path / "site.yaml").write_bytes(SMALLEST.replace("\n", "\r\n").encode(encoding))
    assert read_site(tmp_path / "site.yaml", encoding_name(encoding)).coding.families == {"lab": ("µ*",)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not valid"),
        ("coding: [", "is not valid YAML"),
        (SMALLEST + "  admission: AGAIN\n", "the key admission comes twice"),
        (SMALLEST + "concept: {}\n", "Did you mean concepts?"),
        (SMALLEST + "  billing: [a*b*c*d*e*]\n", "at most 4 stars"),
        (SMALLEST + "concepts: {k: {codes: K, plausible: [9, 1]}}\n", "concepts.k: plausible takes a lower value"),
        (SMALLEST + "concepts: {k: {codes: K, units: {mg: 1, MG: 2}}}\n", "lists MG twice"),
        (SMALLEST + "columns: {admission_id: v, as_events: {V: P}}\n", "V can't be both an id and a category"),
        (SMALLEST + "columns: {as_events: {time: P}}\n", "time can't be both a time and a category"),
        (SMALLEST + "columns: {unit: ^u$}\n", "would be taken for a pattern"),
        (SMALLEST + "#" * 1_000_000, "over the limit of 1,000,000 bytes"),
        ("[" * 100_000, "nested over the limit"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)), "expands to over"),
        ("a: &a [*a]\n", "expands to over"),
        ("a: !!python/name:os.getcwd\n", "is not valid YAML"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_bad_site_file(tmp_path, text, message):
    (tmp_path / "site.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(RepbenchError, match=rf"(?s)site\.yaml.*{message}"):
        read_site(tmp_path / "site.yaml")


def test_a_flag_of_zero_is_no_onset_if_the_site_says_so(tmp_path):
    stays = stay(1, event(1, "VITAL//imv", 0), event(30, "VITAL//imv", 1)), stay(2, event(30, "VITAL//imv", 0))
    data = hospital(tmp_path, *stays, concepts={"ventilation": {"codes": "VITAL//imv", "zero_is_absent": True}})
    assert data.labels("imv") == {1: 1, 2: 0}


def test_an_arm_that_would_copy_another_is_skipped_and_a_skipped_search_arm_is_replaced(tmp_path):
    planned = plan(
        data=str(write_meds(tmp_path / "data", rows_of(stay(1, ICU, event(1, IN_MG, 90))))),
        arms={"labs": {"families": ["lab"]}, "more": {"families": ["lab", "medication"]}},
        experiment_definitions={"mine": {"arms": ["more", "labs", "discrete_tt"], "reference": "labs"}},
        recipes={"packed": {"search_arm": "ventiles_5_10_5_fused"}},
    )
    assert (planned.arms_of("mine"), planned.search_arm("packed")) == (["labs", "discrete_tt"], "deciles_unfused")
    assert "a copy of labs" in planned.skipped["more"]
