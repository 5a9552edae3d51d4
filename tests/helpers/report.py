"""The report's plan, hand-made tables, and printed tables, without a run."""

from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

from helpers.hospitals import CONFIG, DAY_ONE, plan
from repbench.config.settings import Statistics
from repbench.evaluation.resampling import Resampler
from repbench.evaluation.tables import build_table
from repbench.io.schemas import COMPARISONS, METRICS
from repbench.pipeline.planning.notes import NotesPlan
from repbench.pipeline.planning.report import ReportPlan
from repbench.report.preflight_tables import SKIPPED
from repbench.report.registry import TOPICS

TOPIC_OF_TABLE = {
    name: topic
    for topic in TOPICS.values()
    for name, table in topic.tables.items()
    if table.columns and not topic.for_notes
}
SCHEMAS = {name: topic.tables[name].columns for name, topic in TOPIC_OF_TABLE.items()}
SCHEMAS |= {"metrics": METRICS, "comparisons": COMPARISONS, "skipped": SKIPPED}


def write_picture(path, colour="white"):
    Image.new("RGB", (4, 4), colour).save(path)
    return path


def report_plan(*files, **overrides):
    events = plan(*files, **overrides)
    return ReportPlan(events, NotesPlan.from_events(events, [Path.cwd()]), None, CONFIG)


def table_of(name, rows):
    return build_table(SCHEMAS[name], rows)


def printed(name, tables, view):
    return TOPIC_OF_TABLE[name].print_table(name, tables, view)


def plan_of_one_experiment(arms, **overrides):
    """The experiment is called mine, and its first arm is the reference."""
    definitions = {"mine": {"arms": arms, "reference": arms[0], "outcomes": ["mortality", "crrt", "imv", "los_hours"]}}
    return report_plan(experiments=["mine"], experiment_definitions=definitions, **overrides)


def samples_of(patients, **columns):
    """A sample for each entry of `patients`, in an admission of its own. The ids of both count from 0."""
    ids = np.arange(len(patients))
    return pl.DataFrame(
        {"subject_id": patients, "admission_id": ids, "prediction_time": DAY_ONE, "sample_id": ids, **columns}
    )


def predicted(**outcomes):
    """Each outcome's labels and predictions, for one admission per patient."""
    return pl.concat(
        pl.DataFrame({"outcome": name, "label": np.float64(labels), "prediction": np.float64(scores)})
        .with_row_index("subject_id")
        .with_columns(admission_id="subject_id")
        for name, (labels, scores) in outcomes.items()
    )


def resampler(count, resamples=200):
    return Resampler(np.arange(count), Statistics(resamples=resamples, seed=1, confidence=0.95))
