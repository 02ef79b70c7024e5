"""Lists of uneven length, held as flat values and the offsets at which each row's begin."""

import numpy as np


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def rows_of(offsets: np.ndarray) -> np.ndarray:
    """The row that each flat value belongs to."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def take_lists(offsets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat positions of these rows' values, and the offsets of the rows among them."""
    return take_slices(offsets[rows], offsets[rows + 1])


def take_slices(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions in these slices, end to end, and the offsets of the slices among them."""
    lengths = stops - starts
    taken = offsets_of(lengths)
    shifts = starts - taken[:-1]
    return np.repeat(shifts, lengths) + np.arange(taken[-1]), taken
