"""Small hand-written hospitals, and the stages of the workflow run in one process."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cache, cached_property
from pathlib import Path

import polars as pl
import yaml
from snakemake.utils import update_config

from repbench.checks.concept_table import concept_table
from repbench.cohort.admissions import Cohort, build_cohort, check_training_split, in_cohort
from repbench.cohort.concepts import survey_concepts
from repbench.cohort.events import EVENT_SCHEMA, EventJoiner, code_table, count_table
from repbench.cohort.histories import HistoryBuilder
from repbench.cohort.label_files import usable_labels
from repbench.cohort.labels import Labeller, LabelSettings
from repbench.cohort.sample_events import SampleEvents
from repbench.cohort.samples import Sampling, build_samples
from repbench.config.arms import Tokenization
from repbench.config.settings import Settings
from repbench.config.site import Site, read_site
from repbench.io.timelines import Timelines
from repbench.pipeline.planning.events import Plan
from repbench.sources import layout
from repbench.sources.exclusions import RowCounts
from repbench.sources.registry import add_source
from repbench.sources.writer import writing_meds
from repbench.tokens.apply import Window, tokenize, tokenize_samples
from repbench.tokens.counts import count_training
from repbench.tokens.fit import fit_tokenizer

ROOT = Path(__file__).parents[2]
CONFIG = ROOT / "config"
DAY_ONE = datetime(2150, 1, 1)
SECOND = 1 / 3600

ROW_SCHEMA = {
    "subject_id": pl.Int64,
    "time": pl.Datetime("us"),
    "code": pl.String,
    "numeric_value": pl.Float32,
    "hadm_id": pl.Int64,
    "onset_time": pl.Datetime("us"),
    "ref_range_lower": pl.Float32,
    "ref_range_upper": pl.Float32,
}


@cache
def _parsed(name):
    return yaml.safe_load((CONFIG / name).read_text(encoding="utf-8"))


def shipped(name):
    """A copy of a file under config/. Parsing it anew would take most of a small test's time."""
    return deepcopy(_parsed(name))


def config(*files, **overrides):
    merged = shipped("config.yaml")
    for extra in [*map(shipped, files), overrides]:
        update_config(merged, extra)
    return merged


def plan(*files, **overrides):
    return Plan.from_config(config(*files, **overrides), CONFIG, [Path.cwd()])


@cache
def site(name="mimic_iv"):
    return read_site(CONFIG / "sites" / f"{name}.yaml")


def at(hours):
    return None if hours is None else DAY_ONE + timedelta(hours=hours)


def event(hours, code, value=None, began=None, normal=(None, None)):
    return {
        "time": at(hours),
        "code": code,
        "numeric_value": value,
        "onset_time": at(began),
        "ref_range_lower": normal[0],
        "ref_range_upper": normal[1],
    }


def stay(number, *events, start=0, end=100, to="HOME", patient=None):
    """Admission `number` of the patient with that number, unless another is named."""
    rows = [event(start, "HOSPITAL_ADMISSION//URGENT//CLINIC"), *events]
    if end is not None:
        rows.append(event(end, f"HOSPITAL_DISCHARGE//{to}"))
    return [{"subject_id": patient or number, "hadm_id": number, **row} for row in rows]


def personal(patient, hours, code):
    return [{"subject_id": patient, **event(hours, code)}]


def rows_of(*parts):
    return pl.DataFrame([row for part in parts for row in part], schema=ROW_SCHEMA)


def write_meds(folder, rows, splits=None, shards=1):
    """Everyone is in the train split unless `splits` says otherwise."""
    with writing_meds(folder, "handmade", shards, split_seed=0) as writer:
        writer.add("test", rows)
        writer.given_splits = dict.fromkeys(rows["subject_id"], "train") | (splits or {})
    return folder


def read_meds(folder):
    return pl.concat(pl.read_parquet(path.read_bytes()) for path in (folder / "data").iterdir()).sort(pl.all())


