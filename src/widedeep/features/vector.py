"""A ready-made vector, or the one that a pretrained encoder gives a text or an image."""

from dataclasses import replace

import numpy as np

from widedeep import spec
from widedeep.data.blocks import Block, Reading
from widedeep.data.keys import Keys
from widedeep.data.rows import Rows
from widedeep.data.vectors import AsVectors, Vectors
from widedeep.errors import InputError
from widedeep.features.base import Feature, Fused, Input, Values
from widedeep.features.label import Label
from widedeep.pretrained.encoders import Content, Pretrained

MOST_DEVIATIONS = 10


def _content(options: spec.Vector) -> Content:
    return "image" if isinstance(options, spec.Image) else "text"


def pinned(options: spec.Vector) -> spec.Vector:
    """With its encoder's exact revision, and the output to take."""
    if not options.encoder:
        return options
    encoder = Pretrained.pinned(_content(options), options.encoder, options.revision)
    output = encoder.embedding_output() if options.output is None else options.output
    return options.model_copy(update={"encoder": encoder.name, "revision": encoder.revision, "output": output})


class Vector(Feature[spec.Vector]):
    @property
    def readings(self) -> list[Reading]:
        options, column = self.options, self.options.column or self.name
        if not options.encoder:
            return [AsVectors(column)]
        encoder = Pretrained(_content(options), options.encoder, options.revision or "", options.output or 0)
        return [AsVectors.encoded(column, encoder)]

    def fit(self, rows: Rows, label: Label) -> None:
        sums = np.zeros((3, 1))
        for block in rows.blocks:
            vectors = self._vectors(block, len(sums[0]) if sums[0, 0] else None)
            if (counts := vectors.counts() * ~vectors.empty()).any():
                sums = sums + [counts @ vectors.matrix.astype(float) ** power for power in (0, 1, 2)]
        if not sums[0, 0]:
            raise InputError(f"Column {self.readings[0].column!r} is empty in every training row. Fill or drop it.")
        mean = sums[1] / sums[0]
        spread = np.sqrt(np.maximum(sums[2] / sums[0] - mean**2, 0))
        spread = np.where(spread > 1e-6 * np.abs(mean), spread, np.inf)
        self.state = {"mean": mean.astype(np.float32), "spread": spread.astype(np.float32)}

    def inputs(self) -> list[Input]:
        return [Fused("vector", len(self.state["mean"]) + 1)]

    def encode(self, block: Block) -> list[Values]:
        """Standardised, and then scaled to a length of about 1, so that wide and narrow vectors learn alike."""
        width = len(self.state["mean"])
        vectors = self._vectors(block, width)
        present, matrix = ~vectors.empty(), np.zeros((len(vectors.distinct), width + 1), np.float32)
        if present.any():
            standard = (vectors.matrix[present] - self.state["mean"]) / self.state["spread"]
            matrix[present, :-1], matrix[present, -1] = standard.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS), 1
        return [replace(vectors, names=None, matrix=matrix / np.float32(width**0.5))]

    def _vectors(self, block: Block, width: int | None) -> Vectors:
        vectors = block[self.readings[0]]
        if width and vectors.matrix.shape[1] != width and not vectors.empty().all():
            raise InputError(
                f"Column {self.readings[0].column!r} has vectors of {vectors.matrix.shape[1]:,} numbers, and had "
                f"{width:,} in training. Make them all in the same way."
            )
        return vectors

    def keys(self, block: Block, bins: int) -> Keys:
        raise InputError(f"Feature {self.name!r} is a vector, which can't be crossed or tallied. Leave it out of `of`.")

    def gaps(self, block: Block, trained_on: bool) -> dict[str, np.ndarray]:
        vectors = block[self.readings[0]]
        return {"missing": vectors.empty()[vectors.codes]}
