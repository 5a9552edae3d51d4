"""Site files: concepts and units, code maps, bad files, and extending a shipped site."""

import re

import polars as pl
import pytest

from helpers.hospitals import CONFIG, event, hospital, site, stay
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


SMALLEST = "coding:\n  admission: IN\n  discharge: OUT\n  families: {lab: µ*}\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_a_site_file_in_the_encoding_that_is_named(tmp_path, encoding):
    (tmp_path / "site.yaml").write_bytes(SMALLEST.replace("\n", "\r\n").encode(encoding))
    assert read_site(tmp_path / "site.yaml", encoding_name(encoding)).coding.families == {"lab": ("µ*",)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not valid"),
        ("extends: mimic_v", "extends names mimic_v, which is not a shipped site. Did you mean mimic_iv?"),
        ("extends: [mimic_iv, clif]", "which is not a shipped site"),
        ("extends: mimic_iv\nconcepts: {potasium: null}", "concepts.potasium is null, but .* Did you mean potassium?"),
        ("extends: mimic_iv\ncoding: {admission: null}", "coding.admission: Field required"),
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


def differences(name, base):
    """A shipped site's columns and coding, where they are not those of the site that it extends."""
    ours, theirs = ({**each.columns.as_dict(), **each.coding.as_dict()} for each in (site(name), site(base)))
    families, base_families = ours.pop("families"), theirs.pop("families")
    # A code is in the first family that it fits, so their order counts.
    assert list(families) == list(base_families)
    return {key: value for key, value in (ours | families).items() if value != (theirs | base_families)[key]}


def respelled(concepts, prefixes):
    """The concepts, with these beginnings of their codes replaced."""
    beginning = re.compile("^(" + "|".join(prefixes) + ")")

    def codes(concept):
        return tuple(beginning.sub(lambda found: prefixes[found[0]], code) for code in concept.codes)

    return {name: concept.model_copy(update={"codes": codes(concept)}) for name, concept in concepts.items()}


def test_mimics_meds_site_has_mimics_items_under_the_etls_names():
    """It lists its concepts' codes again, so an edit to those of mimic_iv must be made there too."""
    assert differences("mimic_iv_meds", "mimic_iv") == {
        "onset_time": None,
        "reference_range": None,
        "lab": ["LAB//RESULT//*"],
        "vital": ["LAB//2?????//*"],
        "output": ["SUBJECT_FLUID_OUTPUT//*"],
        "procedure": ["PROCEDURE//START//*", "PROCEDURE//END//*"],
    }
    prefixes = {"LAB//": "LAB//RESULT//", "VITAL//": "LAB//", "PROCEDURE//": "PROCEDURE//START//"}
    assert site("mimic_iv_meds").concepts == respelled(site().concepts, prefixes)
    assert site("mimic_iv_meds").code_maps == site().code_maps


def test_the_older_meds_site_has_other_labs_and_demographics_in_columns():
    assert differences("mimic_iv_meds_older", "mimic_iv_meds") == {
        "as_events": {name: name.upper() for name in ("race", "language", "insurance", "marital_status")},
        "delay_hours": {"lab": 3.4},
        "lab": ["LAB//5????//*"],
    }
    older, newer = site("mimic_iv_meds_older"), site("mimic_iv_meds")
    assert older.concepts == respelled(newer.concepts, {"LAB//RESULT//": "LAB//"})
    assert older.code_maps == newer.code_maps


def test_mappings_merge_lists_replace_and_null_removes(tmp_path):
    (tmp_path / "mimic_iv.yaml").write_text(
        "extends: mimic_iv\n"
        "coding: {families: {output: null, imaging: XRAY//*}}\n"
        "concepts: {glucose: {codes: [GLU//*], units: {g/L: 100, UNK: null}}, crrt: null}\n"
    )
    extended, base = read_site(tmp_path / "mimic_iv.yaml"), site()
    assert list(extended.coding.families) == [*(name for name in base.coding.families if name != "output"), "imaging"]
    assert extended.concepts["glucose"].codes == ("GLU//*",)
    assert list(extended.concepts["glucose"].units) == ["mg/dL", "mmol/L", "g/L"]
    assert set(base.concepts) - set(extended.concepts) == {"crrt"}
    assert (extended.columns, extended.concepts["sodium"]) == (base.columns, base.concepts["sodium"])


def test_only_the_users_own_site_file_is_read_in_their_encoding(tmp_path):
    (tmp_path / "site.yaml").write_text("extends: mimic_iv_meds_older", encoding="utf-16")
    assert read_site(tmp_path / "site.yaml", "utf-16") == site("mimic_iv_meds_older")


def test_a_cycle_of_sites_is_refused(tmp_path):
    (tmp_path / "sites").mkdir()
    for name, base in {"a": "b", "b": "a"}.items():
        (tmp_path / f"sites/{name}.yaml").write_text(f"extends: {base}")
    with pytest.raises(RepbenchError, match=r"a\.yaml: extends forms a cycle \(b -> a -> b\)"):
        read_site(tmp_path / "sites/a.yaml", config_folder=tmp_path)
