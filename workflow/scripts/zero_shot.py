from pathlib import Path

from _job import job, job_devices
from repbench.cohort.labels import OUTCOME_SUMMARY
from repbench.config.concepts import Concept
from repbench.config.outcomes import Outcome
from repbench.config.readouts import ZeroShot
from repbench.config.site import Coding
from repbench.evaluation.prediction import reasons_unlabelled
from repbench.io.frames import read_frame, read_table, write_frame, write_table
from repbench.io.storage import read_json
from repbench.io.timelines import Timelines
from repbench.model.checkpoint import load_checkpoint
from repbench.studies.zero_shot.predictions import zero_shot_predictions
from repbench.studies.zero_shot.vocabulary import OutcomeVocabulary
from repbench.tokens.counts import TrainingCounts
from repbench.tokens.tokenizer import Tokenizer

with job(snakemake), job_devices(snakemake) as devices:
    inputs, params = snakemake.input, snakemake.params
    concepts = {name: Concept(**fields) for name, fields in params.concepts.items()}
    counts, gaps = TrainingCounts.load(Path(inputs.counts)), read_json(inputs.gaps, "gaps")["minutes"]
    predicted = zero_shot_predictions(
        load_checkpoint(Path(inputs.checkpoint)).to(devices[0]),
        OutcomeVocabulary(Tokenizer.load(inputs.tokenizer), counts, Coding(**params.coding), concepts, gaps),
        Timelines.open([inputs.timelines]),
        read_frame(inputs.samples, "samples"),
        read_frame(inputs.labels, "labels"),
        {name: Outcome(**fields) for name, fields in params.outcomes.items()},
        reasons_unlabelled(read_table(inputs.summary, OUTCOME_SUMMARY)),
        ZeroShot(**params.settings),
        int(snakemake.wildcards.seed),
    )
    write_frame(predicted.predictions, snakemake.output.predictions, "predictions", params.data)
    write_table(predicted.probes, snakemake.output.probes, params.data)
