"""Features and their values in the data's own words."""

import math
from functools import partial

import numpy as np

from widedeep.data.clock import day_name
from widedeep.features.base import Feature
from widedeep.features.numeric import Numeric
from widedeep.features.recent import Recent
from widedeep.features.text import Text

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


def subject(feature: Feature) -> str:
    """What a feature of one column is about: `price`, or `weekday of sold`."""
    if isinstance(feature, Recent):
        return f"recent {subject(feature.parts[0])}" + " of positives" * feature.options.positives
    part, column = getattr(feature.options, "date_part", None), feature.readings[0].column
    return f"{part.replace('_', ' ')} of {column}" if part not in (None, "instant") else column


def number_text(feature: Feature, value: float) -> str:
    part = getattr(feature.options, "date_part", None)
    if part == "instant":
        return day_name(math.floor(value))
    if part == "weekday" and value in range(7):
        return WEEKDAYS[int(value)]
    return np.format_float_positional(value, precision=6, fractional=False, trim="-")


def value_text(feature: Feature, spelling: str) -> str:
    """A key's spelling, or for a number the range that its bin stands for."""
    if not spelling or not isinstance(feature, Numeric):
        return spelling or "empty"
    low, high = map(float, spelling[1:-1].split(", "))
    met, text = feature.state.get("quantiles", np.array([0.5])), partial(number_text, feature)
    under = "under "
    if not (met % 1).any() and np.abs(met).max() < 2**24:  # whole numbers, whose ranges can name their last
        high, under = high - 1, ""
        if max(low, met[0]) == min(high, met[-1]):
            return text(max(low, met[0]))
    if math.isinf(low):
        return "any" if math.isinf(high) else f"{under or 'up to '}{text(high)}"
    return f"{text(low)} or more" if math.isinf(high) else f"{text(low)} to {under}{text(high)}"


def condition(feature: Feature, spelling: str) -> str:
    name, value = subject(feature), value_text(feature, spelling)
    if feature.listed:
        return f'{name} has "{value}"' if isinstance(feature, Text) else f"{name} has {value}"
    return (
        f"{name} is {value}" if not spelling or (isinstance(feature, Numeric) and " " in value) else f"{name} = {value}"
    )
