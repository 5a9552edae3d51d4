"""An arm is exported only while each of its files follows from the ones that are there now."""

import json
import shutil
import stat

import pytest

import repbench
from helpers.hospitals import event, rows_of, stay
from helpers.workflow import SMALL, jobs_to_run, snakemake, succeeded
from repbench.cli import main
from repbench.model.checkpoint import load_checkpoint, save_checkpoint
from repbench.pipeline.provenance import Provenance

pytestmark = pytest.mark.workflow

RUN = "results/arms/discrete_none/seed-42"
TARGET = f"{RUN}/weights.parquet"


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("one arm")
    succeeded(snakemake(folder, TARGET, **SMALL))
    return folder / "results"


@pytest.fixture
def copy(probed, tmp_path):
    return shutil.copytree(probed, tmp_path / "results")


def export(results):
    main(["export", "discrete_none", "--directory", str(results.parent)])
    return results.parent / "exports/discrete_none"


def test_a_copy_without_times_exports_with_one_mode(probed, tmp_path):
    folder = export(shutil.copytree(probed, tmp_path / "results", copy_function=shutil.copyfile))
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_a_rebuild_to_the_same_bytes_exports(copy):
    succeeded(snakemake(copy.parent, "results/cohort/labels.parquet", "--forceall", **SMALL))
    assert (export(copy) / "README.md").exists()


def test_the_same_weights_are_saved_as_the_same_bytes(probed, tmp_path):
    stored = probed.parent / RUN / "checkpoint"
    expected = {path.name: path.read_bytes() for path in stored.glob("[!.]*")}
    assert "model.safetensors" in expected
    for _ in range(12):
        save_checkpoint(load_checkpoint(stored), tmp_path / "again", "synthetic")
        assert {path.name: path.read_bytes() for path in (tmp_path / "again").iterdir()} == expected


def test_new_labels_under_old_probes_are_refused_even_after_a_touch(copy):
    config = SMALL | {"outcomes": "{peak_creatinine: {concept: glucose}}"}
    succeeded(snakemake(copy.parent, "results/cohort/labels.parquet", **config))
    succeeded(snakemake(copy.parent, TARGET, "--touch", **config))
    with pytest.raises(SystemExit, match=r"out of date: .* was made from an earlier .*labels\.parquet"):
        export(copy)


@pytest.mark.parametrize(
    "pattern",
    [
        "cohort/admissions.parquet",
        "cohort/samples.parquet",
        "vocab/*/tokenizer.json",
        "tokens/*/0.arrow",
        "samples/*.arrow",
        "arms/*/*/checkpoint",
        "arms/*/*/hidden.parquet",
    ],
)
def test_one_byte_more_anywhere_on_the_way_is_refused(copy, pattern):
    (output,) = copy.glob(pattern)
    with (output / "model.safetensors" if output.is_dir() else output).open("ab") as file:
        file.write(b" ")
    with pytest.raises(SystemExit, match=f"{output.name} has been changed since it was made"):
        export(copy)
    provenance = Provenance(copy)
    provenance.finish([output], [copy / name for name in provenance.entry_of(output)["made_from"]])
    with pytest.raises(SystemExit, match=f"was made from an earlier .*{output.name}"):
        export(copy)
    assert not list((copy.parent / "exports").iterdir())


def test_results_without_provenance_ask_for_a_run_that_makes_them_again(copy):
    for name in ("ledger/provenance", "runs"):
        shutil.rmtree(copy / name)
    with pytest.raises(SystemExit, match=r"no record of what it was made from\. Run the workflow again"):
        export(copy)
    assert {"meds", "train", "probe"} <= set(jobs_to_run(copy.parent, TARGET, **SMALL))


def test_a_patient_is_embedded_alike_alone_and_among_others(tmp_path):
    def write(name, *stays):
        (tmp_path / name).mkdir()
        rows_of(*stays).write_parquet(tmp_path / name / "0.parquet")
        return tmp_path / name

    def usual(n, *more):
        return stay(n, event(9 + n % 20, lab, n), event(24, report), *more, start=8, end=90 + n)

    lab, report = "LAB//50971//mEq/L", "LAB//59999//x"
    data = write("ward", *map(usual, range(2, 60)), usual(60, event(24, "LAB//Jones//x")))
    succeeded(snakemake(tmp_path, TARGET, **SMALL, data=data, site="mimic_iv"))
    shutil.rmtree(tmp_path / "results/meds")
    folder = export(tmp_path / "results")
    assert json.loads((folder / "usage.json").read_text())["midnight_is_date"] == {lab: False, report: True}
    # Alone, this patient's lab is only ever at midnight. Beside the second, the report has a time of day.
    first, second = stay(1, event(24, lab, 4), event(24, report), start=8), stay(2, event(9, lab), event(9, report))
    cases = {"alone": [first], "both": [first, second], "known": [stay(1, event(23, lab, 4), start=8)]}
    alone, both, known = (repbench.load(folder).embed(write(n, *own))["state"][0] for n, own in cases.items())
    assert alone.to_list() == pytest.approx(known.to_list(), abs=1e-5)
    assert both.to_list() == pytest.approx(known.to_list(), abs=1e-5)
    # Taken for a date, this admission would begin a day later, and its lab of hour 40 would count as known.
    at_midnight = write("midnight", stay(1, event(23, lab, 4), event(40, lab, 9), start=0, end=96))
    assert repbench.load(folder).embed(at_midnight)["state"][0].to_list() == pytest.approx(known.to_list(), abs=1e-5)
