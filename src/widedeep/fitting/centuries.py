"""Which century a column's two-digit years are in. `55` is 1955 among birth dates, and 2055 where mortgages end."""

import re
from collections.abc import Callable
from datetime import date

import numpy as np

BIRTH_NAME = re.compile(r"(?i)birth|born|(^|[\W_])dob($|[\W_])")


def last_year_of(column: str, read: Callable[[int], np.ndarray]) -> int | None:
    """The end of the hundred years that have the column's dates in their middle.

    `read` gives the dates as seconds since 1970, for a given latest year that two digits can stand for.
    """
    this_year = date.today().year
    years = _years(read(this_year))
    if not len(years):
        return None
    if not np.array_equal(years, _years(read(this_year + 100))):
        years = _years(read(this_year if BIRTH_NAME.search(column) else _end_of_run(years, this_year)))
    # The year 9999 often stands for never, and the year 1 for unknown.
    usual = years[np.abs(years - this_year) < 200]
    first, last = np.quantile(usual, [0.01, 0.99]) if len(usual) else (this_year, this_year)
    return int(max(last, (first + last) / 2 + 50))


def _end_of_run(years: np.ndarray, this_year: int) -> int:
    """The years' last two digits lie on a circle, and the widest gap on it is where their run ends.

    The run is in the past, unless it can be one that has begun, or is about to, and ends within fifty years.
    """
    digits = np.unique(years % 100)
    gaps = np.diff(digits, append=digits[0] + 100)
    past_end = this_year - (this_year - digits[gaps.argmax()]) % 100
    future_end, future_start = past_end + 100, past_end + gaps.max()
    is_running = future_start <= this_year + 10 and future_end <= this_year + 50
    return int(future_end if is_running else past_end)


def _years(seconds: np.ndarray) -> np.ndarray:
    return seconds.astype("datetime64[s]").astype("datetime64[Y]").astype(np.int64) + 1970
