"""The two things about a file that decide what its text means: its decimal mark, and the order of its dates.

An option settles either. Otherwise the file's own cells do, and failing that, what the training files showed.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from widedeep.data.numbers import DOUBTFUL, decimal_mark
from widedeep.data.times import shows_day_first
from widedeep.spec import Format

SAMPLED_CELLS = 4096


class Convention(NamedTuple):
    decimal: str | None = None
    day_first: bool | None = None
    folder: Path | None = None
    """Where the paths in cells start. It is set only while a source is parsed, so a request can open nothing."""


class Conventions:
    """One file's, learned as its blocks go by."""

    def __init__(self, format: Format, usual: Convention) -> None:
        self._format, self._usual = format, usual
        self._decimal: str | None = format.decimal
        self._orders: dict[str, bool] = {}

    def observe(self, numbers: Iterable[pa.Array], dates: dict[str, pa.Array]) -> None:
        if self._decimal is None:
            self._decimal = decimal_mark(c.take(np.arange(0, len(c), len(c) // SAMPLED_CELLS + 1)) for c in numbers)
        open_columns = [column for column in dates if column not in self._orders]
        for column in open_columns:
            given = self._format.day_first
            if (order := shows_day_first(dates[column]) if given is None else given) is not None:
                self._orders[column] = order
        # A column that doesn't show its order follows the others, and keeps to that in later blocks.
        borrowed = self.shown.day_first if self._orders else self._usual.day_first
        if borrowed is not None:
            self._orders = dict.fromkeys(open_columns, borrowed) | self._orders

    @property
    def shown(self) -> Convention:
        orders = set(self._orders.values())
        return Convention(self._decimal, orders.pop() if len(orders) == 1 else None)

    def of(self, column: str) -> Convention:
        # After training on decimal commas, `8.000` alone could be eight or eight thousand.
        unshown = DOUBTFUL if self._usual.decimal == "," else None
        return Convention(self._decimal or unshown, self._orders.get(column))
