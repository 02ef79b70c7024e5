"""Counts and rates of a value or a combination, as inputs to the deep half: label statistics and behaviour history.

Sums are kept by key and period. In a log with a time a row reads earlier periods only, whenever it
is scored. Without one a period is a fold: a training row reads the other folds, and a new row all.
Either way a row's own label never reaches its inputs.
"""

import logging
import sys
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from widedeep import spec
from widedeep.data.blocks import AsNumbers, Block, Reading
from widedeep.data.hashing import KeyIndex
from widedeep.data.keys import Keys
from widedeep.data.rows import Rows
from widedeep.data.timeline import PERIOD_BITS, Entries, Ledger, distinct_queries
from widedeep.data.times import DAY
from widedeep.features.base import Ageing, Dense, Input, Values
from widedeep.features.counting import Counted, summed_counts
from widedeep.features.cross import combined_keys
from widedeep.features.label import Label
from widedeep.features.remembering import Remembering

log = logging.getLogger(__name__)

ONE = 1 << 20
"""Amounts are kept as whole multiples of one over this."""


class _Seen(NamedTuple):
    """What some queries see. Spans are the windows, then all time."""

    events: np.ndarray  # [spans, queries]
    surprises: np.ndarray  # [spans, queries, labels]: the smoothed mean label, less the mean and over the spread
    actions: np.ndarray  # [spans, queries, actions]: their sums
    rates: np.ndarray  # [spans, queries, actions]: their smoothed means
    active_days: np.ndarray | None = None  # [spans, queries]
    idle: np.ndarray | None = None  # [queries]: seconds since the last period with an event, or infinity


