"""Rows as the network reads them: dense values, and ids into named tables.

Id 0 of every table means "nothing": its row is zero for ever. Missing values and padding use it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from widedeep.data.ragged import rows_of, take_lists
from widedeep.data.scratch import is_on_disk, read_rows

SMALL_BATCH = 128
"""Jobs with batches up to this size are padded generously, so that more of them share a compiled step."""


class Lists(NamedTuple):
    """The items of all the list features that read one table."""

    offsets: np.ndarray  # int64 [rows + 1]
    ids: np.ndarray  # int32 [items]
    slots: np.ndarray  # int16 [items], which of the list features an item is from
    shares: np.ndarray  # float32 [items], its weight when the list is pooled


class Lookups(NamedTuple):
    """A batch's ids into one table. Items are padded to a capacity, since compiled code needs fixed shapes."""

    single: np.ndarray  # [batch, single-valued features]
    items: np.ndarray  # [capacity]
    rows: np.ndarray  # [capacity]
    slots: np.ndarray  # [capacity]
    shares: np.ndarray  # [capacity]


class Batch(NamedTuple):
    values: np.ndarray  # [batch, values]
    lookups: dict[str, Lookups]
    vectors: dict[str, np.ndarray]  # each [batch, width]


class Indexed(NamedTuple):
    """A vector for each row. Each distinct one is held once, since a log repeats its items'."""

    codes: np.ndarray  # int32 [rows + 1]
    matrix: np.ndarray  # float32 [distinct, width]


@dataclass(frozen=True)
class Encoded:
    """Each array ends in one extra, empty row, at index `rows`, which pads batches."""

    values: np.ndarray  # float32 [rows + 1, values]
    single: dict[str, np.ndarray]  # int32 [rows + 1, single-valued features]
    lists: dict[str, Lists]
    vectors: dict[str, Indexed]

    @property
    def rows(self) -> int:
        return len(self.values) - 1

    @property
    def row_size(self) -> int:
        """About how many numbers a row takes in a batch."""
        lists = sum(4 * len(each.ids) for each in self.lists.values()) // (self.rows or 1)
        arrays = self.values, *self.single.values(), *(each.matrix for each in self.vectors.values())
        return round_up(lists + sum(each.shape[1] for each in arrays))

    def only(self, rows: np.ndarray) -> Encoded:
        """These rows, which are in order, in memory."""
        rows, lists = np.append(rows, self.rows), {}
        for table, (offsets, *fields) in self.lists.items():
            items, offsets = take_lists(offsets, rows)
            lists[table] = Lists(offsets, *(read_rows(field, items) for field in fields))
        single = {table: read_rows(ids, rows) for table, ids in self.single.items()}
        vectors = {name: each._replace(codes=read_rows(each.codes, rows)) for name, each in self.vectors.items()}
        return Encoded(read_rows(self.values, rows), single, lists, vectors)

    @property
    def is_on_disk(self) -> bool:
        return any(map(is_on_disk, [self.values, *self.single.values(), *(each.ids for each in self.lists.values())]))

    def with_tables(self, names: dict[str, str]) -> Encoded:
        single = {names.get(table, table): ids for table, ids in self.single.items()}
        return replace(self, single=single, lists={names.get(table, table): each for table, each in self.lists.items()})

    def batches(self, rows: np.ndarray, least: dict[str, int] | None = None) -> Batch:
        """The batches with these rows [batches, batch], stacked. `least` keeps the capacities from shrinking."""
        lookups = {}
        for table, single in self.single.items():
            items = _items(self.lists.get(table), rows, (least or {}).get(table, 0))
            lookups[table] = Lookups(single.take(rows, axis=0), *items)
        vectors = {name: matrix.take(codes[rows], axis=0) for name, (codes, matrix) in self.vectors.items()}
        return Batch(self.values.take(rows, axis=0), lookups, vectors)


def round_up(size: int, least: int = 1, coarse_below: int = 4096) -> int:
    """One of a few sizes, so that compiled code is reused: powers of two, and among large sizes quarters between."""
    size = max(size, least)
    step = 1 << max(0, (size - 1).bit_length() - (0 if size <= coarse_below else 3))
    return -(-size // step) * step


def _items(lists: Lists | None, rows: np.ndarray, least: int) -> Iterable[np.ndarray]:
    taken = [] if lists is None else [take_lists(lists.offsets, batch) for batch in rows]
    capacity = max(
        [least] + [round_up(len(positions) * 9 // 8, 256) for positions, _ in taken if len(positions) > least]
    )
    ids, owners, slots, shares = (np.zeros((len(rows), capacity), kind) for kind in ("i4", "i4", "i4", "f4"))
    for batch, (positions, offsets) in enumerate(taken):
        assert lists is not None
        filled = batch, slice(len(positions))
        ids[filled], slots[filled], shares[filled] = (a[positions] for a in (lists.ids, lists.slots, lists.shares))
        owners[filled] = rows_of(offsets)
    return ids, owners, slots, shares
