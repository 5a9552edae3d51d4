"""`repbench show`, on two hand-written admissions."""

import pytest

from helpers.hospitals import event, hospital, plan, stay
from repbench.cli import main
from repbench.io.frames import write_frame
from repbench.io.storage import write_json
from repbench.io.timelines import write_timelines

K = "LAB//50971//mEq/L"
ARMS = {
    "halves": {"bins": 2, "fused": True},
    "soft": {"bins": 4, "encoder": "soft", "time": "rope"},
    "anchored": {"bins": 3, "anchoring": [1, 1, 1], "families": ["lab"]},
    "stamps": {"encoder": "direction", "positions": "timestamps", "carry": "last", "time": "order"},
    "pieces": {"bins": 4, "fused": True, "encoder": "piecewise", "time": "order"},
    "blind": {"encoder": "blind", "time": "order"},
}
SETTINGS = plan(arms=ARMS).settings


def prepared(folder, settings=SETTINGS, at_admission=()):
    training = stay(1, *(event(1, K, value, normal=(2, 4)) for value in range(1, 6)), event(1, "MEDICATION//A\x1b[2J"))
    events = [event(2, K, 3.25), event(2, "MEDICATION//A\x1b[2J"), event(24, K, 4), event(24.01, "LAB//new//x", 1)]
    held_out = stay(2, *at_admission, *events, *(event(30, K, 9) for _ in range(9)))
    data = hospital(folder, training, held_out, splits={2: "held_out"})
    results = folder / "results"
    write_json({"config": plan().settings.as_dict()}, results / "runs/20260101T000000Z.json", "run", "older")
    write_json({"config": settings.as_dict()}, results / "runs/20260102T000000Z.json", "run", "synthetic")
    for name, frame in {"admissions": data.cohort.admissions, "codes": data.codes}.items():
        write_frame(frame, results / f"cohort/{name}.parquet", name, "synthetic")
    write_frame(data.shards[0], results / "cohort/events/0.parquet", "events", "synthetic")
    for arm in [*ARMS, "xval_none"]:
        tokenizer = data.fit(spec := SETTINGS.arms[arm].tokenization)
        tokenizer.save(results / "vocab" / spec.name / "tokenizer.json", "synthetic")
        table, _ = data.tokenized(tokenizer)[0]
        write_timelines([table], tokenizer.vocabulary.layout, results / "tokens" / spec.name / "0.arrow", "synthetic")
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("show"))


@pytest.fixture(autouse=True)
def wide_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")


@pytest.fixture
def shown(capsys):
    def show(folder, words):
        main(["show", *words.split(), "--directory", str(folder)])
        return capsys.readouterr().out.rstrip("\n")

    return show


def test_normal_scores_timestamps_and_piecewise_bins_are_spelled_out(shown, folder):
    rows = [
        [cell.strip() for cell in line.split(" | ")]
        for line in shown(folder, "2 --arms stamps pieces blind").splitlines()
    ]
    # Training has the values 1 to 5, so 3.25 has the rank 0.5625, and lies a quarter of the way from 3 to 4.
    stamps, pieces = f"{K} (normal score +0.16, timestamp 2)", f"{K}[Q2] (3 <= x < 4, 25% through it)"
    assert ["2:00", f"{K} = 3.25", stamps, pieces, K] in rows


def test_each_arm_is_spelled_out_beside_the_event(shown, folder):
    lines = shown(folder, "2 --arms halves soft anchored xval_none").splitlines()
    rows = [[cell.strip() for cell in line.split(" | ")] for line in lines]
    assert "synthetic" in lines[0]
    assert rows[10] == [
        "2:00",
        f"{K} = 3.25",
        f"[GAP 2h] {K}[Q1] (3 <= x)",
        f"{K} [Q2] (3 <= x < 4, 75% Q1 + 25% Q2, position 120)",
        f"[GAP 2h] {K} [Q1] (2 <= x <= 4)",
        f"{K} [NUM] (z = +0.17)",
    ]
    assert (rows[11][1], rows[11][4]) == ("MEDICATION//A?[2J", "(not read)")
    assert (rows[12][0], "prediction time, 24 h" in lines[13], rows[14][2]) == (
        "24:00",
        True,
        "[UNK] (value lost: too few training patients have one)",
    )
    assert lines[-1] == "and 6 more; --all prints them"
    assert shown(folder, "2 --arms halves --all").endswith("DISCHARGE_TYPE//HOME [END]")


def test_a_narrow_terminal_wraps(shown, folder, monkeypatch):
    monkeypatch.setenv("COLUMNS", "90")
    assert max(map(len, shown(folder, "2 --arms halves soft").splitlines())) == 90


@pytest.mark.parametrize(
    ("rule", "lost"),
    [({}, [("0:00", "before")] * 4), ({"long_timelines": "first_tokens"}, [("24:00", "past")])],
    ids=["latest events", "first tokens"],
)
def test_events_that_the_context_loses_are_marked(shown, tmp_path, rule, lost):
    """Eight tokens fit after the prefix. Five drugs take one each, and the later events at most 3, 1 and 3."""
    settings = plan(arms=ARMS, sizes={"demo": {"context": 16}}, protocol=rule).settings
    drugs = [event(0, f"MEDICATION//{n}") for n in range(5)]
    lines = shown(prepared(tmp_path, settings, drugs), "2 --arms halves").splitlines()
    assert [(line.split()[0], line.split()[-3].strip("(")) for line in lines if "the context" in line] == lost


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("2 --arms halfs", "Did you mean halves?"),
        ("987654 --arms halves", "not in the cohort"),
        ("2 --arms meds", "only admissions with an ICU stay"),
        ("2 --arms centiles_fused", "Run an experiment that has centiles_fused"),
    ],
)
def test_bad_requests_say_what_to_do(shown, folder, words, message):
    with pytest.raises(SystemExit, match=message) as raised:
        shown(folder, words)
    assert "987654" not in str(raised.value)


def test_a_folder_without_results_is_refused(shown, tmp_path):
    with pytest.raises(SystemExit, match="no record of a run"):
        shown(tmp_path, "2 --arms halves")
