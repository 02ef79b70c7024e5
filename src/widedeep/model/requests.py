"""From the objects of a JSON request to parsed columns.

The parsers are the ones that files go through. They are called once for all the columns of a kind.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import iadd, itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from widedeep.data.blocks import NUMERIC, AsKeys, AsNumberKeys, AsNumbers, Block, Reading, cells_for
from widedeep.data.cells import CellError, mixed
from widedeep.data.conventions import Convention
from widedeep.data.keys import Keys, plain_keys
from widedeep.data.lists import split_lists
from widedeep.data.numbers import decimal_mark, written
from widedeep.data.vectors import AsVectors
from widedeep.data.words import AsWords
from widedeep.errors import listing
from widedeep.spec import Format

MAX_ROWS, MAX_LIST_LENGTH, MAX_VALUES = 10_000, 1_000, 2_000_000
MAX_WORDS = 10_000
MAX_ENCODED = {"text": 1_000, "image": 100}
"""The most values of a field that one request may give to a pretrained encoder."""

Row = Mapping[str, Any]
Place = Callable[[int], str]


class RequestError(Exception):
    """A request that can't be answered. `row` counts from 0."""

    def __init__(self, message: str, status: int = 422, row: int | None = None, field: str | None = None) -> None:
        super().__init__(message)
        self.status, self.row, self.field = status, row, field

    def renumbered(self, name: str, numbers: Sequence[int]) -> RequestError:
        """For rows that were these `numbers` of the request's."""
        if self.row is None or f"{name}[{self.row}]" not in str(self):
            return self
        message = str(self).replace(f"{name}[{self.row}]", f"{name}[{numbers[self.row]}]", 1)
        return RequestError(message, self.status, numbers[self.row], self.field)


class Fields:
    """Parses these readings, each given with the key that it has in the objects."""

    def __init__(self, keys: Mapping[Reading, str], format: Format, convention: Convention, limited: bool) -> None:
        self.keys, self._format, self._convention, self._limited = keys, format, convention, limited
        self.kinds: dict[Reading, list[Reading]] = defaultdict(list)
        """Readings that can be parsed together, under one that stands for them all."""
        for reading in keys:
            together = type(reading) is AsNumbers or (isinstance(reading, AsKeys) and not reading.separator)
            self.kinds[replace(reading, column="") if together else reading].append(reading)
        self._getters = {kind: itemgetter(*map(keys.__getitem__, readings)) for kind, readings in self.kinds.items()}

    def parse(self, rows: Sequence[Row], place: Place) -> dict[Reading, Any]:
        """For each of `kinds`, its cells row by row."""
        parsed = {}
        for kind, readings in self.kinds.items():
            try:
                cells = list(map(self._getters[kind], rows))
            except KeyError as error:
                row, field = next(k for k, each in enumerate(rows) if error.args[0] not in each), error.args[0]
                raise lacking(place(row), field, row) from None
            cells = reduce(iadd, cells, []) if len(readings) > 1 else cells
            if self._limited and isinstance(kind, AsVectors) and kind.encoder:
                _check_encoded(cells, kind.encoder.content, self.keys[kind])
            try:
                parsed[kind] = self._parse(cells, kind)
            except CellError as error:
                row, column = divmod(error.row, len(readings))
                cell, field = cells[error.row], self.keys[readings[column]]
                shown = "null" if cell is None else listing([cell if isinstance(cell, str) else str(cell)[:60]])
                raise RequestError(f"{place(row)}, field {field!r}: {shown} {error.problem}", 422, row, field) from None
            size, limit = (
                ("text has {:,} words", MAX_WORDS)
                if type(kind) is AsWords
                else ("list has {:,} items", MAX_LIST_LENGTH)
            )
            if self._limited and (length := longest(parsed[kind])) > limit:
                row, field = int(np.diff(parsed[kind].offsets).argmax()), self.keys[kind]
                problem = f"the {size.format(length)}, and the limit is {limit:,}."
                raise RequestError(f"{place(row)}, field {field!r}: {problem}", 413, row, field)
        return parsed

    def block(self, parsed: dict[Reading, Any], rows: int, readings: Container[Reading]) -> Block:
        """Those of these readings that it parses, as separate columns."""
        columns = {}
        for kind, members in self.kinds.items():
            for position, reading in enumerate(members):
                if reading in readings:
                    cells, every = parsed[kind], slice(position, None, len(members))
                    if isinstance(cells, Keys) and len(members) > 1:
                        codes = cells.codes[every]
                        columns[reading] = Keys(np.arange(rows), cells.distinct[codes])
                    else:
                        columns[reading] = cells if len(members) == 1 else cells[every]
        return Block(rows, columns)

    def _parse(self, cells: list[Any], kind: Reading) -> Any:
        if (keys := _keys_at_once(cells, kind)) is not None:
            return Keys(np.arange(len(keys)), keys)
        array, convention = cells_for(kind, self._array(cells, kind), self._format), self._convention
        if isinstance(kind, NUMERIC) and (mark := decimal_mark([written(array)])):  # as a file's cells show it
            convention = convention._replace(decimal=mark)
        return kind.parse(array, convention)

    def _array(self, cells: list[Any], kind: Reading) -> pa.Array:
        try:
            return pa.array(cells, pa.float64() if isinstance(kind, NUMERIC) else pa.string())
        except pa.ArrowException, OverflowError:  # other types, or several
            pass
        if isinstance(kind, AsVectors) and list in map(type, cells):
            return _vectors(cells)
        is_id, separator = type(kind) is AsKeys, getattr(kind, "separator", None)
        if not separator or list not in map(type, cells):
            texts = [cell if type(cell) is str else _text(cell, row, is_id) for row, cell in enumerate(cells)]
            array = pa.array(texts, pa.string())
            return (
                mixed(array, pa.array([type(cell) is float for cell in cells])) if isinstance(kind, NUMERIC) else array
            )
        lists = [
            [_text(item, row, is_id) for item in cell] if type(cell) is list else None for row, cell in enumerate(cells)
        ]
        if any(cell is not None and type(cell) is not list for cell in cells):  # some are written as text
            texts = [None if type(cell) is list else _text(cell, row, is_id) for row, cell in enumerate(cells)]
            split = split_lists(pa.array(texts, pa.string()), separator, self._convention.rules).to_pylist()
            lists = [
                written_items if items is None else items for items, written_items in zip(lists, split, strict=True)
            ]
        return pa.array(lists, pa.list_(pa.string()))


