"""What the baselines, the verdicts and a transfer allow one to say."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from repbench.evaluation.terms import BETTER, EQUIVALENT, IS_OVERALL, UNDETERMINED, UNTRAINED, WORSE
from repbench.io.schemas import IS_BASELINE
from repbench.report.table_files import Tables
from repbench.report.view import METRIC_TITLES, View
from repbench.report.wording import counted, listed, percent, score

Row = Mapping[str, Any]
WORDS = {BETTER: "better than", WORSE: "worse than", EQUIVALENT: "equivalent to", UNDETERMINED: "undetermined against"}


def _overall(tables: Tables, name: str) -> pl.DataFrame | None:
    return tables[name].filter(IS_OVERALL) if name in tables else None


def _difference(row: Row) -> str:
    ends = "patients" if row["ci_low"] is None else "ci"
    return score(row["delta"], row[f"{ends}_low"], row[f"{ends}_high"], "+")


def against_baselines(experiment: str, tables: Tables) -> tuple[bool, str] | None:
    """Whether the tuning split's choice is shown to beat them all, and a sentence that says how it stands."""
    overall = _overall(tables, f"{experiment}_baselines")
    if overall is None or overall.is_empty():
        return None
    arm, verdicts = overall["arm"][0], set(overall["verdict"])
    if (overall["seeds"] == 1).any():
        leads = (f"{_difference(row)} for {row['reference']}" for row in overall.drop_nulls("delta").to_dicts())
        return False, (
            f"In {experiment}, one seed can't show whether pretraining beats the baselines. The overall score of the "
            f"{arm} that was trained, less the baseline's, is {listed(leads)}."
        )
    by_standing: dict[str, list[str]] = {}
    for row in overall.to_dicts():
        is_tested = row["delta"] is not None
        standing = f"is {WORDS[row['verdict']]}" if is_tested else "could not be tested against"
        by_standing.setdefault(standing, []).append(row["reference"] + (f" ({_difference(row)})" if is_tested else ""))
    parts = "; it ".join(f"{standing} {listed(names)}" for standing, names in by_standing.items())
    doubt = _doubt(experiment, tables, overall) if verdicts == {BETTER} else ""
    beats = verdicts == {BETTER} and not doubt
    verb = "beats" if beats else "does not beat" if WORSE in verdicts else "is not shown to beat"
    return beats, f"In {experiment}, pretraining {verb} the baselines. Overall, {arm} {parts}.{doubt}"


def _doubt(experiment: str, tables: Tables, leads: pl.DataFrame) -> str:
    """The untrained baseline has the reference's tokens, so another arm's lead may be due to its own tokens alone."""
    if UNTRAINED not in leads["reference"]:
        return f" But {UNTRAINED} was not run, so that lead may not come from pretraining."
    overall = _overall(tables, f"{experiment}_verdicts")
    for row in () if overall is None else overall.filter(arm=UNTRAINED).to_dicts():
        if row["verdict"] != WORSE and row["reference"] != leads["arm"][0]:
            return f" But {row['reference']} is not shown to be better than its own untrained weights."
    return ""


def verdict_findings(experiment: str, tables: Tables, view: View) -> Iterator[str]:
    if (standing := against_baselines(experiment, tables)) and standing[0]:
        yield standing[1]
    for row in tables["recommended"].filter(experiment=experiment).to_dicts():
        if not row["arm"]:
            yield f"No arm is recommended: {row['note']}."
            continue
        text = f"The recommended arm is {row['arm']}: the tuning split chose it, and it is better than {UNTRAINED}."
        text += f" Its overall held-out score is {score(row['value'], row['ci_low'], row['ci_high'])}."
        if row["verdict"]:
            text += f" It is {WORDS[row['verdict']]} {row['reference']}."
        yield text
    if f"{experiment}_verdicts" in tables:
        yield from overall_findings(tables[f"{experiment}_verdicts"], view)
    pairs = _overall(tables, f"{experiment}_pairs")
    for row in () if pairs is None else pairs.drop_nulls("ci_low").to_dicts():
        yield f"Overall, {row['arm']} is {WORDS[row['verdict']]} {row['reference']}: {_difference(row)}."


def overall_findings(verdicts: pl.DataFrame, view: View) -> Iterator[str]:
    if len(judged := verdicts.filter(IS_OVERALL, ~IS_BASELINE).drop_nulls("ci_low")):
        groups = {words: judged.filter(verdict=verdict)["arm"] for verdict, words in WORDS.items()}
        parts = (
            f"{listed(arms)} {'is' if len(arms) == 1 else 'are'} {words} {view.reference}"
            for words, arms in groups.items()
            if len(arms)
        )
        yield f"Overall, {'; '.join(parts)}."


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
    yield "These scores describe the models that were trained. No difference between them is tested."
