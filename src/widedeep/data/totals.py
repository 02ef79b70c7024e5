"""The row of totals that a spreadsheet has under its table."""

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.data.cells import distinct_text
from widedeep.data.numbers import parse_numbers, readable_as_numbers

_TITLE = re.compile(
    r"(?i)\W*(grand |overall |sub-?)?(totals?|sums?|summe|gesamt\w*|totaal|totale|somme|suma|合计|合計)( .{0,20})?\W*"
)
LEAST_UNTITLED = 10
"""In a shorter table, a last row could be the sum of the others by chance."""


def is_totals(row: Sequence[str], read: Callable[[list[int]], Iterable[pa.Table]]) -> bool:
    """Whether a file's last row sums the others. `read` gives all rows, this one too, of the columns at some positions.

    A title isn't enough, since `Total` is also a brand. With one, some number must be its column's sum. With an empty
    first cell in place of a title, every number must be.
    """
    is_titled = any(_TITLE.fullmatch(cell) for cell in row)
    if not is_titled and row[0].strip():
        return False
    stated = _numbers(pa.array(row))
    positions = np.flatnonzero(~np.isnan(stated).all(axis=0)).tolist()
    if not positions or not (is_titled or len(positions) == sum(bool(cell.strip()) for cell in row)):
        return False

    sums, rows = np.zeros((2, len(positions))), -1
    for table in read(positions):
        sums += np.column_stack([np.nansum(_numbers(cells.combine_chunks()), axis=1) for cells in table.columns])
        rows += table.num_rows
    stated = stated[:, positions]
    agrees = (np.isclose(sums - stated, stated, rtol=1e-4, atol=0.005) & (stated != 0)).any(axis=0)
    return bool(rows >= 2 and agrees.any() if is_titled else rows >= LEAST_UNTITLED and agrees.all())


def _numbers(cells: pa.Array) -> np.ndarray:
    """[2, cells]: the values with a decimal point and with a decimal comma, or NaN."""
    text, codes = distinct_text(cells)
    readable = readable_as_numbers(text).items()
    return np.array([parse_numbers(pc.if_else(fits, text, None), mark)[codes] for mark, fits in readable])
