"""Blocks of parsed columns: the one form in which rows reach the features, in training and in scoring."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.data.cells import CellError, plain, without_words
from widedeep.data.conventions import UNTRAINED, Convention, Conventions, Usual
from widedeep.data.keys import EXACT, Folding, Keys, parse_keys, parse_lists
from widedeep.data.numbers import flags_as_digits, parse_numbers
from widedeep.data.rules import CURRENT, Rules
from widedeep.data.source import Source
from widedeep.data.threads import ahead, in_parallel
from widedeep.data.times import LAST_YEAR, parse_times
from widedeep.spec import Format

BLOCK_ROWS = 100_000  # not a power of two, at which the columns of a block would compete for the same cache lines
BLOCK_CELLS = 8_000_000


@dataclass(frozen=True)
class Reading:
    """A column and a way to parse it. Features that ask for equal readings share the work."""

    column: str

    def parse(self, cells: pa.Array, convention: Convention) -> Any:
        return cells

    @property
    def is_slow(self) -> bool:
        """Such a reading is parsed on the calling thread, where Ctrl-C reaches it."""
        return False

    @property
    def stored(self) -> str:
        """The name under which a table keeps `cells`."""
        return self.column

    def cells(self, parsed: Any) -> pa.Array:
        """Typed cells that parse to the same again, whatever the conventions of the file that they came from."""
        return parsed


@dataclass(frozen=True)
class AsNumbers(Reading):
    flag: bool = False

    def parse(self, cells: pa.Array, convention: Convention) -> np.ndarray:
        with np.errstate(over="ignore"):
            return parse_numbers(flags_as_digits(cells) if self.flag else cells, convention.decimal).astype(np.float32)

    @property
    def stored(self) -> str:
        return f"{self.column}/number"

    def cells(self, parsed: np.ndarray) -> pa.Array:
        return pa.array(parsed)


@dataclass(frozen=True)
class AsTimes(Reading):
    # However a table writes its times, they are the same seconds once parsed.
    zone: str = field(default="UTC", compare=False)
    unit: str | None = field(default=None, compare=False)
    last_year: int = field(default=LAST_YEAR, compare=False)

    def parse(self, cells: pa.Array, convention: Convention) -> np.ndarray:
        return parse_times(cells, convention.day_first, self.zone, self.unit, self.last_year)

    @property
    def stored(self) -> str:
        return f"{self.column}/time"

    def cells(self, parsed: np.ndarray) -> pa.Array:
        microseconds = pa.array(np.nan_to_num(parsed * 1e6).round().astype(np.int64), mask=np.isnan(parsed))
        return microseconds.cast(pa.timestamp("us", "UTC"))


@dataclass(frozen=True)
class AsKeys(Reading):
    folding: Folding = EXACT
    separator: str | None = None
    """Set if each cell is a list."""
    weighted: bool = False

    def parse(self, cells: pa.Array, convention: Convention) -> Keys:
        if self.separator is None:
            return parse_keys(cells, self.folding, convention.rules)
        return parse_lists(cells, self.separator, self.folding, convention.rules, self.weighted)

    @property
    def stored(self) -> str:
        return f"{self.column}/{'weighted ' * self.weighted}key{self.separator or ''}"

    def cells(self, parsed: Keys) -> pa.Array:
        names = parsed.spell(parsed.codes)[0]
        if parsed.weights is not None:
            names = pc.binary_join_element_wise(names, pa.array(parsed.weights).cast(pa.string()), ":")
        return names if parsed.offsets is None else pa.LargeListArray.from_arrays(parsed.offsets, names)


@dataclass(frozen=True)
class AsNumberKeys(AsKeys):
    """Numbers as keys: `1 000`, `1e3` and `$1000` are one, as they are one number."""

    def parse(self, cells: pa.Array, convention: Convention) -> Keys:
        numbers = pa.array(parse_numbers(cells, convention.decimal).clip(-(2**53), 2**53)).dictionary_encode()
        return parse_keys(numbers.dictionary)[numbers.indices.to_numpy()]

    @property
    def stored(self) -> str:
        return f"{self.column}/number key"


NUMERIC = AsNumbers, AsNumberKeys
"""The readings whose cells show, and follow, a decimal mark."""


class Side(NamedTuple):
    """More columns for a block, held in another: a side table's, or the users' in a block of users by items."""

    block: Block
    rows: np.ndarray
    """For each row, its position there."""


@dataclass(frozen=True)
class Block:
    rows: int
    columns: dict[Reading, Any]
    folds: np.ndarray | None = None
    """Set for training rows only: the fold that each is in, and whose labels it must not see."""
    decimal: str | None = None
    """The decimal mark that its file had shown by then."""
    rules: Rules = CURRENT
    """Those that it was parsed by."""
    sides: tuple[Side, ...] = ()
    file: int = 0
    """Which of the sources that were read together it is from."""

    def __contains__(self, reading: Reading) -> bool:
        return reading in self.columns or any(reading in side.block for side in self.sides)

    def __getitem__(self, reading: Reading) -> Any:
        if side := self._side(reading):
            return _taken(side.block[reading], side.rows)
        return self.columns[reading]

    def _side(self, reading: Reading) -> Side | None:
        return None if reading in self.columns else next((side for side in self.sides if reading in side.block), None)

    def origin(self, readings: Sequence[Reading]) -> Side | None:
        """The side that holds all these readings in fewer rows, if one does. Work on them is best done there."""
        first, *others = map(self._side, readings)
        if first and first.block.rows < self.rows and all(side is first for side in others):
            return first
        return None

    def parts(self, most: int) -> Iterator[Block]:
        """Its rows in order, at `most` so many at a time."""
        for start in range(0, self.rows, most):
            yield self if self.rows <= most else self.take(np.arange(start, min(start + most, self.rows)))

    def take(self, rows: np.ndarray) -> Block:
        return replace(
            self,
            rows=len(rows),
            columns={reading: _taken(column, rows) for reading, column in self.columns.items()},
            folds=None if self.folds is None else self.folds[rows],
            sides=tuple(Side(side.block, side.rows[rows]) for side in self.sides),
        )


def _taken(column: Any, rows: np.ndarray) -> Any:
    return column.take(rows) if isinstance(column, pa.Array) else column[rows]


def read_blocks(
    sources: Sequence[Source],
    readings: Iterable[Reading],
    format: Format,
    usual: Usual = UNTRAINED,
    rows: int = 0,
) -> Iterator[Block]:
    """The sources' rows, parsed. `rows` overrules the size of a block."""
    readings = list(dict.fromkeys(readings))
    columns = list(dict.fromkeys(reading.column for reading in readings))
    for file, source in enumerate(sources):
        first_row, conventions = 0, Conventions(format, usual, source.separator)
        for table in ahead(source.tables(columns, rows or block_rows(len(columns)))):
            yield replace(parse_table(table, readings, conventions, source, first_row), file=file)
            first_row += table.num_rows


