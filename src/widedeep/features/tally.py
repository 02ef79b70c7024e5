"""Counts and label rates of a value or a combination, as inputs to the deep half.

Sums are kept by key and period. Here a period is a fold: a training row reads the other folds, so
that its own label never reaches its inputs, and a new row reads them all.
"""

from functools import cached_property

import numpy as np

from widedeep import spec
from widedeep.data.blocks import Block
from widedeep.data.hashing import KeyIndex, group
from widedeep.data.keys import Keys
from widedeep.data.ragged import rows_of
from widedeep.data.rows import FOLDS, Rows
from widedeep.features.base import Dense, Feature, Ids, Lookup
from widedeep.features.cross import combined_keys
from widedeep.features.label import Label

MAX_RATES = 16
"""With more classes than this, only the commonest have their rates tallied."""


class Tally(Feature[spec.Tally]):
    def fit(self, rows: Rows, label: Label) -> None:
        tallied = np.sort(np.argsort(label.means)[::-1][:MAX_RATES])
        keys = group(np.concatenate([group(self.keys(block).flat)[0] for block in rows.blocks]))[0]
        self.state = {"keys": keys}
        # [measures, folds, keys]: the rows' weight, then its product with each surprise. Unknown keys read the last.
        by_fold = rows.scratch.zeros((1 + len(tallied), FOLDS, len(keys) + 1), np.float32)
        for block in rows.blocks:
            assert block.folds is not None
            found, owners, _ = self._find(block)
            cells = block.folds[owners].astype(np.int64) * (len(keys) + 1) + found
            measures = np.vstack([np.ones(block.rows), label.surprises(block).T[tallied]])
            amounts = (measures * label.weights(block) / label.mean_weight).astype(np.float32)
            for sums, amount in zip(by_fold, amounts, strict=True):
                np.add.at(sums.reshape(-1), cells, amount[owners])
        self.state["sums"], self._by_fold = by_fold.sum(axis=1), by_fold

    def inputs(self) -> list[Dense | Lookup]:
        return [Dense("tally", len(self.state["sums"]))]

    def encode(self, block: Block) -> list[np.ndarray | Ids]:
        found, owners, offsets = self._find(block)
        sums = self.state["sums"][:, found]
        if block.folds is not None:
            sums = sums - self._by_fold[:, block.folds[owners], found]
        counts = sums[:1].clip(0)
        # The constants bring both to about unit size. They are fixed, since a tally keeps growing.
        values = np.vstack([np.log1p(counts) / 3 - 1, 2 * sums[1:] / (counts + self.options.smoothing)])
        if offsets is not None:
            totals = np.stack([np.bincount(owners, value, block.rows) for value in values])
            values = totals / np.maximum(np.diff(offsets), 1)
        return [values.T]

    def forget_rows(self) -> None:
        del self._by_fold

    def keys(self, block: Block, bins: int = 0) -> Keys:
        return combined_keys(self, block, self.options.bins)

    def _find(self, block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Each value's position among the tallied keys, the row that it is in, and the lists' offsets."""
        keys = self.keys(block)
        owners = np.arange(block.rows) if keys.offsets is None else rows_of(keys.offsets)
        return self._index.find(keys.distinct)[keys.codes], owners, keys.offsets

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.state["keys"])
