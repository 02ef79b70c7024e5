"""A data set, parsed once and kept as blocks that can be read again and again.

Which rows are held out, sampled or put in a fold follows from the seed and the row's position
alone, so it doesn't depend on the files' format or on how they were cut into blocks.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from widedeep.data.blocks import Block
from widedeep.data.conventions import Convention
from widedeep.data.hashing import mix
from widedeep.data.scratch import Scratch

FOLDS = 10
SAMPLE_ROWS = 200_000


class Rows:
    def __init__(self, blocks: Iterable[Block], scratch: Scratch) -> None:
        self.scratch = scratch
        self.blocks = [scratch.keep(block) for block in blocks if block.rows]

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

    def split(self, share: float, seed: int) -> tuple["Rows", "Rows"]:
        """The rest of the rows, and about this share of them."""
        held = [draws % np.uint64(2**32) < share * 2**32 for draws in self._draws(seed, "split")]
        return self._where([~mask for mask in held]), self._where(held)

    def in_folds(self, seed: int) -> "Rows":
        """The same rows, marked as training rows."""
        folded = Rows([], self.scratch)
        for block, draws in zip(self.blocks, self._draws(seed, "folds"), strict=True):
            folded.blocks.append(replace(block, folds=(draws % np.uint64(FOLDS)).astype(np.int8)))
        return folded

    @cached_property
    def sample(self) -> "Rows":
        """All rows, or about `SAMPLE_ROWS` from all over the data: enough for quantiles and for choices."""
        if len(self) <= SAMPLE_ROWS:
            return self
        return self._where([draws % np.uint64(len(self)) < SAMPLE_ROWS for draws in self._draws(0, "sample")])

    def _where(self, masks: list[np.ndarray]) -> "Rows":
        return Rows((b.take(np.flatnonzero(mask)) for b, mask in zip(self.blocks, masks, strict=True)), self.scratch)

    def _draws(self, seed: int, purpose: str) -> Iterator[np.ndarray]:
        start, state = 0, mix(seed, np.array([int.from_bytes(purpose.encode())]))
        for block in self.blocks:
            yield mix(state, np.arange(start, start + block.rows))
            start += block.rows
