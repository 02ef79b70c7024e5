"""How much each feature moves a row's logit from that of a typical row, whose every input is at its mean.

The method is integrated gradients (Sundararajan et al. 2017): an input's share is its distance from the typical
one, times the logit's mean gradient on the straight path between the rows. The stem is linear, so only the head is
run along the path. All of a row's inputs are laid end to end here, as `slots`.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from widedeep.data.encoded import Batch, Encoded
from widedeep.features.base import Fused
from widedeep.features.layout import WIDE, Layout
from widedeep.network.architecture import Weights
from widedeep.network.forward import Inputs, Stem, gather, head, stem
from widedeep.network.inference import Loaded, in_float32, only, padded_batches

PATH_STEPS = 24


def slots_of(layout: Layout, outputs: int) -> tuple[dict[str, slice], int]:
    """Where each of the layout's inputs lies, and how many slots there are, padding included."""
    singles, lists = next(((table.singles, table.lists) for table in layout.tables if table.name == WIDE), (0, 0))
    slots, deep = {}, (singles + lists) * outputs
    for name, place in layout.places.items():
        if place.units:
            slots[name] = slice(deep + place.units.start, deep + place.units.stop)
        else:
            column = place.column + singles * getattr(layout.inputs[name], "listed", False)
            slots[name] = slice(column * outputs, (column + 1) * outputs)
    end, vectors = deep + layout.units, [each for each in layout.inputs.values() if isinstance(each, Fused)]
    for each in sorted(vectors, key=lambda each: each.name.rpartition("/")[0]):  # as JAX orders a dictionary
        slots[each.name] = slice(end, end := end + each.width)
    return slots, end


def mean_inputs(network: Loaded, layout: Layout, encoded: Encoded) -> Weights:
    """The typical row, by input name. Under `NAME/scale`, what a list's wide weights are multiplied by on average."""
    sums = (
        np.asarray(_slots(network, batch))[rows < encoded.rows].sum(axis=0) for rows, batch in padded_batches(encoded)
    )
    means = np.sum(list(sums), axis=0) / np.float32(encoded.rows)
    typical = {name: means[where] for name, where in slots_of(layout, network.architecture.outputs)[0].items()}
    for name, place in layout.places.items():
        if place.table == WIDE and getattr(layout.inputs[name], "listed", False):
            shares = (lists := encoded.lists[WIDE]).shares[lists.slots == place.column]
            typical[f"{name}/scale"] = shares.mean(keepdims=True) if len(shares) else np.ones(1, np.float32)
    return typical


class Attribution:
    def __init__(self, network: Loaded, layout: Layout, typical: Weights) -> None:
        slots, size = slots_of(layout, network.architecture.outputs)
        self.features = list(dict.fromkeys(name.rpartition("/")[0] for name in layout.inputs))
        self._network, self._typical, self._owners = network, np.zeros(size, np.float32), np.zeros(size, np.int32)
        numbers = {name: number for number, name in enumerate(self.features)}
        for name, where in slots.items():
            self._owners[where] = numbers[name.rpartition("/")[0]]
            if len(typical.get(name, ())) == where.stop - where.start:  # else no row has been learned with it yet
                self._typical[where] = typical[name]

    def shares(self, encoded: Encoded) -> np.ndarray:
        """For each row: the typical row's logit, what the wide half and the rest add, and what each feature does.

        Among several classes, the logit is the likeliest one's less the mean of all.
        """
        attribute = partial(_attribute, len(self.features), self._network, self._typical, self._owners)
        return np.concatenate([attribute(batch) for _, batch in padded_batches(encoded)])[: encoded.rows]

    def alone(self, encoded: Encoded, features: np.ndarray) -> np.ndarray:
        """The logits if each row kept only the inputs of one feature, less the typical row's."""
        features, isolate = np.append(features, -1).astype(np.int32), partial(_isolate, self._network, self._typical)
        logits = [isolate(self._owners, features[rows], batch) for rows, batch in padded_batches(encoded)]
        return np.concatenate(logits)[: encoded.rows]


def _flat(inputs: Inputs) -> Array:
    return jax.vmap(lambda row: ravel_pytree(row)[0])(inputs)


def _stem_of(network: Loaded, like: Inputs, slots: Array) -> Stem:
    return stem(*network, jax.vmap(ravel_pytree(only(like))[1])(slots))


@jax.jit
def _slots(network: Loaded, batch: Batch) -> Array:
    return _flat(gather(*network, only(batch)))


@jax.jit
@in_float32
def _isolate(network: Loaded, typical: Array, owners: Array, features: Array, batch: Batch) -> Array:
    inputs = gather(*network, only(batch))
    slots = jnp.vstack([typical, jnp.where(owners == features[:, None], _flat(inputs), typical)])
    logits = head(*network, _stem_of(network, inputs, slots))[0]
    return logits[1:] - logits[0]


@partial(jax.jit, static_argnums=0)
@in_float32
def _attribute(features: int, network: Loaded, typical: Array, owners: Array, batch: Batch) -> Array:
    inputs = gather(*network, only(batch))
    end, pull_back = jax.vjp(partial(_stem_of, network, inputs), slots := _flat(inputs))
    start = _stem_of(network, inputs, typical[None])
    logits, baselines = head(*network, end)[0], head(*network, start)[0]
    outputs = logits.shape[1]
    target = jax.nn.one_hot(logits.argmax(axis=1), outputs) - (outputs > 1) / outputs

    def add_gradient(step: Array, total: Stem) -> Stem:
        between = jax.tree.map(lambda a, b: a + (b - a) * (step + 0.5) / PATH_STEPS, start, end)
        gradient = jax.grad(lambda point: (head(*network, point)[0] * target).sum())(between)
        return jax.tree.map(lambda a, b: a + b / PATH_STEPS, total, gradient)

    (gradient,) = pull_back(jax.lax.fori_loop(0, PATH_STEPS, add_gradient, jax.tree.map(jnp.zeros_like, end)))
    shares = jax.ops.segment_sum((gradient * (slots - typical)).T, owners, features).T
    baseline, wide, change = (
        (each * target).sum(axis=1) for each in (baselines, end.wide - start.wide, logits - baselines)
    )
    # What the steps along the path missed is spread by size, so that the shares add up exactly.
    sizes = jnp.abs(shares) + 1e-12
    shares += sizes * ((change - shares.sum(axis=1)) / sizes.sum(axis=1))[:, None]
    return jnp.column_stack([baseline, wide, change - wide, shares])
