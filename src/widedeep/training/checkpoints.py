"""Where a run stands, and the file that it can go on from.

Shuffling and dropout follow from the seed and the step, so the state and a few counts are all that is kept.
"""

import json
import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from widedeep.data.publishing import publishing
from widedeep.errors import InputError
from widedeep.training.state import State

log = logging.getLogger(__name__)

FORMAT = "widedeep-checkpoint"
PARENT_STEPS = 20
"""After a warm start, the parent's layers weigh in the average as this many steps would, however old it is."""


@dataclass
class Position:
    state: State
    averaged_from: int
    history: list[dict[str, Any]] = field(default_factory=list)
    """Of the finished epochs."""
    steps: int = 0
    """Of the next one. `loss` and `mass` are their sums."""
    loss: float = 0.0
    mass: float = 0.0
    first_loss: float | None = None
    best: State | None = None
    best_epoch: int = 0
    best_loss: float = math.inf
    is_finished: bool = False

    @classmethod
    def start(cls, state: State) -> Position:
        return cls(state, max(0, int(state.step) - PARENT_STEPS))


class Keeper:
    """This one keeps nothing."""

    every = math.inf

    def __init__(self) -> None:
        self.notes: dict[str, Any] = {}
        """What a job's finished runs found."""
        self._kept_at = time.monotonic()

    def open(self, mark: Callable[[], str]) -> None:
        """`mark` gives a digest of all that decides the job."""

    def resumed(self) -> Position | None:
        """Where the next run is to start, if not at its beginning."""
        return None

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Around a loop that asks `is_due`."""
        yield

    def is_due(self) -> bool:
        return time.monotonic() - self._kept_at >= self.every

    def keep(self, position: Position | None) -> None:
        self._kept_at = time.monotonic()

    def note(self, notes: dict[str, Any]) -> None:
        """A run has finished, and another follows."""
        self.notes = notes


class Checkpoints(Keeper):
    def __init__(self, file: Path, every: float, resume: bool) -> None:
        super().__init__()
        self._file, self.every, self._resume, self._signal = file, every, resume, 0
        self._saved = self._read() if file.exists() else None
        if self._saved and not resume:
            log.warning("%s holds an unfinished run, which this one will replace. --resume goes on from it.", file)
        elif resume and not self._saved:
            log.info("There is no %s, so training starts from the beginning.", file)

    def open(self, mark: Callable[[], str]) -> None:
        self._mark = cache(mark)
        if not (self._resume and self._saved):
            self._saved = None
        elif self._saved["mark"] != self._mark():
            raise InputError(
                f"{self._file} is from other data or settings. Give the same again, or leave out --resume."
            )
        else:
            self.notes = self._saved["notes"]

    def resumed(self) -> Position | None:
        saved, self._saved = self._saved, None
        if not (saved and (counts := saved["position"])):
            return None
        log.info("Going on from step %d of epoch %d.", counts["steps"], len(counts["history"]) + 1)
        arrays = safetensors.numpy.load_file(self._file)
        return Position(
            _state(arrays, "state"), best=_state(arrays, "best") if "best:step" in arrays else None, **counts
        )

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Ctrl-C, or a polite kill, waits for a checkpoint. A second one doesn't."""

        def restore() -> None:
            for number, handler in handlers.items():
                signal.signal(number, handler)

        def defer(number: int, frame: Any) -> None:
            self._signal = number
            restore()

        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        handlers = {n: signal.signal(n, defer) for n in numbers if signal.getsignal(n) not in (signal.SIG_IGN, None)}
        try:
            yield
        finally:
            restore()
        self._stop_if_asked()

    def is_due(self) -> bool:
        return bool(self._signal) or super().is_due()

    def keep(self, position: Position | None) -> None:
        counts = dict(vars(position)) if position else {}
        states = {role: state for role in ("state", "best") if (state := counts.pop(role, None))}
        arrays = {f"{role}:{name}": array for role, state in states.items() for name, array in _arrays(state).items()}
        saved = {"mark": self._mark(), "notes": self.notes, "position": counts}
        with publishing(self._file) as draft:
            safetensors.numpy.save_file(arrays, draft, {FORMAT: json.dumps(saved)})
        super().keep(position)
        if self._signal:
            log.info("Stopped. The same command with --resume goes on from %s.", self._file)
        self._stop_if_asked()

    def note(self, notes: dict[str, Any]) -> None:
        super().note(notes)
        if self._file.exists() or self.is_due():  # a short job writes nothing
            self.keep(None)

    def _stop_if_asked(self) -> None:
        if number := self._signal:
            self._signal = 0
            signal.raise_signal(number)

    def _read(self) -> dict[str, Any]:
        try:
            with safetensors.safe_open(self._file, "numpy") as file:
                return json.loads(file.metadata()[FORMAT])
        except safetensors.SafetensorError, OSError, KeyError, TypeError:
            raise InputError(
                f"{self._file} is damaged, or isn't a checkpoint. Move it, or choose another --out."
            ) from None


def _arrays(state: State) -> dict[str, np.ndarray]:
    named = {f"slots:{name}:{slot}": array for name, slots in state.slots.items() for slot, array in slots.items()}
    named |= {
        f"{kind}:{name}": array for kind in ("weights", "averages") for name, array in getattr(state, kind).items()
    }
    return {name: np.asarray(array, order="C") for name, array in (named | {"step": state.step}).items()}


def _state(arrays: dict[str, np.ndarray], role: str) -> State:
    def under(prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

    weights = under(f"{role}:weights:")
    slots = {name: slots for name in weights if (slots := under(f"{role}:slots:{name}:"))}
    return State(arrays[f"{role}:step"], weights, slots, under(f"{role}:averages:"))
