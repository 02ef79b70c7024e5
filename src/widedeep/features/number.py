"""A quantity: a scaled value and a piecewise-linear encoding for the deep half, and bins for the wide half."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from widedeep import spec
from widedeep.data.blocks import Block
from widedeep.data.keys import Keys
from widedeep.data.rows import Rows
from widedeep.features.base import RAMP, Dense, Ids, Input, Lookup, Values
from widedeep.features.binning import bin_keys, bin_names, bin_of, equal_frequency_cuts, label_cuts
from widedeep.features.label import Label
from widedeep.features.numeric import FAR, Numeric

QUANTILES = 1024


class Number(Numeric[spec.Number]):
    def fit(self, rows: Rows, label: Label) -> None:
        options, sample = self.options, self.sample(rows)
        finite = np.isfinite(sample)
        ordered = np.sort(sample[finite]) if finite.any() else np.zeros(1, np.float32)
        low, high = np.quantile(ordered, [0.25, 0.75])
        reach = options.clip * (high - low) if options.clip else np.inf
        self.state = {"fences": np.array([low - reach, high + reach], np.float32)}
        ordered = ordered.clip(*self.state["fences"])
        self.state["quantiles"] = ordered[np.linspace(0, len(ordered) - 1, QUANTILES + 1).round().astype(int)]
        self.state["fill"] = np.array(_fill(ordered, options.missing), np.float32)
        indicate = np.isnan(sample).any() if options.missing_indicator is None else options.missing_indicator
        self.state["indicate"] = np.array(indicate)

        shaped = self._shaped(ordered)
        start, spread = shaped.mean(), shaped.std()
        if options.scale == "min_max":
            start, spread = shaped[0], shaped[-1] - shaped[0]
        self.state["scaling"] = np.array(
            [0, 1] if options.scale in ("none", "quantile") else [start, spread or 1], float
        )

        if options.bins and options.binning == "label":
            surprises = rows.sample.column(lambda block: label.surprises(block, label.commonest()))
            weights = rows.sample.column(label.weights) / label.mean_weight
            values = sample[finite].clip(*self.state["fences"])
            tree = label_cuts(values, surprises[finite], weights[finite], max(options.bins))
            self.state |= {f"cuts_{bins}": np.sort(tree[: bins - 1]) for bins in options.bins}
        else:
            self.state |= {f"cuts_{bins}": equal_frequency_cuts(ordered, bins) for bins in options.bins}

    def inputs(self) -> list[Input]:
        inputs: list[Input] = [Dense("value", 1)]
        if self.state["indicate"]:
            inputs.append(Dense("missing", 1))
        if len(self._knots) > 2:
            starts = np.arange(len(self._knots) - 1) * RAMP
            heights = (self._position(self.state["quantiles"])[:, None] - starts).clip(0, RAMP)
            inputs.append(Dense("pieces", len(starts), "ramp", tuple(heights.mean(axis=0))))
        return inputs + [Lookup(f"bins_{bins}", len(cuts) + 2) for bins, cuts in self._cuts.items()]

    def encode(self, block: Block) -> list[Values]:
        values = self.numbers(block).clip(*self.state["fences"])
        missing = np.isnan(values)
        if self.options.scale == "none":  # as they are, if the layers can hold them
            held = np.where(np.abs(values) < 1e18, values, values.clip(*self._reach))
        else:
            held = values.clip(*self._reach)
        filled = np.where(missing, self.state["fill"], held)
        start, spread = self.state["scaling"]
        encoded: list[Values] = [(self._shaped(filled) - start) / spread]
        if self.state["indicate"]:
            encoded.append(missing)
        if len(self._knots) > 2:
            encoded.append(self._position(filled))
        # An empty cell has a bin of its own only if training gave that bin a meaning.
        binned = values if self.state["indicate"] else filled
        return encoded + [Ids(bin_of(binned, cuts)) for cuts in self._cuts.values()]

    def keys(self, block: Block, bins: int) -> Keys:
        if bins not in self._grids:
            cuts = equal_frequency_cuts(self.state["quantiles"], bins)
            self._grids[bins] = cuts, bin_names(cuts)
        return bin_keys(self.numbers(block), *self._grids[bins])

    def gaps(self, block: Block, trained_on: bool) -> dict[str, np.ndarray]:
        if self.options.date_part:  # later dates are to be expected
            return super().gaps(block, trained_on)
        values, (low, high) = self.numbers(block), self._reach
        return super().gaps(block, trained_on) | {FAR: (values < low) | (values > high)}

    @cached_property
    def _reach(self) -> np.ndarray:
        """The training range, with its own width added at each end. The layers' guesses beyond it are worthless."""
        least, most = self.state["quantiles"][[0, -1]].astype(np.float64)
        return np.clip([2 * least - most, 2 * most - least], -3e38, 3e38).astype(np.float32)

    def _position(self, values: np.ndarray) -> np.ndarray:
        return np.interp(values, self._knots, np.arange(len(self._knots)) * RAMP)

    def _shaped(self, values: np.ndarray) -> np.ndarray:
        """The part of the scaling that isn't linear."""
        if self.options.scale == "log":
            values = np.copysign(np.log1p(np.abs(values)), values)
        return np.interp(values, *self._ranks) if self.options.scale == "quantile" else values.astype(np.float64)

    @cached_property
    def _ranks(self) -> tuple[np.ndarray, np.ndarray]:
        """Distinct quantiles and their ranks from 0 to 1. Tied values share their middle rank."""
        distinct, first, ties = np.unique(self.state["quantiles"], return_index=True, return_counts=True)
        return distinct, (first + (ties - 1) / 2) / QUANTILES

    @cached_property
    def _knots(self) -> np.ndarray:
        """The ends of the pieces (Gorishniy et al. 2022), at equal frequencies."""
        quantiles = self.state["quantiles"]
        if not self.options.pieces:
            return quantiles[:0]
        return np.unique([quantiles[0], *equal_frequency_cuts(quantiles, self.options.pieces), quantiles[-1]])

    @property
    def _cuts(self) -> dict[int, np.ndarray]:
        return {bins: self.state[f"cuts_{bins}"] for bins in self.options.bins}

    @cached_property
    def _grids(self) -> dict[int, tuple[np.ndarray, pa.Array]]:
        return {}


def _fill(ordered: np.ndarray, rule: str | float) -> float:
    if rule == "most_frequent":
        distinct, counts = np.unique(ordered, return_counts=True)
        return distinct[counts.argmax()]
    if isinstance(rule, str):
        return float(np.median(ordered) if rule == "median" else ordered.mean(dtype=np.float64))
    return rule
