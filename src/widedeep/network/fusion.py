"""Three ways for the vectors of texts and images to reach the logits.

In each, a vector adds a linear logit, as an id does on the wide half. `attention` and `layers` add
more, which can depend on several vectors together. Their weights are

    vectors/FEATURE/linear [width, outputs], vectors/FEATURE/kernel [width, D]     a vector's own
    fusion/PART/kernel, fusion/PART/bias                                          shared
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

HEADS = 4


class Token(NamedTuple):
    values: Array  # [batch, D], zeros where the vector is missing
    present: Array  # [batch], 1 or 0


def linear_logits(weights: dict[str, Any], vectors: dict[str, Any]) -> Array | int:
    return sum(vector @ weights[f"vectors/{name}/linear"] for name, vector in vectors.items())


def tokens_of(weights: dict[str, Any], vectors: dict[str, Any]) -> dict[str, Token]:
    """A vector's last number is a constant, so each feature's token has a mark of its own."""
    kernels = {name: weights[key] for name in vectors if (key := f"vectors/{name}/kernel") in weights}
    return {name: Token(vectors[name] @ k, vectors[name][:, -1] * (len(k) - 1) ** 0.5) for name, k in kernels.items()}


def attended(weights: dict[str, Any], tokens: list[Token], activate: Callable[[Array, int], Array]) -> Array:
    """One transformer block (Vaswani et al. 2017) over a row's tokens. Each that is present then adds a logit."""
    x, present = (jnp.stack(each, axis=1) for each in zip(*tokens, strict=True))  # [batch, tokens, D], [batch, tokens]
    queries, keys, values = _dense(weights, "attention", x).reshape(*x.shape[:2], 3, HEADS, -1).transpose(2, 0, 1, 3, 4)
    # With so few tokens, sums of products are faster than many tiny matrix products.
    affinities = (queries[:, :, None] * keys[:, None]).sum(axis=-1) / keys.shape[-1] ** 0.5  # [batch, to, from, heads]
    shares = jax.nn.softmax(affinities + jnp.log(present + 1e-30)[:, None, :, None], axis=2)
    x += (shares[..., None] * values[:, None]).sum(axis=2).reshape(x.shape)
    x = activate(_dense(weights, "hidden", x).reshape(len(x), -1), 0).reshape(x.shape)
    return _dense(weights, "logits", (x * present[..., None]).sum(axis=1))


def layered(
    weights: dict[str, Any], tokens: list[Token], deep: Array | None, activate: Callable[[Array, int], Array]
) -> Array:
    """A layer on the vectors and the deep half's output, side by side, is the sum of a layer on each."""
    x: Any = sum(token.values for token in tokens) + (0 if deep is None else _dense(weights, "deep", deep))
    return _dense(weights, "logits", activate(_dense(weights, "hidden", activate(x, 0)), 1))


def _dense(weights: dict[str, Any], part: str, x: Array) -> Array:
    return x @ weights[f"fusion/{part}/kernel"] + weights[f"fusion/{part}/bias"]
