"""Open an exported arm, and embed or score new data with it just as the workflow would."""

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl
import torch

from repbench.cohort.concepts import LABELLED_COLUMNS
from repbench.cohort.events import StoredShards
from repbench.cohort.labels import Labeller, LabelSettings
from repbench.cohort.sample_events import SampleEvents
from repbench.cohort.samples import IDENTITY, Sampling
from repbench.config.base import FrozenModel
from repbench.config.outcomes import Outcome
from repbench.config.readouts import ZeroShot
from repbench.config.settings import DateOrTime
from repbench.config.site import Site
from repbench.config.yaml_files import workflow_folder
from repbench.errors import RepbenchError
from repbench.evaluation.probes import apply_probes
from repbench.export.generating import as_events, sample_tokens, timed_events
from repbench.export.new_data import NewData, ingest, known_results
from repbench.io import storage
from repbench.io.files import StrPath
from repbench.io.frames import read_frame
from repbench.io.timelines import UNKNOWN, Timelines, write_timelines
from repbench.model.checkpoint import load_checkpoint
from repbench.model.extract import hidden_states
from repbench.model.generation import why_cannot_generate
from repbench.pipeline.fingerprints import user_code_fingerprint
from repbench.pipeline.planning.datasets import Dataset, check_site_columns, meds_files
from repbench.sources import layout
from repbench.sources.reading import SourceReading
from repbench.sources.registry import locate
from repbench.tokens.apply import Window, tokenize_samples
from repbench.tokens.gaps import even_gaps
from repbench.tokens.reconcile import CodeMatcher
from repbench.tokens.tokenizer import Tokenizer

USAGE, TOKENIZER, PROBES, GAPS = "usage.json", "tokenizer.json", "probes.parquet", "gaps.json"
RESULTS, DATE_ROLES = "codes_with_results", "midnight_is_date_by_role"
MAX_UNKNOWN_SHARE = 0.1


def _read_usage(path: Path) -> dict[str, Any]:
    """Read usage.json, with the settings that its earlier formats lacked."""
    usage = storage.read_json(path, "export")
    if usage["format_version"] == 1:
        # Such an arm was trained on the published cohort, without bounds, and on midnights as they were stamped.
        missing_storetime = usage["missing_storetime"] or "fall_back"
        reading = {"missing_storetime": missing_storetime, "bounded_results": "no_value", "midnight": "as_stamped"}
        usage |= {"reading": reading, "settled_outcomes": "label"}
    if usage["format_version"] < 3:
        # Its probes were all fitted at one hour, and it does not say how their outcomes were defined.
        hours, labelling = usage["window"].pop("observation_hours"), {"settled_outcomes": usage["settled_outcomes"]}
        usage |= {"observation_hours": [hours], "coding_delay_days": 0, "labelling": labelling, "outcomes": None}
    if usage["format_version"] < 4:
        usage["reading"]["text_results"] = "drop"
    return usage


