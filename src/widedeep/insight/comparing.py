"""Two models on the same rows, with intervals for their differences.

A difference is a weighted mean of one number for each row or user, so its error comes from their
spread. Pairing cancels most of the noise. A user's rows aren't independent, and count as one draw.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from widedeep.data.blocks import Block
from widedeep.data.frames import held
from widedeep.data.hashing import group
from widedeep.data.keys import EMPTY
from widedeep.data.opening import DataLike
from widedeep.data.rows import Rows
from widedeep.data.scratch import Scratch
from widedeep.errors import InputError, listing
from widedeep.fitting.examples import Catalogue, Sampler
from widedeep.model.fingerprints import fingerprints_of, overlap
from widedeep.model.scoring import FormatLike, Scorer
from widedeep.training.metrics import row_losses, sigmoid
from widedeep.training.ranking import user_aucs

Z = 2.576
"""Intervals are 99% ones: a daily gate looks at several, every day."""


class Scored(NamedTuple):
    task: str
    logits: np.ndarray  # in the label's own units
    labels: np.ndarray
    weights: np.ndarray
    users: np.ndarray | None

    @classmethod
    def of(cls, scorer: Scorer, rows: Rows, reference: Scorer, logits: np.ndarray | None = None) -> Scored:
        """In a log of positives, negatives are drawn from the `reference` model's items, alike for any model.

        Other rows' `logits` may be given, if they have been computed already.
        """
        encoder, label, sampler = scorer.encoder, scorer.label, Sampler(reference.encoder.spec, scorer.label)
        if encoder.spec.negatives.sampled:
            ids = reference.pairing.catalogue(reference.trained.logbook.latest["item"])
            items = scorer.pairing.items(ids, scorer.trained.logbook.latest["item"])
            sampler = replace(sampler, catalogue=Catalogue(scorer.pairing, items, reference.seen.values))
            rows = sampler.examples(rows, 0)
        logits = rows.column(scorer.logits) if logits is None else logits
        logits = label.in_own_units(logits + rows.column(sampler.offsets)[:, None])
        users = None
        if encoder.spec.log.user:
            keys = rows.keys(encoder.spec.log.user)
            users = group(np.where(keys == EMPTY, np.arange(len(keys), dtype=np.uint64), keys))[1]
        return cls(label.task, logits, rows.column(label.values), rows.column(label.weights), users)

    @property
    def losses(self) -> np.ndarray:
        return row_losses(self.task, self.logits, self.labels)

    @property
    def predictions(self) -> np.ndarray:
        return sigmoid(self.logits[:, 0]) if self.task == "binary" else self.logits[:, 0]

    @property
    def constant_losses(self) -> np.ndarray:
        """Those of always predicting these rows' own mean."""
        if self.task == "regression":
            return (self.labels - np.average(self.labels, weights=self.weights)) ** 2
        return -np.log((np.bincount(self.labels, self.weights) / self.weights.sum()).clip(1e-300))[self.labels]

    def mean(self, values: np.ndarray) -> Estimate:
        shares = self.weights / self.weights.sum()
        return Estimate.of(values @ shares, (values - values @ shares) * shares, self.users)


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def of(cls, value: float, pulls: np.ndarray, users: np.ndarray | None = None) -> Estimate:
        """`pulls` are how much each row moves the value."""
        pulls = pulls if users is None else np.bincount(users, pulls)
        reach = Z * np.sqrt(pulls @ pulls * len(pulls) / max(len(pulls) - 1, 1))
        return cls(float(value), float(value - reach), float(value + reach))


