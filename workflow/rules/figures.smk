from repbench.report.contents import ANALYSIS_FIGURES, EXPERIMENT_FIGURES


rule figure:
    """Draw one figure of one experiment."""
    input:
        lambda w: (
            expand(rules.evaluate.output.metrics, experiment=w.experiment, seed=settings.seeds)
            if w.figure == "sweep"
            else f"results/tables/{w.experiment}_{w.figure}.csv"
        ),
    output:
        pdf="results/figures/{experiment}_{figure}.pdf",
        png=report(
            "results/figures/{experiment}_{figure}.png",
            category="{experiment}",
            labels={"figure": "{figure}", "data": DATA},
        ),
    log:
        "results/logs/figures/{experiment}_{figure}.log",
    wildcard_constraints:
        figure=one_of(EXPERIMENT_FIGURES),
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("figure"),
        data=DATA,
        view=lambda w: contents.view(w.experiment),
    script:
        "../scripts/figure.py"


rule analysis_figure:
    """Draw a figure that belongs to no one experiment."""
    input:
        "results/tables/{figure}.csv",
    output:
        pdf="results/figures/{figure}.pdf",
        png=report(
            "results/figures/{figure}.png", category="Representations", labels={"figure": "{figure}", "data": DATA}
        ),
    log:
        "results/logs/figures/{figure}.log",
    wildcard_constraints:
        figure=one_of([*ANALYSIS_FIGURES, *contents.beside]),
    localrule: True
    conda:
        CPU_ENV
    resources:
        **TRIVIAL,
    params:
        code=code_of("figure"),
        data=DATA,
        view=lambda w: contents.view_of(w.figure),
    script:
        "../scripts/figure.py"