def _keys_at_once(cells: list[Any], kind: Reading) -> np.ndarray | None:
    if isinstance(kind, AsNumberKeys) and not all(type(cell) is int and abs(cell) <= 2**53 for cell in cells):
        return None
    return plain_keys(cells, kind.folding) if isinstance(kind, AsKeys) and not kind.separator else None


def _vectors(cells: list[Any]) -> pa.Array:
    for row, cell in enumerate(cells):
        if cell is not None and (type(cell) is not list or not {float, int}.issuperset(map(type, cell))):
            raise CellError(row, "isn't a list of numbers. If one row sends a vector, all must.")
    return pa.array([cell and np.array(cell, float) for cell in cells], pa.list_(pa.float64()))


def _check_encoded(cells: list[Any], content: str, field: str) -> None:
    if (count := len({cell for cell in cells if type(cell) is str})) > (limit := MAX_ENCODED[content]):
        problem = f"Field {field!r} has {count:,} {content}s to encode, and the limit is {limit:,}."
        raise RequestError(f"{problem} Send fewer rows at once.", 413, field=field)


def _text(cell: Any, row: int, is_id: bool) -> str | None:
    kind = type(cell)
    if kind is int:
        return str(cell)
    if kind is list or kind is dict:
        raise CellError(row, "isn't one value. Send text, a number, true, false or null.")
    if cell is None or cell != cell:
        return None
    if kind is float and cell % 1 == 0:
        if is_id and abs(cell) > 2**53:
            raise CellError(row, "is too large to be an exact id as a number. Send it as text.")
        return str(int(cell))
    return str(cell).lower() if kind is bool else str(cell)


def longest(column: Any) -> int:
    """The most values that a row has."""
    return int(np.diff(column.offsets).max()) if isinstance(column, Keys) and column.offsets is not None else 1


def lacking(place: str, field: str, row: int) -> RequestError:
    return RequestError(f"{place} has no field {field!r}. Add it; null stands for a missing value.", 422, row, field)
