from _job import job
from repbench.io.frames import read_frame
from repbench.io.storage import write_parquet
from repbench.model.code_vectors import encode_texts
from repbench.sources.code_descriptions import code_in_words
from repbench.tokens.tokenizer import Tokenizer

with job(snakemake):
    inputs, params = snakemake.input, snakemake.params
    descriptions = dict(read_frame(inputs.codes, "codes").select("code", "description").rows())
    texts = [code_in_words(code, descriptions.get(code)) for code in Tokenizer.load(inputs.tokenizer).codes]
    write_parquet(encode_texts(texts, params.encoder), snakemake.output[0], "code_vectors", params.data)
