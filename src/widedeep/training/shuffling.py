"""The order of an epoch's rows. It follows from their number, the seed and the epoch alone.

Many rows are shuffled a window at a time, so that neither the order nor the rows need fit in memory. Every window
takes one short run of rows from each stretch of the data, so even in a sorted file it is a fair sample.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

WINDOW_ROWS, RUN_ROWS = 1 << 18, 256


class Shuffle(NamedTuple):
    rows: int
    batch_size: int

    @property
    def windows(self) -> int:
        return -(-self.rows // max(WINDOW_ROWS, 16 * self.batch_size))

    @property
    def steps(self) -> int:
        most = self.rows if self.windows == 1 else self._stretches * RUN_ROWS
        return self.windows * -(-most // self.batch_size)

    @property
    def _stretches(self) -> int:
        return -(-self.rows // (RUN_ROWS * self.windows))

    def batches(self, seed: int, epoch: int, width: int) -> Iterator[np.ndarray]:
        """For each window, its steps' rows, padded to `width` with the number `rows`.

        They are dealt out evenly, so no step is left with a few rows whose noise would get a full-sized update.
        """
        random, steps = np.random.default_rng([seed, 1, epoch]), self.steps // self.windows
        turns = random.integers(self.windows, size=self._stretches) if self.windows > 1 else 0
        for window in range(self.windows):
            runs = np.arange(self._stretches) * self.windows + (window + turns) % self.windows
            rows = (runs[:, None] * RUN_ROWS + np.arange(RUN_ROWS)).ravel()
            rows, order = rows[rows < self.rows], np.full(steps * width, self.rows)
            order[: len(rows)] = random.permutation(rows)
            yield order.reshape(width, steps).T
