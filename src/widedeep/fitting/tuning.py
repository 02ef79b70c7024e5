"""The search for better settings, on Optuna. Features are fitted and rows encoded once, for all trials.

Compiling a step costs about as much as a trial on a small table, so trials take turns. One changes a single choice
of the best so far, such as its layers. The next keeps the best's choices, and so its compiled step, and lets Optuna
turn the dials. Once every choice has been tried, Optuna picks those too.
"""

import json
import time
from collections import defaultdict
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from optuna.trial import FrozenTrial, TrialState

from widedeep.errors import DivergedError, InputError
from widedeep.fitting.fit import beginning, fitted_course
from widedeep.fitting.prepare import Prepared
from widedeep.fitting.space import DROPOUT, Space
from widedeep.fitting.teaching import Teacher, job_mark
from widedeep.progress import Progress
from widedeep.spec import Spec
from widedeep.training.feed import Shapes
from widedeep.training.loop import Goal

FINISHED = TrialState.COMPLETE, TrialState.PRUNED


@dataclass(frozen=True)
class Tuning:
    spec: Spec
    """The best trial's, complete."""
    changes: dict[str, Any]
    """Its options that differ from the first trial's, by dotted key."""
    loss: float
    default_loss: float
    trials: list[dict[str, Any]]
    """Each one's `loss` on the validation rows, `state`, `epochs` and `changes`."""


class Tuner:
    def __init__(self, prepared: Prepared, held: list[str], journal: Path | None, progress: Progress) -> None:
        if not prepared.valid:
            raise InputError("Tuning needs rows to judge on. Pass --valid, or --set training.validation=0.2.")
        self._progress, self._shapes = progress, defaultdict[Any, Shapes](Shapes)
        self._course = fitted_course(prepared, prepared.train, prepared.valid)
        self._encoder = self._course.encoder
        has_embeddings = any(table.name.startswith("embeddings/") for table in self._encoder.layout.tables)
        self._space, self._full = Space(prepared.spec, held, has_embeddings), prepared.spec
        if not self._space.start:
            raise InputError("--set holds every option that could be tuned. Leave some out.")
        if journal:
            progress.say(f"Trials are kept in {journal}. If this is stopped, the same command goes on from them.")
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(
            storage=_storage(journal) if journal else None,
            study_name=" ".join(
                [
                    job_mark(self._encoder, [prepared.train, prepared.valid, *prepared.events.values()]),
                    *self._space.start,
                ]
            ),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=1),
            load_if_exists=True,
        )

    def run(self, trials: int | None, seconds: float | None) -> Tuning:
        """Until the study has that many `trials`, or until a trial ends after that many `seconds`."""
        started, done = time.monotonic(), len(self._finished)
        self._progress.say(f"Going on after trial {done}") if done else None
        while not done or (done < (trials or done + 1) and time.monotonic() - started < (seconds or float("inf"))):
            self._try(done)
            done += 1
        records = [self._record(trial) for trial in self._finished]
        best = self._space.spec(self._study.best_params)
        return Tuning(best, self._space.changes(best), self._study.best_value, records[0]["loss"], records)

    @property
    def _finished(self) -> list[FrozenTrial]:
        return self._study.get_trials(deepcopy=False, states=FINISHED)

    def _fixed(self, number: int) -> dict[str, Any]:
        """The parameters that Optuna isn't asked for."""
        if not number:
            return self._space.start
        best, choices = self._study.best_params, self._space.choices
        if number % 2 and self._space.dials:
            return {key: best[key] for key in choices}
        tried = {pair for trial in self._finished for pair in trial.params.items()}
        in_turn = zip_longest(*([(key, value) for value in values] for key, values in choices.items()))
        untried = [pair for pairs in in_turn for pair in pairs if pair and pair not in tried]
        return best | dict(untried[:1]) if untried else {}

    def _try(self, number: int) -> None:
        seed = (self._full.training.seed + number) % 2**32  # so that a resumed study goes on as an unbroken one
        self._study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=4, constant_liar=False)
        self._study.enqueue_trial(self._fixed(number))
        trial = self._study.ask()
        for key, values in self._space.choices.items():
            trial.suggest_categorical(key, values)
        for key, (low, high) in self._space.dials.items():
            trial.suggest_float(key, low, high, log=key != DROPOUT)
        try:
            self._study.tell(trial, self._loss(self._space.spec(trial.params), trial))
        except (optuna.TrialPruned, DivergedError) as error:
            if not number:
                raise
            trial.set_user_attr("diverged", isinstance(error, DivergedError))
            self._study.tell(trial, state=TrialState.PRUNED)
        record = self._record(self._finished[-1])
        loss = "" if record["loss"] is None else f", loss {record['loss']:.5g}"
        self._progress.say(f"Trial {number + 1}: {record['state']}{loss}; the best is {self._study.best_value:.5g}")

    def _loss(self, spec: Spec, trial: optuna.Trial) -> float:
        encoder = self._encoder.under(spec)
        teacher = Teacher(_Pruning(trial, self._progress), self._shapes[spec.training.batch_size])
        run = teacher.train(self._course, beginning(encoder), Goal("Tuning", spec.training.epochs or 1), encoder)
        return run.history[run.epoch - 1]["valid"]["average_loss"]

    def _record(self, trial: FrozenTrial) -> dict[str, Any]:
        return {
            "state": "diverged" if trial.user_attrs.get("diverged") else trial.state.name.lower(),
            "loss": min(trial.intermediate_values.values(), default=None),
            "epochs": len(trial.intermediate_values),
            "changes": self._space.changes(self._space.spec(trial.params)),
        }


def _storage(journal: Path) -> optuna.storages.JournalStorage:
    """It may hold studies of other data or settings, which are left alone."""
    try:
        for line in journal.read_bytes().splitlines() if journal.exists() else ():
            json.loads(line)["op_code"]
    except ValueError, KeyError, TypeError:  # Optuna would write after it, and fail later
        raise InputError(f"{journal} is damaged, or doesn't hold trials. Move it, or choose another --out.") from None
    journal.parent.mkdir(parents=True, exist_ok=True)
    return optuna.storages.JournalStorage(JournalFileBackend(str(journal), JournalFileOpenLock(str(journal))))


class _Pruning(Progress):
    """Ends a trial that is behind most others after half of the best's epochs, or behind the best after twice them."""

    def __init__(self, trial: optuna.Trial, shown: Progress) -> None:
        self._trial, self._least = trial, float("inf")
        self.start, self.advance = shown.start, shown.advance  # type: ignore[method-assign]
        finished = trial.study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        self._best = trial.study.best_trial if finished else None

    def epoch(self, record: dict[str, Any]) -> None:
        epoch, loss = record["epoch"], record["valid"]["average_loss"]
        self._trial.report(loss, epoch)
        self._least = min(self._least, loss)
        if self._best and self._least > (self._best.value or 0):
            length = epoch / len(self._best.intermediate_values)
            if length > 2 or (length >= 0.5 and self._trial.should_prune()):
                raise optuna.TrialPruned
