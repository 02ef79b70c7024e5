"""Scores for the rows of a request, in a millisecond: few calls, and only shapes that are compiled already."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from widedeep.data.blocks import Block, Reading, Side
from widedeep.data.conventions import Conventions
from widedeep.data.encoded import Encoded
from widedeep.data.expressions import is_expression
from widedeep.data.keys import Keys
from widedeep.data.reader import Reader
from widedeep.data.source import name_key
from widedeep.data.vectors import AsVectors
from widedeep.errors import InputError, LimitError
from widedeep.features.stacked import Categories, Numbers, Vocabularies, stack_of
from widedeep.model.nesting import Nesting
from widedeep.model.requests import MAX_ROWS, MAX_VALUES, Fields, Place, RequestError, Row, lacking, longest
from widedeep.model.scoring import Scorer
from widedeep.network.inference import FixedShapes
from widedeep.spec import Format

MOST_COPIED, MOST_SPREAD = 1 << 18, 1 << 22
"""Of a context's characters, times the rows: how many may be copied for one field, and encoded at once for all."""
LEAST_AT_ONCE = 64


class _Plan(NamedTuple):
    """How requests with one set of fields are read: for the context, then for the rows."""

    fields: tuple[Fields, Fields]
    stacks: tuple[list[tuple[Reading, np.ndarray, Categories | Numbers]], ...]
    absent: list[Reading]


