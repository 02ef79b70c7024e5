"""Which rows a model has taken in, so that none counts twice, and yet equal rows all count.

With no time, a file is known whole, by its content in any order or format. With a time, each row
leaves a stamp: its second, and a hash of its content. A row is known only in company. Either all its
file's rows of that second are known, or all that are known of that second are delivered again; and the
same goes for most rows of the span that the two share.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from widedeep.data.blocks import Block
from widedeep.data.hashing import group, mix
from widedeep.data.rows import Rows
from widedeep.data.tables import SideTables
from widedeep.data.threads import in_parallel
from widedeep.data.timeline import EARLIEST
from widedeep.features.encoder import Encoder
from widedeep.model.fingerprints import row_hashes
from widedeep.training.ranking import places_in_runs

HASH_BITS = np.uint64(29)
LEARNED, SINCE = "learned", "since"


class Stamped(NamedTuple):
    stamps: np.ndarray
    """For each row. With no time, its file's digest."""
    files: np.ndarray
    repeated: np.ndarray
    """The rows of files that were delivered twice at once."""
    is_timed: bool

    @classmethod
    def of(cls, encoder: Encoder, tables: SideTables, events: str | None, rows: Rows, by_row: bool = True) -> Stamped:
        """The rows of an event table, or of the log. With no time, and not `by_row`, one stands for each block."""
        if not rows:
            return cls(np.zeros(0, np.uint64), np.zeros(0, int), np.zeros(0, bool), False)
        readings = tables.own(encoder.delivered_readings(events))

        def hashed(block: Block) -> np.ndarray:
            hashes = row_hashes(block, readings, encoder.label)
            return hashes if encoder.clock or by_row else hashes.sum(keepdims=True)

        hashes = in_parallel(hashed, rows.blocks, len(rows))
        files = np.repeat(np.array([block.file for block in rows.blocks], np.int32), list(map(len, hashes)))
        digests = np.zeros(files.max() + 1, np.uint64)
        np.add.at(digests, [block.file for block in rows.blocks], np.array([each.sum() for each in hashes]))
        repeated = ~np.isin(np.arange(len(digests)), np.unique(digests, return_index=True)[1])[files]
        if not encoder.clock:
            return cls(digests[files], files, repeated, False)
        stamps = _first_stamp(rows.column(encoder.clock.times)) | np.concatenate(hashes) >> np.uint64(64) - HASH_BITS
        return cls(stamps, files, repeated, True)


def _first_stamp(times: np.ndarray) -> np.ndarray:
    return (np.floor(times) - EARLIEST).astype(np.uint64) << HASH_BITS


def record_of(events: str | None) -> str:
    """The name of the record of what history holds of an event table, or of the log."""
    return f"events/{events}" if events else "log"


@dataclass(frozen=True)
class Digests:
    records: dict[str, np.ndarray] = field(default_factory=dict)
    """Sorted stamps: under `record_of` each table, under `LEARNED` those that were trained on, and under `SINCE`
    the stamp before which all have expired."""

    def unknown(self, record: str, rows: Stamped) -> np.ndarray:
        known = self._get(record)
        if not rows.is_timed:
            return ~rows.repeated & ~np.isin(rows.stamps, known)
        new = ~rows.repeated & (rows.stamps >= self._get(SINCE).max(initial=0))
        held = self.held_at(record, rows)
        (doubtful,) = np.nonzero(new & (held > 0))
        stamps, files = rows.stamps[doubtful], rows.files[doubtful]
        copies = known.searchsorted(stamps, "right") - known.searchsorted(stamps)
        in_file, in_all = (_occurrence(each) < copies for each in (mix(files, stamps), stamps))
        parts, seconds = group(mix(files, stamps >> HASH_BITS))[1], group(stamps >> HASH_BITS)[1]
        all_again = np.bincount(seconds, in_all)[seconds] == held[doubtful]
        again = np.where(all_again, in_all, (np.bincount(parts, ~in_file) == 0)[parts])
        if again.any():
            times, known = rows.stamps >> HASH_BITS, known >> HASH_BITS
            spanned = known.searchsorted(times.max(), "right") - known.searchsorted(times.min())
            shared = np.bincount(rows.files, new & (times <= known[-1]))
            by_file = np.bincount(files, again, len(shared))
            new[doubtful] = ~(again & ((2 * again.sum() > spanned) | (2 * by_file > shared)[files]))
        return new

    def held_at(self, record: str, rows: Stamped) -> np.ndarray:
        """How many rows are known of each row's second."""
        known, seconds = self._get(record) >> HASH_BITS, rows.stamps >> HASH_BITS
        return known.searchsorted(seconds, "right") - known.searchsorted(seconds)

    def adding(self, record: str, rows: Stamped, chosen: np.ndarray | slice = slice(None)) -> Digests:
        stamps = rows.stamps[chosen] if rows.is_timed else group(rows.stamps[chosen])[0]
        return Digests(self.records | {record: np.sort(np.concatenate([self._get(record), stamps]))})

    def expired(self, horizon: int) -> Digests:
        """Rows from before the horizon count as known from now on."""
        since = np.maximum(_first_stamp(np.array([horizon])), self._get(SINCE).max(initial=0))
        return Digests({name: stamps[stamps >= since] for name, stamps in self.records.items()} | {SINCE: since})

    def seconds(self, record: str) -> np.ndarray:
        """The known rows' times, sorted."""
        return (self._get(record) >> HASH_BITS).astype(np.int64) + EARLIEST

    def _get(self, record: str) -> np.ndarray:
        return self.records.get(record, np.zeros(0, np.uint64))


def _occurrence(values: np.ndarray) -> np.ndarray:
    """How many equal values come before each."""
    order, places = np.argsort(values, kind="stable"), np.zeros(len(values), int)
    places[order] = places_in_runs(values[order])
    return places
