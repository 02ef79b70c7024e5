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

from widedeep.data.cells import CellError, cast, distinct_text, is_missing_word, refuse
from widedeep.data.numbers import plain_numbers
from widedeep.data.zones import from_local

DAY = 86_400
UNITS = {"day": DAY, "s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_SIZES = {
    "day": (0, 25_000),
    "date": (1e7, 3e7),
    **{u: (1e8 / UNITS[u], 5e9 / UNITS[u]) for u in ("s", "ms", "us", "ns")},
}
"""The numbers that each unit is taken for: day numbers, `20220501`, and epoch times from 1973 to 2128.
A spreadsheet's serial dates, which count from 1900, are above the day numbers and so are refused."""
_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])([0-5]\d){0,2}")
_CELL = (
    r"^(?P<date>.*?)(?:(?:^|[t\s,]+)(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r"\s*(?P<half>[ap]m)?\s*(?P<utc>z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_NOISE = re.compile(
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b|[-/.,\s]|(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d)"
)
_UNAMBIGUOUS = ["%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y %b %d", "%b %Y", "%B %Y"]
_UNAMBIGUOUS += ["%Y %m", "%m %Y"]
LAST_YEAR = 2049
"""The latest year that two digits stand for, unless a feature knows better."""
_FORMATS = {True: ["%d %m %Y", "%d %m %y"], False: ["%m %d %Y", "%m %d %y"]}


def parse_times(
    cells: pa.Array, day_first: bool | None, zone: str = "UTC", unit: str | None = None, last_year: int = LAST_YEAR
) -> np.ndarray:
    """float64 seconds since 1970 in UTC, with NaN for missing. A time that names no zone is in `zone`."""
    cells = _typed(cells)
    if isinstance(cells.type, pa.TimestampType) or pa.types.is_date(cells.type):
        values = cells.cast(pa.timestamp("us"), safe=False).cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e6
        return values if getattr(cells.type, "tz", None) else from_local(values, zone)
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return _from_numbers(cast(cells, pa.float64(), "a time").to_numpy(zero_copy_only=False), zone, unit)
    text, codes = distinct_text(cast(cells, pa.string(), "a date"))
    if (numbers := plain_numbers(pc.if_else(is_missing_word(text), "", text))) is not None:
        return _from_numbers(numbers[codes], zone, unit)
    seconds = read_both_ways(text, zone, last_year)
    if day_first is None:
        first, second = seconds[True], seconds[False]
        refuse(
            ((first != second) & ~np.isnan(first + second))[codes],
            "can be read day first or month first, and no date near it settles which. "
            "Write it as 2024-01-31, or say which with --set data.day_first=true or false.",
        )
        day_first = bool(np.isnan(first).sum() <= np.isnan(second).sum())
    refuse(
        (np.isnan(seconds[bool(day_first)]) & ~is_missing_word(text))[codes],
        "isn't a date, or has day and month the other way round. Write it as 2024-01-31 or 2024-01-31 14:30. If "
        "it stands for a missing value, list it in data.missing.",
    )
    return seconds[bool(day_first)][codes]


def _typed(cells: pa.Array) -> pa.Array:
    """The fast way, for text that is all numbers or all ISO 8601. Arrow is slow to fail, so a few cells go first."""
    for kind in (pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC")) * pa.types.is_string(cells.type):
        with suppress(pa.ArrowInvalid):
            return [pc.if_else(pc.equal(some, ""), None, some).cast(kind) for some in (cells[:16], cells)][1]
    return cells


def unit_of(numbers: np.ndarray) -> str | None:
    """What times that are numbers count, told from the size of a typical one."""
    typical = np.sort(numbers)[len(numbers) // 2]
    return next((unit for unit, (low, high) in _SIZES.items() if low <= typical < high), None)


def _from_numbers(numbers: np.ndarray, zone: str, unit: str | None) -> np.ndarray:
    present = ~np.isnan(numbers)
    refuse(np.isinf(numbers), "isn't a time. Correct the cell.")
    if unit is None and present.any():
        if all(_COMPACT.fullmatch(f"{number:.0f}") for number in numbers[present][:: present.sum() // 100 + 1]):
            raise CellError(
                int(present.argmax()),
                "looks like a date run together with its hour. Read it with SQL, as in log.time = "
                "\"strptime(hour::BIGINT::VARCHAR, '%Y%m%d%H')\", or set log.time_unit if it is an epoch time.",
            )
        unit = unit_of(numbers[present])
        low, high = _SIZES.get(unit or "", (0, 0))
        refuse(
            present & ~((low <= numbers) & (numbers < high)),
            "has a size that doesn't show what it counts, or that differs from its column's other times. "
            'Correct it, or name the unit, as in --set log.time_unit=s ("day", "s", "ms", "us" or "ns"), '
            "or compute it with SQL.",
        )
    if unit == "date":
        dates, codes = np.unique(numbers, return_inverse=True)
        local = np.array([_midnight(f"{date:.10g}", True, LAST_YEAR) for date in dates])[codes]
        refuse(present & np.isnan(local), "isn't a date such as 20240131. Correct it, or set log.time_unit.")
        return from_local(local, zone)
    return from_local(numbers * DAY, zone) if unit == "day" else numbers / round(1 / UNITS[unit or "s"])


def shows_day_first(cells: pa.Array) -> bool | None:
    """Whether these dates put the day first, or None if none of them shows it."""
    if not pa.types.is_string(_typed(cells).type):
        return None
    failures = {order: np.isnan(seconds).sum() for order, seconds in read_both_ways(distinct_text(cells)[0]).items()}
    return None if failures[True] == failures[False] else bool(failures[True] < failures[False])


def read_both_ways(text: pa.Array, zone: str = "UTC", last_year: int = LAST_YEAR) -> dict[bool, np.ndarray]:
    """Seconds since 1970 when read day first (True) and month first (False); NaN for what isn't a date."""
    ctime = r"^(.*) (\d+:[\d:]+(?: utc)?) (\d{4})$"  # C's, which has the year after the clock
    year_first = pc.replace_substring_regex(pc.utf8_lower(text), ctime, r"\1 \3 \2")
    fields = pc.extract_regex(year_first, "(?s)" + _CELL)

    def number(name: str) -> np.ndarray:
        digits = fields.field(name)
        return pc.if_else(pc.equal(digits, ""), "0", digits).cast(pa.float64()).to_numpy()

    def equals(name: str, value: str) -> np.ndarray:
        return pc.equal(fields.field(name), value).to_numpy(zero_copy_only=False)

    hour = np.where(equals("half", ""), number("hour"), number("hour") % 12 + 12 * equals("half", "pm"))
    offset = np.where(equals("sign", "-"), -1, 1) * (number("zone_hour") * 3600 + number("zone_minute") * 60)
    clock = hour * 3600 + number("minute") * 60 + number("second") - offset
    clock[equals("date", "") & equals("hour", "")] = np.nan
    dates, codes = distinct_text(fields.field("date"))
    midnights = {order: [_midnight(date, order, last_year) for date in dates.to_pylist()] for order in _FORMATS}
    shown = {order: np.array(each)[codes] + clock for order, each in midnights.items()}
    is_local = equals("sign", "") & equals("utc", "")
    return {order: np.where(is_local, from_local(seconds, zone), seconds) for order, seconds in shown.items()}


@lru_cache(maxsize=1 << 17)
def _midnight(date: str, day_first: bool, last_year: int) -> float:
    if not date:
        return 0.0
    date = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", date)
    words = _NOISE.sub(" ", date).split()
    for form in _forms(day_first, tuple(word.isalpha() for word in words)):
        with suppress(ValueError):
            day = datetime.strptime(" ".join(words), form)
            if "%y" in form:
                day = day.replace(year=last_year - (last_year - day.year) % 100)
            return (day - datetime(1970, 1, 1)).total_seconds()
    return np.nan


@lru_cache
def _forms(day_first: bool, are_names: tuple[bool, ...]) -> list[str]:
    """The forms that have a month's name where a date has one. `strptime` is slow to fail on the others."""
    forms = _UNAMBIGUOUS + _FORMATS[day_first]
    return [form for form in forms if tuple(part in ("%b", "%B") for part in form.split()) == are_names]


def date_part(seconds: np.ndarray, part: str) -> np.ndarray:
    """A `spec.features.DatePart` of wall-clock seconds. Monday is weekday 0; the hour has a fraction."""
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
