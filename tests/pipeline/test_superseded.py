"""When earlier results are set aside, and which files move."""

import pytest

from helpers.hospitals import ROOT
from helpers.workflow import write
from repbench import __version__
from repbench.io import storage
from repbench.pipeline.planning.run import ResultsFolder
from repbench.pipeline.provenance import Provenance
from repbench.pipeline.superseded import EVENT_STAGES, NOTES_STAGES, other_data_or_size, other_release, set_aside

CODE = dict.fromkeys(EVENT_STAGES, "now")


def write_record(results, number=1, **changes):
    record = {"config": {"size": "tiny"}, "versions": {"repbench": __version__}, "code": CODE, **changes}
    storage.write_json(record, results / f"runs/{number}.json", "run", "ward")


def test_setting_aside_moves_only_our_files_also_from_another_disk(tmp_path):
    results = tmp_path / "results"
    provenance = Provenance(results)
    write_record(results)
    (tmp_path / "disk").mkdir()
    (results / "arms").symlink_to(tmp_path / "disk")
    (results / "loop").symlink_to(tmp_path)
    ours = [write(results / name, "ours") for name in ("arms/a/loss.csv", "tables/metrics.csv")]
    provenance.finish(ours, [])
    mine = [write(results / name) for name in ("thesis.tex", "tables/mine.csv", "arms/mine.txt", "runs/mine.txt")]
    target = set_aside(results, [], provenance)
    assert [path.read_text() for path in mine] == ["mine"] * 4
    assert [(path.exists(), (target / path.relative_to(results)).read_text()) for path in ours] == [(False, "ours")] * 2


@pytest.mark.parametrize(
    ("record", "is_moved"),
    [
        ({"format_version": 1, "code": CODE | {"train": "then"}}, True),
        ({"versions": {"repbench": "0.0.1"}, "code": CODE | {"vocabulary": "then"}}, True),
        ({"versions": {"repbench": "0.0.1"}, "code": CODE | {"figure": "then"}}, False),
        ({"code": CODE | {"train": "then"}}, False),
    ],
)
def test_an_upgrade_that_trains_anew_sets_the_old_weights_aside(tmp_path, record, is_moved):
    write_record(tmp_path, **record)
    assert bool(other_release(ResultsFolder(tmp_path, "ward", {}, {}), CODE)) == is_moved


@pytest.mark.parametrize("only_touched", [True, False])
def test_a_touch_does_not_make_old_weights_count_as_new(tmp_path, only_touched):
    write_record(tmp_path, format_version=1, code=CODE | {"train": "then"})
    write_record(tmp_path, number=2, only_touched=only_touched)
    assert bool(other_release(ResultsFolder(tmp_path, "ward", {}, {}), CODE)) == only_touched


def test_the_stages_on_the_way_to_weights_are_scripts():
    assert {*EVENT_STAGES, *NOTES_STAGES} <= {path.stem for path in (ROOT / "workflow/scripts").iterdir()}


def test_a_pilots_results_never_pass_for_those_of_all_patients(tmp_path):
    write_record(tmp_path, config={"size": "tiny", "max_patients": 1000}, source={})
    found = [other_data_or_size(ResultsFolder(tmp_path, "ward", {}, {}), "tiny", limit) for limit in (1000, None)]
    assert found == [None, "a pilot of 1,000 patients, not all patients"]
