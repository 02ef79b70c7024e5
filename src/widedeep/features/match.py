"""How much of a list another feature's values make up: of a user's latest tags, the share that this item has."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from widedeep import spec
from widedeep.data.blocks import AsKeys, Block, Reading, Side
from widedeep.data.hashing import KeyIndex, group, mix
from widedeep.data.keys import Folding, Keys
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
        if self.options.read_alike and len(set(self._remembered_foldings)) > 1:
            raise InputError(
                f"Feature {self.name!r} matches two histories, of which only one ignores case or another difference. "
                "Give their features the same `ignore_case`, `flag` and `ignore_zeros`."
            )

    @property
    def readings(self) -> list[Reading]:
        return [*super().readings, *self._read_alike.values()]

    @property
    def _remembered_foldings(self) -> list[Folding]:
        return [part.folding for part in self.parts if isinstance(part, Recent)]

    @cached_property
    def _read_alike(self) -> dict[Feature, Reading]:
        """The parts that must be read anew for their keys to be comparable. A history's keys are as they were kept."""
        if not self.options.read_alike:
            return {}
        own = {part: part.readings[0] for part in self.parts if isinstance(part, Category)}
        keyed = {part: reading for part, reading in own.items() if type(reading) is AsKeys}
        loosest = Folding(*map(any, zip(*(reading.folding for reading in keyed.values()), strict=True)))
        common = next(iter(self._remembered_foldings), loosest)
        return {part: replace(reading, folding=common) for part, reading in keyed.items() if reading.folding != common}

    def _keys_of(self, part: Feature, block: Block) -> Keys:
        assert isinstance(part, Category | Recent)
        return block[self._read_alike[part]] if part in self._read_alike else part.own_keys(block)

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
        side = block.origin(listing.readings) or Side(block, np.arange(block.rows))
        lists, values = self._keys_of(listing, side.block), self._keys_of(sought, block)
        assert lists.offsets is not None
        cells, codes = group(mix(lists.owners, lists.flat))
        counts = np.append(np.bincount(codes), 0)[KeyIndex(cells).find(mix(side.rows[values.owners], values.flat))]
        lengths = np.diff(lists.offsets)[side.rows]
        return np.minimum(np.bincount(values.owners, counts, block.rows) / np.maximum(lengths, 1), 1)

    def keys(self, block: Block, bins: int) -> Keys:
        raise InputError(f"Feature {self.name!r} is a match, which can't be crossed or tallied. Use its parts.")
