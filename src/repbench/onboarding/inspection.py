"""`repbench inspect`: describe a dataset, and write a site file to start from."""

import math
import tempfile
from collections.abc import Callable
from pathlib import Path

import polars as pl

from repbench.config.encoding import UTF8
from repbench.config.patterns import fits
from repbench.config.site import MIN_RECOGNISED, Site, fitting_sites, read_site, shipped_sites
from repbench.config.yaml_files import read_yaml, workflow_folder
from repbench.errors import RepbenchError
from repbench.onboarding.draft import Draft, draft_extension, draft_site, guess_role, printable
from repbench.onboarding.survey import Survey, is_common, some_patients, survey
from repbench.sources.code_descriptions import description_of
from repbench.sources.meds.files import MedsFiles
from repbench.sources.reading import SourceReading
from repbench.sources.registry import SOURCES, locate
from repbench.sources.source import Source

MAX_FAMILIES_SHOWN, MAX_EXAMPLE_WIDTH = 60, 70


def inspect(data: Path, output: Path, encoding: str = UTF8) -> list[str]:
    """Write the draft, in the encoding that the workflow will read it in, and return the lines to print."""
    encoding = SourceReading.parse({"encoding": encoding}, "The command").encoding
    if output.exists():
        raise RepbenchError(f"{output} already exists, and may hold your edits. Move it, or give another --output.")
    source = locate(data.resolve(), encoding)
    if source.kind == "meds":
        lines, draft = _inspect_meds(data, encoding)
    else:
        draft = SOURCES[source.kind].site
        lines = _known_source_lines(source, read_site(_shipped(draft)))
    if isinstance(draft, Draft):
        text = draft.as_yaml(is_ascii=encoding != UTF8)
        lines += ["", f"Wrote a draft site to {output}. Check every line of it."]
        lines += [f"  To do: {line}" for line in draft.to_do]
    else:
        text = _shipped(draft).read_text(encoding="utf-8")
        advice = f"{output} is a copy of that site, to edit if you wish."
        lines += ["", f"site: auto recognises this data as {draft}. {advice}"]
    try:
        with output.open("x", encoding=encoding, errors="replace") as file:
            file.write(text)
    except OSError as error:
        raise RepbenchError(f"{output} can't be written: {error.strerror}. Give another --output.") from None
    return [printable(line) for line in lines]


def _shipped(name: str) -> Path:
    return shipped_sites(workflow_folder() / "config")[name]


def _inspect_meds(data: Path, encoding: str) -> tuple[list[str], str | Draft]:
    """The lines that describe the data, and either the name of the shipped site that suits it, or a draft."""
    config_folder, files = workflow_folder() / "config", MedsFiles(data, encoding)
    lines, counts = [f"Columns: {', '.join(sorted(files.columns))}", ""], files.code_counts()
    if len(fitting := fitting_sites(config_folder, files.columns, counts)) != 1:
        found = survey(files)
        draft = draft_site(found, read_yaml(config_folder / "concept_hints.yaml"))
        billing = draft.content["coding"]["billing"]

        def guessed(code: str, prefix: str, with_value: int) -> str | None:
            return "billing" if fits(code, billing) else guess_role(prefix, with_value)

        return lines + _family_lines(found, guessed), draft
    name, site = fitting[0], read_site(_shipped(fitting[0]))
    found = survey(files, site.columns)

    def at_site(code: str, prefix: str, with_value: int) -> str | None:
        role, family = site.coding.role_and_family(code)
        return (family or ("left out" if site.recognises(code) else None)) if role == "event" else role

    lines += _family_lines(found, at_site)
    if (share := site.recognised_share(counts)) >= MIN_RECOGNISED:
        return lines, name
    lines += ["", f"The site {name} recognises only {math.floor(100 * share)}% of the events. The rest have a ? above."]
    return lines, draft_extension(found, name, site)


def _known_source_lines(source: Source, site: Site) -> list[str]:
    """The families that such data is given, and what it says of the codes that the outcomes read."""
    kind = SOURCES[source.kind]
    lines = [f"This is {kind.description}, with all that repbench needs. Its code families will be:"]
    lines += [f"  {name:<12}{', '.join(patterns)}" for name, patterns in site.coding.families.items()]
    with tempfile.TemporaryDirectory() as scratch:
        descriptions = kind.read_descriptions(source, Path(scratch))
    described = [
        f"  {name:<20}{code:<28}{description}"
        for name, concept in site.concepts.items()
        for code in concept.codes
        if (description := description_of(code, descriptions))
    ]
    return [*lines, "", "The outcomes read these codes:", *described] if described else lines


def _family_lines(found: Survey, role_of: Callable[[str, str, int], str | None]) -> list[str]:
    """A table of the commonest code families. Families and codes of few patients are not named."""
    codes = found.codes.with_columns(family_values=pl.sum("with_value").over("prefix"))
    roles = [role_of(*row) or "?" for row in codes.select("code", "prefix", "family_values").rows()]
    families = codes.group_by("prefix", pl.Series("role", roles), maintain_order=True).agg(
        pl.col("events", "with_value", "with_time", "with_admission").sum(),
        codes=pl.len(),
        patients=some_patients(pl.col("patients").explode()),
        example=pl.concat_str("code", "description", separator=": ", ignore_nulls=True).filter(is_common()).first(),
    )
    shown = families.filter(is_common()).sort("events", "prefix", descending=[True, False]).head(MAX_FAMILIES_SHOWN)
    width = min(34, max([6, *map(len, shown["prefix"])]))
    lines = [f"{'Family':<{width}} {'Events':>12} {'Codes':>7} Value  Time Adm.id  {'Taken for':<15}Commonest code"]
    for row in shown.iter_rows(named=True):
        shares = " ".join(
            f"{row[name] / row['events']:>5.0%}" for name in ("with_value", "with_time", "with_admission")
        )
        role, example = row["role"], " ".join((row["example"] or "").split())[:MAX_EXAMPLE_WIDTH]
        counts = f"{row['events']:>12,} {row['codes']:>7,}"
        lines.append(f"{row['prefix'][:width]:<{width}} {counts} {shares}   {role:<15}{example}")
    if len(rest := families.join(shown, on=["prefix", "role"], how="anti")):
        lines.append(f"and {len(rest):,} rarer families, with {rest['events'].sum():,} events")
    return lines
