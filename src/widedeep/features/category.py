"""A word or an id, or a list of them: hashed, or looked up in a given or learned vocabulary."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep import spec
from widedeep.data.blocks import AsKeys, AsNumberKeys, Block, Reading
from widedeep.data.hashing import KeyIndex
from widedeep.data.keys import EMPTY, Folding, Keys, parse_keys
from widedeep.data.rows import Rows
from widedeep.errors import InputError, listing
from widedeep.features.base import Ageing, Dense, Feature, Ids, Input, Values
from widedeep.features.counting import Counted, count_keys
from widedeep.features.keyed import Keyed
from widedeep.features.label import Label

LEAST_MATCHED = 0.05
MOST_WEIGHT = 100
"""In units of `weight_unit`. A heavier item counts as this much, or one would decide the whole score."""


def folding_of(options: spec.Category) -> Folding:
    return Folding(bool(options.ignore_case), bool(options.flag), bool(options.ignore_zeros))


class Category(Keyed[spec.Category]):
    @property
    def readings(self) -> list[Reading]:
        column = self.options.column or self.name
        if self.options.numeric:
            return [AsNumberKeys(column)]
        return [AsKeys(column, self.folding, self.options.separator, self.options.weighted)]

    @property
    def folding(self) -> Folding:
        return folding_of(self.owner.options)

    @property
    def owner(self) -> Category:
        return Category.lending_to(self, self.parts[0]) if self.parts else self

    @staticmethod
    def lending_to(borrower: Feature, part: Feature) -> Category:
        if not isinstance(part, Category) or not (part.learns_vocabulary or part.options.hash_buckets or part.parts):
            raise InputError(
                f"Feature {borrower.name!r} takes its ids from {part.name!r}, which has none. Name a category that "
                "is on the wide half or the deep."
            )
        return part.owner

    @property
    def leaves(self) -> list[str]:
        return [self.name]

    @property
    def listed(self) -> bool:
        return self.options.separator is not None

    @property
    def trains_unknown(self) -> bool:
        return not (self.owner.options.hash_buckets or self.owner.options.vocabulary)

    @property
    def size(self) -> int:
        return self.owner.size if self.parts else super().size

    def find(self, keys: np.ndarray) -> np.ndarray:
        return self.owner.find(keys) if self.parts else super().find(keys)

    def inputs(self) -> list[Input]:
        return [*super().inputs(), *([Dense("length", 1)] if self.options.length else [])]

    def encode(self, block: Block) -> list[Values]:
        if not self.options.length:
            return super().encode(block)
        return [*super().encode(block), np.log1p(np.bincount(self.own_keys(block).owners, minlength=block.rows)) - 1]

    def ids(self, block: Block) -> Ids:
        ids, weights = super().ids(block), self.own_keys(block).weights
        if weights is None:
            return ids
        return ids._replace(scales=(weights / (self.options.weight_unit or 1)).clip(-MOST_WEIGHT, MOST_WEIGHT))

    def own_keys(self, block: Block) -> Keys:
        return block[self.readings[0]]

    def keys(self, block: Block, bins: int) -> Keys:
        """With a given vocabulary a value's key is its id, as in TensorFlow, and all other values are one key."""
        keys = self.own_keys(block)
        if not self.options.vocabulary:
            return keys
        ids = self.find(keys.distinct)
        names = None if keys.names is None else pc.if_else(ids < 0, "(other)", keys.names)
        return replace(keys, distinct=ids.astype(np.uint64), names=names)

    def fit(self, rows: Rows, label: Label) -> None:
        if self.parts:
            return
        if not self.options.vocabulary:
            super().fit(rows, label)
            return
        given = parse_keys(pa.array(map(str, self.options.vocabulary), pa.string()), self.folding, rows.blocks[0].rules)
        keys = given.flat
        key, times = Counter(keys.tolist()).most_common(1)[0]
        if times > 1:
            repeats = listing(value for value, same in zip(self.options.vocabulary, keys == key, strict=True) if same)
            raise InputError(f"The vocabulary of {self.name!r} has one value {times} times: {repeats}. Keep one.")
        found = count_keys(map(self.own_keys, rows.blocks), 2 * self.options.max_keys)
        counts = np.append(found.counts, 0)[KeyIndex(found.keys).find(keys)]
        self.adopt(Counted(keys, counts, given.spell(given.codes)))
        self._check_coverage(found.take(np.flatnonzero(found.keys != EMPTY)))

    def grow(self, rows: Rows, ageing: Ageing) -> None:
        if not (self.parts or self.options.vocabulary):
            super().grow(rows, ageing)

    def _check_coverage(self, found: Counted) -> None:
        """A vocabulary that misses nearly everything trains without complaint, and gives a much worse model."""
        matched, total = found.counts[self.find(found.keys) >= 0].sum(), found.counts.sum()
        if matched <= LEAST_MATCHED * total and total:
            commonest = found.spellings[0].take(np.argsort(-found.counts)[:5]).to_pylist()
            raise InputError(
                f"The vocabulary of {self.name!r} matches {matched:,} of the {total:,} training values in column "
                f"{self.readings[0].column!r}. It has {listing(self.options.vocabulary or (), 5)}, and the column's "
                f"commonest are {listing(commonest)}. Correct the vocabulary, or leave it out to have it learned."
            )

    def gaps(self, block: Block, trained_on: bool) -> dict[str, np.ndarray]:
        keys = self.own_keys(block)
        empty = keys.distinct == EMPTY
        gaps = {"missing": empty[keys.codes] if keys.offsets is None else np.diff(keys.offsets) == 0}
        if not self.state:
            return gaps
        unknown = (ids := self.find(keys.distinct)) < 0
        if trained_on and not self.options.vocabulary:
            unknown |= np.append(self.state["counts"], 0)[ids] <= self.options.min_count
        return gaps | {"unknown": (unknown & ~empty)[keys.codes]}
