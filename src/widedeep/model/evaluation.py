"""Metrics of a model on labelled rows: over all of them, and over slices."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from widedeep.data.blocks import AsKeys, Block, Reading
from widedeep.data.clock import day_name
from widedeep.data.hashing import group
from widedeep.data.keys import EMPTY, EXACT, Keys, parse_keys
from widedeep.data.opening import DataLike
from widedeep.data.rows import Rows
from widedeep.data.scratch import Scratch
from widedeep.data.source import name_key, reading_warnings
from widedeep.data.vectors import AsVectors
from widedeep.data.words import AsWords
from widedeep.errors import InputError
from widedeep.features.label import Label
from widedeep.model.fingerprints import overlap, row_fingerprints, sketch
from widedeep.model.positives import Ranked, rank_positives
from widedeep.model.results import evaluate_logits
from widedeep.model.scoring import FormatLike, Scorer, Watch
from widedeep.training.metrics import Metrics
from widedeep.training.ranking import logged_metrics

MAX_SLICES = 1000
EXACT_ROWS, CELLS_A_UNIT = 2_000_000, 1 << 14


class AsLogged(NamedTuple):
    """Scored rows, from which the metrics of any of them follow. `Ranked` is the same for a log of positives."""

    label: Label
    k: int
    logits: np.ndarray
    values: np.ndarray
    weights: np.ndarray
    users: np.ndarray | None = None
    items: np.ndarray | None = None

    def metrics(self, rows: np.ndarray | None = None, brief: bool = False) -> Metrics:
        """Of all, or of the rows at these positions."""
        some = slice(None) if rows is None else rows
        logits, values, weights = self.logits[some], self.values[some], self.weights[some]
        if rows is not None and not weights.any():
            return {"rows": len(rows)}
        metrics = evaluate_logits(self.label, logits, values, weights, brief=brief)
        if self.users is not None:
            known = self.users[some] != EMPTY
            users, items = group(self.users[some][known])[1], None if self.items is None else self.items[some][known]
            metrics |= logged_metrics(users, items, logits[known, 0], values[known] == 1, weights[known], self.k)
        return metrics


@dataclass(frozen=True)
class Evaluation:
    scorer: Scorer
    k: int = 10
    by: str | None = None
    user: str | None = None

    def of_data(self, data: DataLike, format: FormatLike) -> Metrics:
        metrics = self.of_blocks(self.read(data, format, warnings := list[str](), [self.by_reading]))
        return metrics | {"warnings": warnings + metrics["warnings"]}

    def read(
        self, data: DataLike, format: FormatLike, warnings: list[str], more: Iterable[Reading | None]
    ) -> Iterator[Block]:
        encoder, reader = self.scorer.encoder, self.scorer.reader(format)
        readings = [*encoder.log_readings(remembered=False), *filter(None, [*self._roles, *more])]
        yield from reader.blocks(sources := reader.open(data, readings), readings)
        warnings += reading_warnings(sources)

    def of_blocks(self, blocks: Iterable[Block]) -> Metrics:
        slices, warnings = Slices(self), list[str]()

        def sliced() -> Iterable[Block]:
            for block in blocks:
                slices.add(block)
                yield block

        if self.by or any(self._roles) or self.scorer.label.task != "binary":
            measured = self.measure(sliced() if self.by else blocks, warnings)
            metrics = measured.metrics()
        else:
            metrics = self._pooled(self._watched(blocks, warnings))
        metrics |= {"global_step": self.scorer.trained.summary.global_step, "warnings": warnings}
        if self.by:
            metrics |= {"by": self.by, "slices": {name: measured.metrics(rows) for name, rows in slices.rows().items()}}
        return metrics

    def measure(self, blocks: Iterable[Block], warnings: list[str]) -> AsLogged | Ranked:
        if not self.scorer.encoder.spec.negatives.sampled:
            return self._as_logged(self._watched(blocks, warnings))
        rows = Rows(self._watched(blocks, warnings), Scratch())
        return rank_positives(self.scorer, rows, self.k, warnings)

    def _watched(self, blocks: Iterable[Block], warnings: list[str]) -> Iterator[Block]:
        trained, watch, fingerprints = self.scorer.trained, Watch(self.scorer), sketch([])
        for block in (block for block in blocks if block.rows):
            watch.add(block)
            fingerprints = sketch([fingerprints, row_fingerprints(trained.encoder, trained.tables, block)])
            yield block
        if not len(fingerprints):
            raise InputError("The data has no rows, or none that meet data.where, so there is nothing to evaluate.")
        warnings += watch.warnings()
        if seen := overlap(trained.fingerprints, fingerprints):
            warnings.append(f"{seen:.0%} of these rows were in the training data, so the metrics flatter the model.")

    def _pooled(self, blocks: Iterable[Block]) -> Metrics:
        """In bounded memory: past `EXACT_ROWS`, rows of one class whose logits nearly agree become one heavier row."""
        label, held, rows = self.scorer.label, list[tuple[np.ndarray, ...]](), 0
        for block in blocks:
            held.append((self.scorer.logits(block), label.values(block), label.weights(block)))
            rows += block.rows
            if sum(len(piece[0]) for piece in held) > EXACT_ROWS:
                logits, values, weights = map(np.concatenate, zip(*held, strict=True))
                cells, codes = group(
                    np.floor(logits[:, 0].clip(-1e6, 1e6) * CELLS_A_UNIT).astype(np.int64) * 2 + values
                )
                held = [((cells[:, None] // 2 + 0.5) / CELLS_A_UNIT, cells % 2, np.bincount(codes, weights))]
        metrics = evaluate_logits(label, *map(np.concatenate, zip(*held, strict=True)))
        return metrics | {"rows": rows, "loss": metrics["loss"] * (metrics["rows"] / rows)}

    @property
    def _roles(self) -> tuple[AsKeys | None, AsKeys | None]:
        log, is_binary = self.scorer.encoder.spec.log, self.scorer.label.task == "binary"
        user = self.user or log.user
        return (AsKeys(user), AsKeys(log.item) if log.item else None) if user and is_binary else (None, None)

    def _as_logged(self, blocks: Iterable[Block]) -> AsLogged:
        label, roles = self.scorer.label, [role for role in self._roles if role]
        reads = self.scorer.logits, label.values, label.weights
        scored = [[read(block) for read in reads] + [block[role].flat for role in roles] for block in blocks]
        return AsLogged(label, self.k, *map(np.concatenate, zip(*scored, strict=True)))

    @property
    def by_reading(self) -> Reading | None:
        """A side table's column, or a list, is read as the model reads it."""
        encoder, tables = self.scorer.encoder, self.scorer.trained.tables
        if not self.by:
            return None
        if name_key(self.by) == name_key(encoder.spec.log.time or ""):
            return encoder.clock.reading
        alike = [reading for reading in tables.needs(encoder.readings)[tables.home(self.by)] if _same(reading, self.by)]
        if alike and all(isinstance(reading, AsVectors | AsWords) for reading in alike):
            raise InputError(f"Column {self.by!r} is a text, an image or a vector. Slice by a category or a number.")
        alike = [reading for reading in alike if not isinstance(reading, AsVectors | AsWords)]
        return next((r for r in alike if tables.home(self.by) or isinstance(r, AsKeys)), AsKeys(self.by))


