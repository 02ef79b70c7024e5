"""A trained model at work: it reads rows as training did, and gives their logits."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from widedeep.data.blocks import Block, Reading, block_rows
from widedeep.data.clock import day_name
from widedeep.data.encoded import Encoded
from widedeep.data.opening import DataLike
from widedeep.data.reader import Reader
from widedeep.data.source import reading_warnings
from widedeep.data.threads import ahead
from widedeep.data.timeline import Timeline
from widedeep.errors import InputError
from widedeep.features.base import Feature
from widedeep.features.encoder import Encoder
from widedeep.model.contributions import Contributions
from widedeep.model.pairs import Pairing, with_constant
from widedeep.model.trained import Trained
from widedeep.model.watching import Gaps
from widedeep.network.architecture import Network
from widedeep.network.inference import Loaded, compute_logits
from widedeep.network.naming import by_name, packed
from widedeep.spec import Format, revise

FormatLike = Mapping[str, Any] | None


class Scorer:
    def __init__(self, trained: Trained) -> None:
        self.trained, self.encoder, self.label = trained, trained.encoder, trained.encoder.label
        self._parts: dict[tuple[Feature, ...], tuple[Encoder, Loaded]] = {}

    def reader(self, given: FormatLike, events: str | None = None, filtered: bool = True) -> Reader:
        """For rows like the log's, or like those of an event table."""
        if not isinstance(given, Mapping | None):
            raise InputError(
                f"`format` is {given!r}. It takes options of the spec's `data`, as in {{'encoding': 'cp1252'}}."
            )
        spec = self.encoder.spec
        options = spec.events[events] if events else spec.data
        kept = options.model_dump(exclude=Format.model_fields.keys() - Format.KEPT | (set() if filtered else {"where"}))
        options = revise(type(options), kept, given or {}, at="data.")
        return Reader(options, spec.log.time_zone, self.trained.tables, self.trained.usual)

    def read(self, data: DataLike, more: Sequence[Reading], format: FormatLike, warnings: list[str]) -> Iterator[Block]:
        """Every row, for scoring. Rows that have no time come just after the history."""
        reader, clock, readings = self.reader(format, filtered=False), self.encoder.clock, self.encoder.readings
        files = reader.files(data, [r.column for r in (*readings, *more)], [r.column for r in self.label.readings])
        timeless = clock and clock.reading in readings and not any(reader.gives(f, clock.reading.column) for f in files)
        readings = [*(reading for reading in readings if not (timeless and reading == clock.reading)), *more]
        sources = reader.queried(files, [reading.column for reading in self.trained.tables.own(readings)])
        for block in reader.blocks(sources, readings):
            yield with_constant(block, self.now) if timeless else block
        if timeless:
            warnings.append(
                f"The rows have no column {clock.reading.column!r}, so they were scored as new ones, with all history. "
                "Give past rows their times, or they will see their own outcomes."
            )
        warnings += reading_warnings(sources)

    def encoded(self, blocks: Iterator[Block]) -> Iterator[tuple[Block, Encoded]]:
        """Each block is read and encoded while the network scores the last. With many classes, blocks are cut."""
        parts = (part for block in blocks for part in block.parts(block_rows(self.label.outputs)))
        pairs = ((block, self.encoder.encode([block])) for block in parts)
        return pairs if any(reading.is_slow for reading in self.encoder.readings) else ahead(pairs)

    def logits(self, block: Block) -> np.ndarray:
        return compute_logits(self.network, self.encoder.encode([block]))

    def part(self, features: tuple[Feature, ...]) -> tuple[Encoder, Loaded]:
        """An encoder of these features alone, and the network's weights for them."""
        if features not in self._parts:
            part = self.encoder.only(features)
            network = Network.of(part)
            weights = packed(by_name(self.trained.weights, self.encoder.layout), network.architecture, part.layout)
            self._parts[features] = part, Loaded.of(network, weights)
        return self._parts[features]

    @cached_property
    def network(self) -> Loaded:
        return Loaded.of(Network.of(self.encoder), self.trained.weights)

    @cached_property
    def contributions(self) -> Contributions:
        return Contributions(self.encoder, self.network, self.trained.typical)

    @cached_property
    def now(self) -> Block:
        """One row, with a time that sees all history: the last event's, one period on."""
        clock, last = self.encoder.clock, self.trained.logbook.last_time
        return Block(1, {} if last is None else {clock.reading: np.array([clock.after(last)])})

    @cached_property
    def pairing(self) -> Pairing:
        if not self.trained.logbook.seen:
            raise InputError("This model has no users and items to rank. Train it with log.user and log.item set.")
        if self.label.task == "multiclass":
            raise InputError("A multiclass model has no one score to rank by. Train it on a binary label or a number.")
        return Pairing(self.encoder.spec, self.trained.tables, self.encoder.readings)

    @cached_property
    def seen(self) -> Timeline:
        return Timeline(self.trained.logbook.seen)


class Watch:
    """Looks at the rows being scored for signs that they aren't like training's, or that history is behind them."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._gaps, self._last_time = scorer, Gaps(scorer.encoder), -np.inf

    def add(self, block: Block) -> None:
        self._gaps.add(block)
        self.add_times(block)

    def add_times(self, block: Block) -> None:
        if (clock := self._scorer.encoder.clock) and clock.reading in block:
            self._last_time = max(self._last_time, clock.times(block).max())

    def warnings(self) -> list[str]:
        trained, encoder = self._scorer.trained, self._scorer.encoder
        warnings = self._gaps.jumps(trained.gaps)
        if self._last_time > -np.inf and encoder.remembering(None):
            known, asked = encoder.clock.days(np.array([trained.logbook.last_time, self._last_time]))
            if asked > known + 1:
                warnings.append(
                    f"The model's history ends on {day_name(known)}, and these rows run to {day_name(asked)}, so users "
                    "and items look idle in between. Take in the missing events with `update`."
                )
        return warnings
