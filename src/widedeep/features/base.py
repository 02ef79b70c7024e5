"""What a feature is to the later stages: a list of inputs, and their values for a block of rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa

from widedeep.data.blocks import Block, Reading
from widedeep.data.clock import Clock
from widedeep.data.keys import Keys
from widedeep.data.rows import Rows
from widedeep.data.vectors import Vectors
from widedeep.features.label import Label
from widedeep.spec.base import Options

RAMP = 0.5


@dataclass(frozen=True)
class Dense:
    """`width` inputs to the deep half.

    An expanded input is stored as one value a row and widened inside the step. For `ramp` the value
    is a position along `width` ramps, each `RAMP` long, and for `one_hot` an id.
    """

    name: str
    width: int
    expansion: Literal["none", "ramp", "one_hot"] = "none"
    means: tuple[float, ...] = ()
    """For ramps, each one's mean height, which is taken off it."""

    @property
    def stored(self) -> int:
        return self.width if self.expansion == "none" else 1


@dataclass(frozen=True)
class Lookup:
    """Ids into `size` rows of weights: embeddings of a `dimension`, or without one the wide half's."""

    name: str
    size: int
    dimension: int | None = None
    listed: bool = False
    pooling: str = "sum"
    zeroed: int = 0
    """How many of the last embeddings start at zero, since training may never reach them."""
    shared: str | None = None
    """The name of another lookup, whose rows it reads."""

    @property
    def rows_name(self) -> str:
        return self.shared or self.name


@dataclass(frozen=True)
class Fused:
    """A vector for the fusion. It is all zeros where it is missing, and otherwise ends in a number that isn't."""

    name: str
    width: int


Input = Dense | Lookup | Fused


class Ids(NamedTuple):
    values: np.ndarray  # -1 for nothing
    offsets: np.ndarray | None = None  # for lists
    scales: np.ndarray | None = None  # for lists: how many times each item counts, if not once


Values = np.ndarray | Ids | Vectors


class Ageing(NamedTuple):
    """How much older a warm start makes the ids that it doesn't meet, and when they go."""

    elapsed: int = 0
    limit: float = np.inf
    horizon: int | None = None
    """In a log with a time: the second before which no window reaches, and no live key's last event is."""


class Feature[OptionsT: Options](ABC):
    """All that a feature learns is in `state` and `spellings`, which are saved with the model."""

    only_remembered = False
    """True of a part that is read only of past events, to be listed: it may be feedback."""

    def __init__(self, name: str, options: OptionsT, parts: Sequence[Feature], clock: Clock) -> None:
        self.name, self.options, self.parts, self.clock = name, options, parts, clock
        self.state: dict[str, np.ndarray] = {}
        self.spellings: list[pa.Array] = []
        """The text of each id of a learned vocabulary; one array for each crossed part."""
        self.tracked: dict[str, np.ndarray] = {}
        """What only a later warm start needs. It is saved with the optimizers' state."""

    def like(self, other: Feature) -> Self:
        """Share all that another has learned."""
        self.state, self.spellings, self.tracked = other.state, other.spellings, other.tracked
        return self

    @property
    def readings(self) -> list[Reading]:
        return [reading for part in self.parts for reading in part.readings]

    @property
    def listed(self) -> bool:
        """Whether a row has a list of values."""
        return any(part.listed for part in self.parts)

    @property
    def leaves(self) -> list[str]:
        """The names of the features that it is finally made of."""
        return [name for part in self.parts for name in part.leaves] or [self.name]

    @abstractmethod
    def fit(self, rows: Rows, label: Label) -> None:
        """Learn from training rows. The parts have been fitted already."""

    @abstractmethod
    def inputs(self) -> list[Input]: ...

    @abstractmethod
    def encode(self, block: Block) -> list[Values]:
        """For each of `inputs()`: values [rows] or [rows, stored], ids, or vectors."""

    @abstractmethod
    def keys(self, block: Block, bins: int) -> Keys:
        """The values that a cross or a tally combines. A number is cut into `bins` for this."""

    def grow(self, rows: Rows, ageing: Ageing) -> None:  # noqa: B027 (most kinds have nothing to do)
        """Take in the values of new training rows. Bins and scales stay. Arrays are replaced, never changed."""

    def forget_rows(self, ageing: Ageing) -> None:  # noqa: B027 (most kinds have nothing to do)
        """Training is over: drop what was kept only for its rows, and history that has expired."""

    def gaps(self, block: Block, trained_on: bool) -> dict[str, np.ndarray]:
        """Which values are `missing` and which `unknown`. Scoring compares the shares with training's.

        A row that was `trained_on` is judged as it would have been if it hadn't.
        """
        return {}
