"""`repbench inspect`: describe a dataset, and write a site file to start from."""

from pathlib import Path

import polars as pl

from repbench.config.encoding import UTF8
from repbench.config.patterns import fits
from repbench.config.site import fitting_sites, read_site, shipped_sites
from repbench.config.yaml_files import read_yaml, workflow_folder
from repbench.errors import RepbenchError
from repbench.onboarding.draft import as_yaml, draft_site, guess_role, printable
from repbench.onboarding.survey import Survey, is_common, some_patients, survey
from repbench.sources.reading import SourceReading
from repbench.sources.registry import SOURCES, locate

MAX_FAMILIES_SHOWN = 60


def inspect(data: Path, output: Path, encoding: str = UTF8) -> list[str]:
    """Write the draft, in the encoding that the workflow will read it in, and return the lines to print."""
    encoding = SourceReading.parse({"encoding": encoding}, "The command").encoding
    if output.exists():
        raise RepbenchError(f"{output} already exists, and may hold your edits. Move it, or give another --output.")
    config_folder = workflow_folder() / "config"
    shipped = shipped_sites(config_folder)
    if (name := locate(data.resolve(), encoding).kind) != "meds":
        kind = SOURCES[name]
        families = read_site(shipped[kind.site]).coding.families
        lines = [f"This is {kind.description}, with all that repbench needs. Its code families will be:"]
        lines += [f"  {name:<12}{', '.join(patterns)}" for name, patterns in families.items()]
        fitting = [kind.site]
    else:
        found = survey(data, encoding)
        site, to_do = draft_site(found, read_yaml(config_folder / "concept_hints.yaml"))
        lines = [
            f"Columns: {', '.join(sorted(found.files.columns))}",
            "",
            *_family_lines(found, site["coding"]["billing"]),
        ]
        fitting = fitting_sites(config_folder, found.files.columns, found.files.all_codes())
    if len(fitting) == 1:
        text = shipped[fitting[0]].read_text(encoding="utf-8")
        lines += [
            "",
            f"site: auto recognises this data as {fitting[0]}. {output} is a copy of that site, to edit if you wish.",
        ]
    else:
        text = as_yaml(site, to_do, is_ascii=encoding != UTF8)
        lines += [
            "",
            f"Wrote a draft site to {output}. Check every line of it.",
            *(f"  To do: {line}" for line in to_do),
        ]
    try:
        with output.open("x", encoding=encoding, errors="replace") as file:
            file.write(text)
    except OSError as error:
        raise RepbenchError(f"{output} can't be written: {error.strerror}. Give another --output.") from None
    return [printable(line) for line in lines]


def _family_lines(found: Survey, billing: list[str]) -> list[str]:
    """A table of the commonest code families. Families and codes of few patients are not named."""
    codes = found.codes.with_columns(billing=pl.Series([fits(code, billing) for code in found.codes["code"]]))
    families = codes.group_by("prefix", "billing", maintain_order=True).agg(
        pl.col("events", "with_value", "with_time", "with_admission").sum(),
        codes=pl.len(),
        patients=some_patients(pl.col("patients").explode()),
        example=pl.col("code").filter(is_common()).first(),
    )
    shown = families.filter(is_common()).sort("events", "prefix", descending=[True, False]).head(MAX_FAMILIES_SHOWN)
    width = min(34, max([6, *map(len, shown["prefix"])]))
    lines = [f"{'Family':<{width}} {'Events':>12} {'Codes':>7} Value  Time Adm.id  {'Taken for':<15}Commonest code"]
    for row in shown.iter_rows(named=True):
        shares = " ".join(
            f"{row[name] / row['events']:>5.0%}" for name in ("with_value", "with_time", "with_admission")
        )
        role = "billing" if row["billing"] else guess_role(row["prefix"], row["with_value"]) or "?"
        counts = f"{row['events']:>12,} {row['codes']:>7,}"
        lines.append(f"{row['prefix'][:width]:<{width}} {counts} {shares}   {role:<15}{(row['example'] or '')[:50]}")
    if len(rest := families.join(shown, on=["prefix", "billing"], how="anti")):
        lines.append(f"and {len(rest):,} rarer families, with {rest['events'].sum():,} events")
    return lines
