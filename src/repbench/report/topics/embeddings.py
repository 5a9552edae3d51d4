"""Appendix D on the bins' embeddings: their geometry (Figure 8), and whether they tell normal from abnormal (9a)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from safetensors import safe_open
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from repbench.config.concepts import Concept
from repbench.config.patterns import matching
from repbench.io.files import StrPath
from repbench.report.table_files import table_of
from repbench.tokens.bins import quantiles, reachable_bins
from repbench.tokens.counts import TrainingCounts
from repbench.tokens.tokenizer import Tokenizer

Array = NDArray[Any]
CODES_PER_CONCEPT = 2
FEWEST_POINTS = 3
NO_CODE = "no concept in report.concepts has a code with values of enough training patients"


@dataclass(frozen=True)
class Learned:
    """What one arm fitted and learned."""

    tokenizer: Tokenizer
    counts: TrainingCounts
    embeddings: Array

    @classmethod
    def load(cls, tokenizer: StrPath, counts: StrPath, checkpoint: StrPath) -> Self:
        # Through NumPy, since torch takes seconds to import.
        with safe_open(Path(checkpoint) / "model.safetensors", "np") as weights:
            embeddings = weights.get_tensor("model.embed_tokens.weight")
        return cls(Tokenizer.load(tokenizer), TrainingCounts.load(Path(counts)), embeddings)

    @property
    def shared_bins(self) -> Array:
        layout = self.tokenizer.vocabulary.layout
        return self.embeddings[layout.first_value_token : layout.first_value_token + layout.value_tokens]

    def measurements(self, concepts: Mapping[str, Concept], min_count: int) -> Iterator[tuple[str, str]]:
        """Each concept with its commonest binned codes, among those with values of `min_count` patients."""
        nameable = self.counts.codes.filter(pl.col("patients_with_values") >= min_count)
        totals = self.counts.values.join(nameable, on="code", how="semi").group_by("code").agg(pl.col("count").sum())
        common = totals.sort("count", "code", descending=[True, False])["code"]
        binned = [code for code in common if code in self.tokenizer.breakpoints]
        for name, concept in concepts.items():
            yield from ((name, code) for code in matching(binned, concept.codes)[:CODES_PER_CONCEPT])


def geometry_table(arms: Mapping[str, Learned], concepts: Mapping[str, Concept], min_count: int) -> pl.DataFrame:
    """One PCA of an unfused arm's shared bins, and one for each measurement of a fused arm."""
    rows = []
    for arm, learned in arms.items():
        tokenizer = learned.tokenizer
        key = {"arm": arm, "nominal_bins": tokenizer.spec.bins}
        if not tokenizer.spec.fused:
            rows += [key | row for row in _projected(learned.shared_bins, np.arange(tokenizer.spec.bins))]
            continue
        measurements = list(learned.measurements(concepts, min_count))
        for concept, code in measurements:
            bins = reachable_bins(np.array(tokenizer.breakpoints[code], np.float32))
            tokens = tokenizer.vocabulary.fused_tokens[tokenizer.codes.index(code), bins]
            points = _projected(learned.embeddings[tokens], bins)
            rows += [{**key, "concept": concept, "code": code, **point} for point in points]
        if not measurements:
            rows.append(key | {"note": NO_CODE})
    return table_of("embeddings", rows)


def _projected(vectors: Array, bins: Array) -> Iterator[dict[str, Any]]:
    if len(bins) < FEWEST_POINTS:
        yield {"note": f"only {len(bins)} bins are realized"}
        return
    analysis = PCA(2, svd_solver="full")
    points = analysis.fit_transform(vectors.astype(np.float64))
    explained = float(analysis.explained_variance_ratio_.sum())
    for number, (first, second) in zip(bins.tolist(), points.tolist(), strict=True):
        yield {"bin": number, "pc1": first, "pc2": second, "variance_explained": explained}


def boundary_table(arms: Mapping[str, Learned], concepts: Mapping[str, Concept], min_count: int) -> pl.DataFrame:
    """`majority` is the accuracy of always guessing the commoner class."""
    rows: list[dict[str, Any]] = []
    for arm, learned in arms.items():
        key, measurements = {"arm": arm, "bins": learned.tokenizer.spec.bins}, learned.measurements(concepts, min_count)
        probes = [
            {**key, "concept": name, "code": code, **_probe(learned, code, concepts[name])}
            for name, code in measurements
        ]
        rows += probes or [key | {"note": NO_CODE}]
    return table_of("boundary_probe", rows)


def _probe(learned: Learned, code: str, concept: Concept) -> dict[str, Any]:
    limits = _reference_range(learned.counts, code, concept)
    if not limits:
        return {"note": "no reference range in the data or the site"}
    low, high = np.array(limits, np.float32)
    middles = bin_middles(learned.tokenizer.breakpoints[code], learned.counts.values.filter(code=code))
    abnormal = (middles < low) | (middles > high)
    row = {"low": float(str(low)), "high": float(str(high)), "abnormal_bins": int(abnormal.sum())}
    if abnormal.all() or not abnormal.any():
        return {**row, "note": f"every bin is {'abnormal' if abnormal.any() else 'normal'}"}
    accuracy = leave_one_out_accuracy(learned.shared_bins, abnormal)
    return row | {"accuracy": accuracy, "majority": float(max(abnormal.mean(), 1 - abnormal.mean()))}


def _reference_range(counts: TrainingCounts, code: str, concept: Concept) -> tuple[float, float] | None:
    """The range that anchored bins would use."""
    ranges = counts.ranges.filter(code=code).sort("count", "low", "high", descending=[True, False, False])
    if len(ranges) and ranges["low"][0] < ranges["high"][0]:
        return ranges["low"][0], ranges["high"][0]
    if concept.reference_range and (conversion := concept.conversion(code)):
        return conversion.undo(concept.reference_range[0]), conversion.undo(concept.reference_range[1])
    return None


def bin_middles(breakpoints: list[float], values: pl.DataFrame) -> Array:
    """The outer bins have no midpoint, so each takes the median of its training values, or else its edge."""
    edges = np.array(breakpoints, np.float32)

    def median(inside: pl.Expr, edge: float) -> float:
        own = values.filter(inside)
        return quantiles(own["value"].to_numpy(), own["count"].to_numpy(), 2)[0] if len(own) else edge

    lowest, highest = median(pl.col("value") < edges[0], edges[0]), median(pl.col("value") >= edges[-1], edges[-1])
    return np.array([lowest, *(edges[:-1].astype(np.float64) + edges[1:]) / 2, highest], np.float32)


def leave_one_out_accuracy(vectors: Array, labels: Array) -> float:
    # The penalty is blind to rotation, so this changes no prediction and leaves no more columns than there are bins.
    features = PCA(svd_solver="full").fit_transform(StandardScaler().fit_transform(vectors.astype(np.float64)))
    right = 0
    for row in range(len(labels)):
        rest = np.arange(len(labels)) != row
        # A bin that is alone in its class can't be told from the rest.
        if labels[row] in labels[rest] and (~labels[row]) in labels[rest]:
            model = LogisticRegression(max_iter=1000).fit(features[rest], labels[rest])
            right += model.predict(features[[row]])[0] == labels[row]
    return float(right / len(labels))
