"""`embeddings` and `boundary_probe`: the geometry of the bins' embeddings, and whether they tell normal from abnormal.

The paper's Figures 8 and 9a.
"""

import math
import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from repbench.config.arms import Arm
from repbench.config.concepts import Concept
from repbench.config.patterns import matching
from repbench.evaluation.tables import build_table, columns
from repbench.io.files import StrPath
from repbench.report.canvas import (
    Figure,
    banded_rows,
    dodge,
    draw_interval,
    empty_figure,
    new_figure,
    panels,
    say_why_empty,
)
from repbench.report.masking import Array
from repbench.report.printing import Cells, PrintedTable
from repbench.report.scope import Scope, find_variant
from repbench.report.style import BLACK, level_style
from repbench.report.topic import REPRESENTATIONS, Job, Plot, Table, Tables, Topic
from repbench.report.view import View
from repbench.report.wording import DASH, integer, number, percent
from repbench.tokens.bins import quantiles, reachable_bins
from repbench.tokens.counts import TrainingCounts
from repbench.tokens.tokenizer import Tokenizer

GEOMETRY_COLUMNS = (
    columns(pl.String, "arm concept code description")
    | columns(pl.Int64, "nominal_bins bin")
    | columns(pl.Float64, "pc1 pc2 variance_explained")
    | columns(pl.String, "note")
)
BOUNDARY_COLUMNS = (
    columns(pl.String, "arm concept code description")
    | columns(pl.Int64, "bins abnormal_bins")
    | columns(pl.Float64, "low high accuracy majority")
    | columns(pl.String, "note")
)
CODES_PER_CONCEPT = 2
MIN_BINS_FOR_PCA = 3
NO_CODE = "no concept in report.concepts has a code with values of enough training patients"


def finest_arm(arms: Mapping[str, Arm], fused: bool) -> list[str]:
    """The arm with the most discrete population bins and native codes, if there is one."""
    candidates = [
        name
        for name, arm in arms.items()
        if (arm.encoder, arm.fused, arm.anchoring, arm.code_map) == ("discrete", fused, None, "native")
    ]
    return sorted(candidates, key=lambda name: (-arms[name].bins, arms[name].time != "tokens"))[:1]


def arms_of_each_granularity(arms: Mapping[str, Arm]) -> list[str]:
    """The finest unfused arm, and those that differ from it only in the number of bins."""
    counts = sorted({arm.bins for arm in arms.values()})
    return [
        name for finest in finest_arm(arms, False) for bins in counts if (name := find_variant(arms, finest, bins=bins))
    ]


def concepts_to_show(scope: Scope) -> dict[str, Concept]:
    return {name: scope.site_concepts[name] for name in scope.settings.report.concepts if name in scope.site_concepts}


def missing_concepts(scope: Scope) -> Iterator[tuple[str, str]]:
    if missing := [name for name in scope.settings.report.concepts if name not in scope.site_concepts]:
        yield f"The embedding analyses of {', '.join(missing)}", "the site has no such concept"


@dataclass(frozen=True)
class TrainedArm:
    """An arm's tokenizer, the training counts that it was fitted on, and its model's input embeddings."""

    tokenizer: Tokenizer
    counts: TrainingCounts
    embeddings: Array

    @classmethod
    def load(cls, tokenizer: StrPath, counts: StrPath, checkpoint: StrPath) -> Self:
        from safetensors import safe_open

        # Through NumPy, since torch takes seconds to import.
        with safe_open(Path(checkpoint) / "model.safetensors", "np") as weights:
            embeddings = weights.get_tensor("model.embed_tokens.weight")
        return cls(Tokenizer.load(tokenizer), TrainingCounts.load(Path(counts)), embeddings)

    @property
    def shared_bins(self) -> Array:
        """The embeddings of the bin tokens that all codes of an unfused arm share."""
        layout = self.tokenizer.vocabulary.layout
        return self.embeddings[layout.first_value_token : layout.first_value_token + layout.value_tokens]

    def code_columns(self, concept: str, code: str) -> dict[str, Any]:
        """The columns that say which measurement a row is of."""
        row = self.counts.codes.row(by_predicate=pl.col("code") == code, named=True)
        return {"concept": concept, "code": code, "description": row.get("description")}

    def measurements(self, concepts: Mapping[str, Concept], min_count: int) -> Iterator[tuple[str, str]]:
        """Each concept with its commonest binned codes, among those with values of `min_count` patients."""
        nameable = self.counts.codes.filter(pl.col("patients_with_values") >= min_count)
        totals = self.counts.values.join(nameable, on="code", how="semi").group_by("code").agg(pl.col("count").sum())
        common = totals.sort("count", "code", descending=[True, False])["code"]
        binned = [code for code in common if code in self.tokenizer.breakpoints]
        for name, concept in concepts.items():
            yield from ((name, code) for code in matching(binned, concept.codes)[:CODES_PER_CONCEPT])


