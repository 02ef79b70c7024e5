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
from widedeep.spec import Log

PERIODS = {"day": DAY, "hour": 3600, "minute": 60, "second": 1}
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
        """The first moment from which an event at this time is seen."""
        times = np.array([time])
        if self.log.period == "day":
            return float(self.midnights(self.days(times) + 1)[0])
        return float(self.periods(times)[0] + PERIODS[self.log.period])


def day_name(day: int) -> str:
    return f"day {day}" if day < FIRST_CALENDAR_DAY else str(date(1970, 1, 1) + timedelta(int(day)))
