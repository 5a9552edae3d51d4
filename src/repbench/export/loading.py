"""Open an exported arm, and embed or score new data with it just as the workflow would."""

import tempfile
import warnings
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import polars as pl
import torch

from repbench.cohort.admissions import build_cohort, in_cohort
from repbench.cohort.events import code_table, shard_events
from repbench.config.site import Site
from repbench.config.yaml_files import workflow_folder
from repbench.errors import RepbenchError
from repbench.evaluation.probes import apply_probes
from repbench.io import storage
from repbench.io.files import StrPath
from repbench.io.frames import read_frame
from repbench.io.timelines import UNKNOWN, Timelines
from repbench.model.checkpoint import load_checkpoint
from repbench.model.extract import hidden_states
from repbench.pipeline.fingerprints import user_code_fingerprint
from repbench.pipeline.planning.datasets import Dataset, check_site_columns, meds_files
from repbench.sources import layout
from repbench.sources.clock import Clock
from repbench.sources.reading import SourceReading
from repbench.sources.registry import add_source, locate
from repbench.sources.writer import writing_meds
from repbench.tokens.apply import Window, tokenize
from repbench.tokens.reconcile import CodeMatcher
from repbench.tokens.tokenizer import Tokenizer

USAGE, TOKENIZER, PROBES = "usage.json", "tokenizer.json", "probes.parquet"
MAX_UNKNOWN_SHARE = 0.1


def _read_usage(path: Path) -> dict[str, Any]:
    """Read usage.json, with the settings that its first format lacked."""
    usage = storage.read_json(path, "export")
    if usage["format_version"] > 1:
        return usage
    # Such an arm was trained on the published cohort, without bounds, and on midnights as they were stamped.
    missing_storetime = usage["missing_storetime"] or "fall_back"
    reading = {"missing_storetime": missing_storetime, "bounded_results": "no_value", "midnight": "as_stamped"}
    return usage | {"reading": reading, "settled_outcomes": "label"}


