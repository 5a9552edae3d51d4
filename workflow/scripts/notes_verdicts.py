from pathlib import Path

from _job import job
from repbench.config.settings import Statistics
from repbench.evaluation.note_scores import note_verdicts_table, task_comparisons
from repbench.io.frames import read_frame, write_table
from repbench.notes.examples import LABELS

with job(snakemake):
    params, paths, comparisons = snakemake.params, iter(snakemake.input.predictions), []
    statistics = Statistics(**params.statistics)
    for task, folder in zip(params.tasks, snakemake.input.tasks, strict=True):
        labels = read_frame(Path(folder, LABELS), "note_labels")
        predictions = {arm: [read_frame(next(paths), "predictions") for _ in params.seeds] for arm in params.arms}
        comparisons += task_comparisons(
            task, labels, predictions, params.reference, params.models, statistics, params.min_cases
        )
    verdicts = note_verdicts_table(snakemake.wildcards.notes_experiment, comparisons, statistics)
    write_table(verdicts, snakemake.output[0], params.data)
