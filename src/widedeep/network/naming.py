"""Weights by feature name, as they are saved, rather than by their place in the packed arrays.

A saved model therefore doesn't depend on how a release packs or pads its tables.
"""

from collections.abc import Iterator

import numpy as np

from widedeep.features.base import Lookup
from widedeep.features.layout import WIDE, Layout
from widedeep.network.architecture import FIRST_KERNEL, GATES, Architecture, Weights, zero_weights


def by_name(weights: Weights, layout: Layout) -> Weights:
    """Views of these arrays, which may be any of the network's: `wide/age/bins_8`, `first_layer/city/embedding`..."""
    return dict(_views(weights, layout))


def packed(named: Weights, architecture: Architecture, layout: Layout) -> Weights:
    weights = zero_weights(architecture)
    for name, view in _views(weights, layout):
        view[:] = named[name].reshape(view.shape)
    return weights


def _views(weights: Weights, layout: Layout) -> Iterator[tuple[str, np.ndarray]]:
    for name, place in layout.places.items():
        if place.table in weights:
            lookup, half = layout.inputs[name], "wide" if place.table == WIDE else "embeddings"
            assert isinstance(lookup, Lookup)
            yield f"{half}/{lookup.rows_name}", weights[place.table][place.rows]
        if place.units and FIRST_KERNEL in weights:
            yield f"first_layer/{name}", weights[FIRST_KERNEL][place.units]
    if GATES in weights:
        yield from ((f"{GATES}/{name}", weights[GATES][k : k + 1]) for name, k in layout.gates.items())
    split = {FIRST_KERNEL, GATES, *(table.name for table in layout.tables)}
    yield from ((name, weight) for name, weight in weights.items() if name not in split)
