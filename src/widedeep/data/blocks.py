"""Blocks of parsed columns: the one form in which rows reach the features, in training and in scoring."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from widedeep.data.cells import CellError, plain
from widedeep.data.keys import Keys, parse_keys
from widedeep.data.numbers import decimal_mark, parse_numbers
from widedeep.data.source import Source
from widedeep.data.threads import ahead, in_parallel
from widedeep.data.times import parse_times, shows_day_first
from widedeep.errors import InputError, listing
from widedeep.spec import Format

BLOCK_ROWS = 100_000  # not a power of two, at which the columns of a block would compete for the same cache lines
BLOCK_CELLS = 8_000_000


@dataclass(frozen=True)
class Reading:
    """A column and a way to parse it. Features that ask for equal readings share the work."""

    column: str

    def parse(self, cells: pa.Array, format: Format) -> Any:
        return cells


@dataclass(frozen=True)
class AsNumbers(Reading):
    def parse(self, cells: pa.Array, format: Format) -> np.ndarray:
        with np.errstate(over="ignore"):
            return parse_numbers(cells, format.decimal).astype(np.float32)


@dataclass(frozen=True)
class AsTimes(Reading):
    def parse(self, cells: pa.Array, format: Format) -> np.ndarray:
        return parse_times(cells, format.day_first)


@dataclass(frozen=True)
class AsKeys(Reading):
    ignore_case: bool = False
    separator: str | None = None

    def parse(self, cells: pa.Array, format: Format) -> Keys:
        return parse_keys(cells, self.ignore_case, self.separator)


@dataclass(frozen=True)
class Block:
    rows: int
    columns: dict[Reading, Any]
    folds: np.ndarray | None = None
    """Set for training rows only: the fold that each is in, and whose labels it must not see."""

    def __getitem__(self, reading: Reading) -> Any:
        return self.columns[reading]

    def take(self, rows: np.ndarray) -> "Block":
        columns = {reading: column[rows] for reading, column in self.columns.items()}
        return replace(self, rows=len(rows), columns=columns, folds=None if self.folds is None else self.folds[rows])


def read_blocks(sources: Sequence[Source], readings: Iterable[Reading], format: Format) -> Iterator[Block]:
    readings = list(dict.fromkeys(readings))
    columns = list(dict.fromkeys(reading.column for reading in readings))
    for source in sources:
        first_row, shown = 0, format
        for table in ahead(source.tables(columns, block_rows(len(columns)))):
            cells = dict(zip(columns, in_parallel(plain, table.columns, table.num_rows), strict=True))
            shown = _as_shown(shown, cells, readings, is_first=first_row == 0)
            yield _parse(cells, readings, shown, source, first_row)
            first_row += table.num_rows


def block_rows(columns: int) -> int:
    return max(1024, min(BLOCK_ROWS, BLOCK_CELLS // columns))


def _as_shown(format: Format, cells: dict[str, pa.Array], readings: Sequence[Reading], is_first: bool) -> Format:
    """The format, with the decimal mark and the order of dates that this file's own cells show."""
    decimal, day_first = format.decimal, format.day_first
    if decimal is None:
        numbers = (cells[reading.column] for reading in readings if isinstance(reading, AsNumbers))
        decimal = decimal_mark(each.take(np.arange(0, len(each), len(each) // 4096 + 1)) for each in numbers)
    if day_first is None or is_first:
        orders = (shows_day_first(cells[reading.column]) for reading in readings if isinstance(reading, AsTimes))
        day_first = next((order for order in orders if order is not None), day_first)
    return format.model_copy(update={"decimal": decimal, "day_first": day_first})


def _parse(
    cells: dict[str, pa.Array], readings: Sequence[Reading], format: Format, source: Source, first_row: int
) -> Block:
    def parse(reading: Reading) -> Any:
        try:
            return reading.parse(cells[reading.column], format)
        except CellError as error:
            value = cells[reading.column][error.row].as_py()
            shown = "an empty cell" if value is None or not str(value).strip() else listing([str(value).strip()])
            place = source.place(first_row + error.row)
            raise InputError(f"{place}, column {reading.column!r}: {shown} {error.problem}") from None

    rows = len(cells[readings[0].column])
    return Block(rows, dict(zip(readings, in_parallel(parse, readings, rows), strict=True)))
