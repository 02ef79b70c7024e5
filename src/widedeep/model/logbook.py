"""What a model keeps of a log besides its features' history: who has seen what, and which files it has taken in."""

from dataclasses import dataclass, field, replace

import numpy as np

from widedeep.data.hashing import KeyIndex, mix
from widedeep.data.keys import EMPTY
from widedeep.data.rows import Rows
from widedeep.data.tables import SideTables, Table
from widedeep.data.timeline import Arrays, Timeline
from widedeep.features.base import Ageing
from widedeep.features.encoder import Encoder
from widedeep.model.digests import Digests
from widedeep.model.pairs import Pairing


@dataclass(frozen=True)
class Logbook:
    latest: dict[str, Table] = field(default_factory=dict)
    """Under `user` and `item`, each one's latest row, with the log's columns that go with it."""
    seen: Arrays = field(default_factory=dict)
    """A timeline of the second at which each user first met each item."""
    digests: Digests = field(default_factory=Digests)
    last_time: float | None = None

    def with_log(self, encoder: Encoder, tables: SideTables, rows: Rows) -> Logbook:
        log, clock, book = encoder.spec.log, encoder.clock, self
        times = rows.column(clock.times) if clock else np.zeros(len(rows))
        if clock:
            book = replace(
                book, last_time=max(float(times.max()), -np.inf if self.last_time is None else self.last_time)
            )
        if not (log.user and log.item):
            return book
        pairing = Pairing(encoder.spec, tables, encoder.readings)
        latest = {
            role: Table.latest(rows.blocks, column, readings, clock, self.latest.get(role))
            for role, column, readings in [("user", log.user, pairing.of_context), ("item", log.item, pairing.of_item)]
        }
        users, items = rows.keys(log.user), rows.keys(log.item)
        known = (users != EMPTY) & (items != EMPTY)
        entries: tuple[np.ndarray, ...] = users[known], np.floor(times[known]).astype(np.int64), items[known]
        if self.seen:
            entries = tuple(map(np.concatenate, zip(Timeline(self.seen).entries(), entries, strict=True)))
        return replace(book, latest=latest, seen=_first_meetings(*entries))

    def expired(self, encoder: Encoder, ageing: Ageing) -> Logbook:
        """Without the users and the items that have had no event since the horizon."""
        if ageing.horizon is None:
            return self
        book = replace(self, digests=self.digests.expired(ageing.horizon))
        if not self.seen:
            return book
        latest = {}
        for role, table in self.latest.items():
            times = table.column(encoder.clock.reading)
            latest[role] = Table(table.cells.filter(times >= ageing.horizon), table.on)
        entries = Timeline(self.seen).entries()
        kept = KeyIndex(latest["user"].keys).find(entries[0]) >= 0
        return replace(book, latest=latest, seen=Timeline.arrays(*(array[kept] for array in entries)))


def _first_meetings(users: np.ndarray, seconds: np.ndarray, items: np.ndarray) -> Arrays:
    order = np.argsort(seconds, kind="stable")
    first = order[np.unique(mix(users, items)[order], return_index=True)[1]]
    return Timeline.arrays(users[first], seconds[first], items[first])
