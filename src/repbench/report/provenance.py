"""The page's tables of where the results came from, read from the run records. They print no path or file name."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from repbench.report.printing import PrintedTable
from repbench.report.wording import DASH

Record = Mapping[str, Any]
ENDINGS = {True: "succeeded", False: "failed", None: "not recorded"}
INPUT_KINDS = {"labels of ": "Labels", "transfer_data/": "Data of the second site"}
YES_OR_NO = {True: "yes", False: "no", None: DASH}


def provenance_tables(records: Sequence[Record]) -> Iterator[PrintedTable]:
    """The runs, and the inputs, software and code of the latest."""
    rows = [
        [
            record["started"],
            record["versions"]["repbench"],
            (record["commit"] or DASH)[:12],
            YES_OR_NO[record["uncommitted_changes"]],
            *(record["versions"].get(name, DASH) for name in ("python", "torch")),
            f"{sum(record['jobs'].values()):,}",
            f"{record['jobs'].get('train', 0):,}",
            "only marked files as up to date" if record["only_touched"] else ENDINGS[record["succeeded"]],
        ]
        for record in records
    ]
    headings = ["Started", "repbench", "Commit", "Uncommitted changes", "Python", "torch", "Jobs", "Trainings", "End"]
    caption = "Every run that worked on these results, with the jobs that it set out to do. The last had not ended."
    yield PrintedTable("Runs", caption, headings, rows)
    if inputs := records[-1]["inputs"]:
        yield _print_inputs(inputs)
    for key, title, caption, headings in (
        ("versions", "Software", "Installed for the latest run.", ["Package", "Version"]),
        ("code", "Code", "A fingerprint of each script and of the modules that it imports.", ["Script", "Fingerprint"]),
    ):
        if entries := records[-1][key]:
            yield PrintedTable(title, caption, headings, list(entries.items()), is_detail=True)


def _print_inputs(inputs: Mapping[str, str]) -> PrintedTable:
    """Count and digest the input files. They are often named after patients, so no name is used."""
    digests: dict[str, list[str]] = {}
    for name, digest in inputs.items():
        kind = next((kind for prefix, kind in INPUT_KINDS.items() if name.startswith(prefix)), "Data")
        digests.setdefault(kind, []).append(digest)
    rows = []
    for kind, of_kind in digests.items():
        listing = "".join(f"{each}\n" for each in sorted(of_kind))
        rows.append([kind, f"{len(of_kind):,}", hashlib.sha256(listing.encode()).hexdigest()])
    caption = (
        "As the latest run found them. A digest is the SHA-256 of the files' own SHA-256 digests, sorted, one to a "
        "line. The records in results/runs name each file."
    )
    return PrintedTable("Input files", caption, ["Input", "Files", "Digest"], rows, is_detail=True)
