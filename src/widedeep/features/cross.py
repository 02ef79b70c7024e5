"""The cross-product transformation (Cheng et al. 2016, section 3.1): one key for each combination of values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from widedeep import spec
from widedeep.data.blocks import Block
from widedeep.data.hashing import mix
from widedeep.data.keys import Keys
from widedeep.data.ragged import offsets_of, rows_of
from widedeep.errors import LimitError
from widedeep.features.base import Feature
from widedeep.features.category import Category
from widedeep.features.keyed import Keyed

TENSORFLOW_SEED = 0xDECAFCAFFE
MAX_COMBINATIONS = 1_000_000


@dataclass(frozen=True)
class Crossed(Keys):
    parts: tuple[tuple[Keys, np.ndarray], ...] = ()
    """Each part, and the position in its `distinct` that each combination took."""

    def empty(self) -> np.ndarray:
        return np.any([part.empty()[codes] for part, codes in self.parts], axis=0)

    def spell(self, positions: np.ndarray) -> list[pa.Array]:
        return [names for part, codes in self.parts for names in part.spell(codes[positions])]


def cross_keys(parts: Sequence[Keys], order: Sequence[int], name: str, seed: int = TENSORFLOW_SEED) -> Keys:
    """Every combination of each row's values. The parts are hashed in the given `order`."""
    codes, offsets = [part.codes for part in parts], None
    if lists := {k: part.offsets for k, part in enumerate(parts) if part.offsets is not None}:
        combinations = np.prod([np.diff(starts) for starts in lists.values()], axis=0, dtype=np.float64)
        if combinations.max(initial=0) > MAX_COMBINATIONS:
            raise LimitError(
                f"One row gives {name!r} {combinations.max():,.0f} combinations, and the limit is "
                f"{MAX_COMBINATIONS:,}. Shorten the lists, or cross fewer of them."
            )
        offsets = offsets_of(combinations.astype(np.int64))
        rows = rows_of(offsets)
        counter = np.arange(len(rows)) - offsets[rows]  # read as digits, with each list's length as a base
        for k in reversed(order):
            if k in lists:
                counter, item = np.divmod(counter, np.diff(lists[k])[rows])
                codes[k] = codes[k][lists[k][rows] + item]
            else:
                codes[k] = codes[k][rows]
    hashes = np.full(len(codes[0]), seed, np.uint64)
    for k in order:
        hashes = mix(hashes, parts[k].distinct[codes[k]])
    return Crossed(np.arange(len(hashes), dtype=np.int32), hashes, None, offsets, tuple(zip(parts, codes, strict=True)))


def combined_keys(feature: Feature, block: Block, bins: int) -> Keys:
    """The cross of a feature's parts. Plain single values are hashed last, which gives TensorFlow's ids."""
    parts = feature.parts
    if len(parts) == 1:
        return parts[0].keys(block, bins)
    plain = [isinstance(part, Category) and not part.listed and not part.options.vocabulary for part in parts]
    order = sorted(range(len(parts)), key=plain.__getitem__)
    return cross_keys([part.keys(block, bins) for part in parts], order, feature.name)


class Cross(Keyed[spec.Cross]):
    def own_keys(self, block: Block) -> Keys:
        return combined_keys(self, block, self.options.bins)
