"""What the features that read a column of numbers or dates have in common."""

import numpy as np

from widedeep.data.blocks import AsNumbers, AsTimes, Block, Reading
from widedeep.data.rows import Rows
from widedeep.data.source import name_key
from widedeep.data.times import DAY, LAST_YEAR, date_part
from widedeep.data.zones import to_local
from widedeep.features.base import Feature
from widedeep.spec.features import OfNumbers

SIZE, FAR = "size", "far out of range"


class Numeric[OptionsT: OfNumbers](Feature[OptionsT]):
    @property
    def readings(self) -> list[Reading]:
        column, log = self.options.column or self.name, self.clock.log
        if not self.options.date_part:
            return [AsNumbers(column, flag=getattr(self.options, "flag", False))]
        times: Reading = AsTimes(column, log.time_zone, last_year=self.options.last_year or LAST_YEAR)
        if name_key(column) == name_key(log.time or ""):
            times = self.clock.reading
        return [times, self.clock.reading] if self.options.date_part == "age" else [times]

    def numbers(self, block: Block) -> np.ndarray:
        """float32, with NaN for missing."""
        values, part = block[self.readings[0]], self.options.date_part
        if part == "age":
            return ((self.clock.times(block) - values) / DAY).astype(np.float32)
        return date_part(to_local(values, self.clock.log.time_zone), part).astype(np.float32) if part else values

    def sample(self, rows: Rows) -> np.ndarray:
        return rows.sample.column(self.numbers)

    def gaps(self, block: Block, trained_on: bool) -> dict[str, np.ndarray]:
        values = block[self.readings[0]]
        return {"missing": np.isnan(values)} if self.options.date_part else number_marks(values)


def number_marks(values: np.ndarray) -> dict[str, np.ndarray]:
    """Which are missing or zero, and the others' powers of ten, which a change of unit moves all alike."""
    sizes = np.log10(np.abs(values[np.isfinite(values) & (values != 0)]))
    return {"missing": np.isnan(values), "zero": values == 0, SIZE: sizes}
