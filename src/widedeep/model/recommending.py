"""The best items for users, from the catalogue or from a given set."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.data.blocks import Block, Reading
from widedeep.data.cells import plain
from widedeep.data.opening import DataLike
from widedeep.data.source import Source, name_key
from widedeep.errors import InputError, listing, suggestion
from widedeep.model.pairs import with_constant
from widedeep.model.ranking import Ranker, best
from widedeep.model.results import scores_of
from widedeep.model.scoring import FormatLike, Scorer, Watch
from widedeep.training.ranking import places_in_runs


@dataclass(frozen=True)
class Recommender:
    scorer: Scorer
    k: int
    context: Mapping[str, Any]
    items: DataLike
    include_seen: bool
    format: FormatLike

    def tables(self, users: DataLike, warnings: list[str]) -> Iterator[pa.Table]:
        """The user, `rank`, item and `score` of each recommendation, in the users' order. At least one table."""
        scorer, pairing, clock = self.scorer, self.scorer.pairing, self.scorer.encoder.clock
        reader, latest = scorer.reader(self.format, filtered=False), scorer.trained.logbook.latest
        wanted = [*pairing.of_context, *([clock.reading] if clock else [])]
        files = reader.files(_as_rows(users, pairing.user), [reading.column for reading in wanted])
        self._adapt(files, pairing.user.column, warnings)
        constant = self._constant(
            [reading for reading in wanted if name_key(reading.column) != name_key(pairing.user.column)]
        )
        given = [r for r in wanted if r == pairing.user or (r not in constant and reader.gives(files[0], r.column))]
        remembered = [reading for reading in pairing.of_context if reading not in given and reading not in constant]
        if clock and clock.reading not in given and clock.reading not in constant:
            constant = with_constant(constant, scorer.now)
        moment = Block(1, {clock.reading: constant[clock.reading]}) if clock and clock.reading in constant else None

        ids, watch = self._ids(warnings), Watch(scorer)
        ranker, ids = Ranker(scorer, pairing.items(ids, latest["item"]), moment), _typed(ids)
        as_written, total, new = Reading(pairing.user.column), 0, 0
        for block in reader.blocks(reader.queried(files, [r.column for r in given]), [*given, as_written]):
            total, new = total + block.rows, new + int(np.sum(latest["user"].find(block) == len(latest["user"])))
            block = pairing.joined(latest["user"].joined(with_constant(block, constant), remembered))
            watch.add_times(block)
            for contexts, logits in ranker.logits(block):
                if not self.include_seen:
                    logits[ranker.seen(contexts)[:2]] = -np.inf
                yield self._table(contexts[as_written], ids, logits)
        if not total:
            yield self._table(pa.array([], pa.string()), ids, np.zeros((0, len(ids))))
        warnings += watch.warnings()
        if new:
            warnings.append(f"{new:,} of the {total:,} users aren't in the log, and were ranked for as new users.")

    def _table(self, users: pa.Array, ids: pa.Array, logits: np.ndarray) -> pa.Table:
        chosen = [best(row, self.k) for row in logits]
        rows = np.repeat(np.arange(len(chosen)), list(map(len, chosen)))
        items, pairing = np.concatenate([np.zeros(0, int), *chosen]), self.scorer.pairing
        ranks = places_in_runs(rows) + 1
        columns = [users.take(rows), ranks, ids.take(items), scores_of(self.scorer.label, logits[rows, items, None])]
        return pa.table(columns, [pairing.user.column, "rank", pairing.item.column, "score"])

    def _constant(self, readings: list[Reading]) -> Block:
        """The `context`, as one row."""
        known = {name_key(reading.column): reading.column for reading in readings}
        for name in self.context:
            if name_key(name) not in known:
                raise InputError(
                    f"The model's context has no column {name!r}.{suggestion(name, known.values())} "
                    f"It has {listing(known.values()) or 'none'}."
                )
        chosen = [r for r in readings if name_key(r.column) in set(map(name_key, self.context))]
        if not chosen:
            return Block(1, {})
        reader = self.scorer.reader(self.format, filtered=False)
        (source,) = reader.open([dict(self.context)], chosen)
        source.name = "the context"
        return next(reader.blocks([source], chosen))

    def _ids(self, warnings: list[str]) -> pa.Array:
        pairing, logged = self.scorer.pairing, self.scorer.trained.logbook.latest["item"]
        if self.items is None:
            return pairing.catalogue(logged)
        reader = self.scorer.reader(self.format, filtered=False)
        files = reader.files(_as_rows(self.items, pairing.item), [pairing.item.column])
        self._adapt(files, pairing.item.column, warnings)
        blocks = reader.blocks(reader.queried(files, [pairing.item.column]), [pairing.item])
        ids = pc.unique(pa.chunked_array([pairing.item.cells(block[pairing.item]) for block in blocks], pa.string()))
        if not len(ids := ids.filter(pc.not_equal(ids, ""))):
            raise InputError("The set of items is empty. Name some, or leave it out to rank the whole catalogue.")
        known = pa.concat_arrays([pairing.catalogue(logged), plain(logged.cells[pairing.item.stored])])
        if len(unknown := ids.filter(pc.invert(pc.is_in(ids, known)))):
            warnings.append(
                f"The model knows nothing of the items {listing(unknown.to_pylist(), 5)}. `update` adds items."
            )
        return ids

    def _adapt(self, files: list[Source], column: str, warnings: list[str]) -> None:
        """A side table's own file will do for its ids, though the model reads the table that it holds."""
        tables = self.scorer.trained.tables
        for name, options in tables.options.items():
            if list(map(name_key, options.on)) == [name_key(column)]:
                for file in files:
                    file.rename({options.key[0]: column} if not file.has(column) and file.has(options.key[0]) else {})
                if given := [each for each in options.columns or () if files[0].has(each)]:
                    warnings.append(
                        f"{listing(given, 3)} came from the model's table {name!r}, which `update` replaces."
                    )


def is_ids(given: DataLike) -> bool:
    """A flat list or array holds ids. Anything else is data, with the ids in a column."""
    is_flat = isinstance(given, list | tuple | set | range | pa.Array) or len(getattr(given, "shape", ())) == 1
    return is_flat and not any(isinstance(each, Mapping | os.PathLike) for each in given)


def _as_rows(given: DataLike, reading: Reading) -> DataLike:
    return {reading.column: list(given) if isinstance(given, set | range) else given} if is_ids(given) else given


def _typed(ids: pa.Array) -> pa.Array:
    """As integers, if all are written as integers are."""
    with suppress(pa.ArrowInvalid):
        if (numbers := ids.cast(pa.int64())).cast(pa.string()).equals(ids):
            return numbers
    return ids
