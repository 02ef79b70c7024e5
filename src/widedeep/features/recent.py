"""The values that a feature had in a user's latest events, as a list."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa

from widedeep import spec
from widedeep.data.blocks import AsKeys, Block, Reading
from widedeep.data.hashing import KeyIndex
from widedeep.data.keys import Folding, Keys
from widedeep.data.ragged import take_slices
from widedeep.data.rows import Rows
from widedeep.data.timeline import PERIOD_BITS, Timeline, distinct_queries
from widedeep.errors import InputError
from widedeep.features.base import Ageing, Ids
from widedeep.features.category import Category
from widedeep.features.counting import count_keys
from widedeep.features.cross import cross_keys
from widedeep.features.discrete import Discrete
from widedeep.features.label import Label
from widedeep.features.remembering import Remembering


class Recent(Discrete[spec.Recent], Remembering[spec.Recent]):
    """Its parts are the feature whose values it lists, and then those that say whose events they were."""

    @property
    def owner(self) -> Category:
        return Category.lending_to(self, self.parts[0])

    @property
    def listed_part(self) -> Category:
        """The feature whose values it lists. That may itself take its ids from another, the `owner`."""
        assert isinstance(self.parts[0], Category)
        return self.parts[0]

    @property
    def folding(self) -> Folding:
        return self.owner.folding

    @property
    def readings(self) -> list[Reading]:
        return [*(reading for part in self.parts[1:] for reading in part.readings), self.clock.reading]

    @property
    def listed(self) -> bool:
        return True

    @property
    def leaves(self) -> list[str]:
        return [self.name]

    def fit(self, rows: Rows, label: Label) -> None:
        if any(part.listed for part in self.parts[1:]):
            raise InputError(f"Feature {self.name!r} has a list in `by`. Name features with one value in each row.")
        Category.lending_to(self, self.parts[0])
        nothing = np.zeros(0, np.uint64)
        self.state = Timeline.arrays(nothing, nothing, np.zeros(0, np.int32)) | {"listed": nothing}
        self.spellings = [pa.array([], pa.string())]

    def remember(self, events: Iterable[Block], label: Label) -> None:
        columns, whose, times = [], [], []
        for block in self.chosen(events, label):
            who, what = self._whose(block), self.listed_part.own_keys(block)
            kept = ~what.empty()[what.codes] & ~who.empty()[who.codes][what.owners]
            columns.append(Keys(what.codes[kept], what.distinct, what.names))
            whose.append(who.flat[what.owners[kept]])
            times.append(self.clock.times(block)[what.owners[kept]])
        # The values known before keep their positions, which the timeline holds.
        known = self.state["listed"]
        listed = count_keys([Keys(np.arange(len(known)), known, self.spellings[0]), *columns])
        values = KeyIndex(listed.keys).find(np.concatenate([keys.flat for keys in columns]))
        order = np.argsort(time := np.concatenate(times), kind="stable")
        new = np.concatenate(whose)[order], np.floor(time[order]).astype(np.int64), values[order]
        entries = map(np.concatenate, zip(self._timeline.entries(), new, strict=True))
        self.state, self.spellings = Timeline.arrays(*entries) | {"listed": listed.keys}, listed.spellings
        del self._timeline

    def forget_rows(self, ageing: Ageing) -> None:
        """Users with no event since the horizon go, and so do values too old to be in any list since then."""
        if ageing.horizon is not None:
            timeline = self._timeline
            since = timeline.seek(timeline.stamps >> PERIOD_BITS, ageing.horizon) - self.options.count
            kept = (np.arange(len(since)) >= since) & (timeline.last_periods() >= ageing.horizon)
            whose, periods, values = (array[kept] for array in timeline.entries())
            used, values = np.unique(values, return_inverse=True)
            listed = self.state["listed"][used]
            self.state = Timeline.arrays(whose, periods, values.astype(np.int32)) | {"listed": listed}
            self.spellings = [self.spellings[0].take(used)]
            del self._timeline

    def own_keys(self, block: Block) -> Keys:
        who, timeline = self._whose(block), self._timeline
        periods = self.clock.periods(self.clock.times(block))
        positions, periods, queries = distinct_queries(timeline.find(who.distinct)[who.codes], periods)
        now = timeline.seek(positions, periods)
        starts = np.maximum(timeline.bounds(positions)[0], now - self.options.count)
        entries, offsets = take_slices(starts[queries], now[queries])
        names = self.spellings[0] if self.spellings else None
        return Keys(timeline.values[entries], self.state["listed"], names, offsets).compact()

    def keys(self, block: Block, bins: int) -> Keys:
        return self.own_keys(block)

    @property
    def size(self) -> int:
        return self.owner.size

    @property
    def trains_unknown(self) -> bool:
        return self.owner.trains_unknown

    def ids(self, block: Block) -> Ids:
        keys = self.own_keys(block)
        return Ids(self.owner.find(keys.distinct)[keys.codes], keys.offsets)

    def _counts(self, ids: np.ndarray, offsets: np.ndarray, scales: np.ndarray | None) -> np.ndarray:
        """As an indicator it gives each value's share of the list, which doesn't grow as the list fills."""
        return super()._counts(ids, offsets, scales) / np.maximum(np.diff(offsets), 1)[:, None]

    def history(self, block: Block, label: Label) -> dict[str, np.ndarray | pa.Array]:
        return {"values": AsKeys(self.name).cells(self.own_keys(block))}

    def _whose(self, block: Block) -> Keys:
        parts = [part.keys(block, 16) for part in self.parts[1:]]
        return parts[0] if len(parts) == 1 else cross_keys(parts, range(len(parts)), self.name)

    @cached_property
    def _timeline(self) -> Timeline:
        return Timeline(self.state)