def _job(name: str, analyse: Callable[[Mapping[str, TrainedArm], Mapping[str, Concept], int], pl.DataFrame]) -> Job:
    """A job that loads the chosen arms and makes one table of them."""

    def compute_tables(files: dict[str, list[Path]], concepts: dict[str, Concept], min_count: int) -> Tables:
        return {name: analyse({arm: TrainedArm.load(*paths) for arm, paths in files.items()}, concepts, min_count)}

    def inputs(scope: Scope) -> dict[str, Any]:
        kinds = scope.tokenizers, scope.training_counts, scope.checkpoints
        return {"files": {arm: [paths[arm] for paths in kinds] for arm in scope.arms}}

    return Job(
        compute_tables,
        inputs,
        params=lambda scope: {"concepts": concepts_to_show(scope), "min_count": scope.min_count},
        size="analysis",
    )


def geometry_table(arms: Mapping[str, TrainedArm], concepts: Mapping[str, Concept], min_count: int) -> pl.DataFrame:
    """One PCA of an unfused arm's shared bins, and one for each measurement of a fused arm."""
    rows = []
    for arm, trained in arms.items():
        tokenizer = trained.tokenizer
        key = {"arm": arm, "nominal_bins": tokenizer.spec.bins}
        if not tokenizer.spec.fused:
            rows += [key | row for row in _principal_components(trained.shared_bins, np.arange(tokenizer.spec.bins))]
            continue
        measurements = list(trained.measurements(concepts, min_count))
        for concept, code in measurements:
            bins = reachable_bins(np.array(tokenizer.breakpoints[code], np.float32))
            tokens = tokenizer.vocabulary.fused_tokens[tokenizer.codes.index(code), bins]
            points = _principal_components(trained.embeddings[tokens], bins)
            rows += [{**key, **trained.code_columns(concept, code), **point} for point in points]
        if not measurements:
            rows.append(key | {"note": NO_CODE})
    return build_table(GEOMETRY_COLUMNS, rows)


def _principal_components(vectors: Array, bins: Array) -> Iterator[dict[str, Any]]:
    from sklearn.decomposition import PCA

    if len(bins) < MIN_BINS_FOR_PCA:
        yield {"note": f"only {len(bins)} bins are realized"}
        return
    analysis = PCA(2, svd_solver="full")
    points = analysis.fit_transform(vectors.astype(np.float64))
    explained = float(analysis.explained_variance_ratio_.sum())
    for bin_number, (first, second) in zip(bins.tolist(), points.tolist(), strict=True):
        yield {"bin": bin_number, "pc1": first, "pc2": second, "variance_explained": explained}


def boundary_table(arms: Mapping[str, TrainedArm], concepts: Mapping[str, Concept], min_count: int) -> pl.DataFrame:
    """How well a probe tells each code's normal bins from the others. `majority` always guesses the commoner class."""
    rows: list[dict[str, Any]] = []
    for arm, trained in arms.items():
        probes = [
            trained.code_columns(name, code) | _probe(trained, code, concepts[name])
            for name, code in trained.measurements(concepts, min_count)
        ]
        key = {"arm": arm, "bins": trained.tokenizer.spec.bins}
        rows += [key | probe for probe in probes or [{"note": NO_CODE}]]
    return build_table(BOUNDARY_COLUMNS, rows)


