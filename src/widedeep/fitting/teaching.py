"""Between fitted features and the loop: rows are encoded once, and any number of runs can then learn them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from widedeep.data.encoded import Encoded
from widedeep.data.rows import Rows
from widedeep.features.encoder import Encoder
from widedeep.fitting.examples import Sampler, class_emphasis
from widedeep.model.results import evaluate_logits
from widedeep.network.architecture import Network, Weights
from widedeep.network.inference import Loaded, compute_logits
from widedeep.progress import Progress
from widedeep.training.feed import Feed, Lesson, Shapes
from widedeep.training.loop import Run, run_epochs
from widedeep.training.metrics import Metrics
from widedeep.training.state import State


class Exam(NamedTuple):
    """Validation rows."""

    encoded: Encoded
    offsets: np.ndarray
    values: np.ndarray
    weights: np.ndarray


Taken = TypeVar("Taken", Lesson, Exam)


@dataclass(frozen=True)
class Course:
    lesson: Lesson
    redraw: Callable[[int], Lesson] | None
    """Gives an epoch's lesson, where negatives are sampled."""
    exam: Exam | None

    @classmethod
    def of(cls, encoder: Encoder, sampler: Sampler, rows: Rows, examples: Rows, valid: Rows | None) -> "Course":
        """`examples` are the sampler's first draw from `rows`."""
        is_sampled, label, exam = encoder.spec.negatives.sampled, encoder.label, None
        if valid:
            valid = sampler.examples(valid, 0) if is_sampled else valid
            columns = map(valid.column, (sampler.offsets, label.values, label.weights))
            exam = Exam(encoder.encode(valid.blocks, rows.scratch), *columns)
        lesson = partial(_lesson, encoder, sampler)
        return cls(
            lesson(examples), (lambda epoch: lesson(sampler.examples(rows, epoch))) if is_sampled else None, exam
        )

    def with_tables(self, names: dict[str, str]) -> "Course":
        """The same ids, into tables of other names."""

        def renamed(rows: Taken) -> Taken:
            return rows._replace(encoded=rows.encoded.with_tables(names))

        redraw = self.redraw
        return Course(
            renamed(self.lesson), redraw and (lambda epoch: renamed(redraw(epoch))), self.exam and renamed(self.exam)
        )


def _lesson(encoder: Encoder, sampler: Sampler, rows: Rows) -> Lesson:
    label = encoder.label
    values, weights = rows.column(label.values), rows.column(label.weights)
    weights = weights * class_emphasis(encoder.spec, label)[values] if label.classes else weights
    columns = label.targets(values), weights / (weights.mean() or 1), rows.column(sampler.offsets)
    return Lesson(encoder.encode(rows.blocks, rows.scratch), *columns)


@dataclass(frozen=True)
class Teacher:
    progress: Progress
    shapes: Shapes

    def train(
        self, encoder: Encoder, state: State, course: Course, epochs: int, title: str, least_loss: float = 0
    ) -> Run:
        spec, label, network, exam = encoder.spec, encoder.label, Network.of(encoder), course.exam
        assert spec.training.batch_size
        feed = Feed(course.lesson, network.architecture.tables, spec.training.batch_size, course.redraw, self.shapes)

        def validate(weights: Weights) -> Metrics:
            assert exam
            logits = compute_logits(Loaded.of(network, weights), exam.encoded) + exam.offsets[:, None]
            return evaluate_logits(label, logits, exam.values, exam.weights)

        self.progress.start(title, epochs, feed.steps)
        stressed = network.emphasising(class_emphasis(spec, label))
        return run_epochs(stressed, spec, state, feed, epochs, exam and validate, self.progress, least_loss)
