"""The parts of a trained model: what training produces, and what a model folder holds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from widedeep.data.conventions import Usual
from widedeep.data.tables import SideTables
from widedeep.features.encoder import Encoder
from widedeep.model.logbook import Logbook
from widedeep.model.watching import Shares
from widedeep.network.architecture import Weights
from widedeep.network.naming import by_name
from widedeep.training.metrics import Metrics


@dataclass(frozen=True)
class Summary:
    """How training went."""

    rows: int
    epochs: int
    global_step: int
    history: list[dict[str, Any]]
    """For each epoch, its `train_loss` and its `valid` metrics."""
    valid: Metrics | None = None
    test: Metrics | None = None
    warnings: list[str] = field(default_factory=list)
    skill: float | None = None
    """On rows that it hadn't learned, the share of a constant prediction's loss that it last saved."""
    warm_start: dict[str, Any] | None = None
    """What was kept of the parent, and what added and reset."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The columns that inference passed over, each with the reason."""
    exported: bool = False


@dataclass(frozen=True)
class Trained:
    encoder: Encoder
    weights: Weights
    """Packed, as the network takes them."""
    optimizer: Weights
    """The optimizers' slots, as `SLOT/WEIGHT` with the weights' saved names. Scoring doesn't read them."""
    summary: Summary
    gaps: Shares
    fingerprints: np.ndarray
    conventions: Usual
    """How the training files were written and read. `usual` completes it."""
    tables: SideTables
    logbook: Logbook
    typical: Weights
    """The mean of each of the network's inputs. Contributions are measured from it."""
    is_whole: bool = True
    """False if it was loaded only for scoring."""

    @property
    def usual(self) -> Usual:
        """What it expects of data."""
        optional = frozenset(column for column, shares in self.gaps.items() if shares.get("missing"))
        return self.conventions._replace(optional=optional)

    @property
    def wide(self) -> Weights:
        """The wide half's weights, by input name."""
        named = by_name(self.weights, self.encoder.layout)
        return {name.removeprefix("wide/"): weights for name, weights in named.items() if name.startswith("wide/")}
