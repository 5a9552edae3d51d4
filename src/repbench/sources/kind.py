"""What repbench must know of a kind of data. To add one, subclass `SourceKind` and list it in `registry.SOURCES`."""

from abc import ABC, abstractmethod
from pathlib import Path

from repbench.sources.meds.files import MedsFiles
from repbench.sources.reading import SourceReading
from repbench.sources.source import Source, folder_name
from repbench.sources.writer import MedsWriter


class SourceKind(ABC):
    """Only `add_events` and the `read_` methods may read rows. The rest runs whenever the workflow is parsed."""

    # Its folder, as a message describes it. None if it has no folder.
    description: str | None = None
    # The shipped site that describes its codes, which `site: auto` takes.
    site = "mimic_iv"
    # The fields of `SourceReading` that it is read with. A change to any other does not read it again.
    reading_settings: tuple[str, ...] = ("encoding", "time_zone", "timing")
    # Whether its labs come with reference ranges. For MEDS, the files tell.
    has_reference_ranges = True

    def recognises(self, folder: Path) -> bool:
        """Whether the folder holds this kind of data."""
        return False

    def files(self, folder: Path, encoding: str) -> list[Path]:
        """The files that will be read from such a folder. A change to any of them reads the data again."""
        return []

    @abstractmethod
    def add_events(self, writer: MedsWriter, source: Source) -> None:
        """Hand the events to `writer.add_table` or `writer.add`. The settings are in `writer.reading`."""

    def read_splits(self, writer: MedsWriter, source: Source) -> dict[int, str | None] | None:
        """Each patient's split, if the data gives them. Otherwise patients are split by a hash of their id."""
        return None

    def read_descriptions(self, source: Source, scratch: Path) -> dict[str, str]:
        """What the data says its codes mean. A code may be given without its unit."""
        return {}

    def built_in(self, name: str, patients: int, seed: int) -> Source | None:
        """The dataset that this kind provides as `data=name`, if any. `patients` and `seed` are for a simulator."""
        return None

    def data_name(self, folder: Path) -> str:
        return folder_name(folder)

    def meds_files(self, source: Source) -> MedsFiles | None:
        """For data whose codes differ by hospital: the files that its site is recognised from and checked against."""
        return None

    def relevant_reading(self, reading: SourceReading) -> SourceReading:
        """Put the settings that don't apply at their defaults, so that a change to those reruns nothing."""
        return SourceReading(**{name: getattr(reading, name) for name in self.reading_settings})
