"""Plain categories, and plain numbers, encoded many columns at a time.

On a request's few rows a NumPy call costs the same for one column as for forty, so encoding feature
by feature would be most of the request. These give exactly the features' own ids and values.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from widedeep.data.blocks import Block, Reading
from widedeep.data.encoded import Encoded
from widedeep.data.hashing import KeyIndex, mix
from widedeep.features.base import Feature, Lookup
from widedeep.features.category import Category
from widedeep.features.encoder import Encoder
from widedeep.features.number import Number


def stack_of(feature: Feature) -> str | None:
    """Features that give the same answer can be stacked."""
    if isinstance(feature, Category) and not (feature.listed or feature.parts or feature.options.length):
        return "hashed" if feature.options.hash_buckets else "learned"
    if isinstance(feature, Number) and not (
        feature.options.date_part or feature.options.pieces or feature.options.bins
    ):
        return None if feature.options.scale == "quantile" else f"number/{feature.options.scale}"
    return None


class Vocabularies:
    """Many features' vocabularies in one index."""

    def __init__(self, features: Sequence[Feature]) -> None:
        keys = [feature.state["keys"] for feature in features]
        self.salts = dict(zip(features, mix(0, np.arange(len(features))), strict=True))
        self.starts = dict(zip(features, np.cumsum([0, *map(len, keys)]), strict=False))
        salted = [each ^ salt for each, salt in zip(keys, self.salts.values(), strict=True)]
        self.index = KeyIndex(np.concatenate([np.zeros(0, np.uint64), *salted]))


class Categories:
    def __init__(self, encoder: Encoder, features: Sequence[Category], vocabularies: Vocabularies) -> None:
        self._index, self._is_hashed = vocabularies.index, bool(features[0].options.hash_buckets)
        self._operands = np.array(
            [each.options.hash_buckets or vocabularies.salts[each] for each in features], np.uint64
        )
        outputs = defaultdict(list)
        for source, feature in enumerate(features):
            for each in encoder.used[feature].values():
                place, size = encoder.layout.places[each.name], each.size if isinstance(each, Lookup) else each.width
                first = place.rows.start if place.rows else 0
                unknown = first + feature.size if size > feature.size else 0 if place.rows else -1
                outputs[place.table].append(
                    (source, place.column, first - vocabularies.starts.get(feature, 0), unknown)
                )
        self._outputs = {table: np.array(each).T for table, each in outputs.items()}

    def put(self, keys: np.ndarray, encoded: Encoded) -> None:
        """`keys` are [rows, features], or one row for all."""
        if self._is_hashed:
            found = (keys % self._operands).astype(np.int32)
        else:
            found = self._index.find((keys ^ self._operands).ravel()).reshape(keys.shape)
        for table, (sources, columns, shifts, unknowns) in self._outputs.items():
            ids = found[:, sources]
            (encoded.single[table] if table else encoded.values)[:-1, columns] = np.where(
                ids < 0, unknowns, ids + shifts
            )


class Numbers(Number):
    """`Number`'s own arithmetic, with a column of state for each feature."""

    def __init__(self, encoder: Encoder, features: Sequence[Number]) -> None:
        super().__init__("", features[0].options, (), encoder.clock)
        self.state = {key: np.stack([each.state[key] for each in features], -1) for key in features[0].state}
        self._indicated, self.state["indicate"] = np.flatnonzero(self.state["indicate"]).tolist(), np.array(True)
        places = encoder.layout.places
        self._values = np.array([places[f"{each.name}/value"].column for each in features])
        self._missing = np.array([places[f"{features[k].name}/missing"].column for k in self._indicated], np.intp)

    def numbers(self, block: Block) -> np.ndarray:
        return block.columns[_ALL]

    def put(self, numbers: np.ndarray, encoded: Encoded) -> None:
        values, missing = self.encode(Block(len(numbers), {_ALL: numbers}))
        assert isinstance(missing, np.ndarray)
        encoded.values[:-1, self._values] = values
        encoded.values[:-1, self._missing] = missing[:, self._indicated]


_ALL = Reading("")
