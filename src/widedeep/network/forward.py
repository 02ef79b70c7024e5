"""The forward pass (Cheng et al. 2016, equation 3): wide logits plus deep logits."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from widedeep.data.encoded import Batch, Lookups
from widedeep.features.layout import WIDE, Expansion, Table
from widedeep.network.architecture import FIRST_KERNEL, GATES, Architecture, Constants, Weights
from widedeep.network.fusion import Token, attended, layered, linear_logits, tokens_of
from widedeep.network.products import Product

BATCH_NORM_EPSILON = 1e-3


class Training(NamedTuple):
    """What makes a pass a training pass."""

    present: Array  # [batch, 1], 0 for the rows that pad it
    dropout: Callable[[Array, int], Array]
    multiply: Product
    summed: Callable[[Array], Array]
    """Over all who have a part of the batch."""


class Pass(NamedTuple):
    logits: Array  # [batch, outputs]
    embeddings: list[Array]  # each [batch, features * dimension]
    statistics: Weights  # batch norm's means and variances in this batch


class Inputs(NamedTuple):
    """A batch with its ids looked up and its values expanded."""

    wide: Array  # [batch, lookups, outputs]
    dense: Array  # [batch, units]
    embeddings: list[Array]  # each [batch, features * dimension]
    vectors: dict[str, Any]  # each [batch, width]


class Stem(NamedTuple):
    """The part of a pass that is a sum over features. Ranking adds a user's stem to each item's."""

    wide: Array  # [batch, outputs]
    first_layer: Array  # [batch, units], before its bias
    factors: dict[str, Array]  # the embeddings that dot products take
    tokens: dict[str, Token]

    def plus(self, other: Stem) -> Stem:
        sums = self.wide + other.wide, self.first_layer + other.first_layer
        return Stem(*sums, self.factors | other.factors, self.tokens | other.tokens)


def forward(
    architecture: Architecture, constants: Constants, weights: Weights, batch: Batch, training: Training | None = None
) -> Pass:
    inputs = gather(architecture, constants, weights, batch)
    sums = stem(architecture, constants, weights, inputs, training.multiply if training else jnp.matmul)
    logits, statistics = head(architecture, constants, weights, sums, training)
    return Pass(logits, inputs.embeddings, statistics)


def gather(architecture: Architecture, constants: Constants, weights: Weights, batch: Batch) -> Inputs:
    wide, embeddings = jnp.zeros((len(batch.values), 0, architecture.outputs)), []
    for table in architecture.tables:
        rows = _look_up(table, weights[table.name], batch.lookups[table.name])
        if table.name == WIDE:
            wide = rows
        else:
            embeddings.append(rows.reshape(len(rows), -1))
    return Inputs(wide, _expand(constants.expansion, batch.values), embeddings, batch.vectors)


def stem(
    architecture: Architecture, constants: Constants, weights: Weights, inputs: Inputs, multiply: Product = jnp.matmul
) -> Stem:
    """It is linear in the inputs."""
    wide, tokens = inputs.wide.sum(axis=1) + linear_logits(weights, inputs.vectors), tokens_of(weights, inputs.vectors)
    if not architecture.sizes:
        return Stem(wide, jnp.zeros((len(wide), 1)), {}, tokens)

    kernel, units = weights[FIRST_KERNEL], inputs.dense.shape[1]
    if architecture.gates:  # scaling the kernel's rows is scaling the inputs, at no cost for each row
        kernel *= jnp.exp(weights[GATES])[constants.gate_of_unit, None]
    joined = jnp.concatenate([inputs.dense, *inputs.embeddings], axis=1)
    if inputs.embeddings and units > len(kernel) / 8:  # apart, many dense inputs are spared a gradient that isn't used
        x = multiply(inputs.dense, kernel[:units]) + multiply(jnp.hstack(inputs.embeddings), kernel[units:])
    else:
        x = multiply(joined, kernel)
    factors = {name: joined[:, start:stop] for name, start, stop in architecture.factors}
    return Stem(wide, x, factors, tokens)


def head(
    architecture: Architecture, constants: Constants, weights: Weights, stem: Stem, training: Training | None = None
) -> tuple[Array, Weights]:
    logits = constants.prior + stem.wide + (weights["wide_bias"] if architecture.wide else 0)
    for first, second in architecture.dots:
        logits += (stem.factors[first] * stem.factors[second]).sum(axis=1, keepdims=True)

    def activate(x: Array, layer: int) -> Array:
        x = getattr(jax.nn, architecture.activation)(x)
        return training.dropout(x, layer) if training else x

    statistics: Weights = {}
    hidden, multiply = None, training.multiply if training else jnp.matmul
    if architecture.sizes:
        x = stem.first_layer + weights["layers/0/bias"]
        for k in range(len(architecture.sizes) - 2):
            hidden = activate(x, k)
            if architecture.batch_norm:
                statistics |= _moments(hidden, training, f"layers/{k}") if training else {}
                hidden = _normalise(hidden, weights | statistics, f"layers/{k}")
            x = multiply(hidden, weights[f"layers/{k + 1}/kernel"]) + weights[f"layers/{k + 1}/bias"]
        logits += x

    tokens, depth = list(stem.tokens.values()), len(architecture.sizes)
    if architecture.fusion == "attention":
        logits += attended(weights, tokens, lambda x, layer: activate(x, depth + layer))
    elif architecture.fusion == "layers":
        logits += layered(weights, tokens, hidden, lambda x, layer: activate(x, depth + layer))
    return logits, statistics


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


def _moments(x: Array, training: Training, layer: str) -> Weights:
    rows = training.summed(training.present.sum())
    mean = training.summed((x * training.present).sum(axis=0)) / rows
    variance = training.summed(((x - mean) ** 2 * training.present).sum(axis=0)) / rows
    return {f"{layer}/mean": mean, f"{layer}/variance": variance}


def _normalise(x: Array, weights: Weights, layer: str) -> Array:
    scale = weights[f"{layer}/gamma"] * jax.lax.rsqrt(weights[f"{layer}/variance"] + BATCH_NORM_EPSILON)
    return (x - weights[f"{layer}/mean"]) * scale + weights[f"{layer}/beta"]
