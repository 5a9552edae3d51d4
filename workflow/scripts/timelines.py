from repbench.job import job
from repbench.frames import read_frame
from repbench.storage import write_json
from repbench.timelines import write_timelines
from repbench.tokens.apply import ADMISSION_COLUMNS, TOKENIZED_COLUMNS, Window, tokenize
from repbench.tokens.tokenizer import Tokenizer

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    tokenizer = Tokenizer.load(inputs.tokenizer)
    table, counts = tokenize(
        tokenizer,
        read_frame(inputs.events, "events", TOKENIZED_COLUMNS),
        read_frame(inputs.admissions, "admissions", ADMISSION_COLUMNS),
        read_frame(inputs.codes, "codes"),
        Window(**params.window),
    )
    write_timelines(table, tokenizer.vocabulary.layout, snakemake.output.timelines, params.data)
    write_json({"counts": counts}, snakemake.output.summary, "timeline_summary", params.data)
