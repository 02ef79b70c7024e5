"""From prepared rows to a model: fit the features, encode the rows once, and train."""

from dataclasses import dataclass, replace
from functools import partial

from widedeep.data.rows import Rows
from widedeep.features.base import Ageing
from widedeep.features.encoder import Encoder
from widedeep.fitting.calibration import calibrated
from widedeep.fitting.examples import Sampler, class_emphasis
from widedeep.fitting.prepare import Prepared
from widedeep.model.digests import LEARNED, Digests, Stamped, record_of
from widedeep.model.evaluation import Evaluation
from widedeep.model.logbook import Logbook
from widedeep.model.results import evaluate_logits
from widedeep.model.scoring import Scorer
from widedeep.model.trained import Summary, Trained
from widedeep.model.watching import Gaps, fingerprints_of, overlap
from widedeep.network.architecture import Network, Weights, initial_weights
from widedeep.network.inference import Loaded, compute_logits
from widedeep.network.naming import by_name
from widedeep.progress import Progress
from widedeep.spec import with_paths
from widedeep.training.feed import Feed, Lesson, Shapes
from widedeep.training.loop import Run, run_epochs
from widedeep.training.metrics import Metrics, skill
from widedeep.training.state import State


def fit(prepared: Prepared, progress: Progress) -> Trained:
    training, tables = prepared.spec.training, prepared.tables
    assert training.epochs
    train = partial(_train, prepared, progress, Shapes())
    encoder, run = train(prepared.train, prepared.valid, training.epochs, "Training")
    history, valid = run.history, run.history[run.epoch - 1].get("valid")
    valid = valid and valid | {"global_step": int(run.state.step)}
    others = {name: rows for name, rows in prepared.events.items() if name}
    held_out = prepared.valid if prepared.train is not prepared.rows else None
    gaps = (
        Gaps(encoder, (held_out or prepared.rows).sample.blocks, trained_on=not held_out).with_events(others).shares()
    )

    rows = prepared.train
    if training.refit and rows is not prepared.rows:
        # Memorising ids sets in suddenly, and not at the same epoch in every run. With no rows left to
        # validate on, its sign is a training loss well below the one at which the first run was best.
        rows, least_loss = prepared.rows, 0.97 * history[run.epoch - 1]["train_loss"]
        encoder, run = train(rows, None, run.epoch, "Refitting", least_loss)

    fingerprints, warnings = fingerprints_of(encoder, tables, prepared.rows), list(prepared.warnings)
    given = prepared.valid if prepared.train is prepared.rows else None
    if given and (seen := overlap(fingerprints, fingerprints_of(encoder, tables, given))):
        warnings.append(f"{seen:.0%} of the validation rows are training rows, so they can't tell when to stop.")
    summary = Summary(len(rows), run.epoch, int(run.state.step), history, valid, None, warnings, valid and skill(valid))
    if prepared.valid and rows is not prepared.rows and encoder.clock and None not in prepared.events:
        encoder = encoder.with_events({None: prepared.valid})  # not refitted on, but part of the past all the same
    weights, slots = run.state.scoring_weights, named_slots(run.state, encoder)
    encoder.label = calibrated(encoder, weights, prepared.rows)
    kept = prepared.log.convention, tables, _logbook(encoder, prepared)
    return tested(Trained(encoder, weights, slots, summary, gaps, fingerprints, *kept), prepared.test)


def tested(trained: Trained, rows: Rows | None) -> Trained:
    if not rows:
        return trained
    test, summary = Evaluation(Scorer(trained)).of_blocks(rows.blocks), trained.summary
    return replace(trained, summary=replace(summary, test=test, warnings=summary.warnings + test["warnings"]))


def _train(
    prepared: Prepared,
    progress: Progress,
    shapes: Shapes,
    rows: Rows,
    valid: Rows | None,
    epochs: int,
    title: str,
    least_loss: float = 0,
) -> tuple[Encoder, Run]:
    spec = with_paths(prepared.spec, lambda _: ())  # a model holds no path
    rows = rows if spec.log.time else rows.in_folds(spec.training.seed)
    examples = prepared.sampler.examples(rows)
    encoder = Encoder(spec, prepared.label).fit(examples, {None: rows} | prepared.events)
    state = State.start(initial_weights(Network.of(encoder).architecture, encoder), spec)
    run = Teacher(encoder, prepared.sampler, progress, shapes).train(
        state, rows, examples, valid, epochs, title, least_loss
    )
    encoder.forget_rows(Ageing())
    return encoder, run


@dataclass(frozen=True)
class Teacher:
    encoder: Encoder
    sampler: Sampler
    progress: Progress
    shapes: Shapes

    def train(
        self,
        state: State,
        rows: Rows,
        examples: Rows,
        valid: Rows | None,
        epochs: int,
        title: str,
        least_loss: float = 0,
    ) -> Run:
        """`examples` are the sampler's first draw from `rows`."""
        encoder, sampler, spec, label = self.encoder, self.sampler, self.encoder.spec, self.encoder.label
        assert spec.training.batch_size
        network = Network.of(encoder)
        redraw = (lambda epoch: self._lesson(sampler.examples(rows, epoch))) if spec.negatives.sampled else None
        feed = Feed(self._lesson(examples), network.architecture.tables, spec.training.batch_size, redraw, self.shapes)
        validate = None
        if valid:
            valid = sampler.examples(valid, 0) if spec.negatives.sampled else valid
            held_out, offsets = encoder.encode(valid.blocks, rows.scratch), valid.column(sampler.offsets)[:, None]
            answers = valid.column(label.values), valid.column(label.weights)

            def validate(weights: Weights) -> Metrics:
                return evaluate_logits(label, compute_logits(Loaded.of(network, weights), held_out) + offsets, *answers)

        self.progress.start(title, epochs, feed.steps)
        stressed = network.emphasising(class_emphasis(spec, label))
        return run_epochs(stressed, spec, state, feed, epochs, validate, self.progress, least_loss)

    def _lesson(self, rows: Rows) -> Lesson:
        label = self.encoder.label
        values, weights = rows.column(label.values), rows.column(label.weights)
        weights = weights * class_emphasis(self.encoder.spec, label)[values] if label.classes else weights
        columns = label.targets(values), weights / (weights.mean() or 1), rows.column(self.sampler.offsets)
        return Lesson(self.encoder.encode(rows.blocks, rows.scratch), *columns)


def _logbook(encoder: Encoder, prepared: Prepared) -> Logbook:
    """Test days are left for a later warm start to learn. Days before the training days are done with."""
    history, digests = {None: prepared.rows} | prepared.events, Digests()
    for name, rows in history.items():
        digests = digests.adding(record_of(name), stamped := Stamped.of(encoder, prepared.tables, name, rows))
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
