from _job import job
from repbench.cohort.sample_events import SampleEvents
from repbench.io.timelines import write_timelines
from repbench.tokens.apply import Window, tokenize_samples
from repbench.tokens.tokenizer import Tokenizer

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    tokenizer = Tokenizer.load(inputs.tokenizer)
    events = SampleEvents.open(inputs.samples, inputs.events, inputs.codes, tokenizer.spec.cohort)
    blocks = tokenize_samples(tokenizer, events, Window(**params.window))
    write_timelines(blocks, tokenizer.vocabulary.layout, snakemake.output[0], params.data)