def paired(first: Scored, second: Scored) -> dict[str, dict[str, float]]:
    """For each metric: the `first`'s, the `second`'s, and the second less the first, with its `low` and `high`."""
    losses = first.mean(first.losses).value, first.mean(second.losses).value
    measured = {"loss": (*losses, first.mean(second.losses - first.losses))}
    positive, weights = first.labels == 1, first.weights
    if first.task == "binary" and weights[positive].any() and weights[~positive].any():
        (before, pulls), (after, new_pulls) = (_auc(each.logits[:, 0], positive, weights) for each in (first, second))
        measured["auc"] = before, after, Estimate.of(after - before, new_pulls - pulls, first.users)
    if first.task == "binary" and first.users is not None:
        (aucs, mass), (new_aucs, _) = (_user_aucs(each, first.users) for each in (first, second))
        if np.count_nonzero(mass) > 1:
            shares, change = mass / mass.sum(), new_aucs - aucs
            measured["gauc"] = (
                aucs @ shares,
                new_aucs @ shares,
                Estimate.of(change @ shares, (change - change @ shares) * shares),
            )
    return {
        name: {
            "first": float(before),
            "second": float(after),
            "difference": change.value,
            "low": change.low,
            "high": change.high,
        }
        for name, (before, after, change) in measured.items()
    }


def _auc(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """Also each row's pull on it (DeLong et al. 1988), from the share of the other class that the row beats."""
    ties = np.unique(scores, return_inverse=True)[1]
    shares = weights / np.where(positive, weights[positive].sum(), weights[~positive].sum())
    positives, negatives = np.bincount(ties, shares * positive), np.bincount(ties, shares * ~positive)
    beaten = np.where(
        positive, (negatives.cumsum() - negatives / 2)[ties], 1 - (positives.cumsum() - positives / 2)[ties]
    )
    auc = beaten[positive] @ shares[positive]
    return auc, (beaten - auc) * shares


def _user_aucs(scored: Scored, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.lexsort((-scored.logits[:, 0], users))
    return user_aucs(users[order], scored.logits[order, 0], scored.labels[order] == 1, scored.weights[order])


def rejoined(scorer: Scorer, rows: Rows) -> Rows:
    """Rows that were read for another model too, joined to this one's side tables."""
    readings, tables = scorer.encoder.readings, scorer.trained.tables
    return Rows((tables.joined(Block(block.rows, block.columns), readings) for block in rows.blocks), rows.scratch)


def share_trained_on(scorer: Scorer, rows: Rows) -> float:
    return overlap(scorer.trained.fingerprints, fingerprints_of(scorer.encoder, scorer.trained.tables, rows))


def compare(first: Scorer, second: Scorer, data: DataLike, format: FormatLike) -> dict[str, Any]:
    def kind(scorer: Scorer) -> tuple[Any, ...]:
        return (
            scorer.label.task,
            [scorer.label.position(value) for value in first.label.classes],
            scorer.encoder.spec.negatives.sampled,
        )

    if kind(first) != kind(second) or len(first.label.classes) != len(second.label.classes):
        shown = (f"{each.label.task} {listing(each.label.classes)}".strip() for each in (first, second))
        raise InputError(
            f"The models' tasks, classes or sampled negatives differ ({' and '.join(shown)}), "
            "so they can't be compared."
        )
    data, scored, warnings = held(data), [], []
    for name, scorer in ("first", first), ("second", second):
        reader, readings = scorer.reader(format), scorer.encoder.log_readings(remembered=False)
        if not (rows := Rows(reader.blocks(reader.open(data, readings), readings), Scratch())):
            raise InputError("The data has no rows, or none that meet data.where, so there is nothing to compare on.")
        if seen := share_trained_on(scorer, rows):
            warnings.append(f"{seen:.0%} of these rows were in the {name} model's training data, which flatters it.")
        scored.append(Scored.of(scorer, rows, first))
    if not np.array_equal(scored[0].labels, scored[1].labels):
        raise InputError(
            "The two models read other rows or other labels from this data. Check their label and data.where."
        )
    if not scored[0].weights.any():
        raise InputError(f"Every weight in column {first.label.weight!r} is zero in these rows. Weight some rows.")
    users = scored[1].users if scored[0].users is None else scored[0].users
    return {
        "rows": len(rows),
        **paired(scored[0]._replace(users=users), scored[1]._replace(weights=scored[0].weights)),
        "warnings": warnings,
    }
