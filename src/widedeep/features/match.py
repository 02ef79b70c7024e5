"""How much of a list another feature's values make up: of a user's latest tags, the share that this item has."""

import numpy as np

from widedeep import spec
from widedeep.data.blocks import Block, Side
from widedeep.data.hashing import KeyIndex, group, mix
from widedeep.data.keys import Keys
from widedeep.data.rows import Rows
from widedeep.errors import InputError
from widedeep.features.base import Dense, Feature, Input, Values
from widedeep.features.category import Category
from widedeep.features.label import Label
from widedeep.features.recent import Recent


class Match(Feature[spec.Match]):
    @property
    def listed(self) -> bool:
        return False

    def fit(self, rows: Rows, label: Label) -> None:
        if not (self.parts[0].listed and all(isinstance(part, Category | Recent) for part in self.parts)):
            raise InputError(f"Feature {self.name!r} must be `of` a list and then a category. Check their kinds.")

    def inputs(self) -> list[Input]:
        return [Dense("match", 2)]

    def encode(self, block: Block) -> list[Values]:
        shares = self._shares(block)
        return [np.column_stack([2 * np.sqrt(shares), shares > 0])]

    def history(self, block: Block, label: Label) -> dict[str, np.ndarray]:
        return {"share": self._shares(block)}

    def _shares(self, block: Block) -> np.ndarray:
        """One user's list is counted once, however many items it is matched with."""
        listing, sought = self.parts
        assert isinstance(listing, Category | Recent) and isinstance(sought, Category | Recent)
        side = block.origin(listing.readings) or Side(block, np.arange(block.rows))
        lists, values = listing.own_keys(side.block), sought.own_keys(block)
        assert lists.offsets is not None
        cells, codes = group(mix(lists.owners, lists.flat))
        counts = np.append(np.bincount(codes), 0)[KeyIndex(cells).find(mix(side.rows[values.owners], values.flat))]
        lengths = np.diff(lists.offsets)[side.rows]
        return np.minimum(np.bincount(values.owners, counts, block.rows) / np.maximum(lengths, 1), 1)

    def keys(self, block: Block, bins: int) -> Keys:
        raise InputError(f"Feature {self.name!r} is a match, which can't be crossed or tallied. Use its parts.")
