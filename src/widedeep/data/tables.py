"""Side tables: rows that are kept with the model, and found by key.

A join copies nothing. A block gets a `Side`, which says where each of its rows is in the table, so
no row of the log can be lost, repeated or moved.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from widedeep import spec
from widedeep.data.blocks import AsKeys, Block, Reading, Side, read_blocks
from widedeep.data.cells import plain
from widedeep.data.clock import Clock
from widedeep.data.conventions import Convention, Usual
from widedeep.data.hashing import KeyIndex, group, mix
from widedeep.data.keys import EMPTY
from widedeep.data.opening import DataLike, fill_optional, open_sources
from widedeep.data.rules import ALREADY_READ
from widedeep.data.source import Source, name_key
from widedeep.errors import InputError, listing


def joint_keys(block: Block, columns: Sequence[str]) -> np.ndarray:
    """One key for each row from its values in these columns, or `EMPTY` if one of them is."""
    first, *others = (block[AsKeys(column)].flat for column in columns)
    for keys in others:
        first = np.where((first == EMPTY) | (keys == EMPTY), EMPTY, mix(first, keys))
    return first


class Table:
    """`cells` has a column for each reading, under its `stored` name, and the keys' readings among them."""

    def __init__(self, cells: pa.Table, on: Sequence[str]) -> None:
        self.cells, self.on, self.key_readings = cells, on, [AsKeys(column) for column in on]
        self._parsed: dict[Reading, Any] = {}

    def __len__(self) -> int:
        return self.cells.num_rows

    @classmethod
    def latest(
        cls, blocks: Iterable[Block], on: str, readings: Sequence[Reading], clock: Clock, older: Table | None = None
    ) -> Table:
        """For each key, the latest of its rows in these blocks and in an `older` table."""
        readings = [AsKeys(on), *readings, *([clock.reading] if clock else [])]

        def last(block: Block) -> pa.Table:
            order = np.argsort(clock.times(block), kind="stable") if clock else np.arange(block.rows)
            keys, from_end = np.unique(joint_keys(block, [on])[order[::-1]], return_index=True)
            return _cells(block.take(np.sort(order[::-1][from_end[keys != EMPTY]])), readings)

        pieces = [*([older.cells] if older else []), *map(last, blocks)]
        table = cls(pa.concat_tables(pieces, promote_options="permissive"), [on])  # a warm start may add columns
        return cls(last(Block(len(table), table._columns(readings, table.cells))), [on])

    def block(self, readings: Iterable[Reading]) -> Block:
        """The rows, and an empty one after them that unknown keys get."""
        readings = list(readings)
        if unparsed := [reading for reading in readings if reading not in self._parsed]:
            empty = pa.table([pa.nulls(1, kind) for kind in self.cells.schema.types], self.cells.schema.names)
            self._parsed |= self._columns(unparsed, pa.concat_tables([self.cells, empty]))
        return Block(len(self) + 1, {reading: self._parsed[reading] for reading in readings})

    def column(self, reading: Reading) -> Any:
        return self._columns([reading], self.cells)[reading]

    @staticmethod
    def _columns(readings: Iterable[Reading], cells: pa.Table) -> dict[Reading, Any]:
        convention = Convention(rules=ALREADY_READ)
        return {reading: reading.parse(plain(cells[reading.stored]), convention) for reading in readings}

    @cached_property
    def keys(self) -> np.ndarray:
        return joint_keys(self.block(self.key_readings), self.on)[:-1]

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.keys)

    def find(self, block: Block) -> np.ndarray:
        """Each row's position in the table, or the empty row's."""
        found = self._index.find(joint_keys(block, self.on))
        return np.where(found < 0, np.int32(len(self)), found)

    def joined(self, block: Block, readings: Iterable[Reading]) -> Block:
        return replace(block, sides=(*block.sides, Side(self.block(readings), self.find(block))))

    def only(self, readings: Iterable[Reading]) -> Table:
        stored = dict.fromkeys(reading.stored for reading in (*self.key_readings, *readings))
        return Table(self.cells.select(list(stored)), self.on)


