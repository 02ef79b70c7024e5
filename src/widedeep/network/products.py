"""A layer's matrix product from operands in bfloat16, which is twice as fast on a CPU that has them."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.layout import Layout, with_layout_constraint

from widedeep.machine import cpu_features

LEAST_SIDE = 64
"""In a product with a shorter side, rounding the operands costs more than it saves."""

Product = Callable[[Array, Array], Array]


def bfloat16_product(x: Array, kernel: Array) -> Array:
    """Sums, the result and the gradients are float32 all the same."""
    return _rounded(x, kernel) if min(len(x), *kernel.shape) >= LEAST_SIDE else x @ kernel


def has_bfloat16() -> bool:
    return jax.default_backend() == "cpu" and "avx512_bf16" in cpu_features()


@jax.custom_vjp
def _rounded(x: Array, kernel: Array) -> Array:
    return _forward(x, kernel)[0]


def _forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    x, kernel = x.astype(jnp.bfloat16), kernel.astype(jnp.bfloat16)
    return _dot(x, kernel), (x, kernel)


def _backward(operands: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    (x, kernel), gradient = operands, gradient.astype(jnp.bfloat16)
    return _dot(gradient, kernel, 1), _dot(x.T, gradient)


def _dot(first: Array, second: Array, axis: int = 0) -> Array:
    """Over the first's last axis, and this one of the second.

    XLA has a kernel for rows that lie whole in memory, and for nothing else. Left to itself, it would fold a
    transposition into the product, and then either go back to float32 or fail.
    """
    by_rows = partial(with_layout_constraint, layouts=Layout(major_to_minor=(0, 1)))
    axes = ((1,), (axis,)), ((), ())
    return jax.lax.dot_general(by_rows(first), by_rows(second), axes, preferred_element_type=jnp.float32)


_rounded.defvjp(_forward, _backward)
