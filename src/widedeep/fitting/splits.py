"""Which rows are tested on, held out and trained on, and which only feed history."""

from typing import NamedTuple

import numpy as np

from widedeep.data.clock import Clock, day_name
from widedeep.data.hashing import mix
from widedeep.data.keys import EMPTY
from widedeep.data.rows import Rows
from widedeep.errors import InputError
from widedeep.features.label import Label
from widedeep.spec import Spec
from widedeep.training.ranking import places_in_runs


class Parts(NamedTuple):
    rows: Rows
    """To learn from."""
    test: Rows | None
    history: Rows | None
    """What history holds, if time alone keeps a row from what it mustn't see. Otherwise, the rows trained on do."""


def split_log(spec: Spec, log: Rows, label: Label) -> Parts:
    split, clock = spec.split, Clock(spec.log)
    if split.latest:
        if not (held := _latest(spec, log, label, split.latest)).any():
            raise InputError(f"No user has enough events to hold out split.latest = {split.latest:g} of. Raise it.")
        return Parts(log.where(~held), log.where(held), None)
    if not clock:
        return Parts(log, None, None)
    days = clock.days(log.column(clock.times))
    last = days.max() - (split.test_days or 0)
    trained = (days <= last) & (days > last - (split.train_days or np.inf))
    if not trained.any():
        raise InputError(
            f"The log runs from {day_name(days.min())} to {day_name(days.max())}, and `split` leaves no rows to train "
            f"on up to {day_name(last)}. Check the times, or change split.train_days and split.test_days."
        )
    return Parts(log.where(trained), log.where(days > last) if split.test_days else None, log)


def hold_out(spec: Spec, rows: Rows, label: Label, share: float) -> tuple[Rows, Rows]:
    """The rows to train on, and about this share to validate on: the latest, if there are times to tell them by."""
    held, clock = np.zeros(len(rows), bool), Clock(spec.log)
    if spec.split.latest:
        held = _latest(spec, rows, label, share, evenly=True)
    elif clock:
        times = rows.column(clock.times)
        moments, counts = np.unique(times, return_counts=True)
        later = 1 - counts.cumsum()[:-1] / len(rows)
        if (fit := (later >= share / 4) & (later <= max(share, 0.8))).any():
            held = times > moments[:-1][fit][np.abs(np.log(later[fit] / share)).argmin()]
    if not held.any():
        held = rows.drawn(spec.training.seed, "split", share)
    if held.all() or not held.any():
        raise InputError(f"training.validation = {share} of {len(rows)} rows leaves a side empty. Change it, or use 0.")
    return rows.where(~held), rows.where(held)


def _latest(spec: Spec, rows: Rows, label: Label, amount: float, evenly: bool = False) -> np.ndarray:
    """Each user's latest rows; never their first. In a log of positives only those count, and others go with them.

    A share is rounded down or, `evenly`, up for as many users as make the total right.
    """
    users = rows.keys(spec.log.user or "")
    order = np.lexsort((rows.column(Clock(spec.log).times), users))
    counted = (rows.column(label.positive) if spec.negatives.sampled else np.ones(len(rows), bool))[order]
    users, running = users[order], np.append(0, counted.cumsum())
    before = running[np.arange(len(users)) - places_in_runs(users)]
    total = running[users.searchsorted(users, "right")] - before
    rounding = mix(spec.training.seed, users) / 2.0**64 if evenly else 1e-9
    count = np.minimum(np.floor(total * amount + rounding) if amount < 1 else amount, total - 1)
    held = np.zeros(len(rows), bool)
    held[order] = (running[1:] - before > total - count) & (users != EMPTY)
    return held
