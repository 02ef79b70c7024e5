"""What the label says about the columns: which whole numbers are ids, which pairs interact, what leaks.

Pairs are screened on as many rows as a fixed budget allows, so the cost is bounded however many
columns there are. The best are then measured on the whole sample and taken one at a time, each on
what the earlier ones left unexplained.
"""

import heapq
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from widedeep.data.hashing import group, sorted_distinct
from widedeep.data.ragged import offsets_of, rows_of
from widedeep.data.rows import Rows
from widedeep.data.threads import in_parallel
from widedeep.features.base import Feature
from widedeep.features.buckets import Buckets
from widedeep.features.encoder import Encoder
from widedeep.features.number import Number
from widedeep.features.text import Text
from widedeep.features.vector import Vector
from widedeep.fitting.leaks import leak_warnings
from widedeep.fitting.residuals import Grouping, Residuals

RESOLUTIONS = (8, 32, 128)
SCREENED_CELLS = 60_000_000
"""Pairs times rows."""
MOST_PAIRS = 50_000
MOST_OUTPUTS = 3
"""Of many classes, the commonest few stand for all."""
LEAST_GAIN = 0.0005


class Pair(NamedTuple):
    of: tuple[str, str]
    bins: int
    gain: float


@dataclass
class Findings:
    ids: list[str] = field(default_factory=list)
    """The features on trial that help."""
    pairs: list[Pair] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    noise: float | None = None
    """The share of a regression's variance that columns and pairs leave unexplained."""


def discover(encoder: Encoder, rows: Rows, on_trial: list[str], most_pairs: int) -> Findings:
    return _Discovery(encoder, rows.sample).run(on_trial, most_pairs)


