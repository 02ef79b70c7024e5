"""The label and the row weights: how they are read, and how logits become scores."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal

import numpy as np
import pyarrow as pa

from widedeep.data import flags
from widedeep.data.blocks import AsNumbers, Block, Reading
from widedeep.data.canonical import canonical_text
from widedeep.data.cells import MISSING_WORDS, refuse
from widedeep.data.conventions import Convention
from widedeep.data.keys import Keys, parse_keys
from widedeep.data.numbers import parse_numbers
from widedeep.data.rows import Rows
from widedeep.data.rules import Rules
from widedeep.errors import InputError, listing
from widedeep.spec import Spec, Task
from widedeep.spec.options import Class

log = logging.getLogger(__name__)

MAX_CLASSES = 1000
MOST_FOLLOWED = 16
"""With more classes than this, only the commonest have their rates tallied, and decide where numbers are cut."""
YES = {"true", "t", "yes", "y", "positive", "pos", "success"}
NO = {"false", "f", "no", "n", "negative", "neg", "none", "failure"}
_DIGITS_AND_WORDS = ("0", "1", "false", "true")
NOT_A_CLASS = set(MISSING_WORDS) - {"none", "nil", "-", "--", "."}


def class_text(value: Class) -> str:
    """A saved model's classes are canonical already, by its own rules. The first edition's change none of them."""
    return canonical_text(pa.array([value]), Rules(edition=1))[0][0].as_py()


def class_key(text: str) -> str:
    """A label without its case or a final full stop, as in the census's `>50K.`. A decimal goes by its value."""
    if re.fullmatch(r"-?\d+(\.\d+|(\.\d+)?E-\d\d?)", text):
        return format(Decimal(text).normalize(), "f")
    return (text.removesuffix(".") or text).casefold()


def class_numbers(names: Sequence[str], classes: Sequence[Class]) -> np.ndarray:
    """The position among `classes` of each name, or -1."""
    exact = {class_text(value): number for number, value in enumerate(classes)}
    loose = {class_key(text): number for text, number in exact.items()}
    # Any two words for yes and no stand for all. Among other classes, only `0` and `1` are also `false` and `true`.
    words = flags.MEANINGS if flags.are_flags(loose) else {each: flags.MEANINGS[each] for each in _DIGITS_AND_WORDS}
    by_meaning = {words[key]: number for key, number in loose.items() if key in words}
    loose = {word: by_meaning[meaning] for word, meaning in words.items() if meaning in by_meaning} | loose
    composed = (unicodedata.normalize("NFC", name) for name in names)
    return np.array([exact.get(name, loose.get(class_key(name), -1)) for name in composed], np.int32)


@dataclass(frozen=True)
class AsClasses(Reading):
    classes: tuple[Class, ...] = field(default=(), compare=False)

    def parse(self, cells: pa.Array, convention: Convention) -> Keys:
        keys = parse_keys(cells, rules=convention.rules)
        names = keys.spell(np.arange(len(keys.distinct)))[0].to_pylist()
        listed = set(map(class_text, self.classes))
        refuse(
            np.array([name.lower() in NOT_A_CLASS and name not in listed for name in names])[keys.codes],
            "is no label, and every row needs one. Fill it in, remove the row, or list the value in `classes`.",
        )
        if self.classes:
            refuse(
                (class_numbers(names, self.classes) < 0)[keys.codes],
                f"isn't one of the classes {listing(self.classes)}. Correct the label, or train a multiclass model "
                "on rows that have it.",
            )
        return keys


@dataclass(frozen=True)
class AsTargets(AsNumbers):
    def parse(self, cells: pa.Array, convention: Convention) -> np.ndarray:
        values = parse_numbers(cells, convention.decimal, "if it holds classes, pass --task multiclass")
        refuse(~(np.abs(values) < 1e100), "is no label, and every row needs a finite one. Mend or remove the row.")
        return values


@dataclass(frozen=True)
class AsWeights(AsNumbers):
    def parse(self, cells: pa.Array, convention: Convention) -> np.ndarray:
        values = parse_numbers(cells, convention.decimal, "a weight must be one")
        refuse(~((values >= 0) & (values < 1e100)), "is no weight. Give every row a finite weight of 0 or more.")
        return values


@dataclass(frozen=True)
class _StandsFor(Reading): ...


STANDS_FOR = _StandsFor("")
"""A column that no file has: where negatives were down-sampled, how many rows each row stands for."""


