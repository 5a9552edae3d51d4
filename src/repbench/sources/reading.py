"""The settings by which a source's files become events."""

from typing import Literal, Self

from pydantic import Field

from repbench.config.base import FrozenModel
from repbench.config.encoding import UTF8, Encoding
from repbench.config.patterns import Patterns, fits
from repbench.config.site import Coding, Columns, Site, TimeZone

MIN_RESULT_PATIENTS = 11
TEXT_SETTINGS = ("bounded_results", "text_results", "result_patients")


class Timing(FrozenModel):
    """The parts of a site's coding that decide an event's time. A change to any other part needs no new ingest."""

    roles: dict[str, Patterns]
    # Patterns with their delay in hours. The first that fits a code counts.
    delays: tuple[tuple[Patterns, float], ...] = ()

    @classmethod
    def from_coding(cls, coding: Coding) -> Self:
        names = ("birth", "death", "death_flag", "admission", "discharge", "icu_admission")
        roles = {name: getattr(coding, name) for name in names} | coding.attributes
        delays = [((*coding.billing, *coding.descriptions), 0.0)]
        delays += [(patterns, coding.delay_hours.get(name, 0.0)) for name, patterns in coding.families.items()]
        while delays and not delays[-1][1]:
            delays.pop()
        return cls(roles=roles, delays=tuple(delays))

    def delay_hours(self, code: str) -> float:
        return next((hours for patterns, hours in self.delays if fits(code, patterns)), 0.0)


class SourceReading(FrozenModel):
    """How a source is read. Each kind of source lists the fields that apply to it."""

    encoding: Encoding = UTF8
    time_zone: TimeZone | None = None
    missing_storetime: Literal["fall_back", "drop"] = "fall_back"
    bounded_results: Literal["use_bound", "no_value"] = "use_bound"
    text_results: Literal["keep", "drop"] = "keep"
    # How many training patients must share a text result.
    result_patients: int = MIN_RESULT_PATIENTS
    # What midnight means in a code that has no other time of day. A death at midnight is a date either way.
    midnight: Literal["end_of_day", "as_stamped"] = "end_of_day"
    columns: Columns = Field(default_factory=Columns)
    # Without it, no event is moved.
    timing: Timing | None = None

    def at(self, site: Site) -> Self:
        """The same settings, for the data that this site describes."""
        timing, time_zone = Timing.from_coding(site.coding), site.time_zone or self.time_zone
        return self.model_copy(update={"columns": site.columns, "timing": timing, "time_zone": time_zone})


DEFAULT_READING = SourceReading()
