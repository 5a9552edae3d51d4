"""A new figure with its table takes one module and one line in the registry."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from helpers.hospitals import ROOT
from helpers.pages import rows_of, text_of
from helpers.report import plan_of_one_experiment, table_of, write_picture
from helpers.workflow import SMALL, snakemake, succeeded
from repbench.io.frames import write_table
from repbench.io.storage import write_json
from repbench.pipeline.fingerprints import sources_of
from repbench.report.page import Results, report_page
from repbench.report.registry import TOPICS
from repbench.report.sections import picture

NEW_TOPIC = """
from pathlib import Path

import polars as pl

from repbench.evaluation.tables import build_table, columns
from repbench.io.storage import read_json
from repbench.report.canvas import new_figure
from repbench.report.printing import PrintedTable
from repbench.report.topic import Job, Plot, Table, Topic

COLUMNS = columns(pl.String, "arm") | columns(pl.Int64, "steps")


def compute_tables(trainings: dict[str, dict[int, Path]]):
    runs = [read_json(path, "training") for paths in trainings.values() for path in paths.values()]
    return {"steps": build_table(COLUMNS, runs)}


def print_steps(table, view):
    return PrintedTable("Steps taken", "", ["Arm", "Steps"], [[arm, f"{steps} steps"] for arm, steps in table.rows()])


def draw_steps(table, view):
    figure, body = new_figure(view, "Steps taken", 2, "")
    body.add_subplot().barh(table["arm"], table["steps"])
    return figure


TOPIC = Topic(
    title="The steps of {experiment}",
    per_experiment=True,
    tables={"steps": Table(COLUMNS, print_steps)},
    job=Job(compute_tables, inputs=lambda scope: {"trainings": scope.arm_files("training.json")}),
    plot=Plot("steps", draw_steps, COLUMNS),
    findings=lambda tables, view: [f"The longest training took {tables['steps']['steps'].max()} steps."],
)
"""
STEPS = {"discrete_none": 17, "soft_rope": 23}


def write_trainings(folder):
    for arm, steps in STEPS.items():
        write_json(
            {"arm": arm, "steps": steps}, folder / f"results/arms/{arm}/seed-42/training.json", "training", "synthetic"
        )


@pytest.mark.workflow
def test_the_workflow_makes_a_new_topics_table_latex_and_figure(tmp_path):
    root, run = tmp_path / "repbench", tmp_path / "run"
    for name in ("src", "workflow", "config", "profiles", "envs"):
        shutil.copytree(ROOT / name, root / name)
    shutil.copy(ROOT / "Snakefile", root)
    (root / "src/repbench/report/topics/steps.py").write_text(NEW_TOPIC)
    with (root / "src/repbench/report/registry.py").open("a") as registry:
        registry.write('from repbench.report.topics import steps\nTOPICS["steps"] = steps.TOPIC\n')

    planned = succeeded(snakemake(run, "all", "--dry-run", root=root, **SMALL))
    (page_inputs,) = re.findall(r"rule report_page:\n\s+input: (.*)", planned)
    assert {"results/tables/small_steps.csv", "results/figures/small_steps.png"} <= set(page_inputs.split(", "))

    write_trainings(run)
    only_the_topic = ["--allowed-rules", "steps_tables", "figure"]
    succeeded(snakemake(run, "results/figures/small_steps.pdf", *only_the_topic, root=root, **SMALL))
    assert dict(pl.read_csv(run / "results/tables/small_steps.csv")["arm", "steps"].rows()) == STEPS
    assert "23 steps" in (run / "results/tables/small_steps.tex").read_text()
    assert (run / "results/figures/small_steps.pdf").read_bytes().startswith(b"%PDF")


def test_the_page_shows_a_new_topics_finding_figure_and_table(tmp_path, monkeypatch):
    module = {}
    exec(NEW_TOPIC, module)
    monkeypatch.setitem(TOPICS, "steps", module["TOPIC"])
    planned = plan_of_one_experiment(list(STEPS))
    monkeypatch.chdir(tmp_path)
    write_trainings(tmp_path)
    entry = planned.entry("steps", "mine")
    entry.topic.write_tables(entry.view, entry.job_arguments)

    rows = {
        "differences": [{"arm": "soft_rope", "seed": 42, "outcome": "mortality", "metric": "auroc", "value": 0.8}],
        "models": [{"arm": "soft_rope", "tokenization": "t", "parameters": 1}],
    }
    for other in (each for each in planned.made() if each.name != "steps"):
        for name, path in zip(other.topic.tables, other.table_paths("csv"), strict=True):
            if other.topic.tables[name].columns:
                write_table(table_of(name, rows.get(name, [])), path, "synthetic")
    write_table(table_of("skipped", []), "skipped.csv", "synthetic")
    figures = [Path(f"{name}.png") for name in planned.figures()]
    for path in figures:
        write_picture(path, "red" if path.stem == "mine_steps" else "white")

    page = report_page(Results.read(planned.study(), "skipped.csv", figures, []))
    assert "The longest training took 23 steps." in text_of(page)
    (section,) = [part for part in page.split("<h2") if part.startswith(">How does each arm of mine do")]
    assert picture(Path("mine_steps.png"), "").webp in section
    assert ["discrete_none", "17 steps"] in rows_of(section)


def test_planning_the_report_loads_no_slow_library():
    program = "import sys, repbench.pipeline.planning.report; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "repbench.report.topics.value_norms" in loaded
    assert not {"matplotlib", "torch", "sklearn", "numba", "scipy", "statsmodels", "jinja2"} & set(loaded)


def test_only_the_reports_own_jobs_depend_on_its_topics():
    scripts = (ROOT / "workflow" / "scripts").glob("[!_]*.py")
    users = {
        path.stem for path in scripts if any(name.startswith("repbench.report.topic") for name in sources_of(path))
    }
    assert users == {"topic_tables", "figure", "report_page", "notes_page"}