@dataclass
class Prepared:
    site: Site
    cohort: Cohort
    codes: pl.DataFrame
    shards: list
    event_counts: pl.DataFrame
    folder: Path
    sampling: Sampling
    given: dict = field(default_factory=dict)  # By outcome, what `usable_labels` gave.
    coding_delay_days: float = 30

    @property
    def events_by_reason(self):
        return dict(self.event_counts.select("reason", "events").rows())

    @cached_property
    def samples(self):
        cohort, times = self.cohort, [rows for rows, _ in self.given.values()]
        return build_samples(cohort.stays, cohort.patients, cohort.descriptions, self.sampling, times)

    def sampled(self, **changes):
        """The same pretraining cohort, with other prediction times."""
        return replace(self, sampling=replace(self.sampling, **changes))

    def with_label_file(self, *rows, name="mine"):
        """Each row is a patient, an hour since `DAY_ONE` and a value."""
        schema = {"subject_id": pl.Int64, "time": pl.Datetime("us"), "value": pl.Float64}
        labels = pl.DataFrame([(patient, at(hour), value) for patient, hour, value in rows], schema, orient="row")
        return replace(self, given={name: usable_labels(labels, self.cohort.stays, self.cohort.patients, "mine.csv")})

    @cached_property
    def history_builder(self):
        cohort = self.cohort
        tables = cohort.stays, cohort.patients, self.codes
        return HistoryBuilder(self.folder, *tables, cohort.descriptions, self.coding_delay_days)

    @cached_property
    def histories(self):
        return [self.history_builder.read(shard) for shard in range(len(self.shards))]

    def pretraining(self, history):
        """The shards of events, and the admissions or the patients that they are of."""
        return (self.histories, self.cohort.patients) if history == "patient" else (self.shards, self.cohort.admissions)

    def sample_events(self, spec=None):
        spec = spec or Tokenization()
        return SampleEvents(in_cohort(self.samples, spec.cohort), self.pretraining(spec.history)[0], self.codes)

    def labeller(self, *files, **overrides):
        settings = Settings.parse(config(*files, **overrides), "config")
        labelling = LabelSettings(**settings.labelling, data_end=self.sampling.data_end)
        tables = self.samples, self.cohort.stays, self.shards, self.codes
        return Labeller(*tables, settings.outcomes, self.site.concepts, labelling)

    def labelled(self, *files, **overrides):
        return self.labeller(*files, **overrides).tables(self.given)

    def labels(self, outcome, *files, **overrides):
        labels = self.labelled(*files, **overrides).labels
        return dict(labels.filter(outcome=outcome).select("admission_id", "value").rows())

    def concept_table(self, floor=11):
        return concept_table(
            survey_concepts(self.shards, self.cohort.admissions, self.codes, self.site.concepts), floor, {}
        )

    def counts(self, cohort="all", min_patients=1, history="admission"):
        return count_training(*self.pretraining(history), self.codes, cohort, min_patients)

    def fit(self, spec=None, items=None, min_patients=1, tied_minimum="own_bin", **axes):
        """A hand-written hospital is too small for any code to have the default number of patients."""
        spec = spec or Tokenization(**axes)
        counts = self.counts(spec.cohort, min_patients, spec.history)
        return fit_tokenizer(
            counts,
            spec,
            items or {},
            0,
            min_patients,
            [c for c in self.site.concepts.values() if c.reference_range],
            tied_minimum,
        )

    def tokenized(self, tokenizer):
        shards, members = self.pretraining(tokenizer.spec.history)
        return [tokenize(tokenizer, events, members, self.codes) for events in shards]

    def timelines(self, tokenizer):
        """The whole timelines, which a model trains on."""
        return Timelines([table for table, _ in self.tokenized(tokenizer)], tokenizer.vocabulary.layout)

    def early(self, tokenizer, context=4096, keep_first_tokens=False):
        """The samples' timelines."""
        tables = tokenize_samples(tokenizer, self.sample_events(tokenizer.spec), Window(context, keep_first_tokens))
        return Timelines(list(tables), tokenizer.vocabulary.layout)


def ingest(folder, **overrides):
    """Read the data that the config names, as the workflow does, and take it as far as its events."""
    planned = plan(**overrides)
    reading = planned.reading_of(planned)
    with writing_meds(folder, planned.data_name, shards=2, split_seed=0, threads=2, reading=reading) as writer:
        add_source(writer, planned.source)
    return prepare(folder, planned.site)


def write_site(path, base="mimic_iv", **changes):
    content = shipped(f"sites/{base}.yaml")
    update_config(content, changes)
    path.write_text(yaml.safe_dump(content), encoding="utf-8")
    return path


def prepare(folder, chosen=None, hours=24, keep_settled=False):
    """`hours` are both those that pretraining needs and those of observation."""
    chosen = chosen or site()
    cohort = build_cohort(folder, chosen.coding, hours, keep_settled)
    if chosen.coding.admission:
        check_training_split(cohort, layout.read_description(folder)["data"])
    codes, counts = code_table(cohort.descriptions), RowCounts()
    joiner = EventJoiner(folder, cohort.stays, codes, chosen.coding.duplicates == "drop")
    shards = [
        pl.concat([EVENT_SCHEMA.to_frame(), *joiner.blocks(shard, counts)])
        for shard in range(layout.read_description(folder)["shards"])
    ]
    return Prepared(chosen, cohort, codes, shards, count_table(counts), folder, Sampling([hours], False, keep_settled))


def hospital(tmp_path, *parts, splits=None, hours=24, **site_changes):
    changed = read_site(write_site(tmp_path / "site.yaml", **site_changes)) if site_changes else site()
    return prepare(write_meds(tmp_path / "meds", rows_of(*parts), splits), changed, hours)


def spelled(tokenizer, timeline):
    return [tokenizer.vocabulary.names[token] for token in timeline.tokens]