class Tally(Remembering[spec.Tally]):
    @property
    def event_readings(self) -> list[Reading]:
        return [*super().event_readings, *map(AsNumbers, self.options.actions)]

    def fit(self, rows: Rows, label: Label) -> None:
        is_labelled = not (self.options.events or self.options.positives)
        sample = self.chosen(rows.sample.blocks if self.options.actions else (), label)
        actions = np.concatenate([np.zeros((0, len(self.options.actions))), *map(self._actions, sample)])
        mean, square = (np.sum(actions**power, axis=0) / (len(actions) or 1) for power in (1, 2))
        spread = np.sqrt(np.maximum(square - mean**2, 0))
        self.state = {
            "labels": label.commonest() if is_labelled else np.zeros(0, np.int64),
            "means": mean,
            "spreads": np.where(spread > 0, spread, 1),
            "units": 2 ** np.ceil(np.log2(np.where(square > 0, square, 1)) / 2),  # so whole numbers stay exact
        }

    def remember(self, events: Iterable[Block], label: Label) -> None:
        known, blocks = [self._ledger.entries()] if "keys" in self.state else [], list(events)
        self._keep(lambda: chain(known, (self._entries(block, label) for block in self.chosen(blocks, label))))

    def forget_rows(self, ageing: Ageing) -> None:
        if self.clock and ageing.horizon is not None:
            self._merge_before(ageing.horizon)
        elif not self.clock:  # the folds become one period: -1, less the warm starts since the key was last met
            (keys, _, amounts), last = self._ledger.entries(), self._ledger.last_periods()
            periods = np.where(last >= 0, -1, last - ageing.elapsed)
            kept = -1 - periods <= ageing.limit
            self._keep(lambda: [(keys[kept], periods[kept], amounts[kept])])

    def _merge_before(self, horizon: int) -> None:
        """Keys with no event since go. The others' older entries become one, which counts the days merged into it."""
        ledger = self._ledger
        keys, periods, amounts = ledger.entries()
        if (old := np.flatnonzero(periods < horizon)).size:
            last_old = ledger.seek(ledger.stamps[old] >> PERIOD_BITS, horizon) - 1
            periods[old], amounts = periods[last_old], amounts.copy()
            amounts[old, -1] += np.diff(self._days_before)[old] - (old == last_old)
            kept = ledger.last_periods() >= horizon
            self._keep(lambda: [(keys[kept], periods[kept], amounts[kept])])

    def _keep(self, pieces: Callable[[], Iterable[Entries]]) -> None:
        """Of too many keys, the commonest are chosen first and summed after, so that no sum lacks some of its rows.

        Where being chosen would tell a row of later events, or of its own label, all are kept.
        """
        most = sys.maxsize if self.clock or self.options.positives else self.options.max_keys
        if not (sums := Ledger.summed(pieces(), most)):
            log.warning(
                "Feature %r has reached its max_keys, %s. Its other values count as new.", self.name, f"{most:,}"
            )
            counted = summed_counts((Counted(keys, amounts[:, 0], []) for keys, _, amounts in pieces()), 2 * most)
            chosen = KeyIndex(counted.keys[np.lexsort((counted.keys, -counted.counts))[:most]])
            marked = ((entries, chosen.find(entries[0]) >= 0) for entries in pieces())
            sums = Ledger.summed(
                ((keys[at], periods[at], amounts[at]) for (keys, periods, amounts), at in marked), most
            )
        assert sums
        self.state = self.state | sums
        for derived in "_ledger", "_days_before":
            self.__dict__.pop(derived, None)

    def _entries(self, block: Block, label: Label) -> Entries:
        """Each value's key and period, and its amounts: the row's weight, times 1, each surprise and each action.

        With a time there is one more amount, for `_merge_before`.
        """
        labels, keys = self.state["labels"], self.keys(block)
        surprises = label.surprises(block, labels) if len(labels) else np.zeros((block.rows, 0))
        amounts = np.hstack([np.ones((block.rows, 1)), surprises, self._actions(block) / self.state["units"]])
        if not self.options.events:
            amounts *= label.weights(block)[:, None] / label.mean_weight
        amounts = np.pad((amounts.clip(-ONE, ONE) * ONE).round().astype(np.int64), [(0, 0), (0, int(bool(self.clock)))])
        kept = ~keys.empty()[keys.codes] if self.clock else slice(None)  # unknown users aren't one user
        owners = keys.owners[kept]
        return keys.flat[kept], self._periods(block)[owners], amounts[owners]

    def _actions(self, block: Block) -> np.ndarray:
        columns = [block[AsNumbers(action)] for action in self.options.actions]
        return np.nan_to_num(np.column_stack([np.zeros((block.rows, 0)), *columns]), posinf=0, neginf=0)

    def _periods(self, block: Block) -> np.ndarray:
        if self.clock:
            return self.clock.periods(self.clock.times(block))
        return np.zeros(block.rows, np.int8) if block.folds is None else block.folds

    def inputs(self) -> list[Input]:
        return [Dense("tally", len(self.meanings))]

    @property
    def meanings(self) -> list[tuple[str, int | None, int]]:
        """For each of its values, in `encode`'s order: the measure, the window in days, and which label or action."""
        spans = [*self._windows, None] if self.clock else [None]
        actions = len(self.options.actions)
        widths = {"events": 1, "labels": len(self.state["labels"]), "sums": actions, "rates": actions}
        widths |= {"active days": 1} if self.clock else {}
        meanings = [(measure, span, k) for measure, width in widths.items() for span in spans for k in range(width)]
        return [*meanings, ("idle", None, 0)] if self.clock else meanings

    def encode(self, block: Block) -> list[Values]:
        """The constants bring the inputs to about unit size. They are fixed, since a tally keeps growing."""
        keys, state = self.keys(block), self.state
        seen, queries = self._seen(keys, block)
        parts = [np.log1p(seen.events[..., None]) / 3 - 1, 2 * seen.surprises]
        if self.options.actions:
            parts += [np.arcsinh(seen.actions / np.maximum(state["units"], 1)) / 3]
            parts += [np.arcsinh(2 * (seen.rates - state["means"]) / state["spreads"])]
        if seen.active_days is not None and seen.idle is not None:
            parts += [
                np.log1p(seen.active_days[..., None]) / 2,
                (3.5 - np.log1p(seen.idle / 60) / 4).clip(0)[None, :, None],
            ]
        values = np.concatenate([span for part in parts for span in part], axis=1, dtype=np.float32)
        return [_mean_by_row(values.take(queries, axis=0), keys, 0)]

    def history(self, block: Block, label: Label) -> dict[str, np.ndarray | pa.Array]:
        keys, named = self.keys(block), {}
        seen, queries = self._seen(keys, block)
        for span, suffix in enumerate([*(f"_{days}d" for days in self._windows), ""]):
            named[f"events{suffix}"] = seen.events[span]
            if seen.active_days is not None:
                named[f"active_days{suffix}"] = seen.active_days[span]
            for output, surprise in zip(self.state["labels"], seen.surprises[span].T, strict=True):
                of_class = f"_{label.classes[output]}" if label.task == "multiclass" else ""
                named[f"rate{of_class}{suffix}"] = label.means[output] + label.spread * surprise
            for k, action in enumerate(self.options.actions):
                named[f"{action}/sum{suffix}"] = seen.actions[span, :, k]
                named[f"{action}/rate{suffix}"] = seen.rates[span, :, k]
        if seen.idle is not None:
            named["days_since"] = np.where(np.isinf(seen.idle), np.nan, seen.idle / DAY)
        return dict(zip(named, _mean_by_row(np.stack(list(named.values()), 1)[queries], keys, np.nan).T, strict=True))

    def keys(self, block: Block, bins: int = 0) -> Keys:
        return combined_keys(self, block, self.options.bins)

    def _seen(self, keys: Keys, block: Block) -> tuple[_Seen, np.ndarray]:
        """What each distinct key and period sees, and which of those each of the block's values is."""
        ledger = self._ledger
        positions = ledger.find(keys.distinct)
        if not self.clock and block.folds is None:
            return self._summary(ledger.between(*ledger.bounds(positions))[None]), keys.codes
        positions, periods, queries = distinct_queries(positions[keys.codes], self._periods(block)[keys.owners])
        (first, end), now = ledger.bounds(positions), ledger.seek(positions, periods)
        if not self.clock:
            others = ledger.between(first, end) - ledger.between(now, ledger.seek(positions, periods + 1))
            return self._summary(others[None]), queries

        days = self.clock.days(periods)
        starts = np.array([*(ledger.seek(positions, self.clock.midnights(days - w)) for w in self._windows), first])
        idle = np.full(len(now), np.inf)
        idle[now > first] = periods[now > first] - ledger.periods(now[now > first] - 1)
        sums = ledger.between(starts, now)
        active_days = self._days_before[now] - self._days_before[starts] + sums[..., -1]
        return self._summary(sums[..., :-1])._replace(active_days=active_days, idle=idle), queries

    def _summary(self, sums: np.ndarray) -> _Seen:
        sums, first_action, smoothing = sums / ONE, 1 + len(self.state["labels"]), self.options.smoothing
        smoothed, actions = sums[..., :1] + smoothing, sums[..., first_action:] * self.state["units"]
        rates = (actions + smoothing * self.state["means"]) / smoothed
        return _Seen(sums[..., 0], sums[..., 1:first_action] / smoothed, actions, rates)

    @property
    def _windows(self) -> tuple[int, ...]:
        return (self.clock.log.windows or ()) if self.options.windows is None else self.options.windows

    @cached_property
    def _ledger(self) -> Ledger:
        return Ledger(self.state)

    @cached_property
    def _days_before(self) -> np.ndarray:
        """For each entry, how many before it are the first of their key's day."""
        days = (self._ledger.stamps >> PERIOD_BITS << PERIOD_BITS) + self.clock.days(self._ledger.periods())
        return np.append(0, np.cumsum(np.diff(days, prepend=days[:1] - 1) != 0))


def _mean_by_row(values: np.ndarray, keys: Keys, of_nothing: float) -> np.ndarray:
    """[rows, columns] from [values, columns]."""
    if keys.offsets is None:
        return values
    lengths = np.diff(keys.offsets)
    means = np.full((len(lengths), values.shape[1]), of_nothing, values.dtype)
    is_filled = lengths > 0
    starts = keys.offsets[:-1][is_filled]
    means[is_filled] = np.add.reduceat(values, starts) / lengths[is_filled, None]
    return means
