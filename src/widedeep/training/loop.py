"""The loop: epochs of steps, a check on validation rows after each, and a stop when they no longer improve."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from widedeep.errors import DivergedError
from widedeep.network.architecture import Network, Weights
from widedeep.progress import Progress
from widedeep.spec import Spec
from widedeep.training.feed import Examples, Feed
from widedeep.training.metrics import Metrics
from widedeep.training.state import State, plan_and_dials
from widedeep.training.step import train_steps

PARENT_STEPS = 20
"""After a warm start, the parent's layers weigh in the average as this many steps would, however old it is."""
BLOWN_UP = 1000
"""A run has diverged when its loss is this many times an untrained model's."""


@dataclass(frozen=True)
class Run:
    state: State
    """On the host, as it was after the best epoch or else the last."""
    epoch: int
    history: list[dict[str, Any]]


def run_epochs(
    network: Network,
    spec: Spec,
    state: State,
    feed: Feed,
    epochs: int,
    validate: Callable[[Weights], Metrics] | None,
    progress: Progress,
    least_loss: float = 0,
) -> Run:
    """Without `validate`, an epoch whose training loss is below `least_loss` is undone, and ends the run."""
    trainer, history = _Trainer(network, spec, state), []
    best_loss, best_epoch = np.inf, 0
    for epoch, stacks in enumerate(feed.epochs(spec.training.seed, epochs), start=1):
        record: dict[str, Any] = {"epoch": epoch, "train_loss": trainer.epoch(stacks, epoch, progress)}
        if validate:
            record["valid"] = validate(trainer.state.scoring_weights)
        history.append(record)
        progress.epoch(record)
        if validate:
            if record["valid"]["average_loss"] < best_loss:
                best_loss, best_epoch, state = record["valid"]["average_loss"], epoch, trainer.snapshot()
            elif epoch - best_epoch >= (spec.training.patience or epochs):
                break
        elif best_epoch and record["train_loss"] < least_loss:
            break
        elif least_loss or epoch == epochs:
            best_epoch, state = epoch, trainer.snapshot()
    if not best_epoch:
        raise trainer.diverged("No epoch had a finite validation loss")
    return Run(state, best_epoch, history)


class _Trainer:
    def __init__(self, network: Network, spec: Spec, state: State) -> None:
        averaged_from = max(0, int(state.step) - PARENT_STEPS)
        self._spec, (self._plan, dials) = spec, plan_and_dials(network, spec, averaged_from)
        self._dials, self.state = jax.device_put((dials, state), may_alias=False)
        self._first_loss: float | None = None

    def epoch(self, stacks: Iterator[tuple[Examples, int]], number: int, progress: Progress) -> float:
        """Train on every row once, and return their mean loss."""
        total = mass = 0.0
        for losses, masses in self._calls(stacks):
            if self._first_loss is None:
                self._first_loss = losses[0] / (masses[0] or 1)
            loss = losses.sum() / (masses.sum() or 1)
            if not loss <= BLOWN_UP * max(self._first_loss, 1):
                raise self.diverged(f"In epoch {number} the loss reached {loss:.3g}, from {self._first_loss:.3g}")
            total, mass = total + losses.sum(), mass + masses.sum()
            progress.advance(len(losses))
        return float(total / (mass or 1))

    def _calls(self, stacks: Iterator[tuple[Examples, int]]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each call's losses and row weights by step, one call late, so that the device is never kept waiting."""
        running = []
        for examples, count in stacks:
            self.state, losses = train_steps(self._plan, self._dials, self.state, examples, count)
            running.append((losses, examples.weights[:count].sum(axis=1, dtype=float)))
            if len(running) > 1:
                losses, masses = running.pop(0)
                yield np.asarray(losses, float)[: len(masses)], masses
        yield from ((np.asarray(losses, float)[: len(masses)], masses) for losses, masses in running)

    def snapshot(self) -> State:
        state = jax.tree.map(np.array, self.state)
        for name, weight in state.weights.items():
            if not np.isfinite(weight).all():
                raise self.diverged(f"By step {state.step} the weights {name!r} were no longer finite")
        return state

    def diverged(self, symptom: str) -> DivergedError:
        rates = ", ".join(
            f"{group}.optimizer.rate = {getattr(self._spec, group).optimizer.rate:g}"
            for group in ("wide", "embeddings", "deep")
        )
        unscaled = [name for name, options in self._spec.features.items() if getattr(options, "scale", "") == "none"]
        scaling = f", or scale the numbers that aren't ({', '.join(unscaled)})" if unscaled else ""
        return DivergedError(f"Training diverged. {symptom}: its steps are too large. Lower a rate ({rates}){scaling}.")
