"""Each task's loss for each row, from logits [batch, outputs] and targets [batch]."""

import jax
import jax.numpy as jnp
from jax import Array


def sigmoid_cross_entropy(logits: Array, targets: Array) -> Array:
    return jax.nn.softplus(logits[:, 0]) - targets * logits[:, 0]


def softmax_cross_entropy(logits: Array, targets: Array) -> Array:
    return -jnp.where(targets[:, None] == jnp.arange(logits.shape[1]), jax.nn.log_softmax(logits), 0).sum(axis=1)


def squared_error(logits: Array, targets: Array) -> Array:
    return (logits[:, 0] - targets) ** 2


LOSSES = {"binary": sigmoid_cross_entropy, "multiclass": softmax_cross_entropy, "regression": squared_error}
