"""Blocks of parsed columns: the one form in which rows reach the features, in training and in scoring."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from widedeep.data.cells import CellError, plain
from widedeep.data.conventions import Convention, Conventions
from widedeep.data.keys import Keys, parse_keys
from widedeep.data.numbers import parse_numbers
from widedeep.data.source import Source
from widedeep.data.threads import ahead, in_parallel
from widedeep.data.times import parse_times
from widedeep.errors import InputError, listing
from widedeep.spec import Format

BLOCK_ROWS = 100_000  # not a power of two, at which the columns of a block would compete for the same cache lines
BLOCK_CELLS = 8_000_000


@dataclass(frozen=True)
class Reading:
    """A column and a way to parse it. Features that ask for equal readings share the work."""

    column: str

    def parse(self, cells: pa.Array, convention: Convention) -> Any:
        return cells


@dataclass(frozen=True)
class AsNumbers(Reading):
    def parse(self, cells: pa.Array, convention: Convention) -> np.ndarray:
        with np.errstate(over="ignore"):
            return parse_numbers(cells, convention.decimal).astype(np.float32)


@dataclass(frozen=True)
class AsTimes(Reading):
    def parse(self, cells: pa.Array, convention: Convention) -> np.ndarray:
        return parse_times(cells, convention.day_first)


@dataclass(frozen=True)
class AsKeys(Reading):
    ignore_case: bool = False
    separator: str | None = None

    def parse(self, cells: pa.Array, convention: Convention) -> Keys:
        return parse_keys(cells, self.ignore_case, self.separator)


@dataclass(frozen=True)
class Block:
    rows: int
    columns: dict[Reading, Any]
    folds: np.ndarray | None = None
    """Set for training rows only: the fold that each is in, and whose labels it must not see."""
    shown: Convention = Convention()  # noqa: RUF009 (it is immutable)

    def __getitem__(self, reading: Reading) -> Any:
        return self.columns[reading]

    def take(self, rows: np.ndarray) -> "Block":
        columns = {reading: column[rows] for reading, column in self.columns.items()}
        return replace(self, rows=len(rows), columns=columns, folds=None if self.folds is None else self.folds[rows])


def read_blocks(
    sources: Sequence[Source], readings: Iterable[Reading], format: Format, usual: Convention | None = None
) -> Iterator[Block]:
    """`usual` is what the training files showed."""
    readings = list(dict.fromkeys(readings))
    columns = list(dict.fromkeys(reading.column for reading in readings))
    for source in sources:
        first_row, conventions = 0, Conventions(format, usual or Convention())
        for table in ahead(source.tables(columns, block_rows(len(columns)))):
            yield _parse(table, readings, conventions, source, first_row)
            first_row += table.num_rows


def block_rows(columns: int) -> int:
    return max(1024, min(BLOCK_ROWS, BLOCK_CELLS // columns))


def _parse(
    table: pa.Table, readings: Sequence[Reading], conventions: Conventions, source: Source, first_row: int
) -> Block:
    cells = dict(zip(table.column_names, in_parallel(plain, table.columns, table.num_rows), strict=True))
    conventions.observe(
        numbers=(cells[reading.column] for reading in readings if isinstance(reading, AsNumbers)),
        dates={reading.column: cells[reading.column] for reading in readings if isinstance(reading, AsTimes)},
    )

    def parse(reading: Reading) -> Any:
        try:
            return reading.parse(cells[reading.column], conventions.of(reading.column))
        except CellError as error:
            value = cells[reading.column][error.row].as_py()
            shown = "an empty cell" if value is None or not str(value).strip() else listing([str(value).strip()])
            place = source.place(first_row + error.row)
            raise InputError(f"{place}, column {reading.column!r}: {shown} {error.problem}") from None

    parsed = dict(zip(readings, in_parallel(parse, readings, table.num_rows), strict=True))
    return Block(table.num_rows, parsed, shown=conventions.shown)
