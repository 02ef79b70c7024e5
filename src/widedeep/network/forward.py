"""The forward pass (Cheng et al. 2016, equation 3): wide logits plus deep logits."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from widedeep.data.encoded import Batch, Lookups
from widedeep.features.layout import WIDE, Expansion, Table
from widedeep.network.architecture import FIRST_KERNEL, GATES, Architecture, Constants, Weights

BATCH_NORM_EPSILON = 1e-3


class Training(NamedTuple):
    """What makes a pass a training pass."""

    present: Array  # [batch, 1], 0 for the rows that pad it
    dropout: Callable[[Array, int], Array]


class Pass(NamedTuple):
    logits: Array  # [batch, outputs]
    embeddings: list[Array]  # each [batch, features * dimension]
    statistics: Weights  # batch norm's means and variances in this batch


def forward(
    architecture: Architecture, constants: Constants, weights: Weights, batch: Batch, training: Training | None = None
) -> Pass:
    logits, embeddings = jnp.asarray(constants.prior), []
    statistics: Weights = {}
    if architecture.wide:
        logits += weights["wide_bias"]
    for table in architecture.tables:
        rows = _look_up(table, weights[table.name], batch.lookups[table.name])
        if table.name == WIDE:
            logits += rows.sum(axis=1)
        else:
            embeddings.append(rows.reshape(len(rows), -1))

    if architecture.sizes:
        # Dense inputs and embeddings meet the first kernel apart, so no gradient is computed for the former.
        dense, kernel = _expand(constants.expansion, batch.values), weights[FIRST_KERNEL]
        if architecture.gates:  # scaling the kernel's rows is scaling the inputs, at no cost for each row
            kernel *= jnp.exp(weights[GATES])[constants.gate_of_unit, None]
        x = dense @ kernel[: dense.shape[1]] + weights["layers/0/bias"]
        if embeddings:
            x += jnp.concatenate(embeddings, axis=1) @ kernel[dense.shape[1] :]
        for k in range(len(architecture.sizes) - 2):
            x = getattr(jax.nn, architecture.activation)(x)
            if training:
                x = training.dropout(x, k)
            if architecture.batch_norm:
                statistics |= _moments(x, training.present, f"layers/{k}") if training else {}
                x = _normalise(x, weights | statistics, f"layers/{k}")
            x = x @ weights[f"layers/{k + 1}/kernel"] + weights[f"layers/{k + 1}/bias"]
        logits += x
    return Pass(logits, embeddings, statistics)


def _look_up(table: Table, weights: Array, lookups: Lookups) -> Array:
    """[batch, features, width], with each list pooled into one vector. The host has checked the ids' range."""
    rows = weights.at[lookups.single].get(mode="promise_in_bounds", wrap_negative_indices=False)
    if not table.lists:
        return rows
    items = weights.at[lookups.items].get(mode="promise_in_bounds", wrap_negative_indices=False)
    segments = lookups.rows * table.lists + lookups.slots
    pooled = jax.ops.segment_sum(items * lookups.shares[:, None], segments, len(rows) * table.lists)
    return jnp.concatenate([rows, pooled.reshape(len(rows), table.lists, table.width)], axis=1)


def _expand(expansion: Expansion, values: ArrayLike) -> Array:
    """Stored values to dense inputs: as they are, as one-hots, or as piecewise-linear ramps."""
    past = jnp.take(values, expansion.source, axis=1, mode="clip") - expansion.start
    return jnp.where(expansion.one_hot, past == 0, past.clip(expansion.low, expansion.high))


def _moments(x: Array, present: Array, layer: str) -> Weights:
    mean = (x * present).sum(axis=0) / present.sum()
    return {f"{layer}/mean": mean, f"{layer}/variance": ((x - mean) ** 2 * present).sum(axis=0) / present.sum()}


def _normalise(x: Array, weights: Weights, layer: str) -> Array:
    scale = weights[f"{layer}/gamma"] * jax.lax.rsqrt(weights[f"{layer}/variance"] + BATCH_NORM_EPSILON)
    return (x - weights[f"{layer}/mean"]) * scale + weights[f"{layer}/beta"]
