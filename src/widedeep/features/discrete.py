"""What the features that yield ids have in common: wide weights, an embedding or an indicator."""

from abc import abstractmethod

import numpy as np

from widedeep.data.blocks import Block
from widedeep.data.ragged import rows_of
from widedeep.errors import InputError
from widedeep.features.base import Dense, Feature, Ids, Input, Lookup, Values
from widedeep.spec import features

MAX_INDICATOR = 10_000


class Discrete[OptionsT: features.Discrete](Feature[OptionsT]):
    @property
    @abstractmethod
    def size(self) -> int:
        """How many ids there are."""

    @abstractmethod
    def ids(self, block: Block) -> Ids:
        """-1 for an unknown value."""

    @property
    def trains_unknown(self) -> bool:
        """Whether the deep half has one more id, for all unknown values. Their wide weight is always zero."""
        return False

    @property
    def owner(self) -> Discrete:
        """The feature whose ids it uses, and whose embedding if it has one."""
        return self

    def inputs(self) -> list[Input]:
        options, spare = self.options, int(self.trains_unknown)
        inputs: list[Input] = [Lookup("ids", self.size, listed=self.listed)] if options.wide else []
        if options.deep == "embedding":
            lends = self.owner is not self and self.owner.options.deep == "embedding"
            dimension = (self.owner if lends else self).options.dimension
            shared = f"{self.owner.name}/embedding" if lends else None
            inputs.append(
                Lookup("embedding", self.size + spare, dimension, self.listed, options.pooling, spare, shared)
            )
        elif options.deep == "indicator":
            if self.size > MAX_INDICATOR:
                raise InputError(
                    f"Feature {self.name!r} has {self.size:,} values, and an indicator may have {MAX_INDICATOR:,}. "
                    'Give it deep = "embedding".'
                )
            inputs.append(Dense("indicator", self.size + spare, "none" if self.listed else "one_hot"))
        return inputs

    def encode(self, block: Block) -> list[Values]:
        ids = self.ids(block)
        encoded: list[Values] = [ids] if self.options.wide else []
        if self.trains_unknown and self.options.deep != "none":
            ids = ids._replace(values=np.where(ids.values < 0, np.int32(self.size), ids.values))
        if self.options.deep == "embedding":
            encoded.append(ids)
        elif self.options.deep == "indicator":
            encoded.append(ids.values if ids.offsets is None else self._counts(ids.values, ids.offsets, ids.scales))
        return encoded

    def _counts(self, ids: np.ndarray, offsets: np.ndarray, scales: np.ndarray | None) -> np.ndarray:
        """[rows, ids]: how often each id is in each row's list."""
        rows, width, known = len(offsets) - 1, self.size + self.trains_unknown, ids >= 0
        cells = (rows_of(offsets) * width + ids)[known]
        return np.bincount(cells, None if scales is None else scales[known], rows * width).reshape(rows, width)
