"""A layer's matrix product: in float32 or, to train faster on a CPU that has it, from operands in bfloat16."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import jax
import jax.numpy as jnp
from jax import Array

LEAST_SIDE = 64
"""In a product with a shorter side, rounding the operands costs more than it saves."""

Product = Callable[[Array, Array], Array]


def product(x: Array, kernel: Array) -> Array:
    """XLA's own is slow for a kernel of one column, above all in its gradient."""
    return (x * kernel.T).sum(axis=1, keepdims=True) if kernel.shape[1] == 1 else x @ kernel


def bfloat16_product(x: Array, kernel: Array) -> Array:
    """Sums, the result and the gradients are float32 all the same."""
    return _rounded(x, kernel) if min(len(x), *kernel.shape) >= LEAST_SIDE else product(x, kernel)


@cache
def has_bfloat16() -> bool:
    with suppress(OSError):
        return jax.default_backend() == "cpu" and "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    return False


@jax.custom_vjp
def _rounded(x: Array, kernel: Array) -> Array:
    return _forward(x, kernel)[0]


def _forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    x, kernel = x.astype(jnp.bfloat16), kernel.astype(jnp.bfloat16)
    return _dot(x, kernel), (x, kernel)


def _backward(operands: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    """XLA's fast kernel needs the batch last in `x`. A plain transposition would be folded back into the product."""
    (x, kernel), gradient = operands, gradient.astype(jnp.bfloat16)
    in_eights = jnp.pad(x, [(0, 0), (0, -len(kernel) % 8)]).reshape(len(x), -1, 8)
    transposed = in_eights.transpose(1, 2, 0).reshape(-1, len(x))
    return _dot(gradient, kernel, 1), _dot(transposed, gradient)[: len(kernel)]


def _dot(first: Array, second: Array, axis: int = 0) -> Array:
    """Over the first's last axis, and this one of the second."""
    return jax.lax.dot_general(first, second, (([1], [axis]), ([], [])), preferred_element_type=jnp.float32)


_rounded.defvjp(_forward, _backward)
