"""The parser of dates and times.

A cell is split into its date and its clock time. The clock is read by one regular expression; the
dates, of which a column has few, are read one by one.
"""

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.data.cells import cast, distinct_text, is_missing_word, refuse

DAY = 86_400
_CELL = (
    r"^(?P<date>.*?)(?:(?:^|[t\s,]+)(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r"\s*(?P<half>[ap]m)?\s*(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_NOISE = re.compile(
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b|[-/.,\s]|(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d)"
)
_UNAMBIGUOUS = ["%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y %b %d", "%b %Y", "%B %Y"]
_UNAMBIGUOUS += ["%Y %m", "%m %Y"]
_FORMATS = {True: ["%d %m %Y", "%d %m %y"], False: ["%m %d %Y", "%m %d %y"]}


def parse_times(cells: pa.Array, day_first: bool | None) -> np.ndarray:
    """float64 seconds since 1970, with NaN for missing. A time with a zone is moved to UTC."""
    if isinstance(cells.type, pa.TimestampType) or pa.types.is_date(cells.type):
        return cells.cast(pa.timestamp("us"), safe=False).cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e6
    text, codes = distinct_text(cast(cells, pa.string(), "a date"))
    seconds = read_both_ways(text)
    if day_first is None:
        first, second = seconds[True], seconds[False]
        refuse(
            ((first != second) & ~np.isnan(first + second))[codes],
            "can be read day first or month first, and no date near it settles which. "
            "Say which with --set data.day_first=true or false.",
        )
        day_first = np.isnan(first).sum() <= np.isnan(second).sum()
    refuse(
        (np.isnan(seconds[bool(day_first)]) & ~is_missing_word(text))[codes],
        "isn't a date, or has day and month the other way round. Write it as 2024-01-31 or 2024-01-31 14:30.",
    )
    return seconds[bool(day_first)][codes]


def shows_day_first(cells: pa.Array) -> bool | None:
    """Whether these dates put the day first, or None if none of them shows it."""
    if not pa.types.is_string(cells.type):
        return None
    failures = {order: np.isnan(seconds).sum() for order, seconds in read_both_ways(distinct_text(cells)[0]).items()}
    return None if failures[True] == failures[False] else bool(failures[True] < failures[False])


def read_both_ways(text: pa.Array) -> dict[bool, np.ndarray]:
    """Seconds since 1970 when read day first (True) and month first (False); NaN for what isn't a date."""
    year_first = pc.replace_substring_regex(
        pc.utf8_lower(text), r"^(.*) (\d+:[\d:]+(?: utc)?) (\d{4})$", r"\1 \3 \2"
    )  # C's ctime
    fields = pc.extract_regex(year_first, "(?s)" + _CELL)

    def number(name: str) -> np.ndarray:
        digits = fields.field(name)
        return pc.if_else(pc.equal(digits, ""), "0", digits).cast(pa.float64()).to_numpy()

    def equals(name: str, value: str) -> np.ndarray:
        return pc.equal(fields.field(name), value).to_numpy(zero_copy_only=False)

    hour = np.where(equals("half", ""), number("hour"), number("hour") % 12 + 12 * equals("half", "pm"))
    zone = np.where(equals("sign", "-"), -1, 1) * (number("zone_hour") * 3600 + number("zone_minute") * 60)
    clock = hour * 3600 + number("minute") * 60 + number("second") - zone
    clock[equals("date", "") & equals("hour", "")] = np.nan
    dates, codes = distinct_text(fields.field("date"))
    return {order: np.array([_midnight(d, order) for d in dates.to_pylist()])[codes] + clock for order in _FORMATS}


@lru_cache(maxsize=1 << 17)
def _midnight(date: str, day_first: bool) -> float:
    if not date:
        return 0.0
    date = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", date)
    words = " ".join(_NOISE.sub(" ", date).split())
    for form in _UNAMBIGUOUS + _FORMATS[day_first]:
        with suppress(ValueError):
            return (datetime.strptime(words, form) - datetime(1970, 1, 1)).total_seconds()
    return np.nan


def date_part(seconds: np.ndarray, part: str) -> np.ndarray:
    """One of `spec.features.DatePart`. Monday is weekday 0; the hour has a fraction."""
    if part == "instant":
        return seconds / DAY
    if part == "hour":
        return seconds % DAY / 3600
    days = np.floor(seconds / DAY)
    if part == "weekday":
        return (days + 3) % 7
    dates = np.nan_to_num(days).astype("datetime64[D]")
    start = dates.astype("datetime64[M]" if part == "day" else "datetime64[Y]").astype("datetime64[D]")
    return days - start.astype(np.int64) + 1