class _Discovery:
    def __init__(self, encoder: Encoder, rows: Rows) -> None:
        self.label, self.rows = encoder.label, rows
        self.features = {
            name: each for name, each in encoder.features.items() if not (each.parts or isinstance(each, Text | Vector))
        }
        # Shuffled, so that any first rows are a fair sample for screening.
        self.order = np.random.default_rng(0).permutation(len(rows))
        self.groupings = dict(
            zip(self.features, in_parallel(self._group, self.features.values(), len(rows)), strict=True)
        )
        outcomes = rows.column(lambda block: self.label.outcomes(block, self.label.commonest(MOST_OUTPUTS)))[self.order]
        weights = rows.column(self.label.weights)[self.order]
        self.residuals = Residuals(outcomes, weights, self.label.task == "regression")

    def _group(self, feature: Feature) -> dict[int, Grouping]:
        """The feature's groupings by resolution: several for a number with many values, otherwise one."""
        if isinstance(feature, Number):
            feature = Number(feature.name, feature.options.model_copy(update={"bins": ()}), (), feature.clock)
            feature.fit(self.rows, self.label)
        elif isinstance(feature, Buckets) or feature.options.vocabulary:
            feature.fit(self.rows, self.label)
        groupings: dict[int, Grouping] = {}
        for bins in RESOLUTIONS if isinstance(feature, Number) else RESOLUTIONS[:1]:
            columns = [feature.keys(block, bins) for block in self.rows.blocks]
            distinct, codes = group(np.concatenate([keys.flat for keys in columns]))
            if feature.listed:
                lengths = np.concatenate([np.diff(keys.offsets) for keys in columns if keys.offsets is not None])
                owners = np.argsort(self.order)[rows_of(offsets_of(lengths))]
                # An item that a row lists twice would vouch for itself.
                owners, codes = np.divmod(sorted_distinct(owners * len(distinct) + codes), len(distinct) or 1)
                groupings[bins] = Grouping(codes, len(distinct), owners)
            elif all(len(distinct) > coarser.size for coarser in groupings.values()):
                groupings[bins] = Grouping(codes[self.order].astype(np.intp), len(distinct))
        return groupings

    def run(self, on_trial: list[str], most_pairs: int) -> Findings:
        names = [name for name in self.features if name not in on_trial]
        alone = {name: self.residuals.gain(self._at(name, RESOLUTIONS[-1]), smoothing=1).share for name in names}
        findings = Findings(warnings=leak_warnings(self.features, alone, self.rows, self.label))
        names.sort(key=lambda name: -alone[name])
        # Bins as fine as a column's values would explain its ids before their trial.
        values = {self.features[name].readings[0].column: self._at(name, 0).size for name in on_trial}
        for name in names:
            for bins, grouping in self.groupings[name].items():
                if bins == RESOLUTIONS[0] or 3 * grouping.size <= values.get(name, np.inf):
                    self.residuals.absorb(grouping)
        for name in on_trial:
            gain = self.residuals.gain(self._at(name, 0))
            if gain.z > _threshold(len(on_trial)) and gain.share > LEAST_GAIN:
                findings.ids.append(name)
                self._absorb([name])
        names = findings.ids + names
        self._absorb(names)
        self._absorb(names)
        if most_pairs:
            findings.pairs = self._choose(*self._screen(names, most_pairs), most_pairs)
        if self.label.task == "regression":
            findings.noise = min(1, self.residuals.mean_square() / self.label.spread**2)
        return findings

    def _at(self, name: str, bins: int) -> Grouping:
        groupings = self.groupings[name]
        return groupings[max((each for each in groupings if each <= bins), default=RESOLUTIONS[0])]

    def _crossed(self, pair: tuple[str, str], bins: int) -> Grouping:
        return self._at(pair[0], bins).crossed(self._at(pair[1], bins))

    def _absorb(self, names: list[str]) -> None:
        for name in names:
            for grouping in self.groupings[name].values():
                self.residuals.absorb(grouping)

    def _screen(self, names: list[str], most: int) -> tuple[list[tuple[str, str]], float]:
        """The most promising pairs, and the z that one must reach. Past `MOST_PAIRS`, the stronger columns go first."""
        features = self.features
        column = {name: features[name].readings[0].column for name in names}
        pairs = [
            (names[a], names[b])
            for b, a in islice(((b, a) for b in range(len(names)) for a in range(b)), MOST_PAIRS)
            if not (features[names[a]].listed and features[names[b]].listed)
            and (column[names[a]] != column[names[b]] or isinstance(features[names[a]], Number))
        ]
        threshold, rows = _threshold(len(pairs)), 0
        while rows < len(self.rows) and len(pairs) > 4 * most:
            rows = SCREENED_CELLS // len(pairs)
            heads = {name: self._at(name, 0).head(rows) for name in names}
            promise = in_parallel(
                lambda p, heads=heads: self.residuals.promise(heads[p[0]].crossed(heads[p[1]])), pairs, rows
            )
            kept = 4 * most if rows >= len(self.rows) else max(4 * most, len(pairs) // 8)
            pairs = [pairs[k] for k in np.argsort(promise)[::-1][:kept] if promise[k] > 0]
        return pairs, threshold

    def _choose(self, pairs: list[tuple[str, str]], threshold: float, most: int) -> list[Pair]:
        def measured(candidate: tuple[tuple[str, str], int]) -> tuple[float, tuple[str, str], int]:
            gain = self.residuals.gain(self._crossed(*candidate))
            return -gain.share * (gain.z > threshold), *candidate

        candidates = [(pair, bins) for pair in pairs for bins in self.groupings[pair[0]] | self.groupings[pair[1]]]
        queue = sorted(each for each in in_parallel(measured, candidates, len(self.rows)) if -each[0] > LEAST_GAIN)
        chosen: list[Pair] = []
        while queue and len(chosen) < most:
            # Gains only fall as pairs are taken, so the best can be found without measuring them all again.
            cost, pair, bins = best = measured(heapq.heappop(queue)[1:])
            if -cost <= LEAST_GAIN:
                continue
            if queue and best > queue[0]:
                heapq.heappush(queue, best)
                continue
            self.residuals.absorb(self._crossed(pair, bins))
            first, second = sorted(pair, key=list(self.features).index)
            chosen.append(Pair((first, second), bins, -cost))
        return chosen


def _threshold(candidates: int) -> float:
    """A z that the best of this many useless candidates reaches less than once in a hundred searches."""
    return float(np.sqrt(2 * np.log(100 * max(candidates, 1))))
