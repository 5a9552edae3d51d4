"""Where the results came from, by the records that each run leaves. No path or name of a file is printed."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from repbench.report.sheet import Sheet
from repbench.report.wording import NOTHING

Record = Mapping[str, Any]
ENDINGS = {True: "succeeded", False: "failed", None: "not recorded"}
KINDS = {"labels of ": "Labels", "transfer_data/": "Data of the second site"}
CHANGES = {True: "yes", False: "no", None: NOTHING}


def provenance_sheets(records: Sequence[Record]) -> Iterator[Sheet]:
    rows = [
        [
            record["started"],
            record["versions"]["repbench"],
            (record["commit"] or NOTHING)[:12],
            CHANGES[record["uncommitted_changes"]],
            *(record["versions"].get(name, NOTHING) for name in ("python", "torch")),
            f"{sum(record['jobs'].values()):,}",
            f"{record['jobs'].get('train', 0):,}",
            "only marked files as up to date" if record["only_touched"] else ENDINGS[record["succeeded"]],
        ]
        for record in records
    ]
    columns = ["Started", "repbench", "Commit", "Uncommitted changes", "Python", "torch", "Jobs", "Trainings", "End"]
    caption = "Every run that worked on these results, with the jobs that it set out to do. The last had not ended."
    yield Sheet("Runs", caption, columns, rows)
    if inputs := records[-1]["inputs"]:
        yield _inputs_sheet(inputs)
    for key, title, caption, columns in (
        ("versions", "Software", "Installed for the latest run.", ["Package", "Version"]),
        ("code", "Code", "A fingerprint of each script and of the modules that it imports.", ["Script", "Fingerprint"]),
    ):
        if entries := records[-1][key]:
            yield Sheet(title, caption, columns, list(entries.items()), is_detail=True)


def _inputs_sheet(inputs: Mapping[str, str]) -> Sheet:
    """Files are often named after patients, so they are only counted, and no digest depends on a name."""
    digests: dict[str, list[str]] = {}
    for name, digest in inputs.items():
        kind = next((kind for prefix, kind in KINDS.items() if name.startswith(prefix)), "Data")
        digests.setdefault(kind, []).append(digest)
    rows = [
        [kind, f"{len(own):,}", hashlib.sha256("".join(f"{each}\n" for each in sorted(own)).encode()).hexdigest()]
        for kind, own in digests.items()
    ]
    caption = (
        "As the latest run found them. A digest is the SHA-256 of the files' own SHA-256 digests, sorted, one to a "
        "line. The records in results/runs name each file."
    )
    return Sheet("Input files", caption, ["Input", "Files", "Digest"], rows, is_detail=True)
