"""What every file and frame offers: named columns, read in tables of bounded size."""

import re
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from widedeep.data.cells import CellError, plain, python_values
from widedeep.errors import InputError, listing, suggestion

MOST_BYTES = 1 << 28


class EmptyFileError(InputError):
    """A file has nothing in it, not even a header. Warehouses write such parts, so among others it is no fault."""


class Derived(NamedTuple):
    """A column that is computed from a stored one: a field of an object, or one value for all the rows."""

    origin: int
    """The stored column's position."""
    prepare: Callable[[pa.ChunkedArray], Any]
    """The work on a block of the stored column that all columns with this `prepare` share."""
    compute: Callable[[Any], pa.Array]
    """From that to the cells."""


@lru_cache(maxsize=1 << 14)
def name_key(name: str) -> str:
    """A column name without the differences that retyping it makes: case, padding, and `_` for a space."""
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def keys_by_column[Key](keys: Iterable[Key], share_a_row: Callable[[list[Key]], bool]) -> list[list[Key]]:
    """The keys of each column, where rows name their own. `userId` and `UserId` are one, unless some row has both."""
    alike = defaultdict(list)
    for key in keys:
        alike[name_key(str(key))].append(key)
    columns = []
    for spellings in alike.values():
        are_distinct = len(spellings) > 1 and share_a_row(spellings)
        columns += [[key] for key in spellings] if are_distinct else [spellings]
    return columns


class Source(ABC):
    """One file or frame."""

    separator: str | None = None
    """Set for delimited text only."""
    is_keyed = False
    """Whether each row names its own columns, as in JSON, and so may leave some out."""

    def __init__(self, name: str, columns: Sequence[str], folder: Path | None = None) -> None:
        self.name, self.columns = name, list(columns)
        self.folder = folder or Path()
        """What the paths in its cells are relative to."""
        self.hidden: set[str] = set()
        """Columns that can be read by name, but that features aren't inferred from."""
        self.partitions: set[str] = set()
        """The columns that the names of its folders give."""
        self.skipped: Counter[str] = Counter()
        """The rows that the last reading passed over, by what they were."""
        self.notes: list[str] = []
        """Warnings about the files that were found beside it."""
        self._derived: dict[int, Derived] = {}

    @abstractmethod
    def batches(self, positions: Sequence[int]) -> Iterator[pa.Table]:
        """The stored columns at these distinct positions, in this order, in pieces of any size."""

    @property
    def offered(self) -> list[str]:
        """The columns that features may be inferred from."""
        return [column for column in self.columns if column not in self.hidden]

    def derive(self, column: str, derived: Derived) -> None:
        self._derived[len(self.columns)] = derived
        self.columns.append(column)
        self.__dict__.pop("_positions", None)

    def fill(self, column: str, value: str | None) -> None:
        """Add a column that has one value, or none, in every row."""
        self.derive(column, Derived(0, len, partial(pa.repeat, pa.scalar(value))))

    def is_stored(self, column: str) -> bool:
        return self.find(column) not in self._derived

    def refusal(self, error: CellError, column: str, cells: pa.Array, first_row: int) -> InputError:
        """A parser's complaint about one of these `cells`, with the cell's place and value."""
        (value,) = python_values(plain(cells.slice(error.row, 1)))
        text = "" if value is None else str(value).strip()
        shown = "the cell" if isinstance(value, bytes | dict) else listing([text]) if text else "an empty cell"
        return InputError(f"{self.place(first_row + error.row)}, column {column!r}: {shown} {error.problem}")

    def place(self, row: int) -> str:
        """Where a person finds a row, counted here from 0."""
        return f"{self.name}, row {row + 1:,}"

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.columns):
            positions.setdefault(name_key(name), []).append(position)
        return positions

    def rename(self, names: Mapping[str, str]) -> None:
        renamed = {self.find(old): new for old, new in names.items()}
        self.columns = [renamed.get(position, name) for position, name in enumerate(self.columns)]
        self.__dict__.pop("_positions", None)

    def has(self, column: str) -> bool:
        return name_key(column) in self._positions

    def find(self, column: str) -> int:
        """The position of a column: by its exact name or, failing that, name_key."""
        similar = self._positions.get(name_key(column), [])
        matches = [position for position in similar if self.columns[position] == column] or similar
        if not matches:
            hint = suggestion(column, self.columns) or " Add the column, or correct its name."
            headless = " If the file has no header, list its columns in data.names." if self.separator else ""
            raise InputError(
                f"{self.name} has no column {column!r}; it has {listing(self.columns, 20)}.{hint}{headless}"
            )
        if len(matches) > 1:
            raise InputError(f"{self.name} has {len(matches)} columns named {column!r}. Rename all but one.")
        return matches[0]

    def tables(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        """These columns under these names, `rows` at a time, or fewer where cells are as large as images."""
        positions = [self.find(column) for column in columns]
        origins = [self._derived[position].origin if position in self._derived else position for position in positions]
        stored, first_row = list(dict.fromkeys(origins)), 0
        for table in _resized(self.batches(stored), rows):
            by_position = dict(zip(stored, table.columns, strict=True))
            cells = self._derive(by_position, positions, first_row) | by_position
            yield pa.table([cells[position] for position in positions], list(columns))
            first_row += table.num_rows

    def _derive(self, stored: dict[int, pa.ChunkedArray], positions: Sequence[int], first_row: int) -> dict[int, Any]:
        """Those of the columns at these positions that are derived, for one block of the stored ones."""
        prepared, derived = {}, {}
        for position in self._derived.keys() & positions:
            origin, prepare, compute = self._derived[position]
            try:
                if (origin, prepare) not in prepared:
                    prepared[origin, prepare] = prepare(stored[origin])
                derived[position] = compute(prepared[origin, prepare])
            except CellError as error:
                raise self.refusal(error, self.columns[origin], stored[origin], first_row) from None
        return derived


def _resized(batches: Iterator[pa.Table], rows: int) -> Iterator[pa.Table]:
    waiting = None
    for batch in batches:
        # By position, since a file may have two columns of one name.
        batch = batch.rename_columns(list(map(str, range(batch.num_columns))))
        waiting = batch if waiting is None else _concatenated(waiting, batch)
        while waiting.num_rows >= rows:
            yield waiting.slice(0, rows)
            waiting = waiting.slice(rows)
        if waiting.nbytes > MOST_BYTES:
            yield waiting
            waiting = None
    if waiting is not None and waiting.num_rows:
        yield waiting


def _concatenated(first: pa.Table, second: pa.Table) -> pa.Table:
    """A computed column that is empty in one piece has no type there, and takes the other's."""
    return pa.concat_tables([first, second], promote_options="none" if first.schema == second.schema else "default")


def reading_warnings(sources: Sequence[Source]) -> list[str]:
    """What was passed over, once these sources have been read."""
    warnings = [note for source in sources for note in source.notes]
    for source in sources:
        warnings += [f"{source.name}: skipped {count:,} {what}." for what, count in source.skipped.items() if count]
    return warnings
