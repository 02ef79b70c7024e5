"""From prepared rows to a model: fit the features, encode the rows once, and train."""

from dataclasses import replace
from functools import partial

import numpy as np

from widedeep.data.rows import Rows
from widedeep.data.threads import in_parallel
from widedeep.features.encoder import Encoder
from widedeep.fitting.calibration import calibrated
from widedeep.fitting.examples import class_emphasis
from widedeep.fitting.prepare import Prepared
from widedeep.model.evaluation import Evaluation
from widedeep.model.logbook import Logbook
from widedeep.model.model import Model
from widedeep.model.results import evaluate_logits
from widedeep.model.scoring import Scorer
from widedeep.model.trained import Summary, Trained
from widedeep.model.watching import Gaps, overlap, row_fingerprints, sketch
from widedeep.network.architecture import Network, Weights, initial_weights
from widedeep.network.inference import Loaded, compute_logits
from widedeep.network.naming import by_name
from widedeep.spec import with_paths
from widedeep.training.feed import Feed, Lesson
from widedeep.training.loop import Run, run_epochs
from widedeep.training.metrics import Metrics
from widedeep.training.progress import Progress
from widedeep.training.state import State


def fit(prepared: Prepared, progress: Progress) -> Model:
    training = prepared.spec.training
    assert training.epochs
    encoder, run = _train(prepared, prepared.train, prepared.valid, training.epochs, "Training", progress)
    history, valid = run.history, run.history[run.epoch - 1].get("valid")
    valid = valid and valid | {"global_step": int(run.state.step)}
    gaps = Gaps(encoder, (prepared.valid or prepared.rows).sample.blocks).shares()

    rows = prepared.train
    if training.refit and rows is not prepared.rows:
        # Memorising ids sets in suddenly, and not at the same epoch in every run. With no rows left to
        # validate on, its sign is a training loss well below the one at which the first run was best.
        rows, least_loss = prepared.rows, 0.97 * history[run.epoch - 1]["train_loss"]
        encoder, run = _train(prepared, rows, None, run.epoch, "Refitting", progress, least_loss)

    fingerprints, warnings = _fingerprints(encoder, prepared, prepared.rows), list(prepared.warnings)
    given = prepared.valid if prepared.train is prepared.rows else None
    if given and (seen := overlap(fingerprints, _fingerprints(encoder, prepared, given))):
        warnings.append(f"{seen:.0%} of the validation rows are training rows, so they can't tell when to stop.")
    summary = Summary(len(rows), run.epoch, int(run.state.step), history, valid, warnings=warnings)
    if prepared.valid and rows is not prepared.rows and encoder.clock and None not in prepared.events:
        encoder = encoder.with_events({None: prepared.valid})  # not refitted on, but part of the past all the same
    weights, slots = run.state.scoring_weights, _named_slots(run.state, encoder)
    encoder.label = calibrated(encoder, weights, prepared.rows)
    kept = prepared.log.convention, prepared.tables, _logbook(encoder, prepared)
    trained = Trained(encoder, weights, slots, summary, gaps, fingerprints, *kept)
    if prepared.test:
        test = Evaluation(Scorer(trained)).of_blocks(prepared.test.blocks)
        trained = replace(trained, summary=replace(summary, test=test, warnings=warnings + test["warnings"]))
    return Model(trained)


def _train(
    prepared: Prepared,
    rows: Rows,
    valid: Rows | None,
    epochs: int,
    title: str,
    progress: Progress,
    least_loss: float = 0,
) -> tuple[Encoder, Run]:
    label, sampler, spec = prepared.label, prepared.sampler, with_paths(prepared.spec, lambda _: ())  # a model has none
    assert spec.training.batch_size
    rows = rows if spec.log.time else rows.in_folds(spec.training.seed)
    examples = sampler.examples(rows)
    encoder = Encoder(spec, label).fit(examples, {None: rows} | prepared.events)
    network, emphasis = Network.of(encoder), class_emphasis(spec, label)

    def lesson(rows: Rows) -> Lesson:
        values, weights = rows.column(label.values), rows.column(label.weights)
        weights = weights * emphasis[values] if label.classes else weights
        columns = label.targets(values), weights / (weights.mean() or 1), rows.column(sampler.offsets)
        return Lesson(encoder.encode(rows.blocks, rows.scratch), *columns)

    redraw = (lambda epoch: lesson(sampler.examples(rows, epoch))) if spec.negatives.sampled else None
    feed = Feed(lesson(examples), network.architecture.tables, spec.training.batch_size, redraw)
    validate = None
    if valid:
        valid = sampler.examples(valid, 0) if spec.negatives.sampled else valid
        held_out, offsets = encoder.encode(valid.blocks, rows.scratch), valid.column(sampler.offsets)[:, None]
        answers = valid.column(label.values), valid.column(label.weights)

        def validate(weights: Weights) -> Metrics:
            return evaluate_logits(label, compute_logits(Loaded.of(network, weights), held_out) + offsets, *answers)

    state = State.start(initial_weights(network.architecture, encoder), spec)
    progress.start(title, epochs, feed.steps)
    run = run_epochs(network.emphasising(emphasis), spec, state, feed, epochs, validate, progress, least_loss)
    for feature in encoder.features.values():
        feature.forget_rows()
    return encoder, run


def _logbook(encoder: Encoder, prepared: Prepared) -> Logbook:
    logbook = Logbook().with_log(encoder, prepared.tables, prepared.events.get(None, prepared.rows))
    for name, rows in (prepared.events | {None: prepared.log}).items():
        if encoder.remembering(name) or logbook.seen:
            logbook = logbook.taking(encoder, prepared.tables, name, rows)[0]
    return logbook


def _fingerprints(encoder: Encoder, prepared: Prepared, rows: Rows) -> np.ndarray:
    return sketch(in_parallel(partial(row_fingerprints, encoder, prepared.tables), rows.blocks, len(rows)))


def _named_slots(state: State, encoder: Encoder) -> Weights:
    named: Weights = {}
    for name, slots in state.slots.items():
        for slot, array in slots.items():
            named |= {f"{slot}/{part}": view for part, view in by_name({name: array}, encoder.layout).items()}
    return named
