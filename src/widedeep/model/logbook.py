"""What a model keeps of a log besides its features' history: who has seen what, and which files it has taken in."""

from dataclasses import dataclass, field, replace

import numpy as np

from widedeep.data.blocks import AsKeys, Reading
from widedeep.data.hashing import group, mix
from widedeep.data.keys import EMPTY
from widedeep.data.rows import Rows
from widedeep.data.tables import SideTables, Table
from widedeep.data.timeline import Arrays, Timeline
from widedeep.features.encoder import Encoder
from widedeep.model.pairs import Pairing
from widedeep.model.watching import row_hashes


@dataclass(frozen=True)
class Logbook:
    latest: dict[str, Table] = field(default_factory=dict)
    """Under `user` and `item`, each one's latest row, with the log's columns that go with it."""
    seen: Arrays = field(default_factory=dict)
    """A timeline of the second at which each user first met each item."""
    digests: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    """One for each time in each file that history holds."""
    last_time: float | None = None

    def with_log(self, encoder: Encoder, tables: SideTables, rows: Rows) -> "Logbook":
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

    def taking(self, encoder: Encoder, tables: SideTables, name: str | None, rows: Rows) -> tuple["Logbook", Rows]:
        """Note the files of an event table, or of the log. Also returns the rows that it hadn't noted before.

        A file's rows of one time are known together by their content, in any order or format. So equal rows are
        all kept, and yet an export that overlaps an earlier one adds only what is new.
        """
        readings = tables.own(encoder.event_readings(name) if name else log_readings(encoder))
        hashes = rows.column(lambda block: row_hashes(block, readings, encoder.label))
        files = rows.column(lambda block: np.full(block.rows, block.file))
        parts, codes = group(mix(files, rows.column(encoder.clock.times).view(np.uint64)) if encoder.clock else files)
        digests = np.zeros(len(parts), np.uint64)
        np.add.at(digests, codes, hashes)
        known, firsts = np.unique(np.concatenate([self.digests, digests]), return_index=True)
        is_new = np.zeros(len(self.digests) + len(digests), bool)
        is_new[firsts] = True
        return replace(self, digests=known), rows.where(is_new[len(self.digests) :][codes])


def log_readings(encoder: Encoder, remembered: bool = True) -> list[Reading]:
    """What is read of a labelled row of the log. Its feedback is, only if the row is to be `remembered`."""
    log = encoder.spec.log
    roles = [AsKeys(column) for column in (log.user, log.item) if column]
    time = [encoder.clock.reading] if encoder.clock else []
    outcome = encoder.event_readings(None) if remembered else encoder.label.readings
    return list(dict.fromkeys([*outcome, *encoder.readings, *roles, *time]))


def _first_meetings(users: np.ndarray, seconds: np.ndarray, items: np.ndarray) -> Arrays:
    order = np.argsort(seconds, kind="stable")
    first = order[np.unique(mix(users, items)[order], return_index=True)[1]]
    return Timeline.arrays(users[first], seconds[first], items[first])
