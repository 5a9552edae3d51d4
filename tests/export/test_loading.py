"""An exported arm reads new data as its training data was read."""

import json

import polars as pl
import pytest
from transformers import AutoTokenizer

import repbench
from helpers.hospitals import ROOT, at, config, event, hospital, rows_of, stay
from repbench.errors import RepbenchError
from repbench.export.exporting import write_auto_tokenizer
from repbench.io import storage
from repbench.io.frames import write_frame
from repbench.io.schemas import WEIGHTS
from repbench.model.checkpoint import save_checkpoint
from repbench.model.network import initial_model
from repbench.model.settings import Architecture
from repbench.pipeline.planning.run import RunPlan

LAB, REPORT = "LAB//50971//µEq/L", "LAB//59999//x"


@pytest.fixture
def export(tmp_path, monkeypatch):
    """Writes an untrained arm with the usage of a config, and returns its folder."""
    monkeypatch.chdir(tmp_path)

    def write(**overrides):
        stays = (stay(n, event(1, LAB, n), event(2, REPORT), event(3, f"LAB//rare{n}//x")) for n in range(1, 11))
        tokenizer, folder = hospital(tmp_path, *stays).fit(min_patients=2), tmp_path / "arm"
        architecture = Architecture(hidden_size=8, mlp_size=8, layers=1, heads=1, head_size=8, context=64)
        save_checkpoint(initial_model(architecture, tokenizer.vocabulary.layout, 0), folder, "test")
        tokenizer.save(folder / "tokenizer.json", "test")
        write_frame(pl.DataFrame(schema=WEIGHTS), folder / "probes.parquet", "probe_weights", "test")
        usage = RunPlan.from_config(config(**overrides), ROOT, [tmp_path]).usage_of("deciles_unfused")
        storage.write_json(usage, folder / "usage.json", "export", "test")
        return folder

    return write


def new_data(folder, *events, encoding="utf-8"):
    folder.mkdir(exist_ok=True)
    rows = rows_of(stay(1, *events, start=8)).with_columns(text_value=pl.when(code=LAB).then(pl.lit(">9")))
    (folder / "0.csv").write_text(rows.write_csv(), encoding)
    return folder


def test_an_export_of_the_first_format_reads_no_bound_and_moves_no_code(export, tmp_path):
    def state(name, *events):
        return repbench.load(folder).embed(new_data(tmp_path / name, *events))["state"].to_list()

    folder, bound, number, at_midnight = export(), event(9, LAB), event(9, LAB, 9), event(24, REPORT)
    assert state("a", bound) == state("b", number) == state("c", number, at_midnight)
    usage = json.loads((folder / "usage.json").read_text())
    del usage["reading"], usage["site"]["time_zone"], usage["site"]["coding"]["delay_hours"]
    del usage["labelling"], usage["outcomes"], usage["coding_delay_days"]
    (usage["window"]["observation_hours"],) = usage.pop("observation_hours")
    (folder / "usage.json").write_text(json.dumps(usage | {"format_version": 1, "missing_storetime": None}))
    assert state("a", bound) != state("b", number) != state("c", number, at_midnight)


def test_embed_takes_an_encoding_and_gives_prediction_times_on_the_datas_own_clock(export, tmp_path):
    arm = repbench.load(export(time_zone="Asia/Tokyo"))
    data = new_data(tmp_path / "new", event(9, LAB), encoding="cp1252")
    with pytest.raises(RepbenchError, match=r"0\.csv is not text in the encoding utf-8"):
        arm.embed(data)
    local = arm.embed(data, encoding="cp1252")
    assert local["prediction_time"].to_list() == [at(32)]
    # The same moment in UTC, which only the zone of training can place.
    (data / "0.csv").write_text((data / "0.csv").read_text("cp1252").replace("T09:00:00.000000", " 00:00Z"), "utf-8")
    assert arm.embed(data).equals(local)


def test_codes_that_fall_to_their_familys_token_count_as_unknown(export, tmp_path):
    folder = export()
    with pytest.warns(UserWarning, match="codes that the model has never seen"):
        repbench.load(folder).embed(new_data(tmp_path / "new", *(event(9, f"LAB//{n}//x") for n in range(9))))


def test_auto_tokenizer_gives_each_token_its_place_in_our_tokenizer(export):
    folder = export()
    tokens = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))["tokens"]
    write_auto_tokenizer(tokens, 64, folder)
    auto = AutoTokenizer.from_pretrained(folder)
    assert auto("\n".join([*tokens, "LAB//never seen"]))["input_ids"] == [*range(len(tokens)), auto.unk_token_id]
    assert (len(auto), auto.pad_token_id, auto.bos_token_id, auto.eos_token_id) == (len(tokens), 0, 2, 3)