@dataclass(frozen=True)
class Label:
    column: str
    task: Task
    classes: tuple[Class, ...] = ()
    """For a binary task, the negative class and then the positive."""
    weight: str | None = None
    means: tuple[float, ...] = ()
    """For each output: the class's share of the training rows, or the mean label."""
    spread: float = 1.0
    """The label's deviation about `means`. A regression is trained in units of it."""
    mean_weight: float = 1.0
    shift: float = 0.0
    """Added to the logits after training, to calibrate them."""

    @classmethod
    def unfitted(cls, spec: Spec) -> Label:
        """Enough of a label to read its columns."""
        assert spec.task
        return cls(spec.label, spec.task, spec.classes or (), spec.weight)

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.task == "multiclass" else 1

    @property
    def reading(self) -> Reading:
        return AsTargets(self.column) if self.task == "regression" else AsClasses(self.column, self.classes)

    @property
    def readings(self) -> list[Reading]:
        return [self.reading, AsWeights(self.weight)] if self.weight else [self.reading]

    def values(self, block: Block) -> np.ndarray:
        """Each row's class number, or its label."""
        column = block[self.reading]
        if self.task == "regression":
            return column
        return class_numbers(column.names.to_pylist(), self.classes)[column.codes]

    def weights(self, block: Block) -> np.ndarray:
        weights = block[AsWeights(self.weight)] if self.weight else np.ones(block.rows)
        return weights * block[STANDS_FOR] if STANDS_FOR in block else weights

    def position(self, value: Class) -> int:
        """Among the classes, or -1."""
        return int(class_numbers([class_text(value)], self.classes)[0])

    def positive(self, block: Block) -> np.ndarray:
        """Which rows went well: the positive class, or a label above the mean. Among many classes, all."""
        if self.task == "multiclass":
            return np.ones(block.rows, bool)
        return self.values(block) > (self.means[0] if self.task == "regression" else 0)

    def with_negatives_weighted(self, block: Block, share: float) -> Block:
        """The block, given that it has this share of the negatives."""
        before = block.columns.get(STANDS_FOR, 1)
        return replace(block, columns=block.columns | {STANDS_FOR: before / np.where(self.positive(block), 1, share)})

    def commonest(self, most: int = MOST_FOLLOWED) -> np.ndarray:
        """The outputs that stand for all where statistics are kept, in order."""
        return np.sort(np.argsort(self.means)[::-1][:most])

    def outcomes(self, block: Block, outputs: np.ndarray) -> np.ndarray:
        """What each of these outputs should predict, [rows, outputs]."""
        values = self.values(block)[:, None]
        return (values == outputs if self.task == "multiclass" else values[:, outputs]).astype(np.float64)

    def surprises(self, block: Block, outputs: np.ndarray) -> np.ndarray:
        """The outcomes, less their means and over their spread."""
        return (self.outcomes(block, outputs) - np.take(self.means, outputs)) / self.spread

    def targets(self, values: np.ndarray) -> np.ndarray:
        """Label values as the loss takes them."""
        return ((values - self.means[0]) / self.spread if self.task == "regression" else values).astype(np.float32)

    def prior(self) -> np.ndarray:
        """The logits of a model that predicts the mean."""
        shares = np.clip(self.means, 1e-6, 1 - 1e-6)
        logits = {"binary": np.log(shares / (1 - shares)), "multiclass": np.log(shares), "regression": 0 * shares}
        return logits[self.task].astype(np.float32)

    def in_own_units(self, logits: np.ndarray) -> np.ndarray:
        """The network's outputs in float64, and a regression's in the label's units."""
        logits = logits.astype(np.float64)
        return logits * self.spread + self.means if self.task == "regression" else logits

    def with_classes(self, rows: Rows, positive: Class | None) -> Label:
        return self if self.task == "regression" else replace(self, classes=self._classes(rows, positive))

    def fit(self, rows: Rows) -> Label:
        total = sum(self.weights(block).sum() for block in rows.blocks)
        if total == 0:
            raise InputError(f"Every weight in column {self.weight!r} is zero. Give some rows a weight above zero.")
        if self.task == "multiclass":
            means = sum(np.bincount(self.values(b), self.weights(b), self.outputs) for b in rows.blocks) / total
            squares = (means * (1 - means)).clip(0) * (np.count_nonzero(means) > 1)
        else:
            means = np.array([sum(self.weights(block) @ self.values(block) for block in rows.blocks) / total])
            squares = sum(self.weights(block) @ (self.values(block) - means) ** 2 for block in rows.blocks) / total
        spread = float(np.sqrt(np.mean(squares)))
        if spread <= 1e-12 * np.abs(means).max() and self.task != "regression":
            counted = "rows with a weight" if self.weight else "rows to train on"
            raise InputError(f"Only one class of {self.column!r} has {counted}. A model needs two classes.")
        # Events are counted in this unit, which down-sampling mustn't change.
        mean_weight = float(rows.column(lambda b: b[AsWeights(self.weight or "")]).mean()) if self.weight else 1.0
        return replace(self, means=tuple(means.tolist()), spread=spread or 1.0, mean_weight=mean_weight)

    def spellings(self, rows: Rows) -> Counter[str]:
        counts: Counter[str] = Counter()
        for block in rows.blocks:
            keys = block[self.reading]
            for name, count in zip(keys.names.to_pylist(), keys.counts().tolist(), strict=True):
                counts[name] += count
        return +counts

    def _classes(self, rows: Rows, positive: Class | None) -> tuple[Class, ...]:
        spellings = self.spellings(rows)
        classes = list(self.classes) or classes_of(spellings)
        if not self.classes and len(classes) < len(spellings):
            log.info("The label's spellings %s are read as %s.", listing(spellings), listing(classes))
        if len(classes) > (MAX_CLASSES if self.classes else min(MAX_CLASSES, max(100, 0.9 * len(rows)))):
            raise InputError(
                f"The label {self.column!r} has {len(classes):,} classes in {len(rows):,} rows. There may be up to "
                f"{MAX_CLASSES:,}, and they must repeat. If it is a quantity, pass --task regression."
            )
        if len(set(map(class_text, classes))) < len(classes):
            raise InputError(f"`classes` has the same class twice: {listing(classes)}. Keep one spelling of each.")
        if len(set(map(type, classes))) > 1:
            classes = list(map(class_text, classes))
        counts = np.bincount(class_numbers(list(spellings), classes), list(spellings.values()), len(classes))
        if np.count_nonzero(counts) < 2:
            raise InputError(
                f"The label {self.column!r} has only one class, {classes[counts.argmax()]!r}, in all {len(rows):,} "
                "training rows. Add rows of another class, or check that this is the column to predict. For a log "
                "of positives alone, set negatives.sampled."
            )
        if self.task == "multiclass":
            return tuple(classes)
        if len(classes) > 2:
            found = ", ".join(f"{classes[k]!r} in {counts[k]:,.0f}" for k in np.argsort(-counts)[:12])
            raise InputError(
                f"A binary task has two classes, but the label {self.column!r} has {len(classes)}: {found} of the "
                "rows. Correct the odd labels, or pass --task multiclass."
            )
        chosen = 1 if self.classes and positive is None else self._positive(classes, counts, positive)
        return classes[1 - chosen], classes[chosen]

    def _positive(self, classes: list[Class], counts: np.ndarray, given: Class | None) -> int:
        if given is not None:
            if (number := class_numbers([class_text(given)], classes)[0]) < 0:
                raise InputError(
                    f"The positive class {given!r} isn't in {self.column!r}. Pick from {listing(classes)}."
                )
            return int(number)
        if not isinstance(classes[0], str):
            return 1
        words = [class_key(str(value)) for value in classes]
        means_yes = [(word in YES) - (word in NO or word.startswith(("no ", "not ", "non-"))) for word in words]
        return max((1, 0), key=lambda k: (means_yes[k], -counts[k]))


def as_logged(rows: Rows, spec: Spec, label: Label) -> Rows:
    """Rows of the log, with their negatives weighted if those were down-sampled before it was saved."""
    if spec.negatives.logged == 1:
        return rows
    return Rows((label.with_negatives_weighted(block, spec.negatives.logged) for block in rows.blocks), rows.scratch)


def classes_of(spellings: Counter[str]) -> list[Class]:
    """Sorted, each in its commonest spelling; as numbers or booleans if all of them are."""
    commonest = {class_key(name): name for name, _ in reversed(spellings.most_common())}
    if set(commonest) <= {"false", "true"}:
        return [word == "true" for word in sorted(commonest)]
    if len(commonest) > 2 and flags.are_flags(commonest):  # from files that write them in different ways
        return [False, True]
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in commonest):
        return sorted(map(int, commonest))
    full_stops = all(name.endswith(".") and len(name) > 1 for name in commonest.values())
    return [commonest[key][: -1 if full_stops else None] for key in sorted(commonest)]
