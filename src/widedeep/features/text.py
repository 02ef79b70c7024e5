"""Free text, as sparse terms: its words, and its pairs of neighbouring words."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep import spec
from widedeep.data.blocks import Block, Reading
from widedeep.data.hashing import group, mix
from widedeep.data.keys import Keys
from widedeep.data.ragged import offsets_of
from widedeep.data.words import AsWords
from widedeep.features.base import Ids, Values
from widedeep.features.keyed import Keyed

LENGTH = 12
"""Of a text's vector of terms on the wide half, however many it has. So each of a title's few words counts for more."""
LEAST_TERMS = 5
"""A shorter text counts as this long, or one of a single word would get an extreme score."""


@dataclass(frozen=True)
class Terms(Keys):
    """`names` are the words'. A term is spelt only when it is asked for, since most pairs are too rare to keep."""

    words: tuple[np.ndarray, np.ndarray] = (np.zeros(0), np.zeros(0))
    """For each of `distinct`, the positions in `names` of its first word and of its second, or -1."""

    def compact(self) -> Terms:
        return self

    def spell(self, positions: np.ndarray) -> list[pa.Array]:
        assert self.names is not None
        first, second = (self.names.take(pa.array(each[positions], mask=each[positions] < 0)) for each in self.words)
        return [pc.binary_join_element_wise(first, second, " ", null_handling="skip")]


class Text(Keyed[spec.Text]):
    @property
    def readings(self) -> list[Reading]:
        return [AsWords(self.options.column or self.name)]

    @property
    def listed(self) -> bool:
        return True

    @property
    def trains_unknown(self) -> bool:
        return False

    def own_keys(self, block: Block) -> Keys:
        words = block[self.readings[0]]
        merged, owners, size = group(words.distinct)[1], words.owners, len(words.distinct)
        codes = np.unique(merged, return_index=True)[1][merged][words.codes]  # 'tis and tis are one word
        paired = np.flatnonzero(owners[1:] == owners[:-1]) if self.options.pairs else np.zeros(0, int)
        pairs, pair_codes = group(codes[paired] * size + codes[paired + 1])
        first, second = np.divmod(pairs, size or 1)
        distinct = np.concatenate([words.distinct, mix(words.distinct[first], words.distinct[second])])
        entries = np.concatenate([owners, owners[paired]]) << 32 | np.concatenate([codes, pair_codes + size])
        entries.sort()
        entries = entries[np.diff(entries, prepend=-1) != 0]
        offsets = offsets_of(np.bincount(entries >> 32, minlength=block.rows))
        parts = np.append(np.arange(size), first), np.append(np.full(size, -1), second)
        return Terms(entries.astype(np.int32), distinct, words.names, offsets, parts)

    def encode(self, block: Block) -> list[Values]:
        encoded = super().encode(block)
        if self.options.wide:
            ids = encoded[0]
            assert isinstance(ids, Ids) and ids.offsets is not None
            lengths = np.diff(ids.offsets)
            encoded[0] = ids._replace(scales=LENGTH / np.repeat(lengths, lengths).clip(LEAST_TERMS) ** 0.5)
        return encoded

    def gaps(self, block: Block, trained_on: bool) -> dict[str, np.ndarray]:
        return {"missing": np.diff(block[self.readings[0]].offsets) == 0}
