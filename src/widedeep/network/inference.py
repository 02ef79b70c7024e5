"""Logits for encoded rows. Validation, evaluation and prediction all come through here."""

from functools import partial

import jax
import numpy as np
from jax import Array

from widedeep.data.encoded import Batch, Encoded
from widedeep.network.architecture import Architecture, Constants, Network, Weights
from widedeep.network.forward import forward

BATCH_SIZES = (16, 256, 2048)
"""Rows are padded to one of these, since each new shape is compiled afresh."""


@partial(jax.jit, static_argnums=0)
def _logits(architecture: Architecture, constants: Constants, weights: Weights, batch: Batch) -> Array:
    return forward(architecture, constants, weights, jax.tree.map(lambda stacked: stacked[0], batch)).logits


def compute_logits(network: Network, weights: Weights, encoded: Encoded) -> np.ndarray:
    """float32 [rows, outputs]."""
    size = next((size for size in BATCH_SIZES if encoded.rows <= size), BATCH_SIZES[-1])
    constants, results = jax.device_put(network.constants), []
    capacities = dict.fromkeys(encoded.lists, 256)
    for start in range(0, encoded.rows, size):
        batch = encoded.batches(np.minimum(np.arange(start, start + size), encoded.rows)[None], capacities)
        capacities = {table: lookups.items.shape[1] for table, lookups in batch.lookups.items()}
        results.append(_logits(network.architecture, constants, weights, batch))
    return np.concatenate(results)[: encoded.rows]