def _cells(block: Block, readings: Iterable[Reading]) -> pa.Table:
    return pa.table({reading.stored: reading.cells(block[reading]) for reading in readings})


class SideTables:
    """A spec's tables, in order. Each may be joined on columns of those before it."""

    def __init__(self, options: Mapping[str, spec.Table] = {}, tables: Mapping[str, Table] = {}) -> None:
        self.options, self.tables = dict(options), dict(tables)
        self._homes = {name_key(column): name for name, table in options.items() for column in table.columns or ()}

    def home(self, column: str) -> str | None:
        """The table that a column is from."""
        return self._homes.get(name_key(column))

    def roots(self, column: str) -> set[str]:
        """The log's columns that decide this one's value, as `name_key`s."""
        home = self.home(column)
        return {root for key in self.options[home].on for root in self.roots(key)} if home else {name_key(column)}

    def needs(self, readings: Iterable[Reading]) -> dict[str | None, list[Reading]]:
        """What each table must give for these readings, keys included. None stands for the log."""
        needs: dict[str | None, list[Reading]] = {name: [] for name in (None, *self.options)}

        def need(reading: Reading) -> None:
            if reading not in needs[home := self.home(reading.column)]:
                needs[home].append(reading)
                for key in self.options[home].on if home else ():
                    need(AsKeys(key))

        for reading in readings:
            need(reading)
        return needs

    def own(self, readings: Iterable[Reading]) -> list[Reading]:
        return self.needs(readings)[None]

    def joined(self, block: Block, readings: Iterable[Reading]) -> Block:
        """The block, joined to each table that these readings need and that it has the keys for."""
        for name, needed in self.needs(readings).items() if self.tables else ():
            if name and needed and needed[0] not in block and all(AsKeys(k) in block for k in self.options[name].on):
                block = self.tables[name].joined(block, needed)
        return block

    def with_table(
        self, name: str, data: DataLike, format: spec.Format, readings: Iterable[Reading], usual: Usual
    ) -> SideTables:
        """With this data as the named table."""
        options = self.options[name]
        keys = {AsKeys(on): AsKeys(key) for on, key in zip(options.on, options.key, strict=True)}
        needed = self.needs(readings)[name]
        columns, usual = [reading.column.removeprefix(f"{name}.") for reading in needed], usual.of_side_table(name)
        sources = open_sources(data, format, [*options.key, *columns], usual=usual)
        for source in sources:
            fill_optional(source, columns, usual)
        stored = keys | {r: replace(r, column=own_name(sources[0], name, r.column)) for r in needed}
        pieces = [
            _cells(Block(block.rows, {joined: block[own] for joined, own in stored.items()}), stored)
            for block in read_blocks(sources, stored.values(), format, usual)
        ]
        if not pieces:
            raise InputError(f"{sources[0].name}, the table {name!r}, has a header but no rows. Check the file.")
        table = Table(pa.concat_tables(pieces), options.on)
        _check_keys(table, name, options.key, sources)
        return SideTables(self.options, self.tables | {name: table})


def own_name(source: Source, table: str, column: str) -> str:
    """What a joined column is called in its own table."""
    return column if source.has(column) else column.removeprefix(f"{table}.")


def _check_keys(table: Table, name: str, key: Sequence[str], sources: Sequence[Source]) -> None:
    def place(row: int) -> str:
        for source in sources:
            if row < (rows := sum(part.num_rows for part in source.tables(key, 1 << 20))):
                break
            row -= rows
        return source.place(row)

    if (empty := table.keys == EMPTY).any():
        raise InputError(
            f"{place(int(empty.argmax()))}: the key {listing(key)} is empty. Fill it in, or remove the row."
        )
    distinct, codes = group(table.keys)
    if len(distinct) < len(table):
        second = int(np.argmax(codes != np.arange(len(codes))))
        value = listing(table.cells[key.stored][second].as_py() for key in table.key_readings)
        raise InputError(
            f"{place(second)}: the table {name!r} has the key {value} twice, first at {place(int(codes[second]))}. "
            "Keep one row for each key; rows that repeat a key belong in [events]."
        )