class Slices:
    """The rows that have each value of a column, gathered block by block."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._column, self._reading, self._clock = evaluation.by, evaluation.by_reading, evaluation.scorer.encoder.clock
        self._total, self._pieces = 0, defaultdict[str, list[np.ndarray]](list)

    def add(self, block: Block) -> None:
        keys, folding = self._keys(block), getattr(self._reading, "folding", EXACT)
        order = np.argsort(keys.codes, kind="stable")
        codes, starts = np.unique(keys.codes[order], return_index=True)
        names = keys.spell(codes)[0].to_pylist()
        for name, rows in zip(names, np.split(keys.owners[order], starts[1:]), strict=False):
            self._pieces[name.lower() if folding.ignore_case else name].append(rows + self._total)
        self._total += len(keys)
        if len(self._pieces) > MAX_SLICES:
            raise InputError(
                f"Column {self._column!r} has more than {MAX_SLICES:,} values. Slice by one that has fewer."
            )

    def _keys(self, block: Block) -> Keys:
        assert self._reading
        values = block[self._reading]
        if self._clock and self._reading == self._clock.reading:
            days, codes = np.unique(self._clock.days(values), return_inverse=True)
            return parse_keys(pa.array(map(day_name, days), pa.string()))[codes]
        return values if isinstance(values, Keys) else parse_keys(self._reading.cells(values))

    def rows(self) -> dict[str, np.ndarray]:
        names = sorted(self._pieces, key=lambda name: (not name.isdigit(), name.isdigit() * len(name), name))
        return {name: np.concatenate(self._pieces[name]) for name in names}


def _same(reading: Reading, column: str) -> bool:
    return name_key(reading.column) == name_key(column)
