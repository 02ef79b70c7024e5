"""The training step.

It gathers the table rows that a batch touches, differentiates with respect to those and the
layers, and writes them back. Its cost follows the batch, never the size of a table.

Several workers each take a part of the batch. They agree on the rows that it touches and sum their
gradients, so what they send follows the batch too.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from widedeep.network.architecture import GATES, Weights, optimizer_group
from widedeep.network.forward import Training, forward
from widedeep.network.losses import LOSSES
from widedeep.network.products import bfloat16_product
from widedeep.training.examples import Examples
from widedeep.training.optimizers import RULES
from widedeep.training.state import Dials, Plan, State

WORKERS = "workers"
"""The name of the axis of devices."""


def held_rows(plan: Plan, table: Array, ids: Array) -> Array:
    """Where these ids are in this worker's part of a table. Another worker's are out of its range."""
    if not plan.split:
        return ids
    return jnp.where(ids % plan.workers == jax.lax.axis_index(WORKERS), ids // plan.workers, len(table))


def table_rows(plan: Plan, table: Array, ids: Array) -> Array:
    if not plan.split:
        return table.at[ids].get(mode="clip")
    return _summed(plan, table.at[held_rows(plan, table, ids)].get(mode="fill", fill_value=0))


def train_step(plan: Plan, dials: Dials, state: State, examples: Examples) -> tuple[State, Array]:
    """One update of both halves from one loss. Also returns the batch's weighted sum of losses before it."""

    def gather(name: str, array: Array) -> Array:
        """Of another worker's rows it gives any values: their updates are dropped."""
        if name not in examples.touched:
            return array
        return array.at[held_rows(plan, array, examples.touched[name])].get(mode="clip")

    def scatter(name: str, array: Array, new: Array) -> Array:
        if name not in examples.touched:
            return new
        # Id 0 stands for missing values and padding. Sent out of range, its updates are dropped.
        rows = jnp.where(examples.touched[name] == 0, len(array), held_rows(plan, array, examples.touched[name]))
        return array.at[rows].set(new, mode="drop", wrap_negative_indices=False)

    touched = {name: state.weights[name] for name in state.slots}
    touched |= {name: table_rows(plan, touched[name], ids) for name, ids in examples.touched.items()}
    gradients, (loss, statistics) = jax.grad(_objective, has_aux=True)(touched, plan, dials, state.step, examples)
    gradients, loss = _summed(plan, (gradients, loss))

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

    if plan.workers > 1 or not stacked.touched:
        stacked = jax.vmap(partial(_renumbered, plan))(stacked)
    return jax.lax.fori_loop(0, count, take, (state, jnp.zeros(len(stacked.targets))))


def _summed(plan: Plan, values: Any) -> Any:
    return jax.lax.psum(values, WORKERS) if plan.workers > 1 else values


def _renumbered(plan: Plan, examples: Examples) -> Examples:
    """With ids as positions among the distinct ones of all workers. A GPU finds those faster than its host can."""
    touched, lookups = {}, {}
    for table in plan.architecture.tables:
        own: Any = examples.batch.lookups[table.name]
        places = jnp.append(own.single, own.items)
        ids = examples.touched.get(table.name, places)
        everyones = jax.lax.all_gather(ids, WORKERS, tiled=True) if plan.workers > 1 else ids
        ordered, order = jax.lax.sort_key_val(everyones, jnp.arange(len(everyones)), is_stable=False)
        ranks = jnp.cumsum(jnp.diff(ordered, prepend=ordered[:1]) != 0)
        touched[table.name] = jnp.zeros(min(len(ranks), table.rows), jnp.int32).at[ranks].set(ordered)
        found = jnp.zeros_like(ranks).at[order].set(ranks, unique_indices=True)
        found = found.reshape(plan.workers, -1)[jax.lax.axis_index(WORKERS) if plan.workers > 1 else 0]
        single, items = jnp.split(found[places] if examples.touched else found, [own.single.size])
        lookups[table.name] = own._replace(single=single.reshape(own.single.shape), items=items)
    return examples._replace(batch=examples.batch._replace(lookups=lookups), touched=touched)


def _objective(
    weights: Weights, plan: Plan, dials: Dials, step: Array, examples: Examples
) -> tuple[Array, tuple[Array, Weights]]:
    def dropout(x: Array, layer: int) -> Array:
        if not plan.dropout:
            return x
        rows = jnp.arange(len(x)) if examples.places is None else examples.places
        kept = _random_bits(dials.seed, step, layer, rows, x.shape[1]) >= (dials.dropout * 2.0**32).astype(jnp.uint32)
        return jnp.where(kept, x / (1 - dials.dropout), 0)

    multiply = bfloat16_product if plan.bfloat16 else jnp.matmul
    training = Training(examples.present, dropout, multiply, partial(_summed, plan))
    result = forward(plan.architecture, dials.constants, weights, examples.batch, training)
    logits = result.logits + examples.offsets[:, None]
    loss = LOSSES[plan.architecture.task](logits, examples.targets) @ examples.weights
    rates = {"layers": dials.layers_l2, "fusion": dials.layers_l2, "vectors": dials.fusion_l2}
    kernels = {name: weight for name, weight in weights.items() if name.endswith(("/kernel", "/linear"))}
    penalty = examples.present.sum() * sum(rates[name.split("/")[0]] * (w**2).sum() for name, w in kernels.items())
    if GATES in weights:
        penalty += dials.gates_l1 * jnp.exp(weights[GATES]).sum() * examples.present.sum()
    if plan.embeddings_l2:
        penalty += dials.embeddings_l2 * sum((vectors**2).sum() for vectors in result.embeddings)
    return loss + penalty, (loss, result.statistics)


def _random_bits(seed: Array, step: Array, layer: int, rows: Array, units: int) -> Array:
    """A hash of seed, step, layer, row and unit. It costs about half of what `jax.random` does."""

    def scramble(x: Array) -> Array:
        x = (x ^ x >> 16) * jnp.uint32(0x7FEB352D)
        return (x ^ x >> 15) * jnp.uint32(0x846CA68B)

    key = scramble(scramble(scramble(seed) + step.astype(jnp.uint32)) + layer)
    cells = rows.astype(jnp.uint32)[:, None] * units + jnp.arange(units, dtype=jnp.uint32)
    return scramble(cells * jnp.uint32(0x9E3779B1) + key)
