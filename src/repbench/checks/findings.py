"""Read the preflight tables for what a user should see before training."""

from collections.abc import Iterator, Mapping

import polars as pl

from repbench.cohort.labels import COMPARISONS
from repbench.config.concepts import unit_key
from repbench.config.outcomes import Outcome
from repbench.config.patterns import UNKNOWN
from repbench.evaluation.schemas import FEW_CASES

# Two units for one thing rarely differ by less than this factor, and two assays rarely by more.
SUSPECT_FACTOR = 3
SUSPECT_SHARE = 0.05


def concept_warnings(concepts: pl.DataFrame, outcomes: Mapping[str, Outcome]) -> Iterator[tuple[str, str]]:
    """Pairs of a concept and a warning about it, for the concepts whose values some outcome reads."""
    conditions = [
        (name, text, each) for name, o in outcomes.items() for text, each in zip(o.any_of, o.conditions, strict=True)
    ]
    measured = {o.concept for o in outcomes.values() if o.kind in ("max", "min")} | {
        c.concept for _, _, c in conditions
    }
    for (concept,), codes in concepts.filter(pl.col("values") > 0).group_by("concept", maintain_order=True):
        if concept not in measured:
            continue
        for row in codes.iter_rows(named=True):
            code = row["code"]
            if row["multiply"] is None:
                yield (
                    concept,
                    f"{row['values']:,} values of {code} get no label, as the site lists no unit {row['unit']}.",
                )
            elif row["implausible"] > SUSPECT_SHARE * row["values"]:
                yield concept, f"{row['implausible'] / row['values']:.0%} of {code} is implausible. Check its unit."
            for outcome, text, condition in conditions:
                if condition.concept == concept and row["median"] is not None:
                    if COMPARISONS[condition.comparison](row["median"], condition.limit):
                        where = f"most values of {code} are beyond it (median {row['median']:g})"
                    elif (
                        not row["p01"] / SUSPECT_FACTOR <= condition.limit <= row["p99"] * SUSPECT_FACTOR
                        and row["p01"] > 0
                    ):
                        where = f"{code} runs from {row['p01']:g} to {row['p99']:g}"
                    else:
                        continue
                    yield concept, f"The threshold of {outcome}, {text}, sits implausibly: {where}. Check the unit."
        units = {unit_key(unit): unit for unit in codes["unit"] if unit != UNKNOWN}
        if codes["concept_unit"][0] is None and codes["multiply"].eq(1).all() and len(units) > 1:
            yield concept, f"Values in {' and '.join(units.values())} are pooled as they are. List the concept's units."
        medians = codes["median"].drop_nulls().to_list()
        if medians and max(medians) > SUSPECT_FACTOR * min(medians) > 0:
            yield concept, f"Its codes' medians run from {min(medians):g} to {max(medians):g}. Check their units."


def other_warnings(tables: Mapping[str, pl.DataFrame]) -> Iterator[str]:
    for row in tables["columns"].filter(pl.col("rows") > 0, filled=0).iter_rows(named=True):
        yield f"The column {row['column']} of {row['source']} is empty."
    for (reason,), arms in tables["skipped"].group_by("reason", maintain_order=True):
        yield f"Skipped, because {reason}: {', '.join(arms['arm'].unique(maintain_order=True))}."

    outcomes = tables["outcomes"]
    for row in outcomes.filter(pl.col("note").is_not_null() | (pl.col("eligible") == 0)).iter_rows(named=True):
        subject = f"The labels of {row['outcome']}" if row["eligible"] else f"No labels for {row['outcome']}"
        yield f"{subject}: {row['note'] or 'no admission is eligible'}."
    eligible, positive = pl.col("eligible_held_out"), pl.col("positive_held_out")
    cases = pl.min_horizontal(eligible, positive, eligible - positive)
    if thin := outcomes.filter(pl.col("eligible") > 0, cases < FEW_CASES)["outcome"].to_list():
        yield f"Fewer than {FEW_CASES} held-out cases: {', '.join(thin)}."

    tokenizations = tables["tokenizations"]
    for count, total, what in (
        ("unseen_codes", "tokens", "tokens are codes that training never saw"),
        ("early_timelines_cut_short", "admissions", "early timelines are cut short to fit the context"),
    ):
        if (worst := max(tokenizations[count] / tokenizations[total])) > SUSPECT_SHARE:
            yield f"Up to {worst:.0%} of {what}."
    for name in tokenizations.filter(codes_merged_away=0)["tokenization"]:
        yield f"{name} renames codes and merges none, so it differs from the native codes by chance alone."
