"""Where each feature's inputs lie in the few large arrays that the network works on.

All wide weights are one table, and all embeddings of one width another, so a step's cost in
operations doesn't grow with the number of features. Sizes are rounded up, so that similar data,
such as the folds of a cross-validation, reuse the compiled step.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from widedeep.data.encoded import Encoded, Indexed, round_up
from widedeep.errors import InputError
from widedeep.features.base import RAMP, Dense, Fused, Input, Lookup

WIDE = "wide"


@dataclass(frozen=True)
class Table:
    name: str
    rows: int
    width: int
    singles: int
    lists: int


class Place(NamedTuple):
    """An input's place. `column` is among the stored values, or among its table's single or list features."""

    column: int
    table: str | None = None
    rows: slice | None = None
    """Its rows of the table."""
    units: slice | None = None
    """Its part of the deep half's input."""


class Expansion(NamedTuple):
    """How stored values become dense inputs: `clip(values[source] - start, low, high)`, or a test for `start`."""

    source: np.ndarray
    start: np.ndarray
    low: np.ndarray
    high: np.ndarray
    one_hot: np.ndarray


class Layout:
    """Inputs are named `FEATURE/PART`. `roomy` pads further, for small jobs that compile for longer than they train."""

    def __init__(self, inputs: Iterable[Input], outputs: int, roomy: bool) -> None:
        self._roomy = roomy
        self.inputs = {each.name: each for each in inputs}
        self.places: dict[str, Place] = {}
        self.values, self.units = 0, 0
        self.expansion = self._place_dense([each for each in self.inputs.values() if isinstance(each, Dense)])
        self.fused = {
            each.name.rpartition("/")[0]: each.width for each in self.inputs.values() if isinstance(each, Fused)
        }
        """The width of each feature's vector."""
        lookups = [each for each in self.inputs.values() if isinstance(each, Lookup)]
        self.tables = tuple(
            self._place_table([each for each in lookups if each.dimension == dimension], dimension, outputs)
            for dimension in dict.fromkeys(each.dimension for each in lookups)
        )

        self.gates: dict[str, int] = {}
        """A number for each feature that reaches the deep half."""
        self.gate_of_unit = np.zeros(self.units, np.int32)
        for name, place in self.places.items():
            if place.units:
                self.gate_of_unit[place.units] = self.gates.setdefault(name.rpartition("/")[0], len(self.gates))

    def blank(self, rows: int) -> Encoded:
        """Rows in which every input is nothing."""
        single = {table.name: np.zeros((rows + 1, table.singles), np.int32) for table in self.tables}
        codes = np.zeros(rows + 1, np.int32)
        vectors = {name: Indexed(codes, np.zeros((1, width), np.float32)) for name, width in self.fused.items()}
        return Encoded(np.zeros((rows + 1, self.values), np.float32), single, {}, vectors)

    def _place_dense(self, inputs: list[Dense]) -> Expansion:
        columns: list[tuple[float, ...]] = []
        for each in inputs:
            self.places[each.name] = Place(self.values, units=slice(len(columns), len(columns) + each.width))
            if each.expansion == "none":
                columns += [(self.values + k, 0, -np.inf, np.inf, False) for k in range(each.width)]
            elif each.expansion == "one_hot":
                columns += [(self.values, k, 0, 0, True) for k in range(each.width)]
            else:
                columns += [
                    (self.values, k * RAMP + mean, -mean, RAMP - mean, False) for k, mean in enumerate(each.means)
                ]
            self.values += each.stored
        self.values, self.units = round_up(self.values, 8, 16), round_up(len(columns), 8, 16)
        if self._roomy:
            self.values, self.units = round_up(self.values, 64), -(-self.units // 64) * 64
        padded = np.array(columns + [(0, 0, 0, 0, False)] * (self.units - len(columns)))
        return Expansion(*(field.astype(kind) for field, kind in zip(padded.T, "ifff?", strict=True)))

    def _place_table(self, lookups: list[Lookup], dimension: int | None, outputs: int) -> Table:
        name, rows = f"embeddings/{dimension}" if dimension else WIDE, 1  # row 0 means "nothing"
        singles, lists = ([each for each in lookups if each.listed == listed] for listed in (False, True))
        if self._roomy:
            columns = round_up(len(singles), 4 if dimension else 32)
        else:
            columns = len(singles) if dimension else round_up(len(singles), 8, 16)
        owned: dict[str, slice] = {}
        for first, members in (0, singles), (columns, lists):
            for column, each in enumerate(members):
                start = self.units + (first + column) * (dimension or 0)
                units = slice(start, start + dimension) if dimension else None
                if each.rows_name not in owned:
                    owned[each.rows_name] = slice(rows, rows := rows + each.size)
                self.places[each.name] = Place(column, name, owned[each.rows_name], units)
        self.units += (columns + len(lists)) * (dimension or 0)
        if rows >= 2**30:
            raise InputError(f"The table {name!r} needs {rows:,} rows; the limit is 2^30. Use fewer hash_buckets.")
        return Table(name, round_up(rows, 4096, 1 << 16), dimension or outputs, columns, len(lists))
