"""The geometry of a chart. `parts.html` draws it, as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

LEFT, RIGHT, TOP, BOTTOM = 46, 308, 8, 176


class Series(NamedTuple):
    x: Any
    y: Any
    name: str = ""
    style: Literal["line", "dots", "guide", "area"] = "line"


@dataclass(frozen=True)
class Chart:
    title: str
    x_title: str
    y_title: str
    series: Sequence[Series]
    x_marks: Sequence[tuple[float, str]] = ()
    """The values to mark on the x axis, with their text. By default round numbers."""
    y_span: Sequence[float] = ()
    """Values that the y axis must reach."""

    def drawn(self) -> dict[str, Any]:
        """Each series' points and each axis' marks, in the picture's own units."""
        series = [(each, np.array([each.x, each.y], float)) for each in self.series]
        series = [(each, points[:, np.isfinite(points).all(axis=0)]) for each, points in series]
        xs, ys = np.hstack([points for _, points in series])
        x_axis, y_axis = _extent(xs), _extent(np.append(ys, self.y_span))

        def placed(values: Any, extent: tuple[float, float], ends: tuple[int, int]) -> list[float]:
            return np.interp(values, extent, ends).round(1).tolist()

        def marks(given: Sequence[tuple[float, str]], extent: tuple[float, float], ends: tuple[int, int]) -> list[Any]:
            given = given or _round_marks(*extent)
            return list(
                zip(placed([value for value, _ in given], extent, ends), (text for _, text in given), strict=True)
            )

        across, up = (LEFT, RIGHT), (BOTTOM, TOP)
        return {
            "series": [
                (each, list(zip(placed(x, x_axis, across), placed(y, y_axis, up), strict=True)))
                for each, (x, y) in series
            ],
            "x_marks": marks(self.x_marks, x_axis, across),
            "y_marks": marks((), y_axis, up),
            "frame": (LEFT, RIGHT, TOP, BOTTOM),
        }


def _extent(values: np.ndarray) -> tuple[float, float]:
    low, high = (values.min(), values.max()) if len(values) else (0, 1)
    margin = (high - low) * 0.03 or abs(high) * 0.1 or 1
    return low - margin, high + margin


def _round_marks(low: float, high: float) -> list[tuple[float, str]]:
    power = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(power * k for k in (1, 2, 5, 10) if (high - low) / (power * k) <= 6)
    unit, suffix = next((pair for pair in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if step >= pair[0]), (1, ""))
    values = [k * step for k in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return [(value, f"{value / unit:,.10g}" + suffix * bool(value)) for value in values]