def block_rows(columns: int) -> int:
    return max(1024, min(BLOCK_ROWS, BLOCK_CELLS // columns))


def parse_table(
    table: pa.Table, readings: Sequence[Reading], conventions: Conventions, source: Source, first_row: int
) -> Block:
    """The table's columns, parsed. `first_row` is where the table starts in the source, for naming a bad cell."""
    names = list(dict.fromkeys(reading.column for reading in readings))
    combined = in_parallel(partial(plain, keep_mixed=True), table.select(names).columns, table.num_rows)
    columns = dict(zip(names, combined, strict=True))
    cells = {reading: cells_for(reading, columns[reading.column], conventions.format) for reading in readings}
    conventions.observe(
        numbers=[cells[reading] for reading in readings if isinstance(reading, NUMERIC)],
        dates={reading.column: cells[reading] for reading in readings if isinstance(reading, AsTimes)},
    )

    def parse(reading: Reading) -> Any:
        try:
            return reading.parse(cells[reading], conventions.of(reading.column)._replace(folder=source.folder))
        except CellError as error:
            raise source.refusal(error, reading.column, columns[reading.column], first_row) from None

    quick = [reading for reading in readings if not reading.is_slow]
    parsed = dict(zip(quick, in_parallel(parse, quick, table.num_rows), strict=True))
    parsed |= {reading: parse(reading) for reading in readings if reading.is_slow}
    return Block(table.num_rows, parsed, decimal=conventions.decimal, rules=conventions.usual.rules)


def cells_for(reading: Reading, column: pa.Array, format: Format) -> pa.Array:
    """A column as this reading's parser takes it."""
    cells = plain(column, keep_mixed=isinstance(reading, NUMERIC))
    return without_words(cells, format.missing) if isinstance(reading, (*NUMERIC, AsTimes)) else cells
