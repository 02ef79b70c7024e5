"""Each column: what the model made of it, and how far new rows have drifted from training's."""

from collections import defaultdict
from typing import Any

import numpy as np

from widedeep.data.rows import Rows
from widedeep.features.base import Feature
from widedeep.features.binning import bin_of, equal_frequency_cuts
from widedeep.features.buckets import Buckets
from widedeep.features.category import Category
from widedeep.features.cross import Cross
from widedeep.features.keyed import Keyed
from widedeep.features.number import Number
from widedeep.features.recent import Recent
from widedeep.features.tally import Tally
from widedeep.features.text import Text
from widedeep.features.vector import Vector
from widedeep.model.contributions import columns_of
from widedeep.model.scoring import Scorer
from widedeep.model.watching import Gaps
from widedeep.model.wording import subject

BINS = 10
SCALES = {"standard": "standardised", "min_max": "scaled from 0 to 1", "log": "its logarithm", "quantile": "its rank"}


def treatments(scorer: Scorer, sparsity: dict[str, dict[str, int]]) -> list[dict[str, Any]]:
    """A cross's wide weights are counted under each of its columns."""
    found: dict[str, dict[str, Any]] = defaultdict(lambda: {"became": {}, "weights": 0, "zeros": 0})
    for feature in scorer.encoder.used:
        for column in (columns := columns_of(feature)):
            others = " + ".join(each for each in columns if each != column)
            found[column]["became"].setdefault((_treatment(feature), bool(others)), {})[others] = None
            for key, count in sparsity.get(feature.name, {}).items():
                found[column][key] += count
    for column, reason in scorer.trained.summary.left_out.items():
        found[column]["became"][f"left out: {reason}", False] = {}
    return [
        each
        | {
            "column": column,
            "became": [
                what + f" with {', '.join(whom)}" * is_joint for (what, is_joint), whom in each["became"].items()
            ],
        }
        for column, each in found.items()
    ]


def _treatment(feature: Feature) -> str:
    options = feature.options
    match feature:
        case Number():
            bins = max((len(cuts) + 1 for key, cuts in feature.state.items() if key.startswith("cuts_")), default=0)
            parts = [SCALES.get(options.scale, "as it is"), *["clipped"] * bool(options.clip)]
            parts += ["in pieces"] * bool(options.pieces) + [f"{bins} bins"] * (bins > 1)
            return f"{(options.date_part or 'number').replace('_', ' ')} ({', '.join(parts)})"
        case Buckets():
            return f"{feature.size - 1} buckets"
        case Cross():
            return "crossed"
        case Keyed():
            noun = "term" if isinstance(feature, Text) else "hash bucket" if options.hash_buckets else "value"
            deep = {"embedding": f", embedded in {feature.owner.options.dimension}", "indicator": ", one-hot"}
            noun += "s" * (feature.size != 1)
            return f"{'list of ' * feature.listed}{feature.size:,} {noun}{deep.get(options.deep, '')}"
        case Tally():
            return "tallied" + f" in {options.events}" * bool(options.events)
        case Recent():
            return f"list of {options.count} {subject(feature)}"
        case Vector():
            return f"vector of {len(feature.state['mean']):,}" + f" from {options.encoder}" * bool(options.encoder)
    return "matched"


def drift(scorer: Scorer, rows: Rows) -> list[dict[str, Any]]:
    """The most changed first. `missing` and `unknown` are each the share in training and the share now."""
    then, now, indexes = scorer.trained.gaps, Gaps(scorer.encoder, rows.blocks).shares(), dict[str, float]()
    for feature in scorer.encoder.features.values():
        if not feature.only_remembered and (counts := _counts(feature, rows)) and counts[0].any() and counts[1].any():
            # Half a row in each bin keeps an empty one from making the index infinite.
            before, after = (each / each.sum() + 0.5 / counts[1].sum() for each in counts)
            indexes.setdefault(feature.readings[0].column, float((after - before) @ np.log(after / before)))
    found = [
        {"column": column, "psi": indexes.get(column)}
        | {
            kind: [then[column][kind], shares[kind]] if kind in then[column].keys() & shares else None
            for kind in ("missing", "unknown")
        }
        for column, shares in now.items()
        if column in then
    ]

    def change(each: dict[str, Any]) -> float:
        return max([each["psi"] or 0, *(abs(pair[1] - pair[0]) for pair in (each["missing"], each["unknown"]) if pair)])

    return sorted(found, key=change, reverse=True)


def _counts(feature: Feature, rows: Rows) -> tuple[np.ndarray, np.ndarray] | None:
    """Of training's values and of these rows', in the same few bins. Missing and unknown ones aren't counted."""
    if isinstance(feature, Number) and not feature.options.date_part:
        cuts = equal_frequency_cuts(quantiles := feature.state["quantiles"], BINS)
        values = rows.column(feature.numbers).clip(*feature.state["fences"])
        before, after = (np.bincount(bin_of(each, cuts), minlength=len(cuts) + 2)[:-1] for each in (quantiles, values))
        return before, after
    if isinstance(feature, Category | Text) and "counts" in feature.state:
        counts, ids = feature.state["counts"], rows.column(lambda block: feature.ids(block).values)
        bins = np.argsort(np.argsort(-counts, kind="stable")).clip(max=BINS)
        known = ids[ids >= 0]
        their_bins = bins[known]
        return np.bincount(bins, counts, BINS + 1), np.bincount(their_bins, minlength=BINS + 1)
    return None
