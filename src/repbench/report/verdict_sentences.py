"""What the baselines, the verdicts and a transfer allow one to say."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from repbench.analysis.tables import Tables
from repbench.analysis.terms import BETTER, EQUIVALENT, IS_OVERALL, NOT_ADJUSTED, UNDETERMINED, WORSE
from repbench.evaluation.schemas import IS_BASELINE
from repbench.report.view import METRIC_TITLES, View
from repbench.report.wording import counted, listed, percent, score

Row = Mapping[str, Any]
WORDS = {BETTER: "better than", WORSE: "worse than", EQUIVALENT: "equivalent to", UNDETERMINED: "undetermined against"}


def _overall(tables: Tables, name: str) -> pl.DataFrame | None:
    return tables[name].filter(IS_OVERALL) if name in tables else None


def _difference(row: Row) -> str:
    ends = "patients" if row["ci_low"] is None else "ci"
    return score(row["delta"], row[f"{ends}_low"], row[f"{ends}_high"], "+")


def _standing(row: Row) -> str:
    """One seed gives no verdict, but the model that was trained can still be set against a baseline."""
    if row["delta"] is None:
        return "could not be tested against"
    if row["seeds"] == 1 and row["patients_low"] is not None:
        is_above, is_below = row["patients_low"] > 0, row["patients_high"] < 0
    else:
        is_above, is_below = row["verdict"] == BETTER, row["verdict"] == WORSE
    return "is above" if is_above else "is below" if is_below else "is not shown to be above"


def against_baselines(experiment: str, tables: Tables) -> tuple[bool, str] | None:
    """Whether the recommended arm beats them all, and a sentence that says how it stands."""
    overall = _overall(tables, f"{experiment}_baselines")
    if overall is None or overall.is_empty():
        return None
    by_standing: dict[str, list[str]] = {}
    for row in overall.to_dicts():
        lead = "" if row["delta"] is None else f" ({_difference(row)})"
        by_standing.setdefault(_standing(row), []).append(row["reference"] + lead)
    parts = "; it ".join(f"{standing} {listed(names)}" for standing, names in by_standing.items())
    # The untrained baseline has the reference's tokens, so another arm's lead may be due to its representation alone.
    doubt = _doubt_from_reference(experiment, tables) if set(by_standing) == {"is above"} else ""
    verb = (
        "beats"
        if set(by_standing) == {"is above"} and not doubt
        else "does not beat"
        if "is below" in by_standing
        else "is not shown to beat"
    )
    return (
        verb == "beats",
        f"In {experiment}, pretraining {verb} the baselines. Overall, {overall['arm'][0]} {parts}.{doubt}",
    )


def _doubt_from_reference(experiment: str, tables: Tables) -> str:
    overall = _overall(tables, f"{experiment}_verdicts")
    for row in () if overall is None else overall.filter(arm="untrained").to_dicts():
        if _standing(row) != "is below":
            return f" But {row['reference']} is not shown to be above its own untrained weights."
    return ""


def verdict_findings(experiment: str, tables: Tables, view: View) -> Iterator[str]:
    if (standing := against_baselines(experiment, tables)) and standing[0]:
        yield standing[1]
    for row in tables["recommended"].filter(experiment=experiment).to_dicts() if len(view.arms) > 1 else ():
        if not row["arm"]:
            yield f"No arm is recommended: {row['note']}."
            continue
        text = f"The tuning split recommends {row['arm']}."
        if row["value"] is not None:
            text += f" Its overall held-out score is {score(row['value'], row['ci_low'], row['ci_high'])}."
        if row["verdict"] not in (None, BETTER):
            text += f" It is not shown to be better than {row['reference']}."
        yield text
    overall = _overall(tables, f"{experiment}_verdicts")
    if overall is not None and len(judged := overall.filter(~IS_BASELINE).drop_nulls("ci_low")):
        groups = {words: judged.filter(verdict=verdict)["arm"] for verdict, words in WORDS.items()}
        parts = (
            f"{listed(arms)} {'is' if len(arms) == 1 else 'are'} {words} {view.reference}"
            for words, arms in groups.items()
            if len(arms)
        )
        yield f"Overall, and allowing for seeds: {'; '.join(parts)}."
        if len(lone := judged.filter(note=NOT_ADJUSTED)["arm"]):
            yield f"For {listed(lone)}, that is {NOT_ADJUSTED}."
    pairs = _overall(tables, f"{experiment}_pairs")
    for row in () if pairs is None else pairs.drop_nulls("delta").to_dicts():
        caveat = f", but {NOT_ADJUSTED}" if row["note"] == NOT_ADJUSTED else ""
        yield f"Overall, {row['arm']} is {WORDS[row['verdict']]} {row['reference']}: {_difference(row)}{caveat}."


def transfer_findings(tables: Tables) -> Iterator[str]:
    for own in tables["transfer_coverage"].to_dicts():
        known = percent(round(own["events_known"] / own["events"], 2)) if own["events"] else "none"
        text = f"The arm {own['arm']} ({own['code_map']} codes) has a token for {known} of the second site's "
        text += "events in its families."
        means = tables["transfer"].filter(IS_OVERALL, arm=own["arm"]).drop_nulls("value")
        for (metric,), rows in means.group_by("metric", maintain_order=True):
            parts = (
                f"{score(row['value'], row['ci_low'], row['ci_high'])} with the {row['probes']} probes"
                + ("" if row["change"] is None else f" (a change of {score(row['change'], sign='+')})")
                for row in rows.to_dicts()
            )
            over = counted(rows["outcomes"][0], "outcome")
            text += f" Over {over}, its mean {METRIC_TITLES[metric]} there is {listed(parts)}."
        yield text
