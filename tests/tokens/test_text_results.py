"""Results that are text, from a dataset's rows to tokens."""

import polars as pl
import pytest

from helpers.hospitals import event, ingest, plan, read_meds, rows_of, spelled, stay, write_site
from helpers.meds_folders import saved
from repbench.errors import RepbenchError
from repbench.export.new_data import ingest as ingest_new
from repbench.export.new_data import known_results
from repbench.sources.layout import read_description
from repbench.tokens.reconcile import CodeMatcher

CULTURE, NOTE = "LAB//51463//UNK", "A sentence that every patient's report repeats, word for word, at some length."
# By patient. Those from 100 on are not in the training split.
TEXTS = {
    **{n: "POSITIVE" if n % 2 else " positive" for n in range(1, 12)},
    **dict.fromkeys(range(12, 27), "Not  detected"),
    **dict.fromkeys((*range(27, 37), 100, 101), "EQUIVOCAL"),
    37: "Called Mr CANARY",
}
SPLITS = dict.fromkeys(TEXTS, "train") | {100: "tuning", 101: "held_out"}


def dataset(folder, patients=TEXTS, splits=SPLITS):
    rows = rows_of(
        *(stay(n, event(1, CULTURE), event(2, "VITAL//220045//bpm", 80), event(3, "VITAL//1")) for n in patients)
    )
    code, own = pl.col("code"), pl.col("subject_id").replace_strict(TEXTS)
    others = code.replace_strict({"VITAL//1": NOTE}, default="regular")
    rows = rows.with_columns(text_value=pl.when(code == CULTURE).then(own).otherwise(others))
    return saved(folder, {"data/0.parquet": rows}, splits)


def read(tmp_path, **config):
    return ingest(tmp_path / "meds", data=dataset(tmp_path / "given"), site="mimic_iv", **config)


def culture_tokens(hospital, tokenizer):
    timelines = hospital.timelines(tokenizer)
    names = (spelled(tokenizer, timelines[row]) for row in range(len(timelines)))
    return dict(zip(timelines.ids, (next(name for name in each if "LAB" in name) for each in names), strict=True))


def test_a_result_of_enough_training_patients_is_a_token_and_no_other_text_is_stored(tmp_path):
    hospital = read(tmp_path)
    tokens = culture_tokens(hospital, hospital.fit(min_patients=11))
    assert [tokens[n] for n in (1, 2, 12, 27, 37, 101)] == [
        *[f"{CULTURE}//=POSITIVE"] * 2,
        f"{CULTURE}//=NOT DETECTED",
        *[CULTURE] * 3,
    ]
    stored = read_meds(tmp_path / "meds")
    assert "text_value" not in stored.columns
    assert {code for code in stored["code"] if "//=" in code} == {tokens[1], tokens[12]}
    counts = {row["reason"]: row["events"] for row in read_description(tmp_path / "meds")["event_counts"]}
    assert counts["among those kept: with their text result"] == 11 + 15


def test_free_text_is_no_token_even_where_every_code_is(tmp_path):
    hospital = read(tmp_path, protocol={"min_code_patients": 1})
    assert not [code for code in hospital.fit().codes if "CANARY" in code or "SENTENCE" in code or "EQUIV" in code]


def test_an_arm_without_results_has_the_tokens_of_data_without_them(tmp_path):
    with_texts, without = read(tmp_path / "a"), read(tmp_path / "b", protocol={"text_results": "drop"})
    ours, plain = with_texts.fit(min_patients=11, text_results=False), without.fit(min_patients=11)
    assert ours.vocabulary.names == plain.vocabulary.names
    assert with_texts.timelines(ours).digest() == without.timelines(plain).digest()
    assert plan("paper.yaml", size="tiny").settings.protocol.text_results == "drop"


def test_a_result_that_is_rare_in_the_arms_cohort_takes_its_codes_token(tmp_path):
    hospital = read(tmp_path)
    tokens = culture_tokens(hospital, hospital.fit(min_patients=12))
    assert (tokens[1], tokens[12]) == (CULTURE, f"{CULTURE}//=NOT DETECTED")


@pytest.mark.parametrize(("floor", "positive"), [(11, "LAB//bacteria//UNK//=POSITIVE"), (12, "LAB//bacteria//UNK")])
def test_a_code_map_renames_the_code_and_keeps_the_result(tmp_path, floor, positive):
    hospital = read(tmp_path)
    tokenizer = hospital.fit(items={"lab": {"51463": "bacteria"}}, min_patients=floor, code_map="mapped")
    assert culture_tokens(hospital, tokenizer)[1] == positive


def test_another_sites_unknown_result_takes_its_codes_token(tmp_path):
    tokenizer = read(tmp_path).fit(min_patients=11)
    codes = pl.DataFrame({"code": [f"{CULTURE}//=POSITIVE", f"{CULTURE}//=SCANT"], "family": "lab"})
    assert CodeMatcher(tokenizer, {}, {}, {}).matches(codes).codes["code"].to_list() == [codes["code"][0], CULTURE]


@pytest.mark.parametrize(
    ("known", "is_other_site", "is_kept"), [(CULTURE, False, True), ("X", False, False), ("X", True, True)]
)
def test_one_new_patient_gets_the_results_that_training_had(tmp_path, known, is_other_site, is_kept):
    new = plan(data=dataset(tmp_path / "new", [1], splits=None), site="mimic_iv")
    folder = ingest_new(
        new, new.reading_of(new), known_results([f"{known}//=POSITIVE"], is_other_site), tmp_path / "meds", {}, {}
    )
    assert (f"{CULTURE}//=POSITIVE" in read_meds(folder)["code"]) == is_kept


def test_a_concept_can_name_a_code_with_any_result_or_one_result(tmp_path):
    concepts = {"cultured": {"codes": [CULTURE]}, "grew": {"codes": [f"{CULTURE}//=POSITIVE"]}}
    site = write_site(tmp_path / "site.yaml", concepts=concepts)
    hospital = ingest(tmp_path / "meds", data=dataset(tmp_path / "given"), site=str(site))
    outcomes = {name: {"kind": "onset", "concept": name} for name in ("cultured", "grew")}
    early = hospital.sampled(observation_hours=[0.5])
    assert [sum(early.labels(name, outcomes=outcomes).values()) for name in outcomes] == [len(TEXTS), 11]


def test_a_mapped_arm_knows_a_result_under_its_category_at_another_site(tmp_path):
    tokenizer = read(tmp_path).fit(items={"lab": {"51463": "bacteria"}}, min_patients=11, code_map="mapped")
    codes = pl.DataFrame({"code": ["LAB//bacteria//UNK//=POSITIVE"], "family": "lab"})
    assert CodeMatcher(tokenizer, {}, {}, {}).matches(codes).codes["code"].equals(codes["code"])


def test_results_cannot_be_dropped_from_a_copy_that_has_them_in_its_codes(tmp_path):
    read(tmp_path)
    with pytest.raises(RepbenchError, match="has text results in its codes"):
        ingest(tmp_path / "again", data=str(tmp_path / "meds"), site="mimic_iv", protocol={"text_results": "drop"})
