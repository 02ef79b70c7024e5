"""Entries ordered by key and then by period, so that a key's entries in any span are one slice.

A period is a whole number: the second at which it starts, or a fold. Both structures are made of
named arrays, which are saved as they are, and neither is changed once made.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from widedeep.data.hashing import KeyIndex, group, merging, mix

PERIOD_BITS = 35
EARLIEST = -(1 << PERIOD_BITS - 1)
Arrays = dict[str, np.ndarray]
Entries = tuple[np.ndarray, np.ndarray, np.ndarray]


class Timeline:
    """`keys` are distinct. Each entry has `values`, and a stamp: its key's position and its period, in one number."""

    def __init__(self, arrays: Arrays) -> None:
        self.keys, self.stamps, self.values = arrays["keys"], arrays["stamps"], arrays["values"]

    @staticmethod
    def arrays(keys: np.ndarray, periods: np.ndarray, values: np.ndarray) -> Arrays:
        """Entries of one key and period stay in the order given."""
        distinct, positions = group(keys)
        stamps = _stamps(positions, periods)
        order = np.argsort(stamps, kind="stable")
        return {"keys": distinct, "stamps": stamps[order], "values": values[order]}

    def entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What `arrays` takes."""
        return self.keys[self.stamps >> PERIOD_BITS], self.periods(), self.values

    def periods(self, entries: np.ndarray | slice = slice(None)) -> np.ndarray:
        return (self.stamps[entries] & (1 << PERIOD_BITS) - 1) + EARLIEST

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The keys' positions. An unknown key's is -1, which has no entries."""
        return self._index.find(keys)

    def last_periods(self) -> np.ndarray:
        """For each entry, the period of its key's last."""
        return self.periods(self.bounds(self.stamps >> PERIOD_BITS)[1] - 1)

    def bounds(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each key's entries begin and end."""
        return self._ends[positions], self._ends[positions + 1]

    def seek(self, positions: np.ndarray, periods: np.ndarray | int) -> np.ndarray:
        """Where each key's entries from this period on begin. It is fastest for sorted positions."""
        return self.stamps.searchsorted(_stamps(positions, periods))

    @cached_property
    def _ends(self) -> np.ndarray:
        """The entries' offsets by key, and a 0 for position -1."""
        return np.append(self.seek(np.arange(len(self.keys) + 1), EARLIEST), 0)

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.keys)


def distinct_queries(positions: np.ndarray, periods: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct pairs of position and period, sorted, and where each given pair is among them."""
    stamps, inverse = np.unique(_stamps(positions, periods), return_inverse=True)
    return stamps >> PERIOD_BITS, (stamps & (1 << PERIOD_BITS) - 1) + EARLIEST, inverse


def _stamps(positions: np.ndarray, periods: np.ndarray | int) -> np.ndarray:
    return (positions.astype(np.int64) << PERIOD_BITS) + (np.asarray(periods, np.int64) - EARLIEST)


class Ledger(Timeline):
    """Sums by key and period. `values` [entries, measures] are integers, which add up exactly in any order."""

    @staticmethod
    def summed(pieces: Iterable[Entries], most: int) -> Arrays | None:
        """From pieces of keys, periods and amounts. None, as soon as they prove to have more than `most` keys."""

        def merged(pieces: list[Entries]) -> Entries:
            if len((entries := _merged(pieces))[0]) > most and len(group(entries[0])[0]) > most:
                raise OverflowError
            return entries

        try:
            return Timeline.arrays(*merging(pieces, merged))
        except OverflowError:
            return None

    def between(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """The sums over these slices of entries."""
        return self._running.take(stop, axis=0) - self._running.take(start, axis=0)

    @cached_property
    def _running(self) -> np.ndarray:
        running = np.zeros((len(self.values) + 1, self.values.shape[1]), np.int64)
        np.cumsum(self.values, axis=0, out=running[1:])  # it may wrap round, and differences are right all the same
        return running


def _merged(pieces: list[Entries]) -> Entries:
    keys, periods, amounts = map(np.concatenate, zip(*pieces, strict=True))
    cells, codes = group(mix(keys, periods))
    sums, member = np.zeros((amounts.shape[1], len(cells)), np.int64), np.zeros(len(cells), np.intp)
    for measure, amount in zip(sums, amounts.T, strict=True):
        np.add.at(measure, codes, amount)
    member[codes] = np.arange(len(codes))
    return keys[member], periods[member], sums.T
