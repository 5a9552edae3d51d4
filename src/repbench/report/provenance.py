"""Where the results came from, by the records that each run leaves. No path of the user's machine is printed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from repbench.report.sheet import Sheet
from repbench.report.wording import NOTHING

Record = Mapping[str, Any]
ENDINGS = {True: "succeeded", False: "failed", None: "not recorded"}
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
    for key, title, caption, columns in (
        ("inputs", "Input files", "As the latest run found them.", ["File", "SHA-256"]),
        ("versions", "Software", "Installed for the latest run.", ["Package", "Version"]),
        ("code", "Code", "A fingerprint of each script and of the modules that it imports.", ["Script", "Fingerprint"]),
    ):
        if entries := records[-1][key]:
            yield Sheet(title, caption, columns, list(entries.items()), is_detail=True)
