"""The two things about a file that decide what its text means: its decimal mark, and the order of its dates.

An option settles either. Otherwise the file's own cells must. A cell that could be read both ways is refused.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from widedeep.data.numbers import DOUBTFUL, decimal_mark, points_group_thousands, written
from widedeep.data.rules import CURRENT, Rules
from widedeep.data.times import shows_day_first
from widedeep.spec import Format

SAMPLED_CELLS = 4096


class Convention(NamedTuple):
    """How one column's cells are to be read."""

    decimal: str | None = None
    day_first: bool | None = None
    rules: Rules = CURRENT
    folder: Path | None = None
    """Where the paths in cells start. It is set only while a source is parsed, so a request can open nothing."""


class Usual(NamedTuple):
    """What a model expects of data, going by what it was trained on."""

    decimal: str | None = None
    """The decimal mark that the training files showed, if they showed one."""
    day_first: bool | None = None
    """The order of dates for data that shows none. It is set only if the user has stated one."""
    rules: Rules = CURRENT
    optional: frozenset[str] = frozenset()
    """The columns that some training rows had no value in. JSON leaves such keys out, at times from every row."""

    def of_side_table(self, name: str) -> Usual:
        """A side table has files of its own, which needn't be written as the log's are."""
        return Usual(rules=self.rules, optional=frozenset(each.removeprefix(f"{name}.") for each in self.optional))


UNTRAINED = Usual()


class Conventions:
    """One file's, learned as its blocks go by. `separator` is the file's, if it is delimited text."""

    def __init__(self, format: Format, usual: Usual, separator: str | None = None) -> None:
        self.format, self.usual = format, usual
        self.decimal: str | None = format.decimal
        self._orders: dict[str, bool] = {}
        # Spreadsheets separate cells with semicolons where the comma is the decimal mark.
        self._hints_at_comma = separator == ";" and usual.rules.edition >= 2

    def observe(self, numbers: Sequence[pa.Array], dates: dict[str, pa.Array]) -> None:
        """Look at a block's columns of numbers, and at its columns of dates by name."""
        if self.decimal is None:
            self.decimal = self._shown_mark(numbers)
        open_columns = [column for column in dates if column not in self._orders]
        for column in open_columns:
            given = self.format.day_first
            if (order := shows_day_first(dates[column]) if given is None else given) is not None:
                self._orders[column] = order
        # A column that doesn't show its order follows the others, and keeps to that in later blocks.
        orders: set[bool | None] = set(self._orders.values()) or {self.usual.day_first}
        if len(orders) == 1 and (borrowed := orders.pop()) is not None:
            self._orders = dict.fromkeys(open_columns, borrowed) | self._orders

    def _shown_mark(self, numbers: Sequence[pa.Array]) -> str | None:
        steps = [np.arange(0, len(cells), len(cells) // SAMPLED_CELLS + 1) for cells in numbers]
        samples = [written(cells.take(rows)) for cells, rows in zip(numbers, steps, strict=True)]
        if (mark := decimal_mark(samples)) or self.usual.rules.edition < 2:
            return mark
        least_values = 3 if self._hints_at_comma else 10  # a person may have typed `2.500` beside `3`
        return "," if any(points_group_thousands(cells, least_values) for cells in samples) else None

    def of(self, column: str) -> Convention:
        # Where there is reason to expect decimal commas, `8.000` alone could be eight or eight thousand.
        expects_comma = self.usual.decimal == "," or (self._hints_at_comma and self.usual.decimal is None)
        decimal = self.decimal or (DOUBTFUL if expects_comma else None)
        return Convention(decimal, self._orders.get(column), self.usual.rules)
