"""List the kinds of data that repbench reads, tell which one a folder holds, and read it."""

from pathlib import Path

from repbench.config.encoding import UTF8
from repbench.errors import RepbenchError
from repbench.io.headers import SUFFIXES, MissingColumnError, relevant_encoding
from repbench.sources.clif.events import Clif
from repbench.sources.converters import refuse_unconverted
from repbench.sources.kind import SourceKind
from repbench.sources.meds.events import Meds
from repbench.sources.meds.files import MedsFiles
from repbench.sources.mimic.events import RawMimic
from repbench.sources.physionet2012.events import Challenge2012
from repbench.sources.source import CHALLENGE, DEMO, SYNTHETIC, Source
from repbench.sources.synthetic.simulation import Synthetic
from repbench.sources.writer import MedsWriter

# A folder is of the first kind that recognises it.
SOURCES: dict[str, SourceKind] = {
    "meds": Meds(),
    "physionet2012": Challenge2012(),
    "clif": Clif(),
    "mimic": RawMimic(),
    "synthetic": Synthetic(),
}


def built_in_source(name: str, patients: int, seed: int) -> Source | None:
    """The dataset that the config's `data` names, if that is not a folder. The numbers are for a simulator."""
    return next(filter(None, (kind.built_in(name, patients, seed) for kind in SOURCES.values())), None)


def locate(folder: Path, encoding: str = UTF8) -> Source:
    """Tell what kind of data the folder holds, and find its files."""
    known = [kind.description for kind in reversed(SOURCES.values()) if kind.description]
    if not folder.is_dir():
        raise RepbenchError(
            f"data: {folder} is not a folder. Give {DEMO}, {SYNTHETIC}, {CHALLENGE}, "
            f"or a folder of {' or '.join(known)}."
        )
    # Tables that no kind recognises may be MEDS shards without their data folder.
    name = next((name for name, kind in SOURCES.items() if kind.recognises(folder)), None)
    if name is None and (cause := _why_not_meds(folder, encoding)):
        raise RepbenchError(
            f"data: {folder} holds neither {' nor '.join(known)}. Give the folder that holds those. "
            f"If it is meant as MEDS: {cause}"
        )
    name = name or "meds"
    files = tuple(SOURCES[name].files(folder, encoding))
    return Source(name, SOURCES[name].data_name(folder), folder, files, encoding=relevant_encoding(files, encoding))


def _why_not_meds(folder: Path, encoding: str) -> str | None:
    """Why the folder's tables are not MEDS shards, or None if they are. A damaged or stray file is an error."""
    try:
        if MedsFiles(folder, encoding).headers:
            return None
    except RepbenchError as error:
        refuse_unconverted(folder)
        has_tables = any(path.name.lower().endswith(SUFFIXES) for path in folder.iterdir())
        if has_tables and not isinstance(error, MissingColumnError):
            raise
        return str(error)
    refuse_unconverted(folder)
    return "it has no table."


def add_source(writer: MedsWriter, source: Source, with_splits: bool = True) -> None:
    """Read the source's events, and any splits that it gives, into the writer."""
    kind = SOURCES[source.kind]
    kind.add_events(writer, source)
    writer.code_descriptions = kind.read_descriptions(source, writer.scratch)
    if with_splits:
        writer.given_splits = kind.read_splits(writer, source)
