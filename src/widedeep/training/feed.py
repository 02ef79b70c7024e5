"""Shuffled batches for the step, prepared on the host while the previous ones train."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np

from widedeep.data.encoded import SMALL_BATCH, Encoded, Lookups, round_up
from widedeep.data.scratch import read_rows
from widedeep.data.threads import ahead
from widedeep.features.layout import Table
from widedeep.training.devices import on_cpu
from widedeep.training.examples import Examples
from widedeep.training.shuffling import Shuffle
from widedeep.training.team import Team

STEPS_A_CALL = 128
ROWS_A_CALL = 1 << 16
VALUES_A_CALL = 1 << 24
SCRATCH_ROWS = 1 << 16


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
    rows: int = 0
    """Of one worker's part of a batch."""
    items: dict[str, int] = field(default_factory=dict)
    touched: dict[str, int] = field(default_factory=dict)


class Stack(NamedTuple):
    examples: Examples
    masses: np.ndarray
    """The weight of each step's rows. `examples` has more steps, as padding."""


class Feed:
    """A team's batches are those of one process, with the rows dealt out in turn: row 0 is the first member's."""

    def __init__(
        self,
        lesson: Lesson,
        tables: tuple[Table, ...],
        batch_size: int,
        redraw: Callable[[int], Lesson] | None = None,
        shapes: Shapes | None = None,
        team: Team | None = None,
    ) -> None:
        """`redraw` gives as many other rows for each epoch after the first."""
        self._lesson, self._tables, self._redraw = lesson, tables, redraw
        self.team = team = team or Team()
        counts, row_sizes = team.gathered([lesson.encoded.rows, lesson.encoded.row_size]).astype(np.int64).T
        rows = int(((counts - 1) * team.size + np.arange(team.size)).max()) + 1
        self._shuffle, self._batch_size = Shuffle(rows, batch_size), min(batch_size, round_up(rows, 32))
        self.steps = self._shuffle.steps
        self._shapes = shapes = shapes or Shapes()
        needed = STEPS_A_CALL if batch_size <= SMALL_BATCH else max(shapes.stacked, round_up(self.steps, 32))
        most_rows = min(ROWS_A_CALL, VALUES_A_CALL // int(row_sizes.max())) * team.size
        self._stacked = shapes.stacked = max(1, min(STEPS_A_CALL, needed, most_rows // self._batch_size))
        # Small tables are renumbered several steps at a time, each step in its own stretch of `_positions`.
        self._together = {table.name: max(1, min(self._stacked, SCRATCH_ROWS // table.rows)) for table in tables}
        self._positions = {table.name: np.zeros(table.rows * self._together[table.name], np.int32) for table in tables}
        shapes.items = {table.name: shapes.items.get(table.name, 256) for table in tables if table.lists}

    def epochs(self, seed: int, numbers: range, skipped: int = 0) -> Iterator[Iterator[Stack]]:
        """`epoch` for each number, from a thread that keeps one stack ahead, also across the end of an epoch."""
        starts = [(number, skipped * (number == numbers.start)) for number in numbers]
        stacks = ahead(stack for start in starts for stack in self.epoch(seed, *start))
        if not on_cpu() and self.team.size == 1:  # another thread copies each to the device while the last one trains
            stacks = ahead(stack._replace(examples=jax.device_put(stack.examples)) for stack in stacks)

        def until_the_end(steps: int) -> Iterator[Stack]:
            while steps < self.steps:
                yield (stack := next(stacks))
                steps += len(stack.masses)

        return (until_the_end(first) for _, first in starts)

    def epoch(self, seed: int, number: int, skipped: int = 0) -> Iterator[Stack]:
        """Every row once, but for those of the first `skipped` steps."""
        if self._redraw and number > 1:
            self._lesson = self._redraw(number)
        for window in self._shuffle.batches(seed, number, self._batch_size):
            batches, skipped = window[skipped:], max(0, skipped - len(window))
            if not len(batches):
                continue
            lesson, (batches, places) = self._lesson, self._own(batches) if self.team.size > 1 else (batches, None)
            if lesson.encoded.is_on_disk:
                rows, positions = np.unique(batches, return_inverse=True)
                rows, batches = rows[rows < lesson.encoded.rows], positions.reshape(batches.shape)
                lesson = Lesson(lesson.encoded.only(rows), *(read_rows(column, rows) for column in lesson[1:]))
            for start in range(0, len(batches), self._stacked):
                some = slice(start, start + self._stacked)
                yield self.stack(lesson, batches[some], None if places is None else places[some])

    def stack(self, lesson: Lesson, batches: np.ndarray, places: np.ndarray | None = None) -> Stack:
        """The steps with these of a lesson's rows [steps, batch]. A row number past the last is padding."""
        (encoded, *columns), count = lesson, len(batches)
        rows = np.pad(batches, padding := [(0, self._stacked - count), (0, 0)], constant_values=encoded.rows)
        places = None if places is None else np.pad(places, padding)
        batch = encoded.batches(rows, self._shapes.items)
        self._shapes.items = {name: lookups.items.shape[1] for name, lookups in batch.lookups.items()}
        tables = self._tables if on_cpu() else ()
        touched = {table.name: self._renumber(table, batch.lookups[table.name], count) for table in tables}
        present = (rows < encoded.rows).astype(np.float32)
        targets, weights, offsets = (np.multiply(each.take(rows, mode="clip"), present, dtype="f4") for each in columns)
        examples = Examples(batch, touched, targets, weights, offsets, present[..., None], places)
        return Stack(examples, weights[:count].sum(axis=1, dtype=float))

    def _own(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """This member's rows of each batch, and their places in it. All members arrive at the same width."""
        size, padding = self.team.size, self._lesson.encoded.rows
        owners = np.where(rows < self._shuffle.rows, rows % size, size)
        most = max(np.bincount(step, minlength=size)[:size].max() for step in owners)
        if most > self._shapes.rows:
            self._shapes.rows = int(most + most**0.5) // 8 * 8 + 8
        places = np.argsort(owners != self.team.rank, axis=1, kind="stable")[:, : self._shapes.rows]
        own = np.where(owners == self.team.rank, np.minimum(rows // size, padding), padding)
        return np.take_along_axis(own, places, axis=1), places.astype(np.int32)

    def _renumber(self, table: Table, lookups: Lookups, count: int) -> np.ndarray:
        """Find each step's distinct ids, in linear time, and replace its ids by their positions among them."""
        positions, together = self._positions[table.name], self._together[table.name]
        singles, per_step = lookups.single[0].size, lookups.single[0].size + lookups.items.shape[1]
        counting = np.arange(together * per_step, dtype=np.int32)
        found: list[np.ndarray] = []
        for start in range(0, count, together):
            steps = min(together, count - start)
            single = lookups.single[start : start + steps].reshape(steps, -1)
            items = lookups.items[start : start + steps]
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
