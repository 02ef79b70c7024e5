"""Hashes of rows, by which a model tells that it was trained on the rows that it is measured on."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from widedeep.data.blocks import Block, Reading
from widedeep.data.hashing import mix
from widedeep.data.keys import Keys
from widedeep.data.rows import Rows
from widedeep.data.tables import SideTables
from widedeep.data.threads import in_parallel
from widedeep.features.encoder import Encoder
from widedeep.features.label import Label

KEPT_FINGERPRINTS = 1 << 18


def row_fingerprints(encoder: Encoder, tables: SideTables, block: Block) -> np.ndarray:
    """A hash of each row's label and of all that the features read from it."""
    return row_hashes(block, tables.own([encoder.label.reading, *encoder.readings]), encoder.label)


def fingerprints_of(encoder: Encoder, tables: SideTables, rows: Rows) -> np.ndarray:
    hashed, blocks = partial(row_fingerprints, encoder, tables), rows.blocks
    return sketch(
        each for k in range(0, len(blocks), 16) for each in in_parallel(hashed, blocks[k : k + 16], len(rows))
    )


def row_hashes(block: Block, readings: Iterable[Reading], label: Label) -> np.ndarray:
    hashes = np.zeros(block.rows, np.uint64)
    for reading in readings:
        column = label.values(block).astype(np.float64) if reading == label.reading else block[reading]
        if not isinstance(column, Keys):
            keys = np.fmax(column, -np.inf).view(f"u{column.itemsize}")  # NaN has many bit patterns
        elif column.offsets is None:
            keys = column.flat
        else:
            items = column.flat if column.weights is None else mix(column.flat, column.weights.view(np.uint32))
            keys = np.diff(np.append(np.uint64(0), items.cumsum())[column.offsets])
        hashes = (hashes ^ hashes >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15) + keys
    return mix(0, hashes)


def sketch(fingerprints: Iterable[np.ndarray]) -> np.ndarray:
    """The smallest fingerprints, sorted: an even sample of the rows, and one that any other rows can be checked on."""
    kept = np.zeros(0, np.uint64)
    for more in fingerprints:
        more = more[more < kept[-1]] if len(kept) == KEPT_FINGERPRINTS else more
        kept = np.sort(np.concatenate([kept, more]))[:KEPT_FINGERPRINTS]
    return kept


def overlap(trained: np.ndarray, evaluated: np.ndarray) -> float:
    """The share of evaluated rows that were trained on, or 0 if repeats among the training rows would explain it."""
    if len(trained) == KEPT_FINGERPRINTS:
        evaluated = evaluated[evaluated <= trained[-1]]
    if not len(evaluated) or np.array_equal(trained, evaluated):
        return float(len(evaluated) > 0)
    share = np.mean(trained[np.searchsorted(trained, evaluated).clip(max=len(trained) - 1)] == evaluated)
    same = trained[1:] == trained[:-1]
    repeated = np.mean(np.append(same, False) | np.append(False, same))
    chance = 3 * np.sqrt(repeated * (1 - repeated) * (1 / len(evaluated) + 2 / len(trained)))
    return float(share) if share > repeated + chance + 0.01 else 0.0
