"""A small MEDS dataset as a user would bring it, and ways to save and read it."""

import polars as pl

from helpers.hospitals import ROOT, config, event, ingest, personal, read_meds, rows_of, stay
from repbench.pipeline.planning.run import RunPlan
from repbench.sources.reading import SourceReading
from repbench.sources.registry import add_source, locate
from repbench.sources.writer import writing_meds

SPLITS = {1: "train", 2: "tuning", 3: "held_out"}
ROWS = rows_of(
    *(
        [
            *personal(n, None, "GENDER//F"),
            *stay(n, event(1.5, "LAB//50971//µEq/L", 4.1 + n, normal=(3.5, 5)), event(30, 'MEDICATION//"A", B;\nC')),
        ]
        for n in SPLITS
    )
)
CLEAN = ROWS.sort(pl.all())
NOT_DECODED = r"is not text in the encoding utf-8\. .*set encoding .*UTF-16"


def run_of(tmp_path, monkeypatch, **overrides):
    monkeypatch.chdir(tmp_path)
    return RunPlan.from_config(config(**overrides), ROOT, [tmp_path])


def saved(folder, shards, splits=SPLITS):
    """A shard is a frame or the file's bytes."""
    for name, content in shards.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content) if isinstance(content, bytes) else content.write_parquet(folder / name)
    if splits:
        (folder / "metadata").mkdir(exist_ok=True)
        table = pl.DataFrame({"subject_id": list(splits), "split": list(splits.values())})
        table.write_parquet(folder / "metadata" / "subject_splits.parquet")
    return str(folder)


def read(tmp_path, shards, splits=SPLITS, **config):
    ingest(tmp_path / "meds", data=saved(tmp_path / "Hôpital St Jean", shards, splits), **config)
    return read_meds(tmp_path / "meds")


def as_csv(rows):
    return rows.write_csv(datetime_format="%Y-%m-%d %H:%M:%S")


def read_csv_shard(tmp_path, content, **settings):
    """Read the bytes as a dataset's only shard, and return the folder that repbench wrote."""
    saved(tmp_path / "given", {"data/0.csv": content}, splits=None)
    reading = SourceReading(**settings)
    with writing_meds(tmp_path / "meds", "given", shards=3, split_seed=0, threads=2, reading=reading) as writer:
        add_source(writer, locate(tmp_path / "given"))
    return tmp_path / "meds"
