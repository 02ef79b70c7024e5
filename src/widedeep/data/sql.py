"""A source seen through SQL: a filter on its rows, and columns that are computed, such as a label.

Cells are parsed by our own parsers first, so SQL sees the same values in every form of file.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.data.blocks import AsKeys, AsNumbers, AsTimes, Reading, block_rows, parse_table
from widedeep.data.canonical import canonical_text
from widedeep.data.cells import is_list
from widedeep.data.conventions import Convention, Conventions
from widedeep.data.expressions import columns_in, evaluate
from widedeep.data.numbers import parse_numbers
from widedeep.data.source import Source, name_key
from widedeep.data.zones import to_local


@dataclass(frozen=True)
class _SqlNumbers(AsNumbers):
    def parse(self, cells: pa.Array, convention: Convention) -> pa.Array:
        values = parse_numbers(cells, convention.decimal, "if it holds text, say so in data.types")
        return pa.array(values, from_pandas=True)


@dataclass(frozen=True)
class _SqlTimes(AsTimes):
    def parse(self, cells: pa.Array, convention: Convention) -> pa.Array:
        local = to_local(super().parse(cells, convention), self.zone)
        return pa.array(np.round(local * 1e6), from_pandas=True).cast(pa.int64(), safe=False).cast(pa.timestamp("us"))


@dataclass(frozen=True)
class _SqlText(Reading):
    def parse(self, cells: pa.Array, convention: Convention) -> pa.Array:
        if is_list(cells):
            return cells
        text, codes = canonical_text(cells, convention.rules)
        return pc.if_else(pc.equal(text, ""), None, text).take(codes)


@dataclass(frozen=True)
class _SqlLists(Reading):
    def parse(self, cells: pa.Array, convention: Convention) -> pa.Array:
        if is_list(cells):
            return cells
        reading = AsKeys(self.column, separator="|")
        return reading.cells(reading.parse(cells, convention))


class Query(Source):
    """A source's rows that meet `where`, with a column for each expression, named as the expression is written."""

    def __init__(
        self,
        source: Source,
        expressions: Sequence[str],
        where: str | None,
        types: Mapping[str, str],
        zone: str,
        conventions: Conventions,
    ) -> None:
        super().__init__(source.name, [*source.columns, *expressions], source.folder)
        self.separator, self.skipped, self.notes = source.separator, source.skipped, source.notes
        self._source, self._where, self._conventions = source, where, conventions
        self._types, self._zone = {name_key(column): kind for column, kind in types.items()}, zone

    def batches(self, positions: Sequence[int]) -> Iterator[pa.Table]:
        for table, kept in self._computed(positions):
            yield table if kept is None else table.filter(kept)

    def place(self, row: int) -> str:
        if self._where:
            row = int(np.flatnonzero(np.concatenate([kept for _, kept in self._computed([0])]))[row])
        return self._source.place(row)

    def _computed(self, positions: Sequence[int]) -> Iterator[tuple[pa.Table, Any]]:
        """The columns at these positions for all rows, and which rows are kept."""
        source, names = self._source, [self.columns[position] for position in positions]
        computed = [self.columns[position] for position in positions if position >= len(source.columns)]
        read = {name_key(c): c for sql in (*computed, *filter(None, [self._where])) for c in columns_in(sql)}
        readings = [self._reading(column) for column in read.values()]
        plain = list(dict.fromkeys([*(name for name in names if name not in computed), *read.values()]))
        first_row = 0
        for table in source.tables(plain or source.columns[:1], block_rows(len(plain) + 1)):
            block = parse_table(table, readings, self._conventions, source, first_row)
            typed = pa.table({"": pa.nulls(block.rows, pa.bool_())} | {r.column: block[r] for r in readings})
            cells = [self._evaluate(name, typed) if name in computed else table[name] for name in names]
            kept = self._where and self._evaluate(self._where, typed, "BOOLEAN").fill_null(False).to_numpy()
            yield pa.table(cells, names), kept if self._where else None
            first_row += block.rows

    def _reading(self, column: str) -> Reading:
        kind = self._types.get(name_key(column))
        if kind == "time":
            return _SqlTimes(column, self._zone)
        return {"number": _SqlNumbers, "list": _SqlLists}.get(kind or "text", _SqlText)(column)

    def _evaluate(self, expression: str, table: pa.Table, cast: str = "") -> pa.ChunkedArray:
        return evaluate(expression, table, self._zone, self.name, cast)
