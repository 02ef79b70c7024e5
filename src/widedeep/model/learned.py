"""What a model has learned, read from its weights alone: rules, the curves of numbers, and how much L1 removed."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from widedeep.data.blocks import Block
from widedeep.features.base import Feature
from widedeep.features.buckets import Buckets
from widedeep.features.keyed import Keyed
from widedeep.features.numeric import Numeric
from widedeep.model.scoring import Scorer
from widedeep.model.wording import condition, number_text, subject
from widedeep.network.naming import by_name
from widedeep.spec import Number

CURVE_POINTS = 33
DOUBT = 30
"""In ranking rules, the weight of one with only this many rows counts for half."""


def learned(scorer: Scorer, top: int) -> dict[str, Any]:
    sparsity: dict[str, dict[str, int]] = {}
    for name, weights in scorer.trained.wide.items():
        counts = sparsity.setdefault(name.rpartition("/")[0], {"weights": 0, "zeros": 0})
        counts["weights"] += weights.size
        counts["zeros"] += int(np.count_nonzero(weights == 0))
    return {"rules": strongest_rules(scorer, top), "curves": _curves(scorer), "sparsity": sparsity}


def overview(scorer: Scorer) -> dict[str, Any]:
    spec, label = scorer.encoder.spec, scorer.label
    task = f"{len(label.classes)} classes" if label.task == "multiclass" else label.task
    task = f"the chance of {label.classes[1]}" if label.task == "binary" else task
    task = f"ranking {spec.log.item} for {spec.log.user}" if spec.negatives.sampled else task
    weights = sum(each.size for each in by_name(scorer.trained.weights, scorer.encoder.layout).values())
    title = "Positives" if spec.label == "true" else spec.label
    return {"label": title, "task": task, "spec": spec, "summary": scorer.trained.summary, "weights": weights}


def strongest_rules(scorer: Scorer, top: int) -> list[dict[str, Any]]:
    return [rule for _, rule in sorted(_rules(scorer, top), key=lambda pair: -pair[0])[:top]]


def _effects(scorer: Scorer, logits: np.ndarray) -> np.ndarray:
    """Changes of logits, in the label's units for a regression. Among classes only their differences mean anything."""
    if scorer.label.task == "multiclass":
        return logits - logits.mean(axis=1, keepdims=True, dtype=float)
    return logits * np.float64(scorer.label.spread if scorer.label.task == "regression" else 1)


def _rules(scorer: Scorer, top: int) -> Iterator[tuple[float, dict[str, Any]]]:
    """Each feature's strongest, with their strengths. Hashed values have no names, so they give none."""
    encoder, label, wide = scorer.encoder, scorer.label, scorer.trained.wide
    for name, feature in encoder.features.items():
        if f"{name}/ids" not in wide or not isinstance(owner := getattr(feature, "owner", None), Keyed):
            continue
        if not owner.spellings:
            continue
        effects = _effects(scorer, wide[f"{name}/ids"] * scorer.trained.typical.get(f"{name}/ids/scale", 1))
        counts = feature.state["counts"] if owner is feature else None
        sizes = np.abs(effects).max(axis=1) * (1 if counts is None else counts / (counts + DOUBT))
        leaves = [encoder.features[leaf] for leaf in feature.leaves]
        for row in np.argsort(-sizes, kind="stable")[: min(top, int(np.count_nonzero(sizes)))]:
            output, values = np.abs(effects[row]).argmax(), [part[row].as_py() for part in owner.spellings]
            yield (
                sizes[row],
                {
                    "rule": " and ".join(map(condition, leaves, values, strict=False)),
                    "weight": float(effects[row, output]),
                    "rows": None if counts is None else int(counts[row]),
                    "feature": name,
                }
                | ({"class": label.classes[output]} if label.task == "multiclass" else {}),
            )


def _curves(scorer: Scorer) -> dict[str, dict[str, Any]]:
    """Both halves' effect of each number, with all other inputs at their means. The strongest are first."""
    encoder, attribution = scorer.encoder, scorer.contributions.attribution
    grids = {feature.name: _grid(feature) for feature in encoder.used if isinstance(feature, Numeric)}
    if not (grids := {name: grid for name, grid in grids.items() if len(grid) > 1}):
        return {}
    # The same features, each reading its numbers ready-made from a column of its own name.
    plain = {name: encoder.spec.features[name].model_copy(update={"column": None, "date_part": None}) for name in grids}
    probe = encoder.under(encoder.spec.model_copy(update={"features": encoder.spec.features | plain}))
    values, sizes = np.concatenate(list(grids.values())), list(map(len, grids.values()))
    block = Block(len(values), {probe.features[name].readings[0]: values for name in grids})
    encoded = probe.encode([block], features=[probe.features[name] for name in grids])
    effects = _effects(
        scorer, attribution.alone(encoded, np.repeat(list(map(attribution.features.index, grids)), sizes))
    )
    curves = zip(grids.items(), np.split(effects, np.cumsum(sizes)), strict=False)
    return {
        name: {
            "of": subject(feature := encoder.features[name]),
            "values": grid.tolist(),
            "labels": _labels(feature, grid),
            "effects": (curve if scorer.label.outputs > 1 else curve[:, 0]).tolist(),
        }
        | ({"classes": list(scorer.label.classes)} if scorer.label.outputs > 1 else {})
        for (name, grid), curve in sorted(curves, key=lambda pair: -np.ptp(pair[1], axis=0).max())
    }


def _labels(feature: Feature, grid: np.ndarray) -> list[str]:
    texts = [number_text(feature, value) for value in grid]
    return [f"<{texts[1]}", *(f"{text}+" for text in texts[1:])] if isinstance(feature, Buckets) else texts


def _grid(feature: Numeric) -> np.ndarray:
    """Values that training met, closest where it met most. The hundredth at each end is left out, unless it is all."""
    if isinstance(feature, Buckets):
        cuts = feature.state["cuts"]
        first_gap = cuts[1] - cuts[0] if len(cuts) > 1 else 1
        below_all = cuts[:1] - first_gap
        return np.append(below_all, cuts)
    assert isinstance(feature.options, Number)
    distinct, first = np.unique(quantiles := feature.state["quantiles"], return_index=True)
    inner = distinct[(first <= 0.99 * len(quantiles)) & (distinct >= quantiles[len(quantiles) // 100])]
    points = inner if len(inner) > 2 else distinct
    return np.unique(points[np.linspace(0, len(points) - 1, CURVE_POINTS).round().astype(int)])
