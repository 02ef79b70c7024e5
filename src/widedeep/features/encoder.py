"""All of a model's features together: fitted from rows, they turn blocks into the network's arrays."""

import copy
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from widedeep.data.blocks import AsKeys, Block, Reading
from widedeep.data.clock import Clock
from widedeep.data.encoded import SMALL_BATCH, Encoded, Indexed, Lists
from widedeep.data.ragged import offsets_of, rows_of, take_lists
from widedeep.data.rows import Rows
from widedeep.data.scratch import Scratch
from widedeep.data.threads import in_parallel
from widedeep.data.vectors import Vectors
from widedeep.errors import InputError, listing
from widedeep.features.base import Ageing, Dense, Feature, Fused, Ids, Input, Lookup, Values
from widedeep.features.buckets import Buckets
from widedeep.features.category import Category
from widedeep.features.cross import Cross
from widedeep.features.label import Label
from widedeep.features.layout import Layout
from widedeep.features.match import Match
from widedeep.features.number import Number
from widedeep.features.recent import Recent
from widedeep.features.remembering import Remembering
from widedeep.features.tally import Tally
from widedeep.features.text import Text
from widedeep.features.vector import Vector
from widedeep.spec import Spec, features

KINDS: dict[str, type[Feature]] = {
    "number": Number, "buckets": Buckets, "category": Category, "cross": Cross, "tally": Tally,
    "recent": Recent, "match": Match, "text": Text, "vector": Vector, "image": Vector,
}  # fmt: skip
POOLING_POWER = {"sum": 0.0, "sqrtn": 0.5, "mean": 1.0}
USE = {"wide", "deep", "dimension", "pooling", "length", "min_count", "max_keys", "smoothing", "windows"}
"""Options that say how a feature's state is used, and don't change what it means."""

Events = Mapping[str | None, Rows]
"""By the name of their table. The log's are under None."""


