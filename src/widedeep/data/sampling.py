"""A sample of raw cells, from which the kinds of the columns are told before any is parsed."""

import hashlib
import pickle
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from widedeep.data.blocks import block_rows
from widedeep.data.cells import is_list, plain
from widedeep.data.hashing import mix
from widedeep.data.source import Source
from widedeep.data.threads import ahead

SAMPLE_CELLS = 1 << 22
HEAD_ROWS = 4096


class Sample(NamedTuple):
    columns: dict[str, pa.Array]
    rows: int
    """How many rows it was drawn from."""


def sample_head(sources: Sequence[Source], columns: Sequence[str]) -> Sample:
    table = next((table for source in sources for table in source.tables(columns, HEAD_ROWS)), None)
    return Sample({name: plain(table[name]) for name in columns}, table.num_rows) if table else Sample({}, 0)


def sample_all(sources: Sequence[Source], columns: Sequence[str]) -> Sample:
    """Rows from all over the data, in order: the first ones of a sorted file would mislead."""
    most, rows, threshold = min(100_000, max(5_000, SAMPLE_CELLS // len(columns))), 0, np.uint64(2**64 - 1)
    tables, draws = [], []
    for source in sources:
        for table in ahead(source.tables(columns, block_rows(len(columns)))):
            drawn = mix(1, np.arange(rows, rows + table.num_rows))
            rows += table.num_rows
            tables.append(pa.table([_light(plain(cells)) for cells in table.columns], list(columns)))
            draws.append(drawn)
            if len(candidates := np.concatenate(draws)) > most:
                threshold = np.partition(candidates, most - 1)[most - 1]
                tables = [table.filter(drawn <= threshold) for table, drawn in zip(tables, draws, strict=True)]
                draws = [drawn[drawn <= threshold] for drawn in draws]
    return Sample({name: _joined([plain(table[name]) for table in tables]) for name in columns if rows}, rows)


def _light(cells: pa.Array) -> pa.Array:
    """Of cells as large as images, a sample keeps a hash: enough to tell which are equal."""
    if not ("binary" in str(cells.type) and cells.nbytes > 256 * len(cells)):
        return cells
    return pa.array([cell and hashlib.sha256(pickle.dumps(cell)).digest() for cell in cells.to_pylist()])


def _joined(pieces: list[pa.Array]) -> pa.Array:
    """One column from files that may store it in different types."""
    if len({piece.type for piece in pieces}) > 1:
        lists = [piece.cast(pa.list_(pa.string())) for piece in pieces if is_list(piece)]
        pieces = lists or [piece.cast(pa.string()) for piece in pieces]
    return pa.concat_arrays(pieces)
