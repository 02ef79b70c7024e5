"""From prepared rows to a model: fit the features, encode the rows once, and train."""

from dataclasses import replace
from typing import Any

from widedeep.data.conventions import Usual
from widedeep.data.rows import Rows
from widedeep.errors import listing
from widedeep.features.base import Ageing
from widedeep.features.encoder import Encoder
from widedeep.fitting.calibration import calibrated
from widedeep.fitting.prepare import Prepared
from widedeep.fitting.sizing import check_memory
from widedeep.fitting.teaching import Course, Teacher, job_mark
from widedeep.model.contributions import typical_row
from widedeep.model.digests import LEARNED, Digests, Stamped, record_of
from widedeep.model.evaluation import Evaluation
from widedeep.model.fingerprints import fingerprints_of, overlap
from widedeep.model.logbook import Logbook
from widedeep.model.scoring import Scorer
from widedeep.model.trained import Summary, Trained
from widedeep.model.watching import Gaps
from widedeep.network.architecture import Network, Weights, initial_weights
from widedeep.network.naming import by_name
from widedeep.spec import with_paths
from widedeep.training.checkpoints import Position
from widedeep.training.loop import Goal, Run
from widedeep.training.metrics import skill
from widedeep.training.state import State


def fit(prepared: Prepared, teacher: Teacher) -> Trained:
    spec, tables, keeper = with_paths(prepared.spec, lambda _: ()), prepared.tables, teacher.keeper
    assert spec.training.epochs
    keeper.open(
        lambda: job_mark(Encoder(spec, prepared.label), [prepared.rows, prepared.valid, *prepared.events.values()])
    )
    teacher.progress.say(f"Training on {teacher.place}")
    refits = spec.training.refit and prepared.train is not prepared.rows
    if not (first := keeper.notes):
        goal = Goal("Training", spec.training.epochs)
        encoder, run, typical = _train(prepared, teacher, prepared.train, prepared.valid, goal, is_kept=not refits)
        first = _findings(prepared, encoder, run)
        if refits:
            keeper.note(first)
            del encoder, run
    rows, history, valid = prepared.rows if refits else prepared.train, first["history"], first["valid"]
    if refits:
        # Memorising ids sets in suddenly, and not at the same epoch in every run. With no rows left to
        # validate on, its sign is a training loss well below the one at which the first run was best.
        goal = Goal("Refitting", first["epoch"], least_loss=0.97 * history[first["epoch"] - 1]["train_loss"])
        encoder, run, typical = _train(prepared, teacher, rows, None, goal, is_kept=True)

    fingerprints, warnings = fingerprints_of(encoder, tables, prepared.rows), prepared.warnings + _idle(encoder)
    given = prepared.valid if prepared.train is prepared.rows else None
    if given and (seen := overlap(fingerprints, fingerprints_of(encoder, tables, given))):
        warnings.append(f"{seen:.0%} of the validation rows are training rows, so they can't tell when to stop.")
    summary = Summary(len(rows), run.epoch, int(run.state.step), history, valid, None, warnings, valid and skill(valid))
    summary = replace(summary, left_out=prepared.left_out)
    if prepared.valid and rows is not prepared.rows and encoder.clock and None not in prepared.events:
        encoder = encoder.with_events({None: prepared.valid})  # not refitted on, but part of the past all the same
    weights, slots = run.state.scoring_weights, named_slots(run.state, encoder)
    encoder.label = calibrated(encoder, weights, prepared.rows)
    kept = Usual(prepared.log.decimal, spec.data.day_first), tables, _logbook(encoder, prepared), typical
    return tested(Trained(encoder, weights, slots, summary, first["gaps"], fingerprints, *kept), prepared.test)


def _idle(encoder: Encoder) -> list[str]:
    reaching = {reading.column for feature in encoder.used for reading in feature.readings}
    idle = dict.fromkeys(reading.column for reading in encoder.readings if reading.column not in reaching)
    advice = "A number needs `bins` to reach the wide half, and a category `deep` to reach the deep one."
    problem = f"No feature of {listing(idle)} reaches a half that is on, so the model ignores it."
    return [f"{problem} {advice}"] if idle else []


def _findings(prepared: Prepared, encoder: Encoder, run: Run) -> dict[str, Any]:
    """All that is kept of a run that is followed by a refit."""
    held_out = prepared.valid if prepared.train is not prepared.rows else None
    gaps = Gaps(encoder, (held_out or prepared.rows).sample.blocks, trained_on=not held_out)
    gaps = gaps.with_events({name: rows for name, rows in prepared.events.items() if name})
    valid = (valid := run.history[run.epoch - 1].get("valid")) and valid | {"global_step": int(run.state.step)}
    return {"history": run.history, "epoch": run.epoch, "valid": valid, "gaps": gaps.shares()}


def tested(trained: Trained, rows: Rows | None) -> Trained:
    if not rows:
        return trained
    test, summary = Evaluation(Scorer(trained)).of_blocks(rows.blocks), trained.summary
    return replace(trained, summary=replace(summary, test=test, warnings=summary.warnings + test["warnings"]))


def fitted_course(prepared: Prepared, rows: Rows, valid: Rows | None) -> Course:
    spec = with_paths(prepared.spec, lambda _: ())  # a model holds no path
    rows = rows if spec.log.time else rows.in_folds(spec.training.seed)
    examples = prepared.sampler.examples(rows)
    encoder = Encoder(spec, prepared.label).fit(examples, {None: rows} | prepared.events)
    return Course(encoder, prepared.sampler, rows, examples, valid)


def beginning(encoder: Encoder) -> Position:
    check_memory(encoder)
    return Position.start(State.start(initial_weights(Network.of(encoder).architecture, encoder), encoder.spec))


def _train(
    prepared: Prepared, teacher: Teacher, rows: Rows, valid: Rows | None, goal: Goal, is_kept: bool
) -> tuple[Encoder, Run, Weights]:
    """Also returns the typical row, which only the model that `is_kept` needs."""
    encoder = (course := fitted_course(prepared, rows, valid)).encoder
    run = teacher.train(course, teacher.keeper.resumed() or beginning(encoder), goal)
    typical = typical_row(encoder, run.state.scoring_weights, course.examples) if is_kept else {}
    encoder.forget_rows(Ageing())
    return encoder, run, typical


def _logbook(encoder: Encoder, prepared: Prepared) -> Logbook:
    """Test days are left for a later warm start to learn. Days before the training days are done with."""
    history, digests = {None: prepared.rows} | prepared.events, Digests()
    for name, rows in history.items():
        digests = digests.adding(
            record_of(name), stamped := Stamped.of(encoder, prepared.tables, name, rows, by_row=False)
        )
        if name is None and encoder.clock:
            times = rows.column(encoder.clock.times)
            digests = digests.adding(LEARNED, stamped, times <= prepared.rows.column(encoder.clock.times).max())
        elif name is None:
            digests = digests.adding(LEARNED, stamped)
    return Logbook(digests=digests).with_log(encoder, prepared.tables, history[None])


def named_slots(state: State, encoder: Encoder) -> Weights:
    named: Weights = {}
    for name, slots in state.slots.items():
        for slot, array in slots.items():
            named |= {f"{slot}/{part}": view for part, view in by_name({name: array}, encoder.layout).items()}
    return named
