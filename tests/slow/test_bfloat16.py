"""Products in bfloat16: XLA can run them whatever feeds them, and they learn what float32 does."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from tables import shoppers

import widedeep
from widedeep.network.products import bfloat16_product, has_bfloat16


def test_values_and_gradients_are_those_of_the_rounded_operands():
    random = np.random.default_rng(0)
    x, kernel, gradient = (random.normal(size=shape).astype("f4") for shape in [(70, 65), (65, 99), (70, 99)])
    result, pull_back = jax.vjp(jax.jit(bfloat16_product), x, kernel)
    found = result, *pull_back(gradient)
    x, kernel, gradient = (each.astype(jnp.bfloat16).astype(float) for each in (x, kernel, gradient))
    for ours, expected in zip(found, [x @ kernel, gradient @ kernel.T, x.T @ gradient], strict=True):
        assert ours.dtype == np.float32
        assert_allclose(ours, expected, atol=1e-4)


@pytest.mark.skipif(not has_bfloat16(), reason="this CPU has no bfloat16")
@pytest.mark.parametrize(
    "settings", [{}, {"embeddings.dimension": 300, "deep.layers": [100, 70], "deep.batch_norm": True}]
)
def test_it_learns_what_float32_does(settings):
    settings = {"training.batch_size": 512, "training.epochs": 4, "training.validation": 0} | settings
    losses = [
        widedeep.train(
            shoppers(4000),
            "bought",
            test=shoppers(2000, seed=1),
            settings=settings | {"training.bfloat16": each},
            verbose=False,
        ).summary.test["log_loss"]
        for each in (True, False)
    ]
    assert losses[0] != losses[1]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)
