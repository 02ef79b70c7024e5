"""Rows that no log has: a user in a context, put together with any item. Ranking and sampled negatives make them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from widedeep.data.blocks import AsKeys, Block, Reading, Side, read_blocks
from widedeep.data.cells import plain
from widedeep.data.clock import AsEventTimes
from widedeep.data.conventions import Usual
from widedeep.data.frames import Frame
from widedeep.data.rules import ALREADY_READ
from widedeep.data.source import name_key
from widedeep.data.tables import SideTables, Table
from widedeep.spec import Format, Spec


class Pairing:
    """Knows which of these readings change with the item. The others are the context's, the user among them."""

    def __init__(self, spec: Spec, tables: SideTables, readings: Sequence[Reading]) -> None:
        assert spec.log.user and spec.log.item
        self.user, self.item = AsKeys(spec.log.user), AsKeys(spec.log.item)
        self._tables, self._readings = tables, readings
        self._item_columns = set(map(name_key, (spec.log.item, *(spec.log.item_columns or ()))))
        own = tables.own([*readings, self.user, self.item])
        self.of_item = [reading for reading in own if self.needs_item(reading)]
        self.of_context = [r for r in own if not (self.needs_item(r) or isinstance(r, AsEventTimes))]

    def needs_item(self, reading: Reading) -> bool:
        return bool(self._tables.roots(reading.column) & self._item_columns)

    def catalogue(self, logged: Table) -> pa.Array:
        """The items of the longest side table that is joined on the item alone or, without one, those of the log."""
        keyed = (t for t in self._tables.tables.values() if list(map(name_key, t.on)) == [name_key(self.item.column)])
        table = max(keyed, key=len, default=logged)
        return plain(table.cells[table.key_readings[0].stored])

    def items(self, ids: pa.Array, logged: Table) -> Block:
        """`logged` has the columns that the log gave each item."""
        by_id = [reading for reading in self.of_item if name_key(reading.column) == name_key(self.item.column)]
        (block,) = read_blocks([Frame({self.item.column: ids})], by_id, Format(), Usual(rules=ALREADY_READ), len(ids))
        return self.joined(logged.joined(block, [reading for reading in self.of_item if reading not in by_id]))

    def contexts(self, block: Block) -> Block:
        """Rows of the log, with their items taken out."""
        columns = {reading: cells for reading, cells in block.columns.items() if not self.needs_item(reading)}
        return self.joined(Block(block.rows, columns, block.folds))

    def pairs(self, contexts: Side, items: Side) -> Block:
        folds = None if contexts.block.folds is None else contexts.block.folds[contexts.rows]
        return self.joined(Block(len(items.rows), {}, folds, sides=(contexts, items)))

    def joined(self, block: Block) -> Block:
        return self._tables.joined(block, self._readings)


def with_constant(block: Block, one_row: Block) -> Block:
    """The block with the columns of `one_row` in every row."""
    return Block(block.rows, block.columns | one_row.take(np.zeros(block.rows, int)).columns, sides=block.sides)