class AsOf(FrozenModel):
    """Checks the time of an extract as the config's `data_end` is checked."""

    as_of: DateOrTime | None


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
        # The outcomes that a rule defines. The others came from label files.
        rules = self.usage["outcomes"] or {}
        self.outcomes = {name: Outcome.parse(rules[name], name) for name in self.probes["outcome"] if name in rules}

    def embed(
        self,
        data: StrPath,
        site: StrPath | None = None,
        *,
        times: StrPath | None = None,
        as_of: str | datetime | None = None,
        encoding: str | None = None,
        time_zone: str | None = None,
    ) -> pl.DataFrame:
        """`subject_id`, `admission_id`, `prediction_time` and `state`, for each sample of the arm's cohort.

        `data` is a folder of any kind that the workflow reads. If it is coded otherwise than the training data, give
        its `site`: a shipped name, a file, or "auto". A copy stands in the temporary folder until this returns.
        Samples are at the hours of training, or at the `times` in a file of `subject_id` and `prediction_time`.
        An admission without a discharge counts as open until `as_of`, by default its patient's last event.
        `encoding` is as in training unless given, and so is `time_zone` at the training data's own site.
        """
        with self._new_samples(data, site, times, as_of, encoding, time_zone) as (new, samples, other):
            return self._states(new, samples, other).drop("sample_id")

    def predict(
        self,
        data: StrPath,
        site: StrPath | None = None,
        *,
        times: StrPath | None = None,
        as_of: str | datetime | None = None,
        encoding: str | None = None,
        time_zone: str | None = None,
    ) -> pl.DataFrame:
        """As `embed`, with an `outcome` and its `prediction` in place of the state.

        The prediction is null where the sample is not at risk, or is not at a time that the probe was fitted for.
        """
        with self._new_samples(data, site, times, as_of, encoding, time_zone) as (new, samples, other):
            predictions = apply_probes(self.probes, self._states(new, samples, other))
            is_kept = self._is_at_risk(new, samples, has_times=times is not None)
            return predictions.with_columns(pl.when(is_kept).then("prediction")).drop("sample_id")

    def generate(
        self,
        data: StrPath,
        site: StrPath | None = None,
        *,
        futures: int = 1,
        max_tokens: int = 4096,
        seed: int = 0,
        times: StrPath | None = None,
        as_of: str | datetime | None = None,
        encoding: str | None = None,
        time_zone: str | None = None,
    ) -> pl.DataFrame:
        """Sampled futures of the samples that `embed` would give, as MEDS events in order.

        Beside `subject_id`, `time`, `code` and `numeric_value`, each has its `admission_id`, `prediction_time` and the
        number of its `future`. A future ends with its discharge, or after `max_tokens`. Without time tokens, `time` is
        null. The codes are the arm's own, also for data of another `site`.
        """
        ZeroShot.parse({"futures": futures, "max_tokens": max_tokens}, "The call")
        if why_not := why_cannot_generate(self.model.architecture):
            raise RepbenchError(f"The arm in {self.folder} can't generate: {why_not}. Export one that can.")
        with self._new_samples(data, site, times, as_of, encoding, time_zone) as (new, samples, other):
            timelines, model = self._timelines(new, samples, other), self.model.to(self.device)
            tokens = sample_tokens(model, self.tokenizer, self._gaps(), timelines, futures, max_tokens, seed)
            pasts = pl.DataFrame(timelines.keys).select("sample_id").join(samples, "sample_id", maintain_order="left")
            events = timed_events(as_events(tokens, self.tokenizer), pasts, timelines)
            events = events.with_columns(map(new.clock.as_given, events.select("time", "prediction_time")))
            return events.select("subject_id", "time", "code", "numeric_value", *IDENTITY[1:], "future")

    def _gaps(self) -> list[list[float]]:
        """The lengths of the time tokens' gaps, which earlier formats of an export lack."""
        path = self.folder / GAPS
        return storage.read_json(path, "gaps")["minutes"] if path.exists() else even_gaps(self.tokenizer.spec)

    @contextmanager
    def _new_samples(
        self,
        data: StrPath,
        site: StrPath | None,
        times: StrPath | None,
        as_of: str | datetime | None,
        encoding: str | None,
        time_zone: str | None,
    ) -> Iterator[tuple[NewData, pl.DataFrame, Dataset | None]]:
        """The data in a temporary folder, its samples, and its description if it is from another site."""
        settings = {"encoding": encoding or self.reading.encoding, "time_zone": time_zone}
        reading = SourceReading.parse(self.reading.as_dict() | settings, "The call")
        data_end = AsOf.parse({"as_of": as_of}, "The call").as_of
        dataset = self._open_dataset(Path(data), site, reading.encoding)
        time_zone = time_zone or dataset.site.time_zone or (None if site else self.reading.time_zone)
        reading = reading.at(dataset.site).model_copy(update={"time_zone": time_zone})
        with tempfile.TemporaryDirectory() as scratch:
            learnt = {} if site else self.usage  # Which midnights were dates in training says nothing of another site.
            is_date, is_date_by_role = learnt.get(layout.IS_DATE, {}), learnt.get(DATE_ROLES, {})
            results = known_results(self.usage.get(RESULTS, []), is_other_site=bool(site))
            meds = ingest(dataset, reading, results, Path(scratch, "meds"), is_date, is_date_by_role)
            new = NewData(meds, dataset.site, Path(scratch))
            sampling = Sampling.of(
                new.meds,
                data_end,
                observation_hours=self.usage["observation_hours"],
                at_discharge=any(outcome.is_at_discharge for outcome in self.outcomes.values()),
                keep_settled=self.usage["labelling"]["settled_outcomes"] == "label",
            )
            cohort = self.tokenizer.spec.cohort
            if times is None:
                samples = new.samples_at_hours(sampling, cohort)
            else:
                samples = new.samples_at_times(Path(times), reading.encoding, sampling, cohort)
            yield new, samples, dataset if site else None

    def _open_dataset(self, folder: Path, site: StrPath | None, encoding: str) -> Dataset:
        source = locate(folder, encoding)
        files = meds_files(source)
        if site:
            return Dataset.from_source(source, files, str(site), workflow_folder() / "config", [Path.cwd()], encoding)
        if files:
            check_site_columns(self.site, self.folder / USAGE, files, is_shipped=True)
        return Dataset(source, self.site, "exported", {})

    def _timelines(self, new: NewData, samples: pl.DataFrame, other: Dataset | None) -> Timelines:
        tokenizer, path, renamed = self.tokenizer, new.scratch / "samples.arrow", None
        events = SampleEvents(samples, new.shards(tokenizer.spec.history, self.usage["coding_delay_days"]), new.codes)
        if other:
            matcher = CodeMatcher(tokenizer, self.site.concepts, other.site.concepts, other.item_lists)
            tokenizer, matches = matcher.tokenizer, matcher.matches(new.codes)
            events, renamed = replace(events, shards=map(matches.converted, events.shards)), matches.codes
        write_timelines(tokenize_samples(tokenizer, events, self.window, renamed), self.model.layout, path, "new")
        timelines = Timelines.open([path])
        self._warn_of_unknown_codes(timelines)
        return timelines

    def _states(self, new: NewData, samples: pl.DataFrame, other: Dataset | None) -> pl.DataFrame:
        """The samples' states, with their times as the data gives them."""
        timelines = self._timelines(new, samples, other)
        states = pl.DataFrame(hidden_states(self.model, timelines, self.device, self.usage["pooling"]))
        return states.select(*IDENTITY, "sample_id", "state").with_columns(
            new.clock.as_given(states["prediction_time"])
        )

    def _warn_of_unknown_codes(self, timelines: Timelines) -> None:
        is_unknown = self.tokenizer.is_rare_token.copy()
        is_unknown[UNKNOWN] = True
        share = sum(is_unknown[timelines[row].tokens].sum() for row in range(len(timelines))) / timelines.lengths.sum()
        if share > MAX_UNKNOWN_SHARE:
            warnings.warn(
                f"{share:.0%} of the tokens are codes that the model has never seen, or too seldom for a token, so its "
                "output means little. If this is another site's data, give its site and use an arm with a code map.",
                stacklevel=5,
            )

    def _is_at_risk(self, new: NewData, samples: pl.DataFrame, has_times: bool) -> pl.Expr:
        """Whether a row's sample is like those that its outcome's probe was fitted on."""
        outcome, sample = pl.col("outcome"), pl.col("sample_id")
        if self.usage["outcomes"] is None:
            warnings.warn(
                "This export does not hold its outcomes' rules, so samples that are no longer at risk get a prediction "
                "too. Run the workflow and export the arm again to have those left empty.",
                stacklevel=3,
            )
            return sample.is_in(samples.drop_nulls("hours")["sample_id"].implode())
        known = self.site.concepts
        concepts = {
            name: concept
            for name, concept in new.site.concepts.items()
            if not concept.differs_in_unit(known.get(name, concept))
        }
        shards = StoredShards(new.admission_events, LABELLED_COLUMNS)
        settings = LabelSettings(**self.usage["labelling"])
        labeller = Labeller(samples, new.cohort.stays, shards, new.codes, self.outcomes, concepts, settings)
        if unchecked := [name for name, each in self.outcomes.items() if not set(each.concepts) <= set(concepts)]:
            warnings.warn(
                f"The site lacks a concept of {', '.join(unchecked)}, or has it in another unit. So samples that are "
                "no longer at risk get a prediction too.",
                stacklevel=3,
            )
        from_files = [name for name in self.probes["outcome"] if name not in self.outcomes]
        if from_files and not has_times:
            warnings.warn(
                f"Give prediction times for {', '.join(from_files)}, which a label file defined.", stacklevel=3
            )
        at_risk = [
            (outcome == name) & sample.is_in(labeller.at_risk(each).implode()) for name, each in self.outcomes.items()
        ]
        return pl.any_horizontal(*at_risk, outcome.is_in(from_files if has_times else []))
