"""The model as users hold it: raw rows in, scores and metrics out."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pyarrow as pa

from widedeep.data.blocks import Block, Reading, read_blocks
from widedeep.data.opening import DataLike, open_sources, paths_in
from widedeep.data.source import empty_row_warnings
from widedeep.data.writing import write_tables
from widedeep.errors import InputError, listing
from widedeep.features.keyed import Keyed
from widedeep.model import store
from widedeep.model.results import as_frame_like, evaluate_logits, prediction_table
from widedeep.model.trained import Summary, Trained
from widedeep.model.watching import Gaps, overlap, row_fingerprints, sketch
from widedeep.network.architecture import Network, Weights
from widedeep.network.inference import compute_logits
from widedeep.network.naming import by_name
from widedeep.spec import Format, Spec, revise
from widedeep.training.metrics import Metrics

log = logging.getLogger(__name__)

FormatLike = Mapping[str, Any] | None


class Model:
    """A trained Wide & Deep model. Get one from `widedeep.train` or `widedeep.load`.

    Where a method takes `format`, that is options of the spec's `data` table, such as `{"encoding": "cp1252"}`.
    """

    def __init__(self, trained: Trained) -> None:
        self._trained, self._encoder, self._label = trained, trained.encoder, trained.encoder.label

    @property
    def spec(self) -> Spec:
        """The spec that trained it, with all that was inferred filled in."""
        return self._encoder.spec

    @property
    def summary(self) -> Summary:
        return self._trained.summary

    @property
    def classes(self) -> tuple[Any, ...]:
        """In order; for a binary task the positive class is second."""
        return self._label.classes

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model folder. It replaces a model or an empty folder, and nothing else."""
        store.save(self._trained, Path(path))

    def predict(self, data: DataLike, keep: Sequence[str] = (), format: FormatLike = None) -> Any:
        """`prediction` and `score` for each row, in order, after the `keep` columns.

        A pandas or Polars frame gives one of its kind, and any other data an Arrow table.
        """
        return as_frame_like(data, pa.concat_tables(self._predictions(data, keep, format, [])))

    def predict_to(
        self, data: DataLike, out: str | os.PathLike[str], keep: Sequence[str] = (), format: FormatLike = None
    ) -> dict[str, Any]:
        """As `predict`, but streamed to a CSV, TSV, Parquet or JSON Lines file. Returns the `rows` and `warnings`."""
        out, sizes = Path(out), []
        warnings: list[str] = []
        if out.exists() and any(out.samefile(path) for path in paths_in(data) or ()):
            raise InputError(f"{out} is among the input files, and would be lost. Choose another --out.")
        if out.name == store.VALUES and (out.parent / store.MANIFEST).exists():
            raise InputError(f"{out} is part of a model, and would be lost. Choose another --out.")

        def counted() -> Iterator[pa.Table]:
            for table in self._predictions(data, keep, format, warnings):
                sizes.append(table.num_rows)
                yield table

        write_tables(counted(), out)
        return {"rows": sum(sizes), "warnings": warnings}

    def evaluate(self, data: DataLike, format: FormatLike = None) -> Metrics:
        """The metrics on labelled rows, as a flat dictionary."""
        warnings: list[str] = []
        return self.evaluate_blocks(self._read(data, self._label.readings, format, warnings), warnings)

    def evaluate_blocks(self, blocks: Iterable[Block], warnings: list[str]) -> Metrics:
        """As `evaluate`, for rows that are parsed already, adding to the `warnings` that reading them gave."""
        gaps, scored, fingerprints = Gaps(self._encoder), [], []
        for block in blocks:
            gaps.add(block)
            scored.append((self._logits(block), self._label.values(block), self._label.weights(block)))
            fingerprints.append(sketch([row_fingerprints(self._encoder, block)]))
        if not scored:
            raise InputError("The data has a header but no rows, so there is nothing to evaluate.")
        warnings += gaps.jumps(self._trained.gaps)
        if seen := overlap(self._trained.fingerprints, sketch(fingerprints)):
            warnings.append(f"{seen:.0%} of these rows were in the training data, so the metrics flatter the model.")
        metrics = evaluate_logits(self._label, *map(np.concatenate, zip(*scored, strict=True)))
        return metrics | {"global_step": self.summary.global_step, "warnings": _logged(warnings)}

    def wide_weights(self, feature: str) -> pa.Table:
        """A category's or an exact cross's values, each with its `rows` in training and its wide `weight`."""
        weights = by_name(self._trained.weights, self._encoder.layout)
        named = {
            name: each
            for name, each in self._encoder.features.items()
            if isinstance(each, Keyed) and each.spellings and f"wide/{name}/ids" in weights
        }
        if feature not in named:
            raise InputError(f"{feature!r} has no wide weights with names. These features do: {listing(named, 30)}.")
        found, weight = named[feature], weights[f"wide/{feature}/ids"]
        titles = [f"weight_{value}" for value in self.classes] if weight.shape[1] > 1 else ["weight"]
        return pa.table([*found.spellings, found.state["counts"], *weight.T], [*found.leaves, "rows", *titles])

    def _predictions(
        self, data: DataLike, keep: Sequence[str], format: FormatLike, warnings: list[str]
    ) -> Iterator[pa.Table]:
        kept = [Reading(column) for column in dict.fromkeys([keep] if isinstance(keep, str) else keep)]
        gaps, schema = Gaps(self._encoder), None
        for block in self._read(data, kept, format, warnings):
            gaps.add(block)
            table = prediction_table(self._label, self._logits(block), {r.column: block[r] for r in kept}, schema)
            schema = table.schema
            yield table
        if schema is None:
            nothing = {reading.column: pa.array([], pa.string()) for reading in kept}
            yield prediction_table(self._label, np.zeros((0, self._label.outputs)), nothing)
        warnings += gaps.jumps(self._trained.gaps)
        _logged(warnings)

    def _read(
        self, data: DataLike, more: Sequence[Reading], options: FormatLike, warnings: list[str]
    ) -> Iterator[Block]:
        # The other options described the training files. Applied to these, they could misread them silently.
        format = revise(Format, {"names": self.spec.data.names}, options or {}, at="data.")
        readings = [*self._encoder.readings, *more]
        unneeded = [reading.column for reading in self._label.readings if reading not in more]
        sources = open_sources(data, format, [reading.column for reading in readings], unneeded)
        yield from read_blocks(sources, readings, format, self._trained.convention)
        warnings += empty_row_warnings(sources)

    def _logits(self, block: Block) -> np.ndarray:
        return compute_logits(*self._compiled, self._encoder.encode([block]))

    @cached_property
    def _compiled(self) -> tuple[Network, Weights]:
        return Network.of(self._encoder), jax.device_put(self._trained.weights)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._trained,)

    def __repr__(self) -> str:
        label, features = self._label, len(self.spec.features)
        return f"<widedeep.Model: {label.task} {label.column!r}, {features} features, {self.summary.rows:,} rows>"


def _logged(warnings: list[str]) -> list[str]:
    for warning in warnings:
        log.warning("%s", warning)
    return warnings
