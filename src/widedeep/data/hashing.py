"""Arithmetic on 64-bit keys, a column at a time. They stay in NumPy: JAX would cut them to 32 bits."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa

MERGED_AT_LEAST = 1 << 20
_MULTIPLIER = np.uint64(0xC6A4A7935BD1E995)


def mix(state: np.ndarray | int, keys: np.ndarray) -> np.ndarray:
    """Fold keys into running hashes. This is TensorFlow's `FingerprintCat64`."""

    def shifted(x: np.ndarray) -> np.ndarray:
        return x ^ (x >> np.uint64(47))

    mixed = np.asarray(state, np.uint64) ^ _MULTIPLIER ^ shifted(keys.astype(np.uint64) * _MULTIPLIER) * _MULTIPLIER
    return shifted(shifted(mixed * _MULTIPLIER) * _MULTIPLIER)


def group(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys in order of appearance, and each key's position among them. No sorting is done."""
    encoded = pa.array(keys).dictionary_encode()
    return encoded.dictionary.to_numpy(), encoded.indices.to_numpy()


def sorted_distinct(keys: np.ndarray) -> np.ndarray:
    """As `np.unique`, whose hash table is many times slower than a sort for millions of integers."""
    keys = np.sort(keys)
    return keys[np.append(True, keys[1:] != keys[:-1])[: len(keys)]]


def merging[Piece: tuple[Any, ...]](pieces: Iterable[Piece], merge: Callable[[list[Piece]], Piece]) -> Piece:
    """Pieces of keys and what goes with them, as one. Merging only once new ones outweigh the old keeps it linear."""
    waiting: list[Piece] = []
    for piece in pieces:
        waiting.append(piece)
        if sum(len(each[0]) for each in waiting) > 2 * len(waiting[0][0]) + MERGED_AT_LEAST:
            waiting = [merge(waiting)]
    return merge(waiting)


class KeyIndex:
    """Finds the positions of keys among distinct ones: a hash table with linear probing.

    It is an order of magnitude faster than a binary search, and unlike Arrow's look-ups it is built once.
    """

    def __init__(self, keys: np.ndarray) -> None:
        bits = (3 * len(keys) + 1).bit_length()
        self._shift, self._mask = np.uint64(64 - bits), (1 << bits) - 1
        self._keys = np.append(keys, np.uint64(0))  # what an empty slot, holding -1, points to
        self._slots = np.full(1 << bits, -1, np.int32)
        waiting, slots = np.arange(len(keys), dtype=np.int32), self._first_slots(keys)
        while len(waiting):
            free = self._slots[slots] < 0
            self._slots[slots[free]] = waiting[free]
            unplaced = self._slots[slots] != waiting
            waiting, slots = waiting[unplaced], (slots[unplaced] + 1) & self._mask

    def _first_slots(self, keys: np.ndarray) -> np.ndarray:
        return (keys * _MULTIPLIER >> self._shift).astype(np.intp)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """int32 positions, with -1 for a key that isn't there."""
        slots = self._first_slots(keys)
        found = self._slots[slots]
        waiting = np.flatnonzero((self._keys[found] != keys) & (found >= 0))
        while len(waiting):
            slots[waiting] = tried = (slots[waiting] + 1) & self._mask
            found[waiting] = there = self._slots[tried]
            waiting = waiting[(self._keys[there] != keys[waiting]) & (there >= 0)]
        return found
