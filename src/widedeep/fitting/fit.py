"""From prepared rows to a model: fit the features, encode the rows once, and train."""

from dataclasses import replace
from functools import partial

import numpy as np

from widedeep.data.rows import Rows
from widedeep.data.threads import in_parallel
from widedeep.features.encoder import Encoder
from widedeep.fitting.prepare import Prepared
from widedeep.model.model import Model
from widedeep.model.results import evaluate_logits
from widedeep.model.trained import Summary, Trained
from widedeep.model.watching import Gaps, overlap, row_fingerprints, sketch
from widedeep.network.architecture import Network, Weights, initial_weights
from widedeep.network.inference import compute_logits
from widedeep.network.naming import by_name
from widedeep.spec import build_spec
from widedeep.training.feed import Feed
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

    fingerprints, warnings = _fingerprints(encoder, prepared.rows), list(prepared.warnings)
    given = prepared.valid if prepared.train is prepared.rows else None
    if given and (seen := overlap(fingerprints, _fingerprints(encoder, given))):
        warnings.append(f"{seen:.0%} of the validation rows are training rows, so they can't tell when to stop.")
    summary = Summary(len(rows), run.epoch, int(run.state.step), history, valid, warnings=warnings)
    weights, slots = run.state.scoring_weights, _named_slots(run.state, encoder)
    trained = Trained(encoder, weights, slots, summary, gaps, fingerprints, prepared.rows.convention)
    if prepared.test:
        test = Model(trained).evaluate_blocks(prepared.test.blocks, [])
        trained = replace(trained, summary=replace(summary, test=test))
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
    label = prepared.label
    spec = build_spec(prepared.spec, {"data.train": (), "data.valid": (), "data.test": ()})  # a model holds no path
    assert spec.training.batch_size
    rows = rows.in_folds(spec.training.seed)
    encoder = Encoder(spec, label).fit(rows)
    network = Network.of(encoder)

    def labels(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return rows.column(label.values), rows.column(label.weights)

    values, weights = labels(rows)
    encoded, tables = encoder.encode(rows.blocks, rows.scratch), network.architecture.tables
    feed = Feed(encoded, label.targets(values), weights / label.mean_weight, tables, spec.training.batch_size)
    for feature in encoder.features.values():
        feature.forget_rows()
    validate = None
    if valid:
        held_out, answers = encoder.encode(valid.blocks, rows.scratch), labels(valid)

        def validate(weights: Weights) -> Metrics:
            return evaluate_logits(label, compute_logits(network, weights, held_out), *answers)

    state = State.start(initial_weights(network.architecture, encoder), spec)
    progress.start(title, epochs, feed.steps)
    return encoder, run_epochs(network, spec, state, feed, epochs, validate, progress, least_loss)


def _fingerprints(encoder: Encoder, rows: Rows) -> np.ndarray:
    return sketch(in_parallel(partial(row_fingerprints, encoder), rows.blocks, len(rows)))


def _named_slots(state: State, encoder: Encoder) -> Weights:
    named: Weights = {}
    for name, slots in state.slots.items():
        for slot, array in slots.items():
            named |= {f"{slot}/{part}": view for part, view in by_name({name: array}, encoder.layout).items()}
    return named
