from concurrent.futures import ThreadPoolExecutor

from _job import job
from repbench.io.frames import read_frame
from repbench.io.storage import write_json
from repbench.io.timelines import write_timelines
from repbench.tokens.apply import ADMISSION_COLUMNS, TOKENIZED_COLUMNS, Window, tokenize
from repbench.tokens.tokenizer import Tokenizer

with job(snakemake):
    inputs, output, params = snakemake.input, snakemake.output, snakemake.params
    tokenizer, window = Tokenizer.load(inputs.tokenizer), Window(**params.window)
    admissions = read_frame(inputs.admissions, "admissions", ADMISSION_COLUMNS)
    codes = read_frame(inputs.codes, "codes")

    def write_shard(source: str, timelines: str, summary: str) -> None:
        events = read_frame(source, "events", TOKENIZED_COLUMNS)
        # Polars may refuse a frame that another thread is using. A clone shares its memory.
        table, counts = tokenize(tokenizer, events, admissions.clone(), codes.clone(), window)
        write_timelines(table, tokenizer.vocabulary.layout, timelines, params.data)
        write_json({"counts": counts}, summary, "timeline_summary", params.data)

    # NumPy, Polars and Arrow do the work, and release the GIL.
    with ThreadPoolExecutor(snakemake.threads) as pool:
        list(pool.map(write_shard, inputs.events, output.timelines, output.summaries))