class Encoder:
    def __init__(self, spec: Spec, label: Label) -> None:
        self.spec, self.label, self.clock = spec, label, Clock(spec.log)
        self.features: dict[str, Feature] = {}
        """Parts come before the features that are made of them."""
        self.roomy = (spec.training.batch_size or 0) <= SMALL_BATCH
        only_remembered = spec.only_remembered
        for name in spec.features:
            self._build(name).only_remembered = name in only_remembered

    def _build(self, name: str) -> Feature:
        if name not in self.features:
            options: Any = self.spec.features[name]
            parts = [self._build(part) for part in options.parts]
            if isinstance(options, features.Discrete) and options.deep == "embedding" and not options.dimension:
                options = options.model_copy(update={"dimension": self.spec.embeddings.dimension})
            self.features[name] = KINDS[options.kind](name, options, parts, self.clock)
        return self.features[name]

    @property
    def readings(self) -> list[Reading]:
        features = (feature for feature in self.features.values() if not feature.only_remembered)
        return list(dict.fromkeys(reading for feature in features for reading in feature.readings))

    def remembering(self, events: str | None) -> list[Remembering]:
        """The features that keep a history of this event table, or of the log."""
        return [f for f in self.features.values() if isinstance(f, Remembering) and f.options.events == events]

    def event_readings(self, events: str | None) -> list[Reading]:
        readings = [reading for feature in self.remembering(events) for reading in feature.event_readings]
        if not events:
            return list(dict.fromkeys([*self.label.readings, *readings]))
        return list(dict.fromkeys([replace(self.clock.reading, unit=self.spec.events[events].time_unit), *readings]))

    def log_readings(self, remembered: bool = True) -> list[Reading]:
        """What is read of a labelled row of the log. Its feedback is, only if the row is to be `remembered`."""
        roles = [AsKeys(column) for column in (self.spec.log.user, self.spec.log.item) if column]
        outcome = self.event_readings(None) if remembered else self.label.readings
        return list(dict.fromkeys([*outcome, *self.readings, *roles, *([self.clock.reading] if self.clock else [])]))

    def delivered_readings(self, events: str | None) -> list[Reading]:
        """What is read of the rows that are taken in: an event table's, or the log's."""
        return self.event_readings(events) if events else self.log_readings()

    @property
    def all_readings(self) -> list[Reading]:
        """Of any row or event."""
        return [*self.readings, *(r for events in (None, *self.spec.events) for r in self.event_readings(events))]

    def fit(self, rows: Rows, events: Events | None = None, names: Iterable[str] | None = None) -> "Encoder":
        """Fit the features of these `names`, or all. `events` are what history may hold; by default, the `rows`."""
        learned_from = events = events or {None: rows}
        if self.clock:
            end = rows.column(self.clock.times).max()
            learned_from = {name: each.where(each.column(self.clock.times) <= end) for name, each in events.items()}
        for each in rows, *learned_from.values():
            each.sample  # noqa: B018 (drawn once, before the threads want it)

        def fit(feature: Feature) -> None:
            if isinstance(feature, Remembering):
                feature.fit(learned_from[feature.options.events], self.label)
                feature.remember(events[feature.options.events].blocks, self.label)
            else:
                table = self.spec.only_remembered.get(feature.name)
                feature.fit(learned_from[table] if table else rows, self.label)

        for wave in _waves([self.features[name] for name in names or self.features]):
            in_parallel(fit, wave, len(rows))
        self._check_dots()
        return self

    def _check_dots(self) -> None:
        for pair in (self.spec.deep.dots or ()) if self.spec.deep.enabled else ():
            widths = [getattr(self.layout.inputs.get(f"{name}/embedding"), "dimension", None) for name in pair]
            if not widths[0] or widths[0] != widths[1] or self.label.task == "multiclass":
                raise InputError(
                    f"deep.dots has {listing(pair)}, whose embeddings' widths are {widths[0]} and {widths[1]}. Name "
                    "two features with embeddings of one width, in a task that isn't multiclass."
                )

    def fitting(self, old: "Encoder") -> list[str]:
        """The features for which what `old` has learned still holds."""
        fitting: list[str] = []
        same_clock = all(getattr(self.spec.log, key) == getattr(old.spec.log, key) for key in ("time_zone", "period"))
        for name, feature in self.features.items():
            was = old.features.get(name)
            if (
                was
                and feature.options.model_dump(exclude=USE) == was.options.model_dump(exclude=USE)
                and getattr(feature, "learns_vocabulary", None) == getattr(was, "learns_vocabulary", None)
                and all(part.name in fitting for part in feature.parts)
                and (same_clock or not isinstance(feature, Remembering))
            ):
                fitting.append(name)
        return fitting

    def grow(self, old: "Encoder", rows: Rows, events: Events, ageing: Ageing) -> None:
        """Start from the features of `old` that fit, and grow them on new `rows` and other tables' `events`.

        If the log's are among those, its tallies take them in.
        """

        def grow(feature: Feature) -> None:
            if isinstance(feature, Remembering) and None in events:
                feature.remember(events[None].blocks, self.label)
            table = self.spec.only_remembered.get(feature.name)
            if source := events.get(table) if table else rows:
                feature.grow(source, ageing)

        kept = [self.features[name].like(old.features[name]) for name in self.fitting(old)]
        if rows:  # a feature's keys don't depend on what its parts have taken in, so the order is free
            in_parallel(grow, kept, len(rows))

    def forget_rows(self, ageing: Ageing) -> None:
        in_parallel(lambda feature: feature.forget_rows(ageing), self.features.values())

    def under(self, spec: Spec) -> "Encoder":
        """An encoder that shares all that this one has learned, for a spec that only uses it otherwise."""
        encoder = Encoder(spec, self.label)
        encoder.roomy = self.roomy
        for name, feature in encoder.features.items():
            feature.like(self.features[name])
        return encoder

    def with_events(self, events: Events, names: Container[str] | None = None) -> "Encoder":
        """A copy in which the features of these `names`, or all, remember these events too."""
        encoder = self.under(self.spec)

        def remember(feature: Feature) -> None:
            if isinstance(feature, Remembering) and (rows := events.get(feature.options.events)):
                feature.remember(rows.blocks, self.label)

        chosen = [each for name, each in encoder.features.items() if names is None or name in names]
        for wave in _waves(chosen):
            in_parallel(remember, wave)
        return encoder

    def only(self, features: Iterable[Feature]) -> "Encoder":
        """An encoder that gives the inputs of these features alone, in a layout of their own."""
        part, chosen = copy.copy(self), set(features)
        part.used = {feature: inputs for feature, inputs in self.used.items() if feature in chosen}
        part.__dict__.pop("layout", None)
        return part

    @cached_property
    def used(self) -> dict[Feature, dict[int, Input]]:
        """Each feature's inputs to the halves that are on, by position, with names that are unique in the model."""
        used: dict[Feature, dict[int, Input]] = {}
        for feature in self.features.values():
            for position, each in enumerate(feature.inputs()):
                half = self.spec.wide if isinstance(each, Lookup) and not each.dimension else self.spec.deep
                if half.enabled or isinstance(each, Fused):
                    used.setdefault(feature, {})[position] = replace(each, name=f"{feature.name}/{each.name}")
        if not used:
            raise InputError(
                f"No feature reaches the {'deep' if self.spec.deep.enabled else 'wide'} half. The wide half takes "
                "features with `wide = true` and numbers with `bins`; the deep half, numbers and features with `deep`."
            )
        return used

    @cached_property
    def layout(self) -> Layout:
        inputs = (each for inputs in self.used.values() for each in inputs.values())
        return Layout(inputs, self.label.outputs, self.roomy)

    def encode(
        self, blocks: Sequence[Block], scratch: Scratch | None = None, features: Iterable[Feature] | None = None
    ) -> Encoded:
        """If only some `features` are named, the others' inputs are left at zero."""
        scratch, layout, total = scratch or Scratch(), self.layout, sum(block.rows for block in blocks)
        values = scratch.zeros((total + 1, layout.values), np.float32)
        single = {table.name: scratch.zeros((total + 1, table.singles), np.int32) for table in layout.tables}
        pieces: dict[str, list[Lists]] = {table.name: [] for table in layout.tables if table.lists}
        vectors = {name: _Distinct(total, width, scratch) for name, width in layout.fused.items()}
        start = 0
        for block in blocks:
            columns = self._columns(block, self.used if features is None else features)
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

    def _columns(self, block: Block, features: Iterable[Feature]) -> "_Columns":
        columns = _Columns(self.layout, block.rows)

        def fill(feature: Feature) -> None:
            encoded = _encoded(feature, block)
            for position, each in self.used[feature].items():
                columns.put(each, encoded[position])

        in_parallel(fill, features, block.rows)
        return columns


def _waves(waiting: list[Feature]) -> Iterator[list[Feature]]:
    """Groups of features that can be worked on at once, each after its parts."""
    while waiting:
        yield (ready := [feature for feature in waiting if not any(part in waiting for part in feature.parts)])
        waiting = [feature for feature in waiting if feature not in ready]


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
            scales, power = encoded.scales, POOLING_POWER[input.pooling]
            shares = np.bincount(rows)[rows] ** -power if scales is None else scales[known]
            slots = np.full(len(rows), place.column, np.int16)
            ids = encoded.values[known] + place.rows.start
            self.items[place.table][place.column] = rows, ids, slots, shares.astype(np.float32)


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
