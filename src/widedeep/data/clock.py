"""A log's time: how its column is read, where its days begin, and which events a row may see."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pyarrow as pa

from widedeep.data.blocks import AsTimes, Block
from widedeep.data.cells import refuse
from widedeep.data.conventions import Convention
from widedeep.data.times import DAY
from widedeep.data.zones import from_local, to_local
from widedeep.errors import InputError
from widedeep.spec import Log

PERIODS = {"day": DAY, "hour": 3600, "minute": 60, "second": 1}
LONGEST_PAUSE = 180
FIRST_CALENDAR_DAY = 3653
"""1980. An earlier day is taken to be a log's own day number, when it is shown."""


@dataclass(frozen=True)
class AsEventTimes(AsTimes):
    def parse(self, cells: pa.Array, convention: Convention) -> np.ndarray:
        seconds = super().parse(cells, convention)
        refuse(np.isnan(seconds), "is no time, and every event needs one. Fill it in, or remove the row.")
        refuse(np.abs(seconds) > 1e10, "is centuries away. Correct it or, if it is a number, check log.time_unit.")
        return seconds


@dataclass(frozen=True)
class Clock:
    """Times are seconds since 1970 in UTC, so they keep their order when the clocks go back."""

    log: Log

    def __bool__(self) -> bool:
        return self.log.time is not None

    @property
    def reading(self) -> AsEventTimes:
        assert self.log.time
        return AsEventTimes(self.log.time, self.log.time_zone, self.log.time_unit)

    def times(self, block: Block) -> np.ndarray:
        return block[self.reading]

    def days(self, times: np.ndarray) -> np.ndarray:
        """Local days since 1970."""
        return (to_local(times, self.log.time_zone) // DAY).astype(np.int64)

    def midnights(self, days: np.ndarray) -> np.ndarray:
        return from_local(days * DAY, self.log.time_zone)

    def periods(self, times: np.ndarray) -> np.ndarray:
        """The start of each time's period. A row sees the events before that, and no others."""
        midnights = self.midnights(self.days(times))
        if self.log.period == "day":  # which may have 23 hours, or 25
            return midnights
        length = PERIODS[self.log.period]
        return midnights + ((times - midnights) // length).astype(np.int64) * length

    def after(self, time: float) -> float:
        """The same point of the next period, which sees an event at this time. Its hour is one that the log has."""
        times = np.array([time])
        if self.log.period == "day":
            return float(from_local(to_local(times, self.log.time_zone) + DAY, self.log.time_zone)[0])
        return time + PERIODS[self.log.period]

    def check_span(self, times: np.ndarray, last_known: float | None = None) -> None:
        """A stray time far ahead would become the present, and leave every window empty."""
        days, counts = np.unique(self.days(times), return_counts=True)
        (known,) = days[:1] if last_known is None else self.days(np.array([last_known]))
        if (days[0] < FIRST_CALENDAR_DAY) != (known < FIRST_CALENDAR_DAY):
            raise InputError(
                f"These times begin on {day_name(days[0])}, and the model's end on {day_name(known)}. "
                "Write them as before."
            )
        later, from_here = np.append(known, days[days > known]), counts[days > known][::-1].cumsum()[::-1]
        few = max(0.001 * len(times), 0 if last_known is None else 20)
        if (stray := np.flatnonzero((np.diff(later) > LONGEST_PAUSE) & (from_here <= few))).size:
            before, after = later[stray[0] : stray[0] + 2]
            raise InputError(
                f"Column {self.log.time!r} jumps from {day_name(before)} to {day_name(after)} for only "
                f"{from_here[stray[0]]:,} rows. Correct their times, or remove them."
            )


def day_name(day: int) -> str:
    return f"day {day}" if day < FIRST_CALENDAR_DAY else str(date(1970, 1, 1) + timedelta(int(day)))
