"""Shuffled batches for the step, prepared on the host while the previous ones train."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from widedeep.data.encoded import SMALL_BATCH, Batch, Encoded, Lookups, round_up
from widedeep.data.threads import ahead
from widedeep.features.layout import Table

STEPS_A_CALL = 128
ROWS_A_CALL = 1 << 16
VALUES_A_CALL = 1 << 24
SCRATCH_ROWS = 1 << 16


class Examples(NamedTuple):
    """One step's input, or several steps' stacked."""

    batch: Batch
    """Its ids are positions in `touched`, so that differentiation sums the gradients of a repeated id."""
    touched: dict[str, Any]  # for each table, the distinct ids, padded with 0
    targets: Any
    weights: Any
    offsets: Any
    present: Any


class Lesson(NamedTuple):
    """The rows of an epoch."""

    encoded: Encoded
    targets: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray
    """Added to each row's logits."""


@dataclass
class Shapes:
    """Sizes that only grow, with room to spare, since each change is a new compile. A job's runs share them."""

    stacked: int = 1
    items: dict[str, int] = field(default_factory=dict)
    touched: dict[str, int] = field(default_factory=dict)


class Feed:
    def __init__(
        self,
        lesson: Lesson,
        tables: tuple[Table, ...],
        batch_size: int,
        redraw: Callable[[int], Lesson] | None = None,
        shapes: Shapes | None = None,
    ) -> None:
        """`redraw` gives as many other rows for each epoch after the first."""
        self._tables, self._redraw, encoded = tables, redraw, lesson.encoded
        self._take(lesson)
        self._batch_size = min(batch_size, round_up(encoded.rows, 32))
        self.steps = -(-encoded.rows // batch_size)
        self._shapes = shapes = shapes or Shapes()
        needed = STEPS_A_CALL if batch_size <= SMALL_BATCH else max(shapes.stacked, round_up(self.steps, 32))
        most_rows = min(ROWS_A_CALL, VALUES_A_CALL // encoded.row_size)
        self._stacked = shapes.stacked = max(1, min(STEPS_A_CALL, needed, most_rows // self._batch_size))
        # Small tables are renumbered several steps at a time, each step in its own stretch of `_positions`.
        self._together = {table.name: max(1, min(self._stacked, SCRATCH_ROWS // table.rows)) for table in tables}
        self._positions = {table.name: np.zeros(table.rows * self._together[table.name], np.int32) for table in tables}
        shapes.items = {table.name: shapes.items.get(table.name, 256) for table in tables if table.lists}

    def _take(self, lesson: Lesson) -> None:
        self._encoded = lesson.encoded
        self._columns = [np.append(column, 0).astype(np.float32) for column in lesson[1:]]

    def epochs(self, seed: int, count: int) -> Iterator[Iterator[tuple[Examples, int]]]:
        """`epoch` for 1 to `count`, from a thread that keeps one stack ahead, also across the end of an epoch."""
        stacks = ahead(stack for number in range(1, count + 1) for stack in self.epoch(seed, number))
        return (islice(stacks, -(-self.steps // self._stacked)) for _ in range(count))

    def epoch(self, seed: int, number: int) -> Iterator[tuple[Examples, int]]:
        """Every row once, as stacks of steps with their counts.

        Rows are dealt out evenly, so no step is left with a few rows whose noise would get a full-sized update.
        """
        if self._redraw and number > 1:
            self._take(self._redraw(number))
        rows = self._encoded.rows
        order = np.full(self.steps * self._batch_size, rows)
        order[:rows] = np.random.default_rng([seed, 1, number]).permutation(rows)
        batches = order.reshape(self._batch_size, self.steps).T
        for start in range(0, self.steps, self._stacked):
            yield self.stack(batches[start : start + self._stacked])

    def stack(self, batches: np.ndarray) -> tuple[Examples, int]:
        """The steps with these rows [steps, batch]. The row number `encoded.rows` is padding."""
        count, padding = len(batches), self._encoded.rows
        rows = np.full((self._stacked, batches.shape[1]), padding)
        rows[:count] = batches
        batch = self._encoded.batches(rows, self._shapes.items)
        self._shapes.items = {name: lookups.items.shape[1] for name, lookups in batch.lookups.items()}
        touched = {table.name: self._renumber(table, batch.lookups[table.name], count) for table in self._tables}
        present = (rows < padding)[..., None].astype(np.float32)
        targets, weights, offsets = (column[rows] for column in self._columns)
        return Examples(batch, touched, targets, weights, offsets, present), count

    def _renumber(self, table: Table, lookups: Lookups, count: int) -> np.ndarray:
        """Find each step's distinct ids, in linear time, and replace its ids by their positions among them."""
        positions, together = self._positions[table.name], self._together[table.name]
        singles, per_step = lookups.single[0].size, lookups.single[0].size + lookups.items.shape[1]
        counting = np.arange(together * per_step, dtype=np.int32)
        found: list[np.ndarray] = []
        for start in range(0, count, together):
            steps = min(together, count - start)
            single, items = (
                lookups.single[start : start + steps].reshape(steps, -1),
                lookups.items[start : start + steps],
            )
            ids = np.concatenate([single, items], axis=1, dtype=np.intp)
            ids[1:] += np.arange(1, steps)[:, None] * table.rows
            ids = ids.ravel()
            stretches = _distinct(ids, positions, counting[: len(ids)])
            ends = np.searchsorted(stretches, np.arange(1, steps) * table.rows)
            for distinct in np.split(stretches, ends):
                positions[distinct] = counting[: len(distinct)]
                found.append(distinct - len(found) % together * table.rows)
            renumbered = positions.take(ids, mode="clip").reshape(steps, -1)
            single[:], items[:] = renumbered[:, :singles], renumbered[:, singles:]

        capacities = self._shapes.touched
        if (most := max(map(len, found))) > capacities.get(table.name, 0):
            least = 2048 if self._batch_size <= SMALL_BATCH else 64
            capacities[table.name] = min(round_up(most * 17 // 16 + 16, least), per_step)
        touched = np.zeros((self._stacked, capacities[table.name]), np.int32)
        for step, distinct in enumerate(found):
            touched[step, : len(distinct)] = distinct
        return touched


def _distinct(ids: np.ndarray, scratch: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Sorted, if `scratch` is short enough to scan. Otherwise in the order of `ids`, at a cost that follows them."""
    if len(scratch) <= max(SCRATCH_ROWS, 8 * len(ids)):
        met = np.zeros(len(scratch), bool)
        met[ids] = True
        return np.flatnonzero(met)
    scratch[ids] = places  # of the places that hold an id, one is left standing
    return ids[np.flatnonzero(scratch.take(ids, mode="clip") == places)]
