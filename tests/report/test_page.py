"""The page, from hand-made tables."""

import hashlib
import os
import re
import shutil
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import polars as pl
import pytest
import yaml

from helpers.hospitals import plan
from helpers.pages import rows_of, text_of
from helpers.report import SCHEMAS, plan_of_one_experiment, printed, report_plan, table_of, write_picture
from repbench.config.arms import Arm
from repbench.report.methods import methods
from repbench.report.notes_page import NotesFindings
from repbench.report.page import Results, opening_text, report_page
from repbench.report.printing import PrintedTable, latex
from repbench.report.sections import picture

HOSTILE = r"<script>alert(1)</script> & 5% $x_1$ \input{a} [#~^]"

ARMS = ["discrete_none", "soft_none"]


def results(tmp_path, verdict="worse", records=(), **overrides):
    planned = plan_of_one_experiment(ARMS, outcomes={"mortality": {"title": HOSTILE}}, **overrides)
    few = "rests on only 7 cases; the interval leaves out 3 of 2000 resamples in which it is undefined"
    scored = {"seed": 42, "metric": "auroc", "value": 0.8, "ci_low": 0.7, "ci_high": 0.9}
    tested = {"arm": "soft_none", "delta": -0.05, "delta_low": -0.09, "delta_high": -0.01, "p_adjusted": 0.001}
    tested |= {"verdict": verdict or "undetermined"}
    ends = dict(zip(("low", "high"), (-0.095, -0.005) if verdict else (None, None), strict=True))
    outcomes = [
        {**scored, "outcome": "mortality", "cases": 40},
        {**scored, "outcome": "crrt", "cases": 7, "note": few, "value": 0.095},
        {**scored, "outcome": "los_hours", "cases": 10, "metric": "spearman"},
    ]
    level = {"axis": "encoder", "level": "soft", "baseline": "discrete", "arms": "soft_none", "outcomes": 1}
    sizes = {"total": 5000, "train": 3500, "tuning": 500, "held_out": 1000}
    rows = {
        "differences": [
            *({**row, "arm": "discrete_none"} for row in outcomes),
            *({**row, **tested} for row in outcomes),
            {"arm": "discrete_none", "seed": 42, "outcome": "imv", "metric": "auroc", "note": "no such concept"},
        ],
        "axes": [{**scored, **tested, **level, "thin_outcomes": 0, **{f"verdict_{end}": ends[end] for end in ends}}],
        "verdicts": [
            {**scored, **tested, **{f"ci_{end}": ends[end] for end in ends}, "outcome": name, "reference": ARMS[0]}
            | {"margin": 0.01}
            for name in ("overall", "mortality", "los_hours")
        ],
        "calibration": [{"arm": "soft_none", "outcome": "crrt", "note": "fewer than 11 held-out cases"}],
        "models": [{"arm": arm, "tokenization": "t", "parameters": 1234} for arm in ARMS],
        "training": [{"arm": "soft_none", "seed": 42, "tuning_token_loss": 3.0, "unigram_loss": 2.9}],
        "cohort_splits": [
            {"cohort": "source", "split": "total", "admissions": 6000, "patients": 5900},
            *(
                {"cohort": "all", "split": split, "admissions": n, "samples": n, "patients": n * 9 // 10}
                for split, n in sizes.items()
            ),
        ],
        "outcome_counts": [{"cohort": "all", "outcome": "crrt", "eligible": 900, "positive": 7, "negative": 893}],
        "skipped": [{"experiment": "mine", "arm": "other", "reason": HOSTILE}],
    }
    tables = {"": {"skipped": table_of("skipped", rows["skipped"])}, "mine": {}}
    for entry in planned.made():
        read_back = [name for name, table in entry.topic.tables.items() if table.columns]
        tables[entry.scope.experiment] |= {name: table_of(name, rows.get(name, [])) for name in read_back}
    write_picture(tmp_path / "it.png")
    return Results(planned.study(), tables, dict.fromkeys(planned.figures(), tmp_path / "it.png"), records)


def test_the_methods_follow_the_config():
    default, published = (methods(report_plan(*files).study(), ["imv"]) for files in ([], ["paper.yaml"]))
    assert "(1 binary outcome)" in default
    assert "Only lab and vital events entered the timelines of meds, mapped, randomized and freqmatched" in default
    assert f"could not score {len(plan().settings.outcomes) - 1} further outcomes" in default
    for ours, theirs in (
        ("resamples of patients", "resamples of admissions"),
        ("with the patient alive then", "Patients who were dead by then"),
        ("reached an ICU by the prediction time entered exp3", "with an ICU stay, however late, entered exp3"),
        ("took the bound as its value", "had no value"),
        (
            "Codes of fewer than 11 training patients",
            "match INFUSION_START//229630, INFUSION_START//229632 or *//225312",
        ),
        ("2 layers", "8 layers"),
        ("So that all arms saw the same events", "longer than the context kept its first tokens"),
        ("when they began", "when they were recorded"),
        ("0.001, 0.003 or 0.01, chosen", "0.00005, 0.00016 or 0.0005, chosen"),
        ("outcomes with 11 or more cases", "xval_affine_rope had head size 128 and tied embeddings false"),
    ):
        assert (ours in default, ours in published, theirs in default, theirs in published) == (
            True,
            False,
            False,
            True,
        )


def test_the_methods_give_each_experiments_seeds_and_each_arms_objective():
    text = methods(report_plan(experiments=["planted", "exp3"]).study(), ["imv"])
    for words in (
        "with seeds 42, 43 and 44 in planted; seed 42 in exp3",
        "With one seed in exp3, no representation was judged",
        "Every verdict was read off one interval",
        "blind_forecast and summary_forecast made a forecast",
        "meds, mapped, randomized and freqmatched predicted the next token",
    ):
        assert words in text


def test_a_difference_is_stated_or_marked_only_by_its_verdict(tmp_path):
    """The per-seed p is 0.001 in all three."""
    pages = [report_page(results(tmp_path, verdict)) for verdict in ("worse", "undetermined", None)]
    worse, undetermined, one_seed = map(text_of, pages)
    claims = (
        "soft_none is worse than discrete_none",
        "the verdict is worse in 2",
        "In mean AUROC over 1 outcome, soft is worse: -0.050 [-0.095, -0.005]",
    )
    for claim in claims:
        assert (claim in worse, claim in undetermined, claim in one_seed) == (True, False, False)
    assert "every verdict is undetermined" in undetermined
    findings = one_seed.partition("Is pretraining better than no")[0].partition("Which differences")[0]
    assert "What was run, and what else was found?" in findings
    assert not re.search(r"\b(is|are) (better|worse|equivalent)\b", findings)
    # The one row that is always marked is a training run's.
    assert [page.count('class="warn marked"') for page in pages] == [1 + 3 + 1, 1, 1]
    for text in ("The data is synthetic", "trained once", "counting tokens for soft_none", "could not support other"):
        assert text in one_seed


def test_a_transfer_and_notes_with_events_each_get_findings_a_section_and_a_method(tmp_path):
    planned = plan_of_one_experiment(ARMS, notes_with_events=True, transfer_arms=["soft_none"])
    planned = replace(planned, transfer=SimpleNamespace(data_name="Ward B"))
    scored = {"metric": "auroc", "value": 0.8, "ci_low": 0.7, "ci_high": 0.9, "outcomes": 1}
    counts = dict.fromkeys(SCHEMAS["transfer_coverage"], 4000) | {"events_known": 3000}
    rows = {
        "transfer": [{**scored, "arm": "soft_none", "probes": "refitted", "outcome": "overall"}],
        "transfer_coverage": [counts | {"arm": "soft_none", "code_map": "native"}],
        "notes_with_events": [{**scored, "arm": "both", "seed": 42, "outcome": "mortality"}],
        "notes_with_events_counts": [{"unit": "notes", "reason": "kept", "count": 500, "patients": 50}],
        "notes_with_events_verdicts": [
            {**scored, "arm": "both", "reference": "events", "outcome": "overall", "verdict": "better", "margin": 0.01}
        ],
    }
    tables = results(tmp_path).tables
    tables[""] |= {name: table_of(name, each) for name, each in rows.items()}
    page = report_page(Results(planned.study(), tables, dict.fromkeys(planned.figures(), tmp_path / "it.png"), []))
    for expected in (
        "<h3>Transfer</h3>\n<ul><li>The arm soft_none (native codes) has a token for 75.0% of",
        "Overall, both is better than events.",
        ">Do the models transfer from synthetic to Ward B?</h2>",
        ">Do notes add to the events?</h2>",
        "models of soft_none were applied unchanged to a second dataset",
        "embedded by a frozen BERT",
    ):
        assert expected in page
    assert ["notes", "kept", "500"] in rows_of(page)
    for name in ("transfer", "notes_with_events"):
        entry = planned.entry(name)
        assert entry.topic.plot.draw(tables[""][name], entry.view).axes[0].get_xlabel() == "AUROC"


def test_the_icu_cohort_does_not_give_away_the_few_admissions_outside_it(tmp_path):
    made = results(tmp_path)
    sizes = [
        {"cohort": "icu", "split": split, "admissions": 500, "samples": 500, "patients": 450}
        for split in ("total", "held_out")
    ]
    tables = made.tables[""] | {
        "cohort_splits": pl.concat([made.tables[""]["cohort_splits"], table_of("cohort_splits", sizes)]),
        "outcome_summaries": pl.DataFrame(
            [("all", "los_hours", 41, 1.25, 2.0, 41), ("icu", "los_hours", 40, 1.04, 0.5, 40)],
            made.tables[""]["outcome_summaries"].schema,
            orient="row",
        ),
        "outcome_counts": pl.DataFrame(
            [("all", "crrt", 900, 19, 881, 900, 19, 881), ("icu", "crrt", 400, 14, 386, 400, 14, 386)],
            made.tables[""]["outcome_counts"].schema,
            orient="row",
        ),
    }
    means, counts = (printed(name, tables, made.study.view).rows for name in ("outcome_summaries", "outcome_counts"))
    assert [row[3:] for row in means] == [["1.25", "2"], ["masked", "masked"]]
    assert "masked" in (counts[0][3], counts[1][3])


def test_the_page_is_offline_escaped_and_masked(tmp_path):
    page = report_page(results(tmp_path))
    text = text_of(page)
    assert (page.count("<script"), HOSTILE in text) == (1, True)
    # The other figures' tables are empty, so the page gives the reason in their place.
    assert re.findall(r'<img alt="The (\w+) figure', page) == ["verdicts", "sweep", "differences", "axes", "loss"]
    assert (page.count('<img alt="Each arm&#39;s gap to the trees"'), page.count("<img")) == (1, 6)
    assert not re.search(r'https?://|src="(?!data:)|href="(?!#)', page)
    assert not re.search(r"\b(7 cases|893|3 of 2000|0\.8%)", page)
    rows = rows_of(page)
    assert ["CRRT", "All admissions", "900", "<11", "masked", "masked"] in rows
    # Ten cases are masked too, so they must be flagged like seven.
    assert ["mine", "fewer than 11 held-out cases", "CRRT, Length of stay"] in rows
    assert ["mine", "no score: no such concept", "Invasive ventilation"] in rows
    assert ["The calibration figure of mine", "fewer than 11 held-out cases"] in rows
    assert "holds no record of a run" in text


def ranked(tmp_path, recommended, **overrides):
    made = results(tmp_path, **overrides)
    rows = [("soft_none", 0.8, None), ("trees", 0.79, "undetermined"), ("discrete_none", 0.7, "worse")]
    made.tables["mine"]["ranking"] = table_of(
        "ranking",
        [
            {"arm": arm, "value": value, "ci_low": value - 0.02, "ci_high": value + 0.02, "verdict": verdict}
            | {"candidate": "soft_none", "recommended": recommended.get("arm"), "outcomes": 3}
            for arm, value, verdict in [*rows, ("untrained", 0.6, "worse")]
        ],
    )
    row = {"experiment": "mine", "candidate": "soft_none", **recommended}
    made.tables[""]["recommended"] = table_of("recommended", [row])
    return made


def test_the_page_opens_with_the_answer_in_words_and_all_else_is_folded(tmp_path):
    made = ranked(tmp_path, {"arm": "soft_none"}, seeds=[1, 2, 3])
    opening, _, folded = report_page(made).partition('<details class="question">')
    before, figure, after = (" ".join(text_of(part).split()) for part in re.split("</?figure>", opening))
    assert len(before.split()) < 150
    assert "Train on: Values in 10 blended bins, in a token after their code." in before
    assert (
        "It is shown to beat the other representation and an untrained model. "
        "It is unclear whether it beats gradient-boosted trees."
    ) in before
    assert re.findall(r"(0\.\d{3}) (recommended|unclear|shown worse)", figure) == [
        ("0.800", "recommended"),
        ("0.790", "unclear"),
        ("0.700", "shown worse"),
        ("0.600", "shown worse"),
    ]
    assert "_none" not in before + figure
    # The scores 0.8, 0.79, 0.7 and 0.6, on an axis from 0.568 to 0.832.
    assert re.findall(r'<circle cx="([\d.]+)%', opening) == ["87.9", "84.1", "50.0", "12.1"]
    entry = yaml.safe_load(text_of(re.search("<pre>.*</pre>", opening, re.DOTALL)[0]).strip())
    assert Arm(**entry["arms"]["soft_none"]) == made.study.arms["soft_none"]
    assert "We recommend the tuning split's choice" in after
    assert not re.search('<img|<table|class="question" open', opening + re.sub("<(img|table).*", "", folded))
    assert {heading[-1] for heading in re.findall("<h2>(.*?)</h2>", folded)} == {"?"}
    assert "Train on: Values in 10 blended bins" in opening_text(made)


def test_without_a_recommendation_the_page_says_what_would_settle_it(tmp_path):
    note = "the candidate is not shown to beat an untrained model. About 9 seeds would show it"
    text = opening_text(ranked(tmp_path, {"note": note}, seeds=[1, 2, 3], max_patients=2000))
    assert "A pilot, on some patients of synthetic data" in text
    assert not re.search("2,?000 patients", report_page(results(tmp_path, max_patients=2000)))
    assert "No representation can be recommended yet. The candidate so far: Values in 10 blended bins" in text
    assert "The candidate is not shown to beat an untrained model. About 9 seeds would show it." in text
    assert "Train on:" not in text
    assert "only one seed" in opening_text(ranked(tmp_path, {"note": note}))


@pytest.mark.parametrize(("min_count", "is_included"), [(11, True), (5, False)])
def test_results_on_notes_join_the_page_unless_they_were_masked_less(tmp_path, min_count, is_included):
    table = PrintedTable("Cohorts", "", ["Task", "Cases"], [[HOSTILE, "6"]], marked=frozenset({0}))
    notes = NotesFindings("ward", min_count, ["htn leads."], [table, picture(write_picture(tmp_path / "a.png"), "Its")])
    notes.save(tmp_path / "notes.json", "ward")
    page = report_page(replace(results(tmp_path), notes=NotesFindings.load(tmp_path / "notes.json")))
    assert "Which model of clinical notes does best on ward?" in page
    assert ["htn leads." in page, [HOSTILE, "6"] in rows_of(page), '<img alt="Its"' in page] == [is_included] * 3


def test_provenance_lists_every_run_and_names_no_file(tmp_path):
    record = {
        "versions": {"repbench": "0.1.0", "python": "3.11.2", "torch": "2.13.0"},
        "config": {"data": "/home/ann/ward"},
        "inputs": {
            "data/Roe.parquet": "ef56",
            "data/Doe.parquet": "ab12",
            "labels of it/Poe.csv": "0a",
            "transfer_data/Moe.parquet": "1b",
        },
        "code": {"train": "cd34"},
        "only_touched": False,
    }
    records = [
        {
            "started": "Monday",
            "commit": "f" * 40,
            "uncommitted_changes": True,
            "jobs": {"train": 2, "probe": 2},
            "succeeded": False,
        },
        {"started": "Friday", "commit": None, "uncommitted_changes": None, "jobs": {"figure": 1}, "succeeded": None},
    ]
    page = report_page(results(tmp_path, records=[record | run for run in records]))
    rows = rows_of(page)
    assert ["Monday", "0.1.0", "f" * 12, "yes", "3.11.2", "2.13.0", "4", "2", "failed"] in rows
    for kind, count, listing in (
        ("Data", "2", b"ab12\nef56\n"),
        ("Labels", "1", b"0a\n"),
        ("Data of the second site", "1", b"1b\n"),
    ):
        assert [kind, count, hashlib.sha256(listing).hexdigest()] in rows
    assert "Friday" in page
    assert not re.search("/home/ann|[DMPR]oe[.]", page)


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_a_browser_sorts_numbers_as_numbers_under_the_pages_own_policy(tmp_path):
    (tmp_path / "report.html").write_text(report_page(results(tmp_path)), encoding="utf-8")
    (tmp_path / "reader.html").write_text("""<iframe src="report.html"></iframe><script>onload = () => {
        const buttons = [...frames[0].document.querySelectorAll("button")];
        const sorted = (name) => {
            const head = buttons.filter((button) => button.textContent === name).at(-(name === "Score")).parentElement;
            head.firstChild.click();
            return Array.from(head.closest("table").tBodies[0].rows, (row) => row.cells[head.cellIndex].textContent);
        };
        const columns = ["Admissions", "Admissions", "Score"].map((name) => sorted(name).join(" "));
        document.body.textContent = columns.join("|");
    }</script>""")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files dump-dom" + (" no-sandbox" if os.geteuid() == 0 else "")
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    seen = subprocess.run([*command, (tmp_path / "reader.html").as_uri()], capture_output=True, text=True, timeout=120)
    rising, falling, scores = text_of(seen.stdout).strip().split("|")
    assert rising.split() == ["500", "1,000", "3,500", "5,000", "6,000"] == falling.split()[::-1]
    assert (scores[:5], scores[-1]) == ("0.095", "\N{EN DASH}")


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="LaTeX is not installed")
def test_latex_prints_text_as_text(tmp_path):
    made = results(tmp_path)
    view = made.study.experiments["mine"]
    table = latex(printed("differences", made.tables["mine"], view), view, "it")
    preamble = r"\documentclass{article}\usepackage{array,booktabs,longtable}\begin{document}"
    (tmp_path / "it.tex").write_text(f"{preamble}\n{table}\\end{{document}}", encoding="utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "it.tex"], cwd=tmp_path, check=True, capture_output=True)
    pdf_text = subprocess.run(["pdftotext", "-raw", "it.pdf", "-"], cwd=tmp_path, capture_output=True, text=True).stdout
    for text in ("<script>alert(1)</script>", "5%", r"\input{a}", "synthetic", "0.095"):
        assert text in pdf_text
    assert "7 cases" not in pdf_text
