"""Logits for encoded rows. Validation, evaluation, prediction and ranking all come through here."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from widedeep.data.encoded import Batch, Encoded, round_up
from widedeep.network.architecture import Architecture, Constants, Network, Weights
from widedeep.network.forward import Stem, forward, head, stem

BATCH_SIZES = (16, 256, 2048)
"""Rows are padded to one of these, since each new shape is compiled afresh."""


class Loaded(NamedTuple):
    """A network with its arrays on the device."""

    architecture: Architecture
    constants: Constants
    weights: Weights

    @classmethod
    def of(cls, network: Network, weights: Weights) -> "Loaded":
        return cls(network.architecture, *jax.device_put((network.constants, weights)))


jax.tree_util.register_static(Architecture)


def compute_logits(network: Loaded, encoded: Encoded) -> np.ndarray:
    """float32 [rows, outputs]."""
    return np.concatenate([_logits(network, batch) for _, batch in _batches(encoded)])[: encoded.rows]


def compute_stem(part: Loaded, encoded: Encoded) -> Stem:
    """What some of a network's features add, for each row. Rows of padding follow."""
    stems = [_stem(part, batch) for _, batch in _batches(encoded)]
    stems += stems[-1:] * (round_up(len(stems), 1, 4) - len(stems))
    return jax.device_put(jax.tree.map(lambda *pieces: np.concatenate(pieces), *stems))


def complete_logits(
    network: Loaded, part: Loaded, encoded: Encoded, stems: Sequence[tuple[Stem, np.ndarray]]
) -> np.ndarray:
    """Logits for rows that `encoded` has a `part` of. The rest is in `stems`, each with the rows' positions in it."""
    padded = [(each, np.append(positions, 0).astype(np.int32)) for each, positions in stems]
    results = [
        _completed(network, part, batch, [(each, positions[rows]) for each, positions in padded])
        for rows, batch in _batches(encoded)
    ]
    return np.concatenate(results)[: encoded.rows]


def _batches(encoded: Encoded) -> Iterator[tuple[np.ndarray, Batch]]:
    size = next((size for size in BATCH_SIZES if encoded.rows <= size), BATCH_SIZES[-1])
    capacities = dict.fromkeys(encoded.lists, 256)
    for start in range(0, encoded.rows, size):
        rows = np.minimum(np.arange(start, start + size), encoded.rows)
        batch = encoded.batches(rows[None], capacities)
        capacities = {table: lookups.items.shape[1] for table, lookups in batch.lookups.items()}
        yield rows, batch


_only = partial(jax.tree.map, lambda stacked: stacked[0])


@jax.jit
def _logits(network: Loaded, batch: Batch) -> Array:
    return forward(*network, _only(batch)).logits


@jax.jit
def _stem(part: Loaded, batch: Batch) -> Stem:
    return stem(*part, _only(batch))[0]


@jax.jit
def _completed(network: Loaded, part: Loaded, batch: Batch, stems: list[tuple[Stem, Array]]) -> Array:
    total = _stem(part, batch)
    for each, positions in stems:
        total = total.plus(jax.tree.map(lambda array, positions=positions: array[positions], each))
    return head(*network, total)[0]
