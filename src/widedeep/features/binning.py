"""Where to cut a number, and which bin a value is in."""

import heapq
from itertools import pairwise

import numpy as np
import pyarrow as pa

from widedeep.data.keys import Keys

MIN_BIN_ROWS = 10


def bin_of(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """How many cuts are at or below each value, compared in float32. NaN is in one more bin, after the last."""
    return np.add(cuts.astype(np.float32, copy=False).searchsorted(values, "right"), np.isnan(values), dtype=np.int32)


def bin_names(cuts: np.ndarray) -> pa.Array:
    edges = ["-inf", *(np.format_float_positional(cut, trim="-") for cut in cuts.astype(np.float32)), "inf"]
    return pa.array([f"[{low}, {high})" for low, high in pairwise(edges)] + [""])


def bin_keys(values: np.ndarray, cuts: np.ndarray, names: pa.Array) -> Keys:
    """A bin's key is its number, as in TensorFlow's crosses."""
    return Keys(bin_of(values, cuts), np.arange(len(cuts) + 2, dtype=np.uint64), names)


def equal_frequency_cuts(ordered: np.ndarray, bins: int) -> np.ndarray:
    """Up to `bins - 1` cuts through sorted values. If there are few distinct values, each gets a bin."""
    distinct = np.unique(ordered)
    if len(distinct) <= bins:
        return distinct[1:]
    cuts = ordered[np.arange(1, bins) * len(ordered) // bins]
    # A value that fills several bins gets one to itself, so it is told apart from those just above it.
    repeated = np.append(ordered[0], cuts[:-1]) == cuts
    above = distinct[np.minimum(np.searchsorted(distinct, cuts, side="right"), len(distinct) - 1)]
    return np.unique(np.where(repeated, above, cuts))


def label_cuts(values: np.ndarray, surprises: np.ndarray, weights: np.ndarray, bins: int) -> np.ndarray:
    """The cuts of a one-column regression tree, grown best split first, in the order made.

    Any first few of them are therefore the same tree at a coarser resolution. A cut that chance
    could explain isn't made: the wide half would memorise the noise that chose it.
    """
    distinct, codes = np.unique(values, return_inverse=True)

    def running(amounts: np.ndarray | None) -> np.ndarray:
        return np.append(0, np.bincount(codes, amounts, len(distinct)).cumsum())

    rows, mass = running(None), running(weights)
    sums = np.stack([running(weights * column) for column in surprises.T], axis=1)

    def explained(start: int | np.ndarray, stop: int | np.ndarray) -> np.ndarray:
        return ((sums[stop] - sums[start]) ** 2).sum(axis=-1) / (mass[stop] - mass[start] + 1e-9)

    def offer(start: int, stop: int) -> None:
        first = int(np.searchsorted(rows, rows[start] + MIN_BIN_ROWS))
        at = np.arange(first, np.searchsorted(rows, rows[stop] - MIN_BIN_ROWS, side="right"))
        if len(at):
            gains = explained(start, at) + explained(at, stop) - explained(start, stop)
            if gains.max() > by_chance:
                heapq.heappush(splits, (-gains.max(), start, int(at[gains.argmax()]), stop))

    by_chance = 10 + 2 * surprises.shape[1]  # about the most that the best cut through noise gains
    splits: list[tuple[float, int, int, int]] = []
    cuts: list[int] = []
    offer(0, len(distinct))
    while splits and len(cuts) < bins - 1:
        _, start, at, stop = heapq.heappop(splits)
        cuts.append(at)
        offer(start, at)
        offer(at, stop)
    return distinct[cuts]
