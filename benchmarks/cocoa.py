"""MEDS to vocabularies and timelines, against cocoa-tokenizer."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import yaml

from benchmarks import peers, stages
from benchmarks.inputs import Inputs
from benchmarks.measure import TRIES, Measured, require_agreement, seconds, seconds_and_peak
from benchmarks.tokenizing import Tokenizing
from repbench.config.time_encodings import MINUTE, PAPER_GAPS
from repbench.io.frames import read_frame
from repbench.io.timelines import Timelines
from repbench.tokens.tokenizer import Tokenizer

# cocoa cuts at the value nearest to a quantile, and we interpolate. So a few values get the bin next door.
MOST_TOKENS_APART = 0.005
ONE_ARM = ["deciles_fused"]


def one_arm(inputs: Inputs) -> list[Measured]:
    """From MEDS, and from the joined events that cocoa is given."""
    whole = compare("tokenize", ONE_ARM, inputs, TRIES)
    work = _tokenizing(whole.name, ONE_ARM, inputs)
    own_seconds, memory = min(seconds_and_peak(work.tokenize_joined) for _ in range(TRIES))
    return [whole, Measured("tokenize_joined", own_seconds, whole.baseline, memory)]


def sweep(inputs: Inputs) -> list[Measured]:
    bins = ("deciles", "ventiles", "trentiles", "centiles")
    return [compare("tokenize_sweep", [f"{name}_{form}" for name in bins for form in ("unfused", "fused")], inputs)]


def _tokenizing(name: str, arms: Sequence[str], inputs: Inputs) -> Tokenizing:
    return stages.tokenizing(inputs.tiled_plan(), inputs.tiled_meds(), arms, inputs.scratch / name)


def compare(name: str, arms: Sequence[str], inputs: Inputs, tries: int = 1) -> Measured:
    """Each side's best of these tries."""
    work, theirs = _tokenizing(name, arms, inputs), inputs.scratch / f"{name}-cocoa"
    own, baselines = [], []
    for _ in range(tries):
        own.append(seconds_and_peak(work.run))
        if not theirs.exists():
            collate(work.results, theirs)
        baselines.append(sum(seconds_of_cocoa(work, arm, theirs) for arm in arms))
    own_seconds, memory = min(own)
    return Measured(name, own_seconds, min(baselines), memory)


def seconds_of_cocoa(work: Tokenizing, arm: str, theirs: Path) -> float:
    cocoa, tokenizer = peers.installed("cocoa") / "bin" / "cocoa", Tokenizer.load(work.tokenizer_file(arm))
    settings = {
        "n_bins": tokenizer.spec.bins,
        "fused": tokenizer.spec.fused,
        "ordering": ["BOS", "TIME", "LAB", "VITAL", "EOS"],
        "insert_spacers": True,
        "spacers": {gap: edge // MINUTE for gap, edge in PAPER_GAPS.items()},
    }
    (theirs / "settings.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    taken = seconds(partial(peers.call, [cocoa, "tokenize", "-c", theirs / "settings.yaml", "-p", theirs]))
    apart = share_apart(our_counts(tokenizer, Timelines.open(work.timeline_files(arm))), theirs)
    require_agreement(f"{arm}, share of tokens that differ", apart, MOST_TOKENS_APART)
    return taken


def collate(ours: Path, theirs: Path) -> None:
    """cocoa wants events that are already joined to their admissions. We are timed for that, and it is not."""
    theirs.mkdir()
    admissions = read_frame(ours / "admissions.parquet", "admissions").with_columns(
        subject_id=pl.col("admission_id").cast(pl.String)
    )
    splits = admissions.select("subject_id", "split", start_time="admitted", end_time="discharged")
    splits.write_parquet(theirs / "subject_splits.parquet")
    codes = read_frame(ours / "codes.parquet", "codes")["code"]
    events = pl.concat(read_frame(path, "events") for path in sorted((ours / "events").iterdir()))
    events.join(admissions, on="admission_id", maintain_order="left").select(
        "subject_id",
        time=pl.col("admitted") + pl.duration(microseconds="offset"),
        code=pl.lit(codes).gather("code"),
        numeric_value="value",
        text_value=pl.lit(None, pl.String),
    ).write_parquet(theirs / "meds.parquet")


def our_counts(tokenizer: Tokenizer, timelines: Timelines) -> pl.DataFrame:
    """How often each admission has each token, in cocoa's spelling."""
    words = [re.sub(r"\[(Q\d+)]$", r"_\1", name).removeprefix("_") for name in tokenizer.vocabulary.names]
    tokens = np.concatenate([timelines[row].tokens for row in range(len(timelines))])
    return _counted(pl.DataFrame({"id": timelines.ids.repeat(timelines.lengths), "token": tokens}), words)


def share_apart(ours: pl.DataFrame, theirs: Path) -> float:
    lookup = yaml.load((theirs / "tokenizer.yaml").read_bytes(), yaml.CSafeLoader)["lookup"]
    timelines = pl.read_parquet(theirs / "tokens_times.parquet", columns=["subject_id", "tokens"])
    tokens = timelines.select(id=pl.col("subject_id").cast(pl.Int64), token="tokens").explode("token")
    counts = _counted(tokens, sorted(lookup, key=lookup.get)).with_columns(-pl.col("count"))
    differences = pl.concat([ours, counts]).group_by("id", "word").sum()["count"]
    return float(differences.abs().sum()) / 2 / float(ours["count"].sum())


def _counted(tokens: pl.DataFrame, words: list[str]) -> pl.DataFrame:
    """Of codes and bins. The two mark starts, ends and gaps in their own ways."""
    counts = tokens.group_by("id", "token").agg(count=pl.len().cast(pl.Int64))
    named = counts.select("id", "count", word=pl.lit(pl.Series(words)).gather("token"))
    return named.filter(~pl.col("word").str.contains(r"^(\[|TIME//|(BOS|EOS|UNK)$)"))
