"""A number cut into ranges, at given boundaries or at equal frequencies."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from widedeep import spec
from widedeep.data.blocks import Block
from widedeep.data.keys import Keys
from widedeep.data.rows import Rows
from widedeep.features.base import Ids
from widedeep.features.binning import bin_keys, bin_names, bin_of, equal_frequency_cuts
from widedeep.features.discrete import Discrete
from widedeep.features.label import Label
from widedeep.features.numeric import Numeric


class Buckets(Discrete[spec.Buckets], Numeric[spec.Buckets]):
    def fit(self, rows: Rows, label: Label) -> None:
        if self.options.boundaries:
            self.state = {"cuts": np.array(self.options.boundaries, np.float32)}
        else:
            sample = self.sample(rows)
            self.state = {"cuts": equal_frequency_cuts(np.sort(sample[np.isfinite(sample)]), self.options.count)}

    @property
    def size(self) -> int:
        return len(self.state["cuts"]) + 2

    def ids(self, block: Block) -> Ids:
        return Ids(bin_of(self.numbers(block), self.state["cuts"]))

    def keys(self, block: Block, bins: int) -> Keys:
        return bin_keys(self.numbers(block), self.state["cuts"], self._names)

    @cached_property
    def _names(self) -> pa.Array:
        return bin_names(self.state["cuts"])
