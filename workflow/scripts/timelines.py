from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from _job import job
from repbench.cohort.events import StoredShards
from repbench.io.frames import read_frame
from repbench.io.storage import write_json
from repbench.io.timelines import Timelines, write_timelines
from repbench.tokens.apply import tokenize
from repbench.tokens.gaps import observed_gaps
from repbench.tokens.tokenizer import Tokenizer

with job(snakemake):
    inputs, output, params = snakemake.input, snakemake.output, snakemake.params
    tokenizer, shards = Tokenizer.load(inputs.tokenizer), StoredShards(inputs.events)
    members, codes = read_frame(inputs.members, Path(inputs.members).stem), read_frame(inputs.codes, "codes")

    def write_shard(source: str, timelines: str, summary: str) -> None:
        # Polars may refuse a frame that another thread is using. A clone shares its memory.
        table, counts = tokenize(tokenizer, shards.read(source), members.clone(), codes.clone())
        write_timelines([table], tokenizer.vocabulary.layout, timelines, params.data)
        write_json({"counts": counts}, summary, "timeline_summary", params.data)

    # NumPy, Polars and Arrow do the work, and release the GIL.
    with ThreadPoolExecutor(snakemake.threads) as pool:
        list(pool.map(write_shard, inputs.events, output.timelines, output.summaries))
    gaps = observed_gaps(Timelines.open(output.timelines), tokenizer.spec)
    write_json({"minutes": gaps}, output.gaps, "gaps", params.data)
