"""Each column's contribution to a row's logit."""

from typing import Any

import numpy as np

from widedeep.data.encoded import Encoded
from widedeep.data.rows import Rows
from widedeep.errors import InputError
from widedeep.features.base import Feature
from widedeep.features.encoder import Encoder
from widedeep.network.architecture import Network, Weights
from widedeep.network.attribution import Attribution, mean_inputs
from widedeep.network.inference import Loaded

PARTS = ("baseline", "wide", "deep")
TYPICAL_ROWS = 1800


def typical_row(encoder: Encoder, weights: Weights, rows: Rows) -> Weights:
    """The mean inputs of about a batch of the rows."""
    some = rows.where(rows.drawn(0, "typical", TYPICAL_ROWS / len(rows)))
    return mean_inputs(Loaded.of(Network.of(encoder), weights), encoder.layout, encoder.encode(some.blocks))


def columns_of(feature: Feature) -> list[str]:
    """The time counts only where it is the subject, and not where it says which history a row sees."""
    first, *others = feature.readings
    return list(
        dict.fromkeys(
            r.column for r in (first, *others) if r == first or not feature.clock or r != feature.clock.reading
        )
    )


class Contributions:
    """A feature that is made of several columns gives each an equal part of its share."""

    def __init__(self, encoder: Encoder, network: Loaded, typical: Weights) -> None:
        self.attribution, self._label = Attribution(network, encoder.layout, typical), encoder.label
        made_of = [columns_of(encoder.features[name]) for name in self.attribution.features]
        self.columns = list(dict.fromkeys(column for columns in made_of for column in columns))
        self.titles = [*PARTS, *(f"contribution_{column}" for column in self.columns)]
        self._parts = np.array([[(column in each) / len(each) for column in self.columns] for each in made_of])

    def of(self, encoded: Encoded) -> np.ndarray:
        """For each row, `PARTS` and then `columns`. A regression's are in the label's units."""
        shares = self.attribution.shares(encoded).astype(float)
        shares[:, 1:] *= self._label.spread if self._label.task == "regression" else 1
        return np.hstack([self._label.in_own_units(shares[:, :1]), shares[:, 1:3], shares[:, 3:] @ self._parts])

    def records(self, shares: np.ndarray) -> list[dict[str, Any]]:
        """With each row's `contributions` in order of size."""
        return [
            dict(zip(PARTS, row, strict=False))
            | {"contributions": dict(sorted(zip(self.columns, row[3:], strict=True), key=lambda pair: -abs(pair[1])))}
            for row in shares.tolist()
        ]


class Importance:
    """The mean size of each column's contribution, and of each half's."""

    def __init__(self) -> None:
        self._rows, self._sums = 0, np.zeros(1)

    def add(self, shares: np.ndarray) -> None:
        self._rows, self._sums = self._rows + len(shares), self._sums + np.abs(shares).sum(axis=0)

    def result(self, contributions: Contributions) -> dict[str, Any]:
        if not self._rows:
            raise InputError("The data has no rows, so there is nothing to explain.")
        (means,) = contributions.records(self._sums[None] / self._rows)
        return {"rows": self._rows, "importance": means["contributions"], "halves": {k: means[k] for k in PARTS[1:]}}
