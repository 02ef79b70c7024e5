"""Between fitted features and the loop: rows are encoded once, and any number of runs can then learn them."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from widedeep.data.blocks import Block
from widedeep.data.encoded import Encoded
from widedeep.data.rows import Rows
from widedeep.features.encoder import Encoder
from widedeep.fitting.examples import Sampler, class_emphasis
from widedeep.model.fingerprints import row_hashes
from widedeep.model.results import evaluate_logits
from widedeep.network.architecture import Network, Weights
from widedeep.network.inference import Loaded, compute_logits
from widedeep.progress import Progress
from widedeep.training.checkpoints import Keeper, Position
from widedeep.training.devices import device_name
from widedeep.training.feed import Feed, Lesson, Shapes
from widedeep.training.loop import Goal, Run, Validation, run_epochs
from widedeep.training.metrics import Metrics
from widedeep.training.team import Team


@dataclass(frozen=True)
class Course:
    """It is encoded on first use, so a worker can be sent its share before that."""

    encoder: Encoder
    sampler: Sampler
    rows: Rows
    examples: Rows
    """The sampler's first draw from `rows`."""
    valid: Rows | None
    mean_weight: float | None = None
    """Of all the examples, if these are only a share."""

    @cached_property
    def lesson(self) -> Lesson:
        return self.lesson_of(self.examples)

    @cached_property
    def exam(self) -> tuple[Encoded, np.ndarray, np.ndarray, np.ndarray] | None:
        """The validation rows, their offsets, their labels and their weights."""
        if not (valid := self.valid):
            return None
        valid, label = self.sampler.examples(valid, 0) if self.is_sampled else valid, self.encoder.label
        encoded = self.encoder.encode(valid.blocks, self.rows.scratch)
        return encoded, valid.column(self.sampler.offsets), valid.column(label.values), valid.column(label.weights)

    @property
    def is_sampled(self) -> bool:
        return bool(self.encoder.spec.negatives.sampled)

    def lesson_of(self, examples: Rows) -> Lesson:
        label, mean = self.encoder.label, self.mean_weight or self.mean_weight_of(examples)
        reads = lambda b: label.targets(label.values(b)), lambda b: self._weights(b) / mean, self.sampler.offsets
        return Lesson(self.encoder.encode(examples.blocks, examples.scratch), *map(examples.kept_column, reads))

    def mean_weight_of(self, examples: Rows) -> float:
        return float(sum(self._weights(block).sum() for block in examples.blocks)) / len(examples) or 1

    def _weights(self, block: Block) -> np.ndarray:
        label = self.encoder.label
        return label.weights(block) * (
            class_emphasis(self.encoder.spec, label)[label.values(block)] if label.classes else 1
        )


@dataclass(frozen=True)
class Teacher:
    progress: Progress
    shapes: Shapes = field(default_factory=Shapes)
    keeper: Keeper = field(default_factory=Keeper)
    team: Team = field(default_factory=Team)

    @property
    def place(self) -> str:
        return device_name()

    def train(self, course: Course, at: Position, goal: Goal, encoder: Encoder | None = None) -> Run:
        """`encoder` is one `under` another spec than the course's."""
        encoder = encoder or course.encoder
        spec, label, network = encoder.spec, encoder.label, Network.of(encoder)
        assert spec.training.batch_size
        names = {a.name: b.name for a, b in zip(course.encoder.layout.tables, encoder.layout.tables, strict=True)}

        def renamed(lesson: Lesson) -> Lesson:
            return lesson._replace(encoded=lesson.encoded.with_tables(names))

        def redraw(epoch: int) -> Lesson:
            return renamed(
                course.lesson_of(course.sampler.examples(course.rows, epoch * self.team.size + self.team.rank))
            )

        def metrics(weights: Weights, encoded: Encoded) -> Metrics:
            assert course.exam
            _, offsets, *answers = course.exam
            return evaluate_logits(
                label, compute_logits(Loaded.of(network, weights), encoded) + offsets[:, None], *answers
            )

        tables, batch_size = network.architecture.tables, spec.training.batch_size
        feed = Feed(
            renamed(course.lesson), tables, batch_size, redraw if course.is_sampled else None, self.shapes, self.team
        )
        validation = Validation(course.exam[0].with_tables(names), metrics) if course.exam else None
        stressed = network.emphasising(class_emphasis(spec, label))
        with self.keeper.listening():
            return run_epochs(stressed, spec, at, feed, goal, validation, self.progress, self.keeper)


def job_mark(encoder: Encoder, data: Iterable[Rows | None], weights: Iterable[np.ndarray] = ()) -> str:
    """A digest of the spec, of all that is read of these rows, and of the `weights` that training starts from."""
    digest, readings = hashlib.sha256(encoder.spec.model_dump_json().encode()), dict.fromkeys(encoder.all_readings)
    for block in (block for rows in data if rows for block in rows.blocks):
        digest.update(row_hashes(block, [reading for reading in readings if reading in block], encoder.label).data)
    for array in weights:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
