"""All of a model's features together: fitted from rows, they turn blocks into the network's arrays."""

import copy
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from widedeep.data.blocks import AsKeys, Block, Reading
from widedeep.data.clock import Clock
from widedeep.data.encoded import SMALL_BATCH, Encoded
from widedeep.data.rows import Rows
from widedeep.data.scratch import Scratch
from widedeep.data.threads import in_parallel
from widedeep.errors import InputError, listing
from widedeep.features.base import Ageing, Feature, Fused, Lookup
from widedeep.features.buckets import Buckets
from widedeep.features.category import Category
from widedeep.features.cross import Cross
from widedeep.features.label import Label
from widedeep.features.layout import Layout
from widedeep.features.match import Match
from widedeep.features.number import Number
from widedeep.features.packing import Used, pack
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

    def fit(self, rows: Rows, events: Events | None = None, names: Iterable[str] | None = None) -> Encoder:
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

    def fitting(self, old: Encoder) -> list[str]:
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

    def grow(self, old: Encoder, rows: Rows, events: Events, ageing: Ageing) -> None:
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

    def under(self, spec: Spec) -> Encoder:
        """An encoder that shares all that this one has learned, for a spec that only uses it otherwise."""
        encoder = Encoder(spec, self.label)
        encoder.roomy = self.roomy
        for name, feature in encoder.features.items():
            feature.like(self.features[name])
        return encoder

    def with_events(self, events: Events, names: Container[str] | None = None) -> Encoder:
        """A copy in which the features of these `names`, or all, remember these events too."""
        encoder = self.under(self.spec)

        def remember(feature: Feature) -> None:
            if isinstance(feature, Remembering) and (rows := events.get(feature.options.events)):
                feature.remember(rows.blocks, self.label)

        chosen = [each for name, each in encoder.features.items() if names is None or name in names]
        for wave in _waves(chosen):
            in_parallel(remember, wave)
        return encoder

    def only(self, features: Iterable[Feature]) -> Encoder:
        """An encoder that gives the inputs of these features alone, in a layout of their own."""
        part, chosen = copy.copy(self), set(features)
        part.used = {feature: inputs for feature, inputs in self.used.items() if feature in chosen}
        part.__dict__.pop("layout", None)
        return part

    @cached_property
    def used(self) -> Used:
        """Each feature's inputs to the halves that are on, by position, with names that are unique in the model."""
        used: Used = {}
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
        used = self.used if features is None else {feature: self.used[feature] for feature in features}
        return pack(blocks, used, self.layout, scratch or Scratch())


def _waves(waiting: list[Feature]) -> Iterator[list[Feature]]:
    """Groups of features that can be worked on at once, each after its parts."""
    while waiting:
        yield (ready := [feature for feature in waiting if not any(part in waiting for part in feature.parts)])
        waiting = [feature for feature in waiting if feature not in ready]
