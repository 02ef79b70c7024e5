"""The loop: epochs of steps, a check on validation rows after each, and a stop when they no longer improve."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from widedeep.data.encoded import Encoded
from widedeep.errors import DivergedError
from widedeep.network.architecture import Network, Weights
from widedeep.progress import Progress
from widedeep.spec import Spec
from widedeep.training.checkpoints import Keeper, Position
from widedeep.training.devices import check_device_memory
from widedeep.training.feed import Feed, Stack
from widedeep.training.metrics import Metrics
from widedeep.training.state import State, plan_and_dials

BLOWN_UP = 1000
"""A run has diverged when its loss is this many times an untrained model's."""


@dataclass(frozen=True)
class Run:
    state: State
    """On the host, as it was after the best epoch or else the last."""
    epoch: int
    history: list[dict[str, Any]]


@dataclass(frozen=True)
class Goal:
    """With nothing to validate on, an epoch whose training loss is below `least_loss` is undone, and ends the run."""

    title: str
    epochs: int
    least_loss: float = 0


@dataclass(frozen=True)
class Validation:
    rows: Encoded
    metrics: Callable[[Weights, Encoded], Metrics]


def run_epochs(
    network: Network,
    spec: Spec,
    at: Position,
    feed: Feed,
    goal: Goal,
    validation: Validation | None,
    progress: Progress,
    keeper: Keeper,
) -> Run:
    """Goes on from `at`, which it changes."""
    if at.is_finished:
        return Run(at.state, at.best_epoch, at.history)
    trainer = _Trainer(network, spec, at, feed, keeper)
    numbers = range(len(at.history) + 1, goal.epochs + 1)
    progress.start(goal.title, goal.epochs, feed.steps)
    progress.advance(len(at.history) * feed.steps + at.steps)
    for epoch, stacks in zip(numbers, feed.epochs(spec.training.seed, numbers, at.steps), strict=True):
        record: dict[str, Any] = {"epoch": epoch, "train_loss": trainer.epoch(stacks, progress)}
        if validation:
            record["valid"] = trainer.validated(validation)
        at.history.append(record)
        progress.epoch(record)
        if validation:
            # One member's figure decides for all, since rounding could make them disagree on when to stop.
            if (loss := float(feed.team.gathered(record["valid"]["average_loss"])[0])) < at.best_loss:
                at.best_loss = loss
                trainer.keep_as_best()
            elif epoch - at.best_epoch >= (spec.training.patience or goal.epochs):
                break
        elif at.best_epoch and record["train_loss"] < goal.least_loss:
            break
        elif goal.least_loss or epoch == goal.epochs:
            trainer.keep_as_best()
    if not at.best:
        raise trainer.diverged("No epoch had a finite validation loss")
    if feed.team.gathered(keeper.is_due()).any():
        keeper.keep(replace(at, state=at.best, best=None, is_finished=True))
    return Run(at.best, at.best_epoch, at.history)


class _Trainer:
    def __init__(self, network: Network, spec: Spec, at: Position, feed: Feed, keeper: Keeper) -> None:
        self._spec, self._at, self._team, self._keeper = spec, at, feed.team, keeper
        plan, dials = plan_and_dials(network, spec, at.averaged_from)
        self._plan = replace(plan, workers=self._team.size, split=self._team.split)
        check_device_memory(at.state)
        self._dials, at.state = self._team.placed((dials, at.state))

    def epoch(self, stacks: Iterator[Stack], progress: Progress) -> float:
        """Train on the rest of the epoch's rows, and return the mean loss of all of them."""
        at, team, running = self._at, self._team, []
        for examples, masses in stacks:
            at.state, losses = team.steps(self._plan, self._dials, at.state, examples, len(masses))
            running.append((losses, masses))
            is_due = team.gathered(self._keeper.is_due()).any()
            while len(running) > (not is_due):  # losses are read one call late, so that the device never waits
                self._count(*running.pop(0), progress)
            if is_due:
                self._keeper.keep(replace(at, state=self._snapshot()))
        for losses, masses in running:
            self._count(losses, masses, progress)
        loss, at.steps, at.loss, at.mass = at.loss / (at.mass or 1), 0, 0.0, 0.0
        return loss

    def _count(self, placed_losses: Any, masses: np.ndarray, progress: Progress) -> None:
        at, masses = self._at, self._team.gathered(masses).sum(axis=0, dtype=float)
        losses = np.asarray(self._team.own(placed_losses), float)[: len(masses)]
        if at.first_loss is None:
            at.first_loss = float(losses[0] / (masses[0] or 1))
        if not (loss := losses.sum() / (masses.sum() or 1)) <= BLOWN_UP * max(at.first_loss, 1):
            raise self.diverged(f"In epoch {len(at.history) + 1} the loss reached {loss:.3g}, from {at.first_loss:.3g}")
        at.steps += len(losses)
        at.loss += float(losses.sum())
        at.mass += float(masses.sum())
        progress.advance(len(losses))

    def validated(self, validation: Validation) -> Metrics:
        return validation.metrics(*self._team.for_scoring(self._plan, self._at.state.scoring_weights, validation.rows))

    def keep_as_best(self) -> None:
        self._at.best = None  # so that two copies are never held
        self._at.best, self._at.best_epoch = self._snapshot(), len(self._at.history)

    def _snapshot(self) -> State:
        state = jax.tree.map(lambda array: np.array(self._team.own(array)), self._at.state)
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