def _probe(trained: TrainedArm, code: str, concept: Concept) -> dict[str, Any]:
    limits = _reference_range(trained.counts, code, concept)
    if not limits:
        return {"note": "no reference range in the data or the site"}
    low, high = np.array(limits, np.float32)
    midpoints = bin_midpoints(trained.tokenizer.breakpoints[code], trained.counts.values.filter(code=code))
    abnormal = (midpoints < low) | (midpoints > high)
    row = {"low": float(str(low)), "high": float(str(high)), "abnormal_bins": int(abnormal.sum())}
    if abnormal.all() or not abnormal.any():
        return {**row, "note": f"every bin is {'abnormal' if abnormal.any() else 'normal'}"}
    accuracy = leave_one_out_accuracy(trained.shared_bins, abnormal)
    return row | {"accuracy": accuracy, "majority": float(max(abnormal.mean(), 1 - abnormal.mean()))}


def _reference_range(counts: TrainingCounts, code: str, concept: Concept) -> tuple[float, float] | None:
    """The range that anchored bins would use."""
    ranges = counts.ranges.filter(code=code).sort("count", "low", "high", descending=[True, False, False])
    if len(ranges) and ranges["low"][0] < ranges["high"][0]:
        return ranges["low"][0], ranges["high"][0]
    if concept.reference_range and (conversion := concept.conversion(code)):
        return conversion.undo(concept.reference_range[0]), conversion.undo(concept.reference_range[1])
    return None


def bin_midpoints(breakpoints: list[float], values: pl.DataFrame) -> Array:
    """Each bin's midpoint. An outer bin has none, so it takes the median of its training values, or else its edge."""
    edges = np.array(breakpoints, np.float32)

    def median(inside: pl.Expr, edge: float) -> float:
        rows = values.filter(inside)
        return quantiles(rows["value"].to_numpy(), rows["count"].to_numpy(), 2)[0] if len(rows) else edge

    lowest, highest = median(pl.col("value") < edges[0], edges[0]), median(pl.col("value") >= edges[-1], edges[-1])
    return np.array([lowest, *(edges[:-1].astype(np.float64) + edges[1:]) / 2, highest], np.float32)


def leave_one_out_accuracy(vectors: Array, labels: Array) -> float:
    """The accuracy of a logistic probe, on labels that hold both classes."""
    from sklearn.decomposition import PCA
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    # The penalty is blind to rotation, so this changes no prediction and leaves no more columns than there are bins.
    features = PCA(svd_solver="full").fit_transform(StandardScaler().fit_transform(vectors.astype(np.float64)))
    correct = 0
    for row in range(len(labels)):
        rest = np.arange(len(labels)) != row
        # A bin that is alone in its class can't be told from the rest.
        if labels[row] in labels[rest]:
            model = LogisticRegression(max_iter=1000).fit(features[rest], labels[rest])
            correct += model.predict(features[[row]])[0] == labels[row]
    return float(correct / len(labels))


def _code_title(row: Mapping[str, Any]) -> str:
    return row["code"] + (f" ({textwrap.shorten(row['description'], 40)})" if row["description"] else "")


def print_boundary(table: pl.DataFrame, view: View) -> PrintedTable:
    cells: Cells = {
        "Concept": table["concept"].fill_null(DASH),
        "Code": (_code_title(row) if row["code"] else DASH for row in table.to_dicts()),
        "Reference range": (
            DASH if low is None else f"{number(low)} to {number(high)}" for low, high in table["low", "high"].rows()
        ),
        "Bins": table["bins"],
        "Abnormal": map(integer, table["abnormal_bins"]),
        "Accuracy": map(percent, table["accuracy"]),
        "Guessing": map(percent, table["majority"]),
        "Note": table["note"],
    }
    caption = "Leave-one-out accuracy on the shared bins' embeddings, beside that of guessing the commoner class."
    return PrintedTable.from_columns("Normal against abnormal bins", caption, cells)


