"""From the log's rows to the examples that are trained on: negatives drawn or thinned, and classes weighted."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from widedeep.data.blocks import BLOCK_ROWS, Block, Side
from widedeep.data.hashing import KeyIndex
from widedeep.data.keys import parse_keys
from widedeep.data.rows import Rows
from widedeep.data.scratch import Scratch
from widedeep.data.tables import SideTables, Table
from widedeep.errors import InputError, listing
from widedeep.features.encoder import Encoder
from widedeep.features.label import Label, class_numbers, class_text
from widedeep.model.pairs import Pairing
from widedeep.spec import Spec

EVEN_SHARE = 0.25
"""The share of sampled negatives that are drawn evenly from the catalogue."""


class Catalogue:
    """The items that negatives are drawn from: mostly by popularity, since those are the ones that vie for the top."""

    def __init__(self, pairing: Pairing, items: Block, popular: np.ndarray) -> None:
        """`popular` has an item's key for each time that it was chosen."""
        self.pairing, self.items, self._index = pairing, items, KeyIndex(items[pairing.item].flat)
        counts = np.bincount(self._index.find(popular) + 1, minlength=items.rows + 1)[1:] + 1e-9
        self._chances = EVEN_SHARE / items.rows + (1 - EVEN_SHARE) * counts / counts.sum()

    def draw(self, random: np.random.Generator, size: int) -> Side:
        return Side(self.items, random.choice(self.items.rows, size, p=self._chances))

    def offsets(self, block: Block) -> np.ndarray:
        """Added to the logits in training, they undo the bias of drawing by popularity (Yi et al. 2019)."""
        return -np.log(np.append(self._chances * self.items.rows, EVEN_SHARE))[self._find(block)]

    def _find(self, block: Block) -> np.ndarray:
        keys = block[self.pairing.item]
        return self._index.find(keys.distinct)[keys.codes]


@dataclass(frozen=True)
class Sampler:
    spec: Spec
    label: Label
    catalogue: Catalogue | None = None

    @classmethod
    def of(cls, encoder: Encoder, tables: SideTables, rows: Rows, logged: Table | None = None) -> Sampler:
        """Popularity is that in `rows`. `logged` has the log's items, if it has more than those rows do."""
        spec, label = encoder.spec, encoder.label
        if not (spec.negatives.sampled and rows):
            return cls(spec, label)
        pairing = Pairing(spec, tables, encoder.readings)
        logged = logged or Table.latest(rows.blocks, pairing.item.column, pairing.of_item, encoder.clock)
        if len(ids := pairing.catalogue(logged)) < 2:
            raise InputError(f"The catalogue has {len(ids)} items, so there are no negatives to draw. Check log.item.")
        popular = rows.keys(pairing.item.column)[rows.column(label.positive)]
        return cls(spec, label, Catalogue(pairing, pairing.items(ids, logged), popular))

    def offsets(self, block: Block) -> np.ndarray:
        return self.catalogue.offsets(block) if self.catalogue else np.zeros(block.rows)

    def examples(self, rows: Rows, draw: int = 1) -> Rows:
        """Each `draw` gives other sampled negatives."""
        negatives, seed = self.spec.negatives, self.spec.training.seed
        if negatives.sampled:
            positives = rows.where(rows.column(self.label.positive))
            if not positives:
                raise InputError(f"None of {len(rows):,} rows has a positive label, so there is nothing to rank for.")
            return Rows(self._with_negatives(positives, np.random.default_rng([seed, 2, draw])), Scratch())
        if negatives.keep == 1:
            return rows
        kept = rows.where(rows.column(self.label.positive) | rows.drawn(seed, "keep", negatives.keep))
        return Rows((self.label.with_negatives_weighted(block, negatives.keep) for block in kept.blocks), rows.scratch)

    def _with_negatives(self, positives: Rows, random: np.random.Generator) -> Iterator[Block]:
        assert self.catalogue
        pairing = self.catalogue.pairing
        sampled, no = self.spec.negatives.sampled, parse_keys(pa.array([class_text(self.label.classes[0])]))
        for block in positives.blocks:
            yield block
            for contexts in map(pairing.contexts, block.parts(BLOCK_ROWS // sampled)):
                users = np.repeat(np.arange(contexts.rows), sampled)
                pairs = pairing.pairs(Side(contexts, users), self.catalogue.draw(random, len(users)))
                yield replace(pairs, columns={self.label.reading: no[np.zeros(len(users), int)]})


def class_emphasis(spec: Spec, label: Label) -> np.ndarray:
    """How much more each class counts in training than among real rows. Its logarithm shifts the logits in training."""
    emphasis, given = np.ones(len(label.classes)), spec.training.class_weights
    if given == "balanced":
        return 1 / np.maximum(label.means if label.task == "multiclass" else [1 - label.means[0], label.means[0]], 1e-9)
    if isinstance(given, dict):
        numbers = class_numbers([class_text(name) for name in given], label.classes)
        if (numbers < 0).any():
            name = list(given)[int(numbers.argmin())]
            raise InputError(f"training.class_weights has {name!r}, which isn't one of {listing(label.classes)}.")
        emphasis[numbers] = list(given.values())
    if label.task == "binary":
        emphasis[0] *= spec.negatives.keep * spec.negatives.logged
    return emphasis