class ExportedArm:
    """A trained model with its tokenizer, its probes and the settings that its data was read with."""

    def __init__(self, folder: StrPath, device: str | torch.device = "cpu") -> None:
        self.folder, self.device = Path(folder), torch.device(device)
        if not (self.folder / USAGE).is_file():
            raise RepbenchError(f"{folder} has no {USAGE}. Give a folder that `repbench export` wrote.")
        self.usage = _read_usage(self.folder / USAGE)
        self.site = Site.parse(self.usage["site"], str(self.folder / USAGE))
        self.reading = SourceReading.parse(self.usage["reading"], str(self.folder / USAGE))
        self.window = Window(**self.usage["window"])
        self.tokenizer, self.model = Tokenizer.load(self.folder / TOKENIZER), load_checkpoint(self.folder)
        architecture = self.model.architecture
        if architecture.encoder_code and architecture.encoder_code != user_code_fingerprint(architecture.encoder):
            raise RepbenchError(
                f"The module of {architecture.encoder} has changed since {folder} was trained, so its output would "
                "differ. Put the earlier version on PYTHONPATH."
            )
        self.probes = read_frame(self.folder / PROBES, "probe_weights")

    def embed(
        self, data: StrPath, site: StrPath | None = None, *, encoding: str | None = None, time_zone: str | None = None
    ) -> pl.DataFrame:
        """`subject_id`, `admission_id`, `prediction_time` and `state`, for each admission of the arm's cohort.

        `data` is a folder of MEDS or raw MIMIC-IV. If it is coded otherwise than the training data, give its `site`:
        a shipped name, a file, or "auto". A copy of the data stands in the temporary folder until this returns.
        `encoding` is as in training unless given, and so is `time_zone` at the training data's own site.
        """
        settings = {"encoding": encoding or self.reading.encoding, "time_zone": time_zone}
        reading = SourceReading.parse(self.reading.as_dict() | settings, "The call")
        dataset = self._open_dataset(Path(data), site, reading.encoding)
        time_zone = time_zone or dataset.site.time_zone or (None if site else self.reading.time_zone)
        reading = reading.at(dataset.site).model_copy(update={"time_zone": time_zone})
        with tempfile.TemporaryDirectory() as scratch:
            is_date = {} if site else self.usage.get(layout.IS_DATE, {})
            folder = self._ingest(dataset, reading, is_date, Path(scratch, "meds"))
            return pl.concat(self._embed_shards(folder, dataset if site else None)).sort("admission_id")

    def predict(
        self, data: StrPath, site: StrPath | None = None, *, encoding: str | None = None, time_zone: str | None = None
    ) -> pl.DataFrame:
        """As `embed`, with an `outcome` and its `prediction` in place of the state."""
        return apply_probes(self.probes, self.embed(data, site, encoding=encoding, time_zone=time_zone))

    def _open_dataset(self, folder: Path, site: StrPath | None, encoding: str) -> Dataset:
        source = locate(folder, encoding)
        files = meds_files(source)
        if site:
            return Dataset.from_source(source, files, str(site), workflow_folder() / "config", [Path.cwd()], encoding)
        if files:
            check_site_columns(self.site, self.folder / USAGE, files, is_shipped=True)
        return Dataset(source, self.site, "exported", {})

    def _ingest(self, dataset: Dataset, reading: SourceReading, is_date: dict[str, bool], target: Path) -> Path:
        """Convert the data to repbench's MEDS layout in `target`, unless it is in that already. Returns its folder."""
        source = dataset.source
        assert source.folder
        if layout.is_repbench_dataset(source.folder):
            return source.folder
        with writing_meds(target, source.name, source.shard_count(), split_seed=0, reading=reading) as writer:
            # A few patients can't show whether a code's midnight is a date.
            writer.is_date = is_date
            add_source(writer, source, with_splits=False)
        return target

    def _embed_shards(self, folder: Path, other: Dataset | None) -> Iterator[pl.DataFrame]:
        """The states of each shard of ingested data. `other` describes the data if it is from another site."""
        coding, hours = (other.site if other else self.site).coding, self.window.observation_hours
        cohort = build_cohort(
            folder, coding, hours, for_training=False, keep_settled=self.usage["settled_outcomes"] == "label"
        )
        admissions = in_cohort(cohort.admissions, self.tokenizer.spec.cohort)
        if admissions.is_empty():
            kind = "ICU admission" if self.tokenizer.spec.cohort == "icu" else "admission"
            raise RepbenchError(f"The data has no {kind} that lasts {hours:g} hours and has ended. Check its site.")
        if left_out := len(cohort.stays) - len(admissions):
            warnings.warn(
                f"{left_out:,} of {len(cohort.stays):,} admissions are not in the arm's cohort.", stacklevel=3
            )
        identity = admissions.select(
            "subject_id", "admission_id", prediction_time=pl.col("admitted") + timedelta(hours=hours)
        )
        clock = Clock.from_description(layout.read_description(folder))
        identity = identity.with_columns(clock.as_given(identity["prediction_time"]))
        codes = code_table(layout.read_codes(folder), cohort, coding)
        reconciler = other and CodeMatcher(self.tokenizer, self.site.concepts, other.site.concepts, other.item_lists)
        matches = reconciler and reconciler.matches(codes)
        unknown = total = 0
        is_unknown = self.tokenizer.is_rare_token.copy()
        is_unknown[UNKNOWN] = True
        for shard in range(layout.read_description(folder)["shards"]):
            events, _ = shard_events(folder, shard, cohort.stays, cohort.admissions, codes, coding.duplicates == "drop")
            if reconciler and matches:
                table, _ = tokenize(
                    reconciler.tokenizer, matches.converted(events), admissions, matches.codes, self.window
                )
            else:
                table, _ = tokenize(self.tokenizer, events, admissions, codes, self.window)
            timelines = Timelines([table], self.model.layout)
            unknown += sum(int(is_unknown[timelines.early(row).tokens].sum()) for row in range(len(timelines)))
            total += int(timelines.early_lengths.sum())
            if len(timelines):
                states = pl.DataFrame(hidden_states(self.model, timelines, self.device, self.usage["pooling"]))
                yield identity.join(states, on="admission_id", maintain_order="right")
        if unknown > MAX_UNKNOWN_SHARE * total:
            warnings.warn(
                f"{unknown / total:.0%} of the tokens are codes that the model has never seen, or too seldom for a "
                "token, so its output means little. If this is another site's data, give its site and use an arm with "
                "a code map.",
                stacklevel=3,
            )
