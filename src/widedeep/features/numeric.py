"""What the features that read a column of numbers or dates have in common."""

from typing import TypeVar

import numpy as np

from widedeep.data.blocks import AsNumbers, AsTimes, Block, Reading
from widedeep.data.rows import Rows
from widedeep.data.times import date_part
from widedeep.features.base import Feature
from widedeep.spec.features import OfNumbers

OptionsT = TypeVar("OptionsT", bound=OfNumbers)


class Numeric(Feature[OptionsT]):
    @property
    def readings(self) -> list[Reading]:
        return [(AsTimes if self.options.date_part else AsNumbers)(self.options.column or self.name)]

    def numbers(self, block: Block) -> np.ndarray:
        """float32, with NaN for missing."""
        values, part = block[self.readings[0]], self.options.date_part
        return date_part(values, part).astype(np.float32) if part else values

    def sample(self, rows: Rows) -> np.ndarray:
        return rows.sample.column(self.numbers)

    def gaps(self, block: Block) -> dict[str, np.ndarray]:
        return {"missing": np.isnan(block[self.readings[0]])}
