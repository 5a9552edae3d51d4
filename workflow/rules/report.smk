# The tables, figures and page of every topic in repbench.report.registry. A new topic needs no rule of its own.

from repbench.pipeline.planning.report import ReportPlan
from repbench.report.registry import TOPICS

report_plan = ReportPlan(plan, this_run.notes, this_run.transfer, WORKFLOW / "config")
REPORTED = ["results/report.html", *report_plan.targets()]
FIGURES, NOTES_FIGURES = report_plan.figures(), report_plan.figures(for_notes=True)
RESOURCES_OF_SIZE = {"local": TRIVIAL, "scan": SCAN, "analysis": STAGE, "model": STAGE}


wildcard_constraints:
    notes_experiment=one_of(filter(this_run.notes.tasks_of, settings.notes_experiment_definitions)),


for name, topic in TOPICS.items():
    if not topic.tables:
        continue
    wildcard = ("{notes_experiment}" if topic.for_notes else "{experiment}") if topic.per_experiment else ""
    job_size = topic.job.size if topic.job else "local"

    rule:
        """Compute a topic's tables, unless an earlier stage has, and print them in LaTeX."""
        name:
            f"{name}_tables" if topic.job else f"{name}_latex"
        input:
            from_topic(name, lambda entry: entry.table_inputs),
        output:
            [topic.table_path(table, wildcard) for table in topic.tables if topic.job],
            [topic.table_path(table, wildcard, "tex") for table in topic.printed_tables],
        log:
            str(Path(topic.folder, "logs/report", wildcard, f"{name}.log")),
        localrule: job_size == "local"
        threads: size.resources.threads if job_size == "model" else 1
        resources:
            **RESOURCES_OF_SIZE[job_size],
        params:
            topic=name,
            view=from_topic(name, lambda entry: entry.view.as_dict()),
            arguments=from_topic(name, lambda entry: entry.job_arguments),
        script:
            "../scripts/topic_tables.py"


rule figure:
    """Draw a topic's figure."""
    input:
        lambda w: FIGURES[w.figure].figure_inputs,
    output:
        pdf="results/figures/{figure}.pdf",
        png=report(
            "results/figures/{figure}.png",
            category=lambda w: FIGURES[w.figure].scope.experiment or "Representations",
            labels={"figure": "{figure}", "data": DATA},
        ),
    log:
        "results/logs/figures/{figure}.log",
    wildcard_constraints:
        figure=one_of(FIGURES),
    localrule: True
    resources:
        **TRIVIAL,
    params:
        topic=lambda w: FIGURES[w.figure].name,
        view=lambda w: FIGURES[w.figure].view.as_dict(),
    script:
        "../scripts/figure.py"


use rule figure as notes_figure with:
    input:
        lambda w: NOTES_FIGURES[w.figure].figure_inputs,
    output:
        pdf="results/notes/figures/{figure}.pdf",
        png=report(
            "results/notes/figures/{figure}.png",
            category="Notes",
            labels={"figure": "{figure}", "data": this_run.notes.data_name},
        ),
    log:
        "results/notes/logs/figures/{figure}.log",
    wildcard_constraints:
        figure=one_of(NOTES_FIGURES),
    params:
        topic=lambda w: NOTES_FIGURES[w.figure].name,
        view=lambda w: NOTES_FIGURES[w.figure].view.as_dict(),


rule report_page:
    """One page to send on: the answer, the figures, the tables, the methods and the provenance."""
    input:
        tables=[path for entry in report_plan.made() for path in entry.table_paths("csv")],
        figures=[path for entry in report_plan.made() for path in entry.figure_paths("png")],
        skipped="results/tables/skipped.csv",
        notes=lambda _: NOTES_FINDINGS if asks_for_notes() else [],
    output:
        page="results/report.html",
        text="results/report.txt",
    log:
        "results/logs/report.log",
    localrule: True
    resources:
        **TRIVIAL,
    params:
        study=lambda _: report_plan.study().as_dict(),
        notes=notes_for_report,
        # The page prints these, and no fingerprint covers them.
        baselines={name: [BASELINES[name].description, BASELINES[name].title] for name in settings.baselines},
    script:
        "../scripts/report_page.py"
