"""A quick additive model of grouped rows, which says what a new grouping would add.

A grouping is a column's values, or a pair's. Its worth is measured on held-out rows: each row is
predicted from the other rows of its group, never from itself.
"""

from typing import NamedTuple

import numpy as np

from widedeep.data.hashing import group

DIRECT_CELLS = 1 << 17


class Grouping(NamedTuple):
    codes: np.ndarray  # intp [values], each below `size`
    size: int
    rows: np.ndarray | None = None  # for lists, the row of each value, ascending

    def head(self, rows: int) -> Grouping:
        if self.rows is None:
            return self._replace(codes=self.codes[:rows])
        end = np.searchsorted(self.rows, rows)
        return Grouping(self.codes[:end], self.size, self.rows[:end])

    def crossed(self, other: Grouping) -> Grouping:
        """At most one of the two may be a list."""
        if other.rows is not None:
            return other.crossed(self)
        codes = self.codes * other.size + (other.codes if self.rows is None else other.codes[self.rows])
        if self.size * other.size <= min(DIRECT_CELLS, 8 * len(codes)):
            return Grouping(codes, self.size * other.size, self.rows)
        distinct, codes = group(codes)
        return Grouping(codes.astype(np.intp), len(distinct), self.rows)

    def spread(self, by_row: np.ndarray) -> np.ndarray:
        return by_row[: len(self.codes)] if self.rows is None else by_row[self.rows]

    def sums(self, by_value: np.ndarray | None) -> np.ndarray:
        return np.bincount(self.codes, by_value, self.size)


class Gain(NamedTuple):
    share: float
    """Of the residual error, how much held-out rows lose."""
    z: float
    """In standard errors."""


class Residuals:
    def __init__(self, outcomes: np.ndarray, weights: np.ndarray, is_regression: bool) -> None:
        """`outcomes` are [rows, outputs]. Each class is taken against the rest."""
        self._outcomes, self._weights = np.ascontiguousarray(outcomes.T), weights / (weights.mean() or 1)
        self._is_regression = is_regression
        mean = (self._outcomes * self._weights).mean(axis=1, keepdims=True)
        start = mean if is_regression else np.log((mean + 1e-6) / (1 - mean + 1e-6))
        self._logits = np.zeros_like(self._outcomes) + start
        self._derive()

    def _derive(self) -> None:
        predicted = self._logits if self._is_regression else 0.5 + 0.5 * np.tanh(self._logits / 2)  # the sigmoid
        self._errors = (self._outcomes - predicted) * self._weights
        self._curvatures = self._weights * (
            np.ones_like(predicted) if self._is_regression else predicted * (1 - predicted)
        )
        self._curvatures += 1e-9

    def mean_square(self) -> float:
        return float(np.mean(self._errors * (self._outcomes - self._logits)))

    def absorb(self, grouping: Grouping) -> None:
        """One Newton step on each group's effect, shrunk by as much as the groups' real spread warrants."""
        for logits, errors, curvatures in zip(self._logits, self._errors, self._curvatures, strict=True):
            error, curvature = grouping.spread(errors), grouping.spread(curvatures)
            pull, mass = grouping.sums(error), grouping.sums(curvature)
            trust = 1 / (mass + 10 * curvatures.mean()) ** 2
            agreement = trust @ (pull**2 - grouping.sums(error**2))
            if agreement <= 0:
                continue
            variance = agreement / (trust @ (mass**2 - grouping.sums(curvature**2)) + 1e-30)
            effects = pull / (mass + (errors @ errors) / curvatures.sum() / variance)
            change = (effects if self._is_regression else effects.clip(-2, 2))[grouping.codes]
            if grouping.rows is not None:  # a list's items overlap, so their sum needs a step size
                change = np.bincount(grouping.rows, change, len(logits))
                change *= min(1, (change @ errors) / (change**2 @ curvatures + 1e-30))
            logits += change
        self._derive()

    def promise(self, grouping: Grouping) -> float:
        """A rough z for `gain` at a third of its cost, to rank many groupings by."""
        counts = grouping.sums(None)
        trust = 1 / (counts + 10)
        agreement = noise = 0.0
        for errors in self._errors:
            error = grouping.spread(errors)
            squares = error**2
            agreement += trust @ grouping.sums(error) ** 2 - trust[grouping.codes] @ squares
            noise += 2 * (trust**2 @ (counts * (counts - 1))) * (squares.sum() / (len(error) or 1)) ** 2
        return agreement / (noise**0.5 + 1e-30)

    def gain(self, grouping: Grouping, smoothing: float = 10) -> Gain:
        agreement = noise = size = total = 0.0
        for errors, curvatures in zip(self._errors, self._curvatures, strict=True):
            error, curvature = grouping.spread(errors), grouping.spread(curvatures)
            others = grouping.sums(error)[grouping.codes] - error
            guess = others / (grouping.sums(curvature)[grouping.codes] - curvature + smoothing * curvatures.mean())
            if grouping.rows is not None:
                guess = np.bincount(grouping.rows, guess, len(errors))
            agreement += guess @ errors
            noise += 2 * ((guess * errors) ** 2).sum()  # each pair of rows is counted from both ends
            size += guess**2 @ curvatures
            total += (errors @ errors) / curvatures.mean()
        if agreement <= 0:
            return Gain(0.0, 0.0)
        return Gain(agreement**2 / size / total, agreement / noise**0.5)
