from repbench.frames import read_frame
from repbench.job import job
from repbench.storage import write_json
from repbench.timelines import write_timelines
from repbench.tokens.apply import Window, tokenize
from repbench.tokens.tokenizer import Tokenizer

with job(snakemake.log[0]):
    inputs, params = snakemake.input, snakemake.params
    tokenizer = Tokenizer.load(inputs.tokenizer)
    table, counts = tokenize(
        tokenizer,
        read_frame(inputs.events, "events"),
        read_frame(inputs.admissions, "admissions"),
        read_frame(inputs.codes, "codes"),
        Window(params.observation_hours, params.context, keep_first_tokens=params.long_timelines == "first_tokens"),
    )
    layout = tokenizer.vocabulary.layout
    write_timelines(table, layout, snakemake.output.timelines, params.data)
    summary = {"tokenization": tokenizer.spec.name, "vocab_size": layout.vocab_size, "counts": counts}
    write_json(summary, snakemake.output.summary, "timeline_summary", params.data)
