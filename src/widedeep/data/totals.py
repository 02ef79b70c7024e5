"""The row of totals that a spreadsheet has under its table."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.data.cells import distinct_text
from widedeep.data.numbers import parse_numbers, readable_as_numbers

_TITLE = re.compile(
    r"(?i)\W*(grand |overall |sub-?)?"
    r"(totals?|sums?|summe|gesamt\w*|totaal|totale|somme|suma|合计|合計|average|avg|mean|median|count|min\w*|max\w*)\W*"
)
MOST_SUMMARY_ROWS = 6
LEAST_UNTITLED = 10
"""In a shorter table, a last row could be the sum of the others by chance."""
Read = Callable[[list[int]], Iterable[pa.Table]]


def count_summary_rows(ending: Sequence[Sequence[str]], read: Read) -> int:
    """How many of a file's last rows are its totals, and the averages and the like that stand with them.

    `read` gives all the rows, these too, of the columns at some positions. A title isn't enough, since `Total` is also
    a brand: most numbers in one of the rows must be their columns' sums. With no title, all of them must be.
    """
    titled = len(list(takewhile(lambda row: any(map(_TITLE.fullmatch, row)), reversed(ending))))
    first_cell = ending[-1][0].strip()
    if not titled and first_cell and not _TITLE.match(first_cell):
        return 0
    stated = np.array([_numbers(pa.array(row)) for row in ending[-max(titled, 1) :]])  # [rows, marks, columns]
    positions = np.flatnonzero(~np.isnan(stated).all(axis=(0, 1))).tolist()
    if not positions or not (titled or len(positions) == sum(bool(cell.strip()) for cell in ending[-1][1:])):
        return 0

    stated, sums, addends = (
        np.nan_to_num(stated[..., positions]),
        np.zeros((2, len(positions))),
        np.zeros(len(positions)),
    )
    for table in read(positions):
        values = np.nan_to_num([_numbers(cells.combine_chunks()) for cells in table.columns])  # [columns, marks, rows]
        sums += values.sum(axis=2).T
        addends += values.any(axis=1).sum(axis=1)
    for count in range(len(stated), 0, -1):
        above = sums - stated[-count:].sum(axis=0)
        is_stated = stated[-count:].any(axis=1)
        is_sum = (np.isclose(above, stated[-count:], rtol=1e-4, atol=0.005) & (above != 0)).any(axis=1)
        is_sum &= addends - count >= (2 if titled else LEAST_UNTITLED)
        shares = is_sum.sum(axis=1) / is_stated.sum(axis=1).clip(1)
        if shares.max() > 0.5 if titled else shares.max() == 1:
            return count
    return 0


def _numbers(cells: pa.Array) -> np.ndarray:
    """[2, cells]: the values with a decimal point and with a decimal comma, or NaN."""
    text, codes = distinct_text(cells)
    readable = readable_as_numbers(text).items()
    return np.array([parse_numbers(pc.if_else(fits, text, None), mark)[codes] for mark, fits in readable])
