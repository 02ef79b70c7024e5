"""Who trains: one process alone, or several that each take a part of every batch. The loop works through either."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from widedeep.data.encoded import Encoded
from widedeep.network.architecture import Weights
from widedeep.training.state import Dials, Plan, State
from widedeep.training.step import WORKERS, table_rows, train_steps


class Team:
    """This one is a process alone."""

    rank, size, split = 0, 1, False

    def gathered(self, values: Any) -> np.ndarray:
        """Every member's, stacked. All must call it at the same point, and from the loop's own thread."""
        return np.array([values])

    def placed(self, tree: Any) -> Any:
        return jax.device_put(tree, may_alias=False)

    def own(self, tree: Any) -> Any:
        """This member's part of what is `placed`."""
        return tree

    def steps(self, plan: Plan, dials: Dials, state: State, examples: Any, count: int) -> tuple[State, Array]:
        return train_steps(plan, dials, state, examples, count)

    def for_scoring(self, plan: Plan, weights: Weights, encoded: Encoded) -> tuple[Weights, Encoded]:
        """What this member alone can score these rows with."""
        return self.own(weights), encoded


class Together(Team):
    """All of JAX's processes, with one device each. A placed array has a first axis for them."""

    def __init__(self, split: bool) -> None:
        self.rank, self.size, self.split = jax.process_index(), jax.process_count(), split
        devices = sorted({each.process_index: each for each in reversed(jax.devices())}.items())
        self._mesh = Mesh([device for _, device in devices], (WORKERS,))

    def gathered(self, values: Any) -> np.ndarray:
        return multihost_utils.process_allgather(np.asarray(values))

    def placed(self, tree: Any) -> Any:
        sharding, device = NamedSharding(self._mesh, PartitionSpec(WORKERS)), self._mesh.local_devices[0]

        def place(array: Any) -> Array:
            own = jax.device_put(np.asarray(array)[None], device, may_alias=False)
            return jax.make_array_from_single_device_arrays((self.size, *np.shape(array)), sharding, [own])

        return jax.tree.map(place, tree)

    def own(self, tree: Any) -> Any:
        return jax.tree.map(lambda array: array.addressable_data(0)[0], tree)

    def steps(self, plan: Plan, dials: Dials, state: State, examples: Any, count: int) -> tuple[State, Array]:
        """Members' lists and distinct ids differ in number, so all pad theirs to the most."""
        arrays, structure = jax.tree.flatten(examples)
        most = self.gathered([array.shape[1] for array in arrays]).max(axis=0)
        arrays = [
            a if a.shape[1] == n else np.pad(a, [(0, 0), (0, n - a.shape[1])])
            for a, n in zip(arrays, most, strict=True)
        ]
        return spread(train_steps, plan, self._mesh)(
            dials, state, *self.placed((jax.tree.unflatten(structure, arrays), np.int32(count)))
        )

    def for_scoring(self, plan: Plan, weights: Weights, encoded: Encoded) -> tuple[Weights, Encoded]:
        """Of split tables, only the rows that these read."""
        if not self.split:
            return super().for_scoring(plan, weights, encoded)
        weights, single, lists = dict(weights), dict(encoded.single), dict(encoded.lists)
        for name in encoded.single:
            ids = np.union1d(single[name], lists[name].ids if name in lists else 0).astype(np.int32)
            weights[name] = spread(table_rows, plan, self._mesh)(weights[name], self.placed(ids))
            single[name] = ids.searchsorted(single[name]).astype(np.int32)
            if name in lists:
                lists[name] = lists[name]._replace(ids=ids.searchsorted(lists[name].ids).astype(np.int32))
        return self.own(weights), replace(encoded, single=single, lists=lists)


@cache
def spread(function: Any, plan: Plan, mesh: Mesh) -> Any:
    """The function, run by each device on its own part of placed arrays."""

    def on_one(*parts: Any) -> Any:
        result = function(plan, *jax.tree.map(lambda array: array[0], parts))
        return jax.tree.map(lambda array: array[None], result)

    axis = PartitionSpec(WORKERS)
    mapped = jax.shard_map(on_one, mesh=mesh, in_specs=axis, out_specs=axis, check_vma=False)
    return jax.jit(mapped, donate_argnums=(1,) if function is train_steps else ())


def part_of(state: State, tables: set[str], rank: int, workers: int) -> State:
    """With only this worker's rows of the tables. Where it has one fewer than others, a copy pads them."""
    return _with_tables(partial(_rows_from, rank, workers), tables, state)


def joined(parts: list[State], rows: dict[str, int]) -> State:
    """The state that these are the workers' parts of. `rows` are those of each table."""

    def interleaved(name: str, *arrays: np.ndarray) -> np.ndarray:
        return np.stack(arrays, axis=1).reshape(-1, arrays[0].shape[1])[: rows[name]]

    return _with_tables(interleaved, set(rows), *parts)


def _rows_from(rank: int, workers: int, name: str, table: np.ndarray) -> np.ndarray:
    return table.take(np.arange(-(-len(table) // workers)) * workers + rank, axis=0, mode="clip")


def _with_tables(change: Any, tables: set[str], *states: State) -> State:
    weights = {name: change(name, *(state.weights[name] for state in states)) for name in tables}
    slots = {name: jax.tree.map(partial(change, name), *(state.slots[name] for state in states)) for name in tables}
    return states[0]._replace(weights=states[0].weights | weights, slots=states[0].slots | slots)
