"""From keys to ids, by hashing or by a vocabulary: what categories and crosses have in common."""

import logging
from abc import abstractmethod
from functools import cached_property

import numpy as np
import pyarrow as pa

from widedeep.data.blocks import Block
from widedeep.data.hashing import KeyIndex, group
from widedeep.data.keys import Keys
from widedeep.data.rows import Rows
from widedeep.features.base import Ageing, Ids
from widedeep.features.counting import Counted, count_keys
from widedeep.features.discrete import Discrete
from widedeep.features.label import Label
from widedeep.spec import features

log = logging.getLogger(__name__)


class Keyed[OptionsT: features.Keyed](Discrete[OptionsT]):
    @abstractmethod
    def own_keys(self, block: Block) -> Keys: ...

    def keys(self, block: Block, bins: int) -> Keys:
        return self.own_keys(block)

    def fit(self, rows: Rows, label: Label) -> None:
        self.grow(rows, Ageing())

    @property
    def learns_vocabulary(self) -> bool:
        return not self.options.hash_buckets and (
            self.options.wide or self.options.deep != "none" or self.only_remembered
        )

    def grow(self, rows: Rows, ageing: Ageing) -> None:
        """Values under the floor are counted on, in `tracked`, so that one which grows slowly earns its id."""
        if not self.learns_vocabulary:
            return
        met = count_keys(map(self.own_keys, rows.blocks), 2 * (most := self.options.max_keys))
        known, tracked = len(self.state.get("keys", ())), self.tracked
        keys, counts, idle, today = met.keys, met.counts, np.zeros(len(met.keys), np.int32), np.arange(len(met.keys))
        if self.state:  # the known keys come first, then the rare ones, then the new
            keys, codes = group(np.concatenate([self.state["keys"], tracked["keys"], met.keys]))
            counts = np.bincount(
                codes, np.concatenate([self.state["counts"], tracked["counts"], met.counts]), len(keys)
            )
            idle, today = np.resize(tracked["idle"] + ageing.elapsed, len(keys)), codes[len(codes) - len(met.keys) :]
            idle[today] = 0
        earning = np.flatnonzero((today >= known) & (counts[today] >= self.options.min_count))
        # The commonest first, so that the rows that most batches touch lie together in memory.
        earning = earning[np.lexsort((met.keys[earning], -met.counts[earning]))]
        staying, is_rare = np.flatnonzero(idle[:known] <= ageing.limit), idle <= ageing.limit
        if len(staying) + len(earning) > most:
            log.warning(
                "Feature %r has reached its max_keys, %s. Its other values count as unknown.", self.name, f"{most:,}"
            )
            earning = earning[: max(0, most - len(staying))]
        is_rare[:known] = is_rare[today[earning]] = False
        if len(rare_ones := np.flatnonzero(is_rare)) > most:
            is_rare[rare_ones[np.lexsort((idle[rare_ones], -counts[rare_ones]))[most:]]] = False
        ids, spellings = np.append(staying, today[earning]), [part.take(earning) for part in met.spellings]
        if self.state:
            spellings = [pa.concat_arrays([a.take(staying), b]) for a, b in zip(self.spellings, spellings, strict=True)]
        self.adopt(Counted(keys[ids], counts[ids].astype(np.int64), spellings))
        rare = {"keys": keys[is_rare], "counts": counts[is_rare].astype(np.int32)}
        self.tracked = rare | {"idle": np.append(idle[ids], idle[is_rare]).astype(np.int32)}

    def adopt(self, vocabulary: Counted) -> None:
        self.state = {"keys": vocabulary.keys, "counts": vocabulary.counts}
        self.spellings = vocabulary.spellings
        self.__dict__.pop("_index", None)

    @property
    def size(self) -> int:
        return self.options.hash_buckets or len(self.state.get("keys", ()))

    @property
    def trains_unknown(self) -> bool:
        return not self.options.hash_buckets

    def ids(self, block: Block) -> Ids:
        keys = self.own_keys(block)
        return Ids(self.find(keys.distinct)[keys.codes], keys.offsets)

    def find(self, keys: np.ndarray) -> np.ndarray:
        if self.options.hash_buckets:
            return (keys % np.uint64(self.options.hash_buckets)).astype(np.int32)
        return self._index.find(keys)

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.state.get("keys", np.zeros(0, np.uint64)))
