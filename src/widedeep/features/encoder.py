"""All of a model's features together: fitted from rows, they turn blocks into the network's arrays."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from widedeep.data.blocks import Block, Reading
from widedeep.data.encoded import SMALL_BATCH, Encoded, Lists
from widedeep.data.ragged import offsets_of, rows_of
from widedeep.data.rows import Rows
from widedeep.data.scratch import Scratch
from widedeep.data.threads import in_parallel
from widedeep.errors import InputError
from widedeep.features.base import Dense, Feature, Ids, Lookup
from widedeep.features.buckets import Buckets
from widedeep.features.category import Category
from widedeep.features.cross import Cross
from widedeep.features.label import Label
from widedeep.features.layout import Layout
from widedeep.features.number import Number
from widedeep.features.tally import Tally
from widedeep.spec import Spec, features

KINDS: dict[str, type[Feature]] = {
    "number": Number, "buckets": Buckets, "category": Category, "cross": Cross, "tally": Tally
}  # fmt: skip
POOLING_POWER = {"sum": 0.0, "sqrtn": 0.5, "mean": 1.0}


class Encoder:
    def __init__(self, spec: Spec, label: Label) -> None:
        self.spec, self.label = spec, label
        self.features: dict[str, Feature] = {}
        """Parts come before the features that are made of them."""
        for name in spec.features:
            self._build(name)

    def _build(self, name: str) -> Feature:
        if name not in self.features:
            options: Any = self.spec.features[name]
            parts = [self._build(part) for part in options.of] if isinstance(options, features.OfFeatures) else []
            if isinstance(options, features.Discrete) and options.deep == "embedding" and not options.dimension:
                options = options.model_copy(update={"dimension": self.spec.embeddings.dimension})
            self.features[name] = KINDS[options.kind](name, options, parts)
        return self.features[name]

    @property
    def readings(self) -> list[Reading]:
        return list(dict.fromkeys(reading for feature in self.features.values() for reading in feature.readings))

    def fit(self, rows: Rows) -> "Encoder":
        rows.sample  # noqa: B018 (drawn once, before the threads want it)
        waiting = list(self.features.values())
        while waiting:
            ready = [feature for feature in waiting if not any(part in waiting for part in feature.parts)]
            in_parallel(lambda feature: feature.fit(rows, self.label), ready, len(rows))
            waiting = [feature for feature in waiting if feature not in ready]
        return self

    @cached_property
    def _used(self) -> dict[Feature, dict[int, Dense | Lookup]]:
        """Each feature's inputs to the halves that are on, by position, with names that are unique in the model."""
        used: dict[Feature, dict[int, Dense | Lookup]] = {}
        for feature in self.features.values():
            for position, each in enumerate(feature.inputs()):
                half = self.spec.wide if isinstance(each, Lookup) and not each.dimension else self.spec.deep
                if half.enabled:
                    used.setdefault(feature, {})[position] = replace(each, name=f"{feature.name}/{each.name}")
        if not used:
            raise InputError(
                f"No feature reaches the {'deep' if self.spec.deep.enabled else 'wide'} half. The wide half takes "
                "features with `wide = true` and numbers with `bins`; the deep half, numbers and features with `deep`."
            )
        return used

    @cached_property
    def layout(self) -> Layout:
        inputs = (each for inputs in self._used.values() for each in inputs.values())
        return Layout(inputs, self.label.outputs, roomy=(self.spec.training.batch_size or 0) <= SMALL_BATCH)

    def encode(self, blocks: Sequence[Block], scratch: Scratch | None = None) -> Encoded:
        scratch, layout, total = scratch or Scratch(), self.layout, sum(block.rows for block in blocks)
        values = scratch.zeros((total + 1, layout.values), np.float32)
        single = {table.name: scratch.zeros((total + 1, table.singles), np.int32) for table in layout.tables}
        pieces: dict[str, list[Lists]] = {table.name: [] for table in layout.tables if table.lists}
        start = 0
        for block in blocks:
            columns = self._columns(block)
            pairs = [(values, columns.values), *((single[name], ids) for name, ids in columns.single.items())]
            copies = [(by_row[start : start + block.rows], by_column.T) for by_row, by_column in pairs]
            in_parallel(lambda copy: np.copyto(*copy), copies, block.rows)
            for name, lists in pieces.items():
                lists.append(scratch.keep(_interleaved(columns.items[name], block.rows)))
            start += block.rows
        return Encoded(values, single, {name: _joined(lists, scratch) for name, lists in pieces.items()})

    def _columns(self, block: Block) -> "_Columns":
        columns = _Columns(self.layout, block.rows)

        def fill(feature: Feature) -> None:
            encoded = feature.encode(block)
            for position, each in self._used[feature].items():
                columns.put(each, encoded[position])

        in_parallel(fill, self._used, block.rows)
        return columns


class _Columns:
    """One block's inputs, a row of memory for each, so that features can write them side by side."""

    def __init__(self, layout: Layout, rows: int) -> None:
        self.places = layout.places
        self.values = np.zeros((layout.values, rows), np.float32)
        self.single = {table.name: np.zeros((table.singles, rows), np.int32) for table in layout.tables}
        self.items: dict[str, list[Any]] = {table.name: [None] * table.lists for table in layout.tables}

    def put(self, input: Dense | Lookup, encoded: np.ndarray | Ids) -> None:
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
            shares = np.bincount(rows)[rows] ** -POOLING_POWER[input.pooling]
            slots = np.full(len(rows), place.column, np.int16)
            ids = encoded.values[known] + place.rows.start
            self.items[place.table][place.column] = rows, ids, slots, shares.astype(np.float32)


def _interleaved(items: list[tuple[np.ndarray, ...]], rows: int) -> Lists:
    """Several list features' items, ordered by row."""
    owners, *fields = map(np.concatenate, zip(*items, strict=True))
    order = np.argsort(owners, kind="stable")
    return Lists(offsets_of(np.bincount(owners, minlength=rows)), *(field[order] for field in fields))


def _joined(pieces: list[Lists], scratch: Scratch) -> Lists:
    """The blocks' lists end to end, and an empty one for the padding row."""
    offsets, *fields = zip(*pieces, strict=True)
    joined = offsets_of(np.concatenate([*map(np.diff, offsets), [0]]))
    return Lists(joined, *(np.concatenate(f, out=scratch.zeros((joined[-1],), f[0].dtype.type)) for f in fields))
