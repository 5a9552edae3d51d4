include: "verdicts.smk"
include: "result_tables.smk"
include: "experiment_tables.smk"
include: "probing.smk"
include: "data_tables.smk"
include: "embeddings.smk"
include: "figures.smk"


REPORTED = [
    "results/report.html",
    "results/tables/verdicts.csv",
    *expand("results/tables/{table}.tex", table=contents.printed_tables),
    *expand("results/figures/{figure}.pdf", figure=contents.figures),
]


rule latex_table:
    """Print one table in LaTeX, masked as it is in the report."""
    input:
        lambda w: expand("results/tables/{table}.csv", table=contents.sources_of(w.table)),
    output:
        "results/tables/{table}.tex",
    log:
        "results/logs/latex/{table}.log",
    wildcard_constraints:
        table=one_of(contents.printed_tables),
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("latex_table"),
        data=DATA,
        view=lambda w: contents.view_of(w.table),
    script:
        "../scripts/latex_table.py"


rule report_page:
    """One page to send on: the findings, the figures, the tables, the methods and the provenance."""
    input:
        tables=expand("results/tables/{table}.csv", table=contents.report_tables),
        figures=expand("results/figures/{figure}.png", figure=contents.figures),
    output:
        "results/report.html",
    log:
        "results/logs/report.log",
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("report_page"),
        data=DATA,
        study=contents.study,
    script:
        "../scripts/report_page.py"