class Answerer:
    def __init__(self, scorer: Scorer, limited: bool = True) -> None:
        self.scorer, self._limited, encoder = scorer, limited, scorer.encoder
        self.readings = scorer.trained.tables.own(encoder.readings)
        self._stacked = {f: stack_of(f) for f in encoder.used if stack_of(f) and f.readings[0] in self.readings}
        self._vocabularies = Vocabularies([feature for feature, stack in self._stacked.items() if stack == "learned"])
        self._others = [feature for feature in encoder.used if feature not in self._stacked]
        self._joined = list(dict.fromkeys(reading for feature in self._others for reading in feature.readings))
        self._separate = {*scorer.trained.tables.own(self._joined)}
        self._shapes = FixedShapes(scorer.network, encoder.layout)
        usual, self._format = scorer.trained.usual, Format(missing=encoder.spec.data.missing)
        self._convention = Conventions(self._format, usual).of("")._replace(day_first=usual.day_first)
        self._plan = lru_cache(64)(self._plan)  # type: ignore[method-assign]

        log = encoder.spec.log
        self.time = encoder.clock.reading if encoder.clock and encoder.clock.reading in self.readings else None
        self.of_item = []
        """What a request may leave out, since the log showed it for each item."""
        if scorer.trained.logbook.seen and scorer.label.task != "multiclass":
            self.of_item = [r for r in scorer.pairing.of_item if name_key(r.column) != name_key(log.item or "")]
            self._separate |= {scorer.pairing.item} if self.of_item else set()
            self.readings += [scorer.pairing.item] * (bool(self.of_item) and scorer.pairing.item not in self.readings)
        self.is_slow = any(reading.is_slow for reading in self.readings)
        """Whether a request may have to wait for a pretrained encoder."""
        self._nesting = Nesting(reading.column for reading in self.readings)
        self._optional = {name_key(reading.column) for reading in (self.time, *self.of_item) if reading}

    def warm(self) -> Answerer:
        """Compile every shape, build every index, and load the encoders that every request needs."""
        for reading in self.readings:
            if isinstance(reading, AsVectors) and reading.encoder and reading not in self.of_item:
                reading.encoder.load()
        self._shapes.warm()
        self.logits([{reading.column: None for reading in self.readings if reading != self.time}])
        return self

    def logits(self, rows: Sequence[Any], context: Row | None = None, explained: bool = False) -> np.ndarray:
        """With a `context` the rows are candidates: it is encoded once for all, and they may be bare item ids.

        If `explained`, each row's logits are followed by its contributions.
        """
        width = self.scorer.label.outputs + (len(self.scorer.contributions.titles) if explained else 0)
        name, item = "rows" if context is None else "candidates", self.scorer.encoder.spec.log.item
        if len(rows) > MAX_ROWS:
            raise RequestError(
                f"There are {len(rows):,} {name}, and the limit is {MAX_ROWS:,}. Send fewer at once.", 413
            )
        if not rows:
            return np.zeros((0, width))
        if set(map(type, rows)) != {dict}:
            rows = [{item: row} if item and name == "candidates" and type(row) in (str, int) else row for row in rows]
            if odd := [k for k, row in enumerate(rows) if type(row) is not dict]:
                bare = (
                    "" if name == "rows" else ", or an item's id" if item else "; bare ids need a model with log.item"
                )
                raise RequestError(f"{name}[{odd[0]}] must be an object of fields{bare}.", 422, odd[0])
        context = context or {}
        if self._nesting:
            context = self._nesting.flat(context)
            rows = [self._nesting.flat(row, context) for row in rows]
        if self._optional:
            rows, context = [self._timed(row) for row in rows], self._timed(context)
        groups = self._groups(rows, context)
        if len(groups) == 1:
            return self._alike(rows, context, name, explained)
        logits = np.zeros((len(rows), width))
        for numbers in groups:
            try:
                logits[numbers] = self._alike([rows[number] for number in numbers], context, name, explained)
            except RequestError as error:
                raise error.renumbered(name, numbers) from None
        return logits

    def _groups(self, rows: Sequence[Row], context: Row) -> list[Sequence[int]]:
        """The positions of the rows that can be read together.

        Rows that leave out different things can't, such as a bare id and a new item with its columns. Nor can rows
        that do and don't override a large value of the context, which would otherwise be copied into each.
        And a long list in the context is spread over the rows as they are encoded, so those go a part at a time.
        """
        sizes = {key: _size(value) for key, value in context.items() if isinstance(value, str | list)}
        large = {key for key, size in sizes.items() if size * len(rows) > MOST_COPIED}
        fields = frozenset().union(*rows) if large or self._optional else frozenset()
        groups: dict[tuple[bool, ...], Any] = {(): range(len(rows))}
        if parting := [key for key in fields if key in large or name_key(key) in self._optional]:
            groups = defaultdict(list)
            for number, row in enumerate(rows):
                groups[tuple(key in row for key in parting)].append(number)
        most = max(LEAST_AT_ONCE, MOST_SPREAD // (sum(sizes.values()) or 1))
        return [numbers[start : start + most] for numbers in groups.values() for start in range(0, len(numbers), most)]

    def _timed(self, row: Row) -> Row:
        """A time of null is one that is left out."""
        is_null = self.time and row.get(self.time.column, 0) is None
        return {key: value for key, value in row.items() if key != self.time.column} if self.time and is_null else row

    def _alike(self, rows: Sequence[Row], context: Row, name: str, explained: bool) -> np.ndarray:
        fields = frozenset().union(*rows)
        if not fields.isdisjoint(context):  # a candidate's own value comes first
            shared = {key: context[key] for key in fields.intersection(context)}
            rows = [{**shared, **row} for row in rows]
        try:
            encoded = self._encode(self._plan(frozenset(context), fields, name), context, rows, name)
            logits = self._shapes.logits(encoded, any_size=not self._limited)
            return np.hstack([logits, self.scorer.contributions.of(encoded)]) if explained else logits
        except InputError as error:
            raise RequestError(str(error), 413 if isinstance(error, LimitError) else 422) from None

    def _encode(self, plan: _Plan, context: Row, rows: Sequence[Row], name: str) -> Encoded:
        places: tuple[Place, Place] = (lambda row: "context", lambda row: f"{name}[{row}]")
        parts = list(zip(plan.fields, ([context], rows), places, strict=True))
        parsed = [fields.parse(objects, place) for fields, objects, place in parts]
        encoder, block = self.scorer.encoder, Block(len(rows), {})
        if self._others or plan.absent:
            shared, own = (
                f.block(each, len(objects), self._separate) for (f, objects, _), each in zip(parts, parsed, strict=True)
            )
            block = self._completed(plan, shared, own, context, rows)
        encoded = encoder.encode([block], features=self._others) if self._others else encoder.layout.blank(len(rows))
        for (fields, objects, _), each, stacks in zip(parts, parsed, plan.stacks, strict=True):
            for kind, positions, stack in stacks:
                cells = each[kind].flat if isinstance(each[kind], Keys) else each[kind]
                stack.put(cells.reshape(len(objects), len(fields.kinds[kind]))[:, positions], encoded)
        for feature in self._stacked if plan.absent else ():
            if feature.readings[0] in plan.absent:
                cells = block[feature.readings[0]]
                self._stack([feature]).put((cells.flat if isinstance(cells, Keys) else cells)[:, None], encoded)
        return encoded

    def _completed(self, plan: _Plan, shared: Block, own: Block, context: Row, rows: Sequence[Row]) -> Block:
        """The two as one block, with what the request left out, and joined to the side tables."""
        trained = self.scorer.trained
        if self.time in plan.absent:
            assert self.time
            reader = self._time_reader
            files = reader.files([{**context, **row} for row in rows], ()) if reader else []
            if reader and reader.gives(files[0], self.time.column):
                own.columns.update(next(reader.blocks(reader.queried(files, [self.time.column]), [self.time])).columns)
            else:
                shared.columns.update(self.scorer.now.columns)
        block = Block(
            own.rows,
            own.columns,
            sides=(Side(trained.tables.joined(shared, self._joined), np.zeros(own.rows, np.intp)),),
        )
        if remembered := [reading for reading in plan.absent if reading != self.time]:
            block = trained.logbook.latest["item"].joined(block, remembered)
        block = trained.tables.joined(block, self._joined)
        for feature in self._others if self._limited else ():
            if feature.parts and feature.listed:
                lengths = (longest(own.columns.get(r, shared.columns.get(r))) for r in feature.readings)
                if (values := own.rows * prod(lengths)) > MAX_VALUES:
                    problem = (
                        f"These lists give {feature.name!r} up to {values:,} values, and the limit is {MAX_VALUES:,}."
                    )
                    raise RequestError(f"{problem} Send fewer rows at once.", 413)
        return block

    @cached_property
    def _time_reader(self) -> Reader | None:
        """Set if the time is an SQL expression, which a request's other fields may give."""
        reader = self.scorer.reader(None, filtered=False)
        return reader if self.time and is_expression(self.time.column, list(reader.options.types)) else None

    def _plan(self, in_context: frozenset[str], in_rows: frozenset[str], name: str) -> _Plan:
        keys: tuple[dict[Reading, str], dict[Reading, str]] = {}, {}
        loose, absent = [{name_key(key): key for key in sorted(each)} for each in (in_context, in_rows)], []
        for reading in self.readings:
            column = reading.column
            for side, exact in (1, in_rows), (0, in_context):
                if column in exact or name_key(column) in loose[side]:
                    keys[side][reading] = column if column in exact else loose[side][name_key(column)]
                    break
            else:
                if reading != self.time and (name == "rows" or reading not in self.of_item):
                    raise lacking("rows[0]" if name == "rows" else "The context, like candidates[0],", column, 0)
                absent.append(reading)
        context, rows = (Fields(each, self._format, self._convention, self._limited) for each in keys)
        return _Plan((context, rows), (self._stacks(context), self._stacks(rows)), absent)

    def _stacks(self, fields: Fields) -> list[tuple[Reading, np.ndarray, Categories | Numbers]]:
        stacks = []
        for kind, readings in fields.kinds.items():
            members = defaultdict(list)
            for feature, stack in self._stacked.items():
                if feature.readings[0] in readings:
                    members[stack].append(feature)
            for features in members.values():
                stacks.append(
                    (kind, np.array([readings.index(f.readings[0]) for f in features]), self._stack(features))
                )
        return stacks

    def _stack(self, features: list[Any]) -> Categories | Numbers:
        if self._stacked[features[0]] in ("learned", "hashed"):
            return Categories(self.scorer.encoder, features, self._vocabularies)
        return Numbers(self.scorer.encoder, features)


def _size(value: str | list[Any]) -> int:
    """About how many characters a value has."""
    return len(value) if isinstance(value, str) else sum(len(item) if type(item) is str else 4 for item in value)
