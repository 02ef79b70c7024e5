"""A data set, parsed once and kept as blocks that can be read again and again.

Which rows are held out, sampled or put in a fold follows from the seed and the row's position
alone, so it doesn't depend on the files' format or on how they were cut into blocks.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from widedeep.data.blocks import AsKeys, Block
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
    def decimal(self) -> str | None:
        """The decimal mark of the last file to show one."""
        return next((block.decimal for block in reversed(self.blocks) if block.decimal), None)

    def column(self, read: Callable[[Block], np.ndarray]) -> np.ndarray:
        """What `read` gives for each block, end to end."""
        return np.concatenate([read(block) for block in self.blocks])

    def kept_column(self, read: Callable[[Block], np.ndarray]) -> np.ndarray:
        """The same in float32, and on disk if it is large."""
        column = self.scratch.zeros((len(self),), np.float32)
        for block, part in zip(self.blocks, self._by_block(column), strict=True):
            part[:] = read(block)
        return column

    def keys(self, column: str) -> np.ndarray:
        """Each row's key in a column of ids."""
        return self.column(lambda block: block[AsKeys(column)].flat)

    def in_folds(self, seed: int) -> Rows:
        """The same rows, marked as training rows."""
        folds = ((hashes % np.uint64(FOLDS)).astype(np.int8) for hashes in self._hashes(seed, "folds"))
        folded = Rows([], self.scratch)
        folded.blocks = [replace(block, folds=each) for block, each in zip(self.blocks, folds, strict=True)]
        return folded

    @cached_property
    def sample(self) -> Rows:
        """All rows, or about `SAMPLE_ROWS` from all over the data: enough for quantiles and for choices."""
        if (rows := len(self)) <= SAMPLE_ROWS:
            return self
        sample = self.where(
            np.concatenate([each % np.uint64(rows) < SAMPLE_ROWS for each in self._hashes(0, "sample")])
        )
        sample.sample = sample  # it may be a little over the size, and mustn't be sampled again
        return sample

    def where(self, mask: np.ndarray) -> Rows:
        if mask.all():
            return self
        parts = zip(self.blocks, self._by_block(mask), strict=True)
        return Rows((block.take(np.flatnonzero(part)) for block, part in parts), self.scratch)

    def draws(self, seed: int, purpose: str) -> Iterator[np.ndarray]:
        """A number from 0 to 1 for each row, block by block."""
        return (hashes % np.uint64(2**32) / 2**32 for hashes in self._hashes(seed, purpose))

    def drawn(self, seed: int, purpose: str, share: float) -> np.ndarray:
        """A mask of about this share of the rows. A larger share has all that a smaller one does."""
        return np.concatenate([np.zeros(0, bool), *(each < share for each in self.draws(seed, purpose))])

    def _hashes(self, seed: int, purpose: str) -> Iterator[np.ndarray]:
        salt, start = mix(seed, np.array([int.from_bytes(purpose.encode())])), 0
        for block in self.blocks:
            yield mix(salt, np.arange(start, start := start + block.rows))

    def _by_block(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, np.cumsum([block.rows for block in self.blocks], dtype=int))[:-1]
