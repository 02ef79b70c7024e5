"""A data set, parsed once and kept as blocks that can be read again and again.

Which rows are held out, sampled or put in a fold follows from the seed and the row's position
alone, so it doesn't depend on the files' format or on how they were cut into blocks.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from widedeep.data.blocks import AsKeys, Block
from widedeep.data.conventions import Convention
from widedeep.data.hashing import mix
from widedeep.data.scratch import Scratch

FOLDS = 10
SAMPLE_ROWS = 200_000


class Rows:
    def __init__(self, blocks: Iterable[Block], scratch: Scratch) -> None:
        self.scratch = scratch
        self.blocks = [replace(block, columns=scratch.keep(block.columns)) for block in blocks if block.rows]

    def __len__(self) -> int:
        return sum(block.rows for block in self.blocks)

    @property
    def convention(self) -> Convention:
        """The decimal mark and the order of dates that the last of the files to show them had."""
        shown = zip(*(block.shown for block in reversed(self.blocks)), strict=True)
        return Convention(*(next((value for value in each if value is not None), None) for each in shown))

    def column(self, read: Callable[[Block], np.ndarray]) -> np.ndarray:
        """What `read` gives for each block, end to end."""
        return np.concatenate([read(block) for block in self.blocks])

    def keys(self, column: str) -> np.ndarray:
        """Each row's key in a column of ids."""
        return self.column(lambda block: block[AsKeys(column)].flat)

    def in_folds(self, seed: int) -> "Rows":
        """The same rows, marked as training rows."""
        folds = self._by_block((self._hashes(seed, "folds") % np.uint64(FOLDS)).astype(np.int8))
        folded = Rows([], self.scratch)
        folded.blocks = [replace(block, folds=each) for block, each in zip(self.blocks, folds, strict=True)]
        return folded

    @cached_property
    def sample(self) -> "Rows":
        """All rows, or about `SAMPLE_ROWS` from all over the data: enough for quantiles and for choices."""
        if len(self) <= SAMPLE_ROWS:
            return self
        sample = self.where(self._hashes(0, "sample") % np.uint64(len(self)) < SAMPLE_ROWS)
        sample.sample = sample  # it may be a little over the size, and mustn't be sampled again
        return sample

    def where(self, mask: np.ndarray) -> "Rows":
        if mask.all():
            return self
        parts = zip(self.blocks, self._by_block(mask), strict=True)
        return Rows((block.take(np.flatnonzero(part)) for block, part in parts), self.scratch)

    def draws(self, seed: int, purpose: str) -> np.ndarray:
        """A number from 0 to 1 for each row."""
        return self._hashes(seed, purpose) % np.uint64(2**32) / 2**32

    def _hashes(self, seed: int, purpose: str) -> np.ndarray:
        return mix(mix(seed, np.array([int.from_bytes(purpose.encode())])), np.arange(len(self)))

    def _by_block(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, np.cumsum([block.rows for block in self.blocks], dtype=int))[:-1]
