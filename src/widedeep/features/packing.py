"""From what each feature gives for a block to the few large arrays that the network reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from widedeep.data.blocks import Block
from widedeep.data.encoded import Encoded, Indexed, Lists
from widedeep.data.ragged import offsets_of, rows_of, take_lists
from widedeep.data.scratch import Scratch
from widedeep.data.threads import in_parallel
from widedeep.data.vectors import Vectors
from widedeep.features.base import Dense, Feature, Fused, Ids, Input, Values
from widedeep.features.layout import Layout
from widedeep.features.tally import Tally

POOLING_POWER = {"sum": 0.0, "sqrtn": 0.5, "mean": 1.0}

Used = dict[Feature, dict[int, Input]]
"""Features' inputs, by their positions among all of the feature's."""


def pack(blocks: Sequence[Block], used: Used, layout: Layout, scratch: Scratch) -> Encoded:
    total = sum(block.rows for block in blocks)
    values = scratch.zeros((total + 1, layout.values), np.float32)
    single = {table.name: scratch.zeros((total + 1, table.singles), np.int32) for table in layout.tables}
    pieces: dict[str, list[Lists]] = {table.name: [] for table in layout.tables if table.lists}
    vectors = {name: _Distinct(total, width, scratch) for name, width in layout.fused.items()}
    start = 0
    for block in blocks:
        columns = _columns(block, used, layout)
        pairs = [(values, columns.values), *((single[name], ids) for name, ids in columns.single.items())]
        copies = [(by_row[start : start + block.rows], by_column.T) for by_row, by_column in pairs]
        in_parallel(lambda copy: np.copyto(*copy), copies, block.rows)
        for name, lists in pieces.items():
            lists.append(scratch.keep(_interleaved(columns.items[name], block.rows)))
        for name, each in columns.vectors.items():
            vectors[name].add(each, start)
        start += block.rows
    joined = {name: _joined(lists, scratch) for name, lists in pieces.items()}
    indexed = {name: each.indexed() for name, each in vectors.items()}
    return Encoded(values, single, joined, indexed)


def _columns(block: Block, used: Used, layout: Layout) -> _Columns:
    columns = _Columns(layout, block.rows)

    def fill(feature: Feature) -> None:
        encoded = _encoded(feature, block)
        for position, each in used[feature].items():
            columns.put(each, encoded[position])

    in_parallel(fill, used, block.rows)
    return columns


def _encoded(feature: Feature, block: Block) -> list[Values]:
    """Computed once for each item or user, where the feature reads only a side of the block, and then spread."""
    side = block.origin(feature.readings)
    if not side or (block.folds is not None and isinstance(feature, Tally)):  # a row's fold isn't in a side
        return feature.encode(block)

    def spread(each: Any) -> Values:
        if not isinstance(each, Ids):
            return each[side.rows]
        positions, offsets = (side.rows, None) if each.offsets is None else take_lists(each.offsets, side.rows)
        return Ids(each.values[positions], offsets, None if each.scales is None else each.scales[positions])

    return list(map(spread, _encoded(feature, side.block)))


_NO_ITEMS = tuple(np.zeros(0, kind) for kind in ("i8", "i4", "i2", "f4"))


class _Columns:
    """One block's inputs, a row of memory for each, so that features can write them side by side."""

    def __init__(self, layout: Layout, rows: int) -> None:
        self.places = layout.places
        self.values = np.zeros((layout.values, rows), np.float32)
        self.single = {table.name: np.zeros((table.singles, rows), np.int32) for table in layout.tables}
        self.items: dict[str, list[Any]] = {table.name: [_NO_ITEMS] * table.lists for table in layout.tables}
        self.vectors: dict[str, Vectors] = {}

    def put(self, input: Input, encoded: Values) -> None:
        if isinstance(input, Fused):
            assert isinstance(encoded, Vectors)
            self.vectors[input.name.rpartition("/")[0]] = encoded
            return
        place = self.places[input.name]
        if isinstance(input, Dense):
            assert isinstance(encoded, np.ndarray)
            self.values[place.column : place.column + input.stored] = encoded.T
            return
        assert isinstance(encoded, Ids) and place.table and place.rows
        known = encoded.values >= 0
        if encoded.offsets is None:
            self.single[place.table][place.column] = (encoded.values + place.rows.start) * known
        else:
            rows = rows_of(encoded.offsets)[known]
            shares = _pooled(rows, None if encoded.scales is None else encoded.scales[known], input.pooling)
            slots = np.full(len(rows), place.column, np.int16)
            ids = encoded.values[known] + place.rows.start
            self.items[place.table][place.column] = rows, ids, slots, shares.astype(np.float32)


def _pooled(rows: np.ndarray, scales: np.ndarray | None, pooling: str) -> np.ndarray:
    """What each item of a list is multiplied by, so that the items' sum is their `pooling`, as in TensorFlow."""
    if scales is None:
        return np.bincount(rows)[rows] ** -POOLING_POWER[pooling]
    if pooling == "sum":
        return scales
    sizes = np.bincount(rows, np.abs(scales)) if pooling == "mean" else np.sqrt(np.bincount(rows, scales**2))
    return scales / sizes[rows].clip(1e-12)


def _interleaved(items: list[tuple[np.ndarray, ...]], rows: int) -> Lists:
    """Several list features' items, ordered by row."""
    owners, *fields = map(np.concatenate, zip(*items, strict=True))
    order = np.argsort(owners, kind="stable")
    return Lists(offsets_of(np.bincount(owners, minlength=rows)), *(field[order] for field in fields))


class _Distinct:
    """The blocks' vectors, with each distinct one kept once."""

    def __init__(self, rows: int, width: int, scratch: Scratch) -> None:
        self._codes, self._width, self._scratch = scratch.zeros((rows + 1,), np.int32), width, scratch
        self._places: dict[int, int] = {}
        self._pieces = [np.zeros((1, width), np.float32)]  # for the padding row

    def add(self, vectors: Vectors, start: int) -> None:
        known, places = len(self._places), self._places
        own = np.array([places.setdefault(key, len(places) + 1) for key in vectors.distinct.tolist()], np.int32)
        new, first = np.unique(own, return_index=True)
        self._codes[start : start + len(vectors)] = own[vectors.codes]
        self._pieces.append(self._scratch.keep(vectors.matrix[first[new > known]]))

    def indexed(self) -> Indexed:
        matrix = self._scratch.zeros((len(self._places) + 1, self._width), np.float32)
        return Indexed(self._codes, np.concatenate(self._pieces, out=matrix))


def _joined(pieces: list[Lists], scratch: Scratch) -> Lists:
    """The blocks' lists end to end, and an empty one for the padding row."""
    offsets, *fields = zip(*pieces, strict=True)
    joined = offsets_of(np.concatenate([*map(np.diff, offsets), [0]]))
    return Lists(joined, *(np.concatenate(f, out=scratch.zeros((joined[-1],), f[0].dtype.type)) for f in fields))