def draw_geometry(table: pl.DataFrame, view: View) -> Figure:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    groups = table.partition_by("arm", "code", maintain_order=True)
    columns, scale = (3 if len(groups) in (1, 2, 3, 5, 6, 9) else 4), ScalarMappable(Normalize(0, 1), "viridis")
    caption = (
        "The first two principal components of the bins' input embeddings, fitted anew in each panel, with the share "
        f"of variance that they explain. From {' and '.join(view.arms)}. Repeated values make breakpoints coincide, "
        "so a measurement may realize fewer bins than it is given."
    )
    figure, body = new_figure(view, view.title, 0.5 + 2.05 * math.ceil(len(groups) / columns), caption)
    grid = panels(body, len(groups), columns)
    for axes, rows in zip(grid, groups, strict=True):
        first = rows.row(0, named=True)
        unnamed = "Fused bins" if view.arms[first["arm"]].fused else "Shared bins\nall measurements"
        name = f"{first['concept']}\n{textwrap.fill(_code_title(first), 30, max_lines=2)}" if first["code"] else unnamed
        axes.set_title(name, fontsize=7.5)
        if first["note"]:
            say_why_empty(axes, first["note"])
            continue
        colours = scale.to_rgba((rows["bin"] / (first["nominal_bins"] - 1)).to_numpy())
        axes.scatter(rows["pc1"], rows["pc2"], c=colours, s=9, lw=0)
        axes.set(xticks=[], yticks=[])
        axes.set_xlabel(f"{len(rows)} of {first['nominal_bins']} bins; {first['variance_explained']:.0%}", fontsize=7)
    bar = body.colorbar(scale, ax=grid, location="bottom", shrink=0.4, aspect=35, pad=0.02)
    bar.set_ticks([0, 1], labels=["lowest bin", "highest bin"])
    return figure


def draw_boundary(table: pl.DataFrame, view: View) -> Figure:
    scored = table.drop_nulls("accuracy")
    if scored.is_empty():
        return empty_figure(view, view.title, "; ".join(table["note"].unique(maintain_order=True)))
    names = {row["code"]: row for row in scored.iter_rows(named=True)}
    styles = {name: level_style(arm, "bins") for name, arm in view.arms.items()}
    caption = (
        "Leave-one-out accuracy of a logistic probe on the shared bins' embeddings. A bin is normal if its midpoint "
        "is in the reference range. A black tick is the accuracy of always guessing the commoner class. The probe is "
        "told the labels, so it shows that they can be decoded, not that pretraining found them."
    )
    figure, body = new_figure(view, view.title, 0.6 + len(names) * max(0.4, 0.1 * len(styles)), caption, styles)
    axes = body.add_subplot()
    for position, (arm, style) in enumerate(styles.items()):
        rows = scored.filter(arm=arm)
        y = np.array([list(names).index(code) for code in rows["code"]]) + dodge(position, len(styles), 0.84)
        draw_interval(axes, y, rows["accuracy"], rows["majority"], rows["accuracy"], style, lw=0.6, ms=4)
        axes.plot(rows["majority"], y, "|", color=BLACK, ms=5, mew=0.7)
    banded_rows(axes, [f"{row['concept']}\n{textwrap.fill(_code_title(row), 40)}" for row in names.values()])
    axes.xaxis.set_major_formatter("{x:.0%}")
    axes.set(xlabel="Accuracy", xlim=(None, 1.01))
    return figure


GEOMETRY = Topic(
    title="Geometry of the bin embeddings",
    tables={"embeddings": Table(GEOMETRY_COLUMNS)},
    job=_job("embeddings", geometry_table),
    plot=Plot("embeddings", draw_geometry, GEOMETRY_COLUMNS, values="pc1"),
    choose_arms=lambda arms: finest_arm(arms, fused=False) + finest_arm(arms, fused=True),
    no_arms_reason="no arm of this run has discrete population bins and native codes",
    gaps=missing_concepts,
    section=REPRESENTATIONS,
)
BOUNDARY_PROBE = Topic(
    title="Normal and abnormal bins, told apart by their embeddings",
    tables={"boundary_probe": Table(BOUNDARY_COLUMNS, print_boundary)},
    job=_job("boundary_probe", boundary_table),
    plot=Plot("boundary_probe", draw_boundary, BOUNDARY_COLUMNS, values="accuracy"),
    choose_arms=arms_of_each_granularity,
    no_arms_reason="no unfused arm of this run has discrete population bins and native codes",
    section=REPRESENTATIONS,
)
