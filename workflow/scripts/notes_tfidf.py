from pathlib import Path

from _job import job
from repbench.notes.examples import Examples, Reading
from repbench.notes.predictions import write_results
from repbench.notes.tfidf import fit_tfidf

with job(snakemake):
    inputs, params, wildcards = snakemake.input, snakemake.params, snakemake.wildcards
    examples = Examples(Path(inputs.task), Path(inputs.tokens), Reading(**params.reading))
    key = {"task": wildcards.task, "arm": wildcards.notes_arm, "seed": int(wildcards.seed)}
    fitted = fit_tfidf(examples, params.grid, params.default, params.extensions)
    write_results(examples, fitted, dict(snakemake.output.items()), key, params.data)
