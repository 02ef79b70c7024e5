"""What the features that keep a history of events have in common."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from widedeep.data.blocks import AsNumbers, Block, Reading
from widedeep.features.base import Feature
from widedeep.features.label import Label
from widedeep.spec.features import OfEvents


class Remembering[OptionsT: OfEvents](Feature[OptionsT]):
    """`fit` is given the events up to the end of training, to learn scales from. `remember` is given them all."""

    @property
    def readings(self) -> list[Reading]:
        return [*super().readings, *([self.clock.reading] if self.clock else [])]

    @property
    def event_readings(self) -> list[Reading]:
        """What it reads of an event, besides the label."""
        where = [AsNumbers(self.options.where)] if self.options.where else []
        return [*(reading for part in self.parts for reading in part.readings), *self.readings, *where]

    @abstractmethod
    def remember(self, events: Iterable[Block], label: Label) -> None:
        """Add events to its history. `state` is replaced, not changed, so a model that shares it stays as it was."""

    @abstractmethod
    def history(self, block: Block, label: Label) -> dict[str, np.ndarray | pa.Array]:
        """What each row sees, in its own units and by name."""

    def chosen(self, events: Iterable[Block], label: Label) -> Iterator[Block]:
        for block in events:
            kept = label.positive(block) if self.options.positives else np.ones(block.rows, bool)
            if self.options.where:
                kept &= np.nan_to_num(block[AsNumbers(self.options.where)]) != 0
            yield block if kept.all() else block.take(np.flatnonzero(kept))
