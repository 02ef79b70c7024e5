"""Logits for encoded rows. Validation, evaluation, prediction and ranking all come through here."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, wraps
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from widedeep.data.encoded import Batch, Encoded, round_up
from widedeep.errors import LimitError
from widedeep.features.layout import Layout
from widedeep.network.architecture import Architecture, Constants, Network, Weights
from widedeep.network.forward import Stem, forward, gather, head, stem

BATCH_SIZES = (16, 256, 2048)
"""Rows are padded to one of these, since each new shape is compiled afresh."""


class Loaded(NamedTuple):
    """A network with its arrays on the device."""

    architecture: Architecture
    constants: Constants
    weights: Weights

    @classmethod
    def of(cls, network: Network, weights: Weights) -> Loaded:
        return cls(network.architecture, *jax.device_put((network.constants, weights)))


jax.tree_util.register_static(Architecture)


def compute_logits(network: Loaded, encoded: Encoded) -> np.ndarray:
    """float32 [rows, outputs]."""
    return np.concatenate([_logits(network, batch) for _, batch in padded_batches(encoded)])[: encoded.rows]


def compute_stem(part: Loaded, encoded: Encoded) -> Stem:
    """What some of a network's features add, for each row. Rows of padding follow."""
    stems = [_stem(part, batch) for _, batch in padded_batches(encoded)]
    stems += stems[-1:] * (round_up(len(stems), 1, 4) - len(stems))
    return jax.device_put(jax.tree.map(lambda *pieces: np.concatenate(pieces), *stems))


def complete_logits(
    network: Loaded, part: Loaded, encoded: Encoded, stems: Sequence[tuple[Stem, np.ndarray]]
) -> np.ndarray:
    """Logits for rows that `encoded` has a `part` of. The rest is in `stems`, each with the rows' positions in it."""
    padded = [(each, np.append(positions, 0).astype(np.int32)) for each, positions in stems]
    results = [
        _completed(network, part, batch, [(each, positions[rows]) for each, positions in padded])
        for rows, batch in padded_batches(encoded)
    ]
    return np.concatenate(results)[: encoded.rows]


class FixedShapes:
    """Logits from a few shapes of batch that can all be compiled ahead, whatever the rows and their lists."""

    ROWS = (1, 8, 32, 64, 104, 152, 208, 304, 512)
    """Close together, since the time follows the padded size."""
    LONG_LISTS = ((8, 1 << 12), (32, 1 << 15), (208, 1 << 15), (512, 1 << 18))

    def __init__(self, network: Loaded, layout: Layout) -> None:
        self._network, self._layout = network, layout
        lists = max((table.lists for table in layout.tables), default=0)
        self._shapes = [(rows, max(256, rows * lists * 24) * bool(lists)) for rows in self.ROWS]
        self._shapes = sorted(
            [*self._shapes, *self.LONG_LISTS * bool(lists)], key=lambda shape: 200 * shape[0] + shape[1]
        )

    def warm(self) -> None:
        for shape in self._shapes:
            self._batch(self._layout.blank(1), 0, 1, *shape)

    def logits(self, encoded: Encoded, any_size: bool = False) -> np.ndarray:
        """Unless `any_size`, a row with more list items than the largest shape holds is refused."""
        (most_rows, most_items), results, start = self._shapes[-1], [], 0
        offsets = [lists.offsets for lists in encoded.lists.values()]
        while start < encoded.rows:
            fitting = (int(each.searchsorted(each[start] + most_items, "right")) - 1 for each in offsets)
            if (stop := min(encoded.rows, start + most_rows, *fitting)) == start:
                if any_size:
                    return compute_logits(self._network, encoded)
                raise LimitError(f"The lists of row {start} give more than {most_items:,} values, the limit.")
            items = max((each[stop] - each[start] for each in offsets), default=0)
            shape = next(shape for shape in self._shapes if shape[0] >= stop - start and shape[1] >= items)
            results.append(self._batch(encoded, start, stop, *shape))
            start = stop
        return results[0] if len(results) == 1 else np.concatenate(results)

    def _batch(self, encoded: Encoded, start: int, stop: int, size: int, capacity: int) -> np.ndarray:
        rows = np.arange(start, start + size)
        rows[stop - start :] = encoded.rows
        batch = encoded.batches(rows[None], {table.name: capacity for table in self._layout.tables if table.lists})
        return np.asarray(_logits(self._network, batch))[: stop - start]


def padded_batches(encoded: Encoded) -> Iterator[tuple[np.ndarray, Batch]]:
    """Each is a stack of one, which `only` takes out."""
    size = next((size for size in BATCH_SIZES if encoded.rows <= size), BATCH_SIZES[-1])
    capacities = dict.fromkeys(encoded.lists, 256)
    for start in range(0, encoded.rows, size):
        rows = np.minimum(np.arange(start, start + size), encoded.rows)
        batch = encoded.batches(rows[None], capacities)
        capacities = {table: lookups.items.shape[1] for table, lookups in batch.lookups.items()}
        yield rows, batch


def in_float32(function: Callable[..., Any]) -> Callable[..., Any]:
    """A GPU trains with shorter products, but must give the scores that a CPU does."""

    @wraps(function)
    def exact(*arguments: Any) -> Any:
        with jax.default_matmul_precision("float32"):
            return function(*arguments)

    return exact


only = partial(jax.tree.map, lambda stacked: stacked[0])


@jax.jit
@in_float32
def _logits(network: Loaded, batch: Batch) -> Array:
    return forward(*network, only(batch)).logits


@jax.jit
@in_float32
def _stem(part: Loaded, batch: Batch) -> Stem:
    return stem(*part, gather(*part, only(batch)))


@jax.jit
@in_float32
def _completed(network: Loaded, part: Loaded, batch: Batch, stems: list[tuple[Stem, Array]]) -> Array:
    total = _stem(part, batch)
    for each, positions in stems:
        total = total.plus(jax.tree.map(lambda array, positions=positions: array[positions], each))
    return head(*network, total)[0]
