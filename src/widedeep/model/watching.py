"""The shares of gaps in a model's training rows, to tell when later rows aren't what they seem."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.data.blocks import AsNumbers, Block
from widedeep.data.rows import Rows
from widedeep.data.tables import Table
from widedeep.features.encoder import Encoder
from widedeep.features.numeric import FAR, SIZE, number_marks

JUMP = 0.1

Shares = dict[str, dict[str, float]]


class Gaps:
    """Each column's shares of values that are missing, zero, unknown or far out of range, and its numbers' size."""

    def __init__(self, encoder: Encoder, blocks: Iterable[Block] = (), trained_on: bool = False) -> None:
        self._encoder, self._trained_on = encoder, trained_on
        self._counts: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros(2))
        for block in blocks:
            self.add(block)

    def add(self, block: Block) -> None:
        marks: dict[tuple[str, str], np.ndarray] = {}
        for feature in self._encoder.features.values():
            if not feature.only_remembered and (gaps := feature.gaps(block, self._trained_on)):
                marks |= {(feature.readings[0].column, kind): marked for kind, marked in gaps.items()}
        self._count(marks | self._feedback(block, None))

    def with_events(self, events: Mapping[Any, Rows]) -> Gaps:
        for name, rows in events.items():
            for block in rows.sample.blocks:
                self._count(self._feedback(block, name))
        return self

    def _feedback(self, block: Block, events: str | None) -> dict[tuple[str, str], np.ndarray]:
        """A fault in what only history reads shows in no score until the next day."""
        marks: dict[tuple[str, str], np.ndarray] = {}
        for reading in self._encoder.event_readings(events):
            if type(reading) is AsNumbers and reading in block:
                values, column = block[reading], f"{events}.{reading.column}" if events else reading.column
                marks |= {(column, kind): each for kind, each in number_marks(values).items()}
        return marks

    def _count(self, marks: dict[tuple[str, str], np.ndarray]) -> None:
        for key, marked in marks.items():
            self._counts[key] += marked.sum(dtype=float) if key[1] == SIZE else np.count_nonzero(marked), len(marked)

    def shares(self) -> Shares:
        return self.blended({})

    def blended(self, usual: Shares) -> Shares:
        """The shares, leaning on the usual ones as far as there are few values to tell them by."""
        shares: Shares = defaultdict(dict, {column: dict(each) for column, each in usual.items()})
        for (column, kind), (marked, total) in self._counts.items():
            before = usual.get(column, {}).get(kind)
            if before is not None:
                shares[column][kind] = float((marked + 100 * before) / (total + 100))
            elif total or kind != SIZE:
                shares[column][kind] = float(marked / (total or 1))
        return dict(shares)

    def jumps(self, usual: Shares, grave: bool = False) -> list[str]:
        """A sentence for each change beyond chance: a share up by `JUMP`, or a size changed tenfold.

        A `grave` jump halves the share of good values. Being out of range isn't one, as counters grow.
        """
        sentences = []
        for (column, kind), (marked, total) in self._counts.items():
            if not total or (before := usual.get(column, {}).get(kind)) is None:
                continue
            now, chance = marked / total, 1.5 / total**0.5
            if kind == SIZE:
                if abs(now - before) > 1 + 3 * chance:
                    sentences.append(
                        f"Column {column!r} has values about {10 ** (now - before):.2g} times the size of those that "
                        "the model was built on. Check its unit."
                    )
            elif (
                kind != FAR and 1 - now < (1 - before) / 2 - chance * (1 - before) ** 0.5
                if grave
                else now > before + JUMP + chance
            ):
                sentences.append(
                    f"Column {column!r} is {kind} in {now:.0%} of its values, against {before:.0%} in "
                    "the data that the model was built on. Check its source, spelling and unit."
                )
        return sentences


def table_jumps(name: str, old: Table, new: Table) -> list[str]:
    """A sentence for each sign that a side table's replacement is a broken export."""
    sentences = []
    if (lost := 1 - np.isin(old.keys, new.keys).mean()) > 0.5:
        sentences.append(f"The new table {name!r} lacks {lost:.0%} of the old one's keys. It replaces it, whole.")
    for column in old.cells.column_names:
        before, now = (_empty_share(table.cells[column]) for table in (old, new))
        if now > before + JUMP + 1.5 / len(new) ** 0.5:
            sentences.append(
                f"Column {column.rpartition('/')[0]!r} of the table {name!r} is missing in {now:.0%} of its rows, "
                f"against {before:.0%} before. Check its source."
            )
    return sentences


def _empty_share(cells: pa.ChunkedArray) -> float:
    if pa.types.is_large_list(cells.type):
        return float(np.mean(pc.list_value_length(cells).to_numpy() == 0))
    empty = pc.equal(cells, "") if pa.types.is_string(cells.type) else pc.is_null(cells, nan_is_null=True)
    return float(np.mean(empty.to_numpy()))
