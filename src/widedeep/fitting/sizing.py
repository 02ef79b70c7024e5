"""Whether a model fits in memory, found before any of it is allocated."""

import math
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import psutil

from widedeep.errors import LimitError
from widedeep.features.base import Feature
from widedeep.features.discrete import Discrete
from widedeep.features.encoder import Encoder

COPIES = 3
"""Of the weights and their slots: those that train, the best epoch's, and a checkpoint's."""
CONTAINER_LIMITS = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]


def memory_bytes() -> int:
    limits = [psutil.virtual_memory().total]
    for file in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text()))
    return min(limits)


def check_memory(encoder: Encoder) -> None:
    """Before the features are fitted, it counts what the spec already fixes: hashed tables, and the layers."""
    spec, sizes = encoder.spec, {name: _bytes(encoder, feature) for name, feature in encoder.features.items()}
    layers = spec.deep.layers or () if spec.deep.enabled else ()
    in_layers = sum(map(math.prod, pairwise(layers))) * 4 * (2 + len(spec.deep.optimizer.slots))
    needed, largest = COPIES * (sum(sizes.values()) + in_layers), max(sizes, key=sizes.__getitem__)
    if needed > (available := memory_bytes()):
        key = "hash_buckets" if getattr(encoder.features[largest].options, "hash_buckets", None) else "max_keys"
        fix = f"Lower embeddings.dimension, or the {key} of features such as {largest!r}, the largest"
        raise LimitError(
            f"Training this model needs {needed / 1e9:,.1f} GB of memory, and there are {available / 1e9:,.1f}. "
            f"{'Lower deep.layers' if in_layers > sum(sizes.values()) else fix}."
        )


def _bytes(encoder: Encoder, feature: Feature) -> int:
    """Of its table rows and their slots."""
    if (
        not isinstance(feature, Discrete)
        or feature.owner is not feature
        or not (feature.state or getattr(feature.options, "hash_buckets", None))
    ):
        return 0
    spec, options = encoder.spec, feature.options
    wide = encoder.label.outputs * (1 + len(spec.wide.optimizer.slots)) * (options.wide and spec.wide.enabled)
    deep = (options.dimension or 8) * (1 + len(spec.embeddings.optimizer.slots))
    return 4 * feature.size * (wide + deep * (options.deep == "embedding" and spec.deep.enabled))
