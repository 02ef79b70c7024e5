"""Scores for every item, for each of some users.

The wide logit and the first layer are sums over features. So the features that read only the
context are computed once for each user, and those that read only the item once for each item.
Only the rest, and the later layers, are computed for each pair.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from widedeep.data.blocks import Block, Side
from widedeep.data.hashing import KeyIndex
from widedeep.data.ragged import rows_of, take_slices
from widedeep.data.timeline import Timeline
from widedeep.features.base import Feature
from widedeep.model.pairs import with_constant
from widedeep.model.scoring import Scorer
from widedeep.network.forward import Stem
from widedeep.network.inference import complete_logits, compute_stem

ITEMS_AT_ONCE, KEPT_ITEMS = 1 << 15, 1 << 20
PAIRS_AT_ONCE = 1 << 16
SCORES_AT_ONCE = 1 << 24
USERS_AT_ONCE = 2048


class Ranker:
    def __init__(self, scorer: Scorer, items: Block, moment: Block | None = None) -> None:
        """`moment` is a row with the time, if all users share one: the items' history is then the same for all."""
        self._scorer, self._pairing = scorer, scorer.pairing
        self.items = with_constant(items, moment) if moment else items
        self._index = KeyIndex(items[self._pairing.item].flat)

        def side(feature: Feature) -> str:
            if not any(map(self._pairing.needs_item, feature.readings)):
                return "context"
            return "item" if all(reading in self.items for reading in feature.readings) else "pair"

        features = scorer.encoder.features.values()
        self._parts = {s: scorer.part(tuple(f for f in features if side(f) == s)) for s in ("context", "item", "pair")}
        self._items_from = lru_cache(KEPT_ITEMS // ITEMS_AT_ONCE)(self._items_from)  # type: ignore[method-assign]

    def logits(self, contexts: Block) -> Iterator[tuple[Block, np.ndarray]]:
        """Some of the contexts at a time, in order, with their logits [contexts, items]."""
        size = min(USERS_AT_ONCE, max(1, SCORES_AT_ONCE // self.items.rows))
        for some in contexts.parts(size):
            stem, firsts = self._stem("context", some), range(0, self.items.rows, ITEMS_AT_ONCE)
            yield some, np.hstack([self._paired(some, stem, *self._items_from(first)) for first in firsts])

    def find(self, item_keys: np.ndarray) -> np.ndarray:
        """The items' positions, or -1."""
        return self._index.find(item_keys)

    def seen(self, contexts: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The items that each user had met by their row's time: the rows, the positions, and if it was that second."""
        timeline: Timeline = self._scorer.seen
        clock, users = self._scorer.encoder.clock, timeline.find(contexts[self._pairing.user].flat)
        now = np.floor(clock.times(contexts)).astype(np.int64) if clock else np.zeros(contexts.rows, np.int64)
        entries, offsets = take_slices(timeline.bounds(users)[0], timeline.seek(users, now + 1))
        rows, items = rows_of(offsets), self.find(timeline.values[entries])
        return rows[items >= 0], items[items >= 0], (timeline.periods(entries) == now[rows])[items >= 0]

    def _items_from(self, first: int) -> tuple[Block, Stem]:
        items = self.items.take(np.arange(first, min(first + ITEMS_AT_ONCE, self.items.rows)))
        return items, self._stem("item", items)

    def _stem(self, side: str, block: Block) -> Stem:
        encoder, network = self._parts[side]
        return compute_stem(network, encoder.encode([block]))

    def _paired(self, contexts: Block, context_stem: Stem, items: Block, item_stem: Stem) -> np.ndarray:
        (encoder, part), total, logits = self._parts["pair"], contexts.rows * items.rows, []
        for start in range(0, total, PAIRS_AT_ONCE):
            users, chosen = np.divmod(np.arange(start, min(start + PAIRS_AT_ONCE, total)), items.rows)
            few = contexts.take(np.arange(users[0], users[-1] + 1))
            pairs = self._pairing.pairs(Side(few, users - users[0]), Side(items, chosen))
            stems = [(context_stem, users), (item_stem, chosen)]
            logits.append(complete_logits(self._scorer.network, part, encoder.encode([pairs]), stems))
        return np.concatenate(logits).reshape(contexts.rows, items.rows)


def best(logits: np.ndarray, k: int) -> np.ndarray:
    """The positions of a row's `k` highest finite logits, highest first. Ties keep the catalogue's order."""
    least = np.partition(logits, -k)[-k] if k < len(logits) else -np.inf
    among = np.flatnonzero((logits >= least) & (logits > -np.inf))
    return among[np.argsort(-logits[among], kind="stable")[:k]]
