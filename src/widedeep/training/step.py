"""The training step.

It gathers the table rows that a batch touches, differentiates with respect to those and the
layers, and writes them back. Its cost follows the batch, never the size of a table.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from widedeep.network.architecture import GATES, Weights, optimizer_group
from widedeep.network.forward import Training, forward
from widedeep.network.losses import LOSSES
from widedeep.training.feed import Examples
from widedeep.training.optimizers import RULES
from widedeep.training.state import Dials, Plan, State


def train_step(plan: Plan, dials: Dials, state: State, examples: Examples) -> tuple[State, Array]:
    """One update of both halves from one loss. Also returns the batch's weighted sum of losses before it."""

    def gather(name: str, array: Array) -> Array:
        return array.at[examples.touched[name]].get(mode="clip") if name in examples.touched else array

    def scatter(name: str, array: Array, new: Array) -> Array:
        if name not in examples.touched:
            return new
        # Id 0 stands for missing values and padding. Sent out of range, its updates are dropped.
        rows = jnp.where(examples.touched[name] == 0, len(array), examples.touched[name])
        return array.at[rows].set(new, mode="drop", wrap_negative_indices=False)

    touched = {name: gather(name, state.weights[name]) for name in state.slots}
    gradients, (loss, statistics) = jax.grad(_objective, has_aux=True)(touched, plan, dials, state.step, examples)

    weights, slots = dict(state.weights), {}
    for name, old in state.slots.items():
        group = optimizer_group(name) or ""
        rule = RULES[dict(plan.optimizers)[group]]
        gathered = {slot: gather(name, array) for slot, array in old.items()}
        weight, new = rule(touched[name], gradients[name], gathered, dials.optimizers[group], state.step)
        weights[name] = scatter(name, weights[name], weight)
        slots[name] = {slot: scatter(name, old[slot], new[slot]) for slot in old}

    # This share of the newest value makes an average of about the last quarter of the steps so far.
    recent = 3 / (state.step - dials.averaged_from + 3.0)
    share = jnp.where(dials.batch_norm_momentum < 0, recent, 1 - dials.batch_norm_momentum)
    weights |= {name: weights[name] + share * (value - weights[name]) for name, value in statistics.items()}
    averages = {name: average + recent * (weights[name] - average) for name, average in state.averages.items()}
    return State(state.step + 1, weights, slots, averages), loss


@partial(jax.jit, static_argnums=0, donate_argnums=2)
def train_steps(plan: Plan, dials: Dials, state: State, stacked: Examples, count: Any) -> tuple[State, Array]:
    """Take the first `count` of the stacked steps in one call, updating `state` in place. Returns each one's loss."""

    def take(k: Array, carried: tuple[State, Array]) -> tuple[State, Array]:
        state, loss = train_step(plan, dials, carried[0], jax.tree.map(lambda array: array[k], stacked))
        return state, carried[1].at[k].set(loss)

    return jax.lax.fori_loop(0, count, take, (state, jnp.zeros(len(stacked.targets))))


def _objective(
    weights: Weights, plan: Plan, dials: Dials, step: Array, examples: Examples
) -> tuple[Array, tuple[Array, Weights]]:
    def dropout(x: Array, layer: int) -> Array:
        if not plan.dropout:
            return x
        kept = _random_bits(dials.seed, step, layer, x.shape) >= (dials.dropout * 2.0**32).astype(jnp.uint32)
        return jnp.where(kept, x / (1 - dials.dropout), 0)

    result = forward(plan.architecture, dials.constants, weights, examples.batch, Training(examples.present, dropout))
    loss = (
        LOSSES[plan.architecture.task](result.logits + examples.offsets[:, None], examples.targets) @ examples.weights
    )
    rates = {"layers": dials.layers_l2, "fusion": dials.layers_l2, "vectors": dials.fusion_l2}
    kernels = {name: weight for name, weight in weights.items() if name.endswith(("/kernel", "/linear"))}
    penalty = examples.present.sum() * sum(rates[name.split("/")[0]] * (w**2).sum() for name, w in kernels.items())
    if GATES in weights:
        penalty += dials.gates_l1 * jnp.exp(weights[GATES]).sum() * examples.present.sum()
    if plan.embeddings_l2:
        penalty += dials.embeddings_l2 * sum((vectors**2).sum() for vectors in result.embeddings)
    return loss + penalty, (loss, result.statistics)


def _random_bits(seed: Array, step: Array, layer: int, shape: tuple[int, ...]) -> Array:
    """A hash of seed, step, layer, row and unit. It costs about half of what `jax.random` does."""

    def scramble(x: Array) -> Array:
        x = (x ^ x >> 16) * jnp.uint32(0x7FEB352D)
        return (x ^ x >> 15) * jnp.uint32(0x846CA68B)

    key = scramble(scramble(scramble(seed) + step.astype(jnp.uint32)) + layer)
    row, unit = (jax.lax.broadcasted_iota(jnp.uint32, shape, axis) for axis in (0, 1))
    return scramble((row * shape[1] + unit) * jnp.uint32(0x9E3779B1) + key)
