"""What every file and frame offers: named columns, read in tables of bounded size."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

import pyarrow as pa

from widedeep.errors import InputError, listing, suggestion

MOST_BYTES = 1 << 28


@lru_cache(maxsize=1 << 14)
def name_key(name: str) -> str:
    """A column name without the differences that retyping it makes: case, padding, and `_` for a space."""
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


class Source(ABC):
    """One file or frame."""

    name: str
    columns: list[str]
    separator: str | None = None
    """Set for delimited text only."""
    folder = Path()
    """What the paths in its cells are relative to."""
    empty_rows = 0
    """How many rows with nothing in any cell the last reading passed over."""

    @abstractmethod
    def batches(self, positions: Sequence[int]) -> Iterator[pa.Table]:
        """The columns at these distinct positions, in this order, in pieces of any size."""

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
        distinct = list(dict.fromkeys(positions))
        order = [distinct.index(position) for position in positions]
        waiting = None
        for batch in self.batches(distinct):
            batch = batch.select(order).rename_columns(list(columns))
            waiting = batch if waiting is None else pa.concat_tables([waiting, batch])
            while waiting.num_rows >= rows:
                yield waiting.slice(0, rows)
                waiting = waiting.slice(rows)
            if waiting.nbytes > MOST_BYTES:
                yield waiting
                waiting = None
        if waiting is not None and waiting.num_rows:
            yield waiting


def empty_row_warnings(sources: Sequence[Source]) -> list[str]:
    return [f"{s.name}: skipped {s.empty_rows:,} rows with nothing in any cell." for s in sources if s.empty_rows]
