"""The network's shape, and its starting weights.

Weights are a flat dictionary of arrays:

    wide [rows, outputs], wide_bias [outputs], embeddings/D [rows, D]
    gates [features]                                     the logarithm of each feature's gate
    layers/K/kernel, layers/K/bias                       the last K gives the logits
    layers/K/gamma, layers/K/beta, layers/K/mean, layers/K/variance    with batch norm
    vectors/..., fusion/...                              see `fusion.py`
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from widedeep.data.encoded import round_up
from widedeep.features.base import Lookup
from widedeep.features.encoder import Encoder
from widedeep.features.layout import WIDE, Expansion, Table

Weights = dict[str, Any]
FIRST_KERNEL, GATES = "layers/0/kernel", "gates"


@dataclass(frozen=True)
class Architecture:
    """All that compiled code depends on, and nothing else: models with equal architectures share it."""

    task: str
    outputs: int
    tables: tuple[Table, ...]
    wide: bool
    sizes: tuple[int, ...]
    """The deep half's input, hidden layers and logits. Empty if there is no deep half."""
    activation: str
    batch_norm: bool
    gates: int
    dots: tuple[tuple[str, str], ...]
    factors: tuple[tuple[str, int, int], ...]
    """Each embedding that a dot product takes: its feature, and where it starts and stops in the deep half's input."""
    vectors: tuple[tuple[str, int], ...]
    """Each feature that gives a vector, and its width."""
    fusion: str
    fusion_width: int


class Constants(NamedTuple):
    """What the forward pass needs besides the weights, and doesn't learn."""

    expansion: Expansion
    prior: np.ndarray
    gate_of_unit: np.ndarray


@dataclass(frozen=True)
class Network:
    architecture: Architecture
    constants: Constants

    @classmethod
    def of(cls, encoder: Encoder) -> Network:
        spec, label, layout = encoder.spec, encoder.label, encoder.layout
        has_deep = bool(layout.gates)
        sizes = (layout.units, *(spec.deep.layers or ()), label.outputs) if has_deep else ()
        dots = (spec.deep.dots or ()) if spec.deep.enabled else ()
        places = {name: layout.places.get(f"{name}/embedding") for pair in dots for name in pair}
        architecture = Architecture(
            label.task,
            label.outputs,
            layout.tables,
            spec.wide.enabled,
            sizes,
            spec.deep.activation,
            spec.deep.batch_norm,
            round_up(len(layout.gates), 128) if has_deep and spec.deep.gates else 0,
            dots,
            tuple((name, at.units.start, at.units.stop) for name, at in places.items() if at and at.units),
            tuple(layout.fused.items()),
            spec.fusion.method if layout.fused else "linear",
            spec.fusion.width,
        )
        prior = label.prior() * spec.training.start_at_mean + label.shift
        return cls(architecture, Constants(layout.expansion, prior, layout.gate_of_unit))

    def emphasising(self, emphasis: np.ndarray) -> Network:
        """The network to train on rows whose classes count this much more. This one then gives the real odds."""
        shift = np.diff(np.log(emphasis)) if self.architecture.task == "binary" else np.log(emphasis)
        prior = self.constants.prior + (shift if len(shift) else 0)
        return Network(self.architecture, self.constants._replace(prior=prior.astype(np.float32)))


def zero_weights(architecture: Architecture) -> Weights:
    shapes: dict[str, tuple[int, ...]] = {table.name: (table.rows, table.width) for table in architecture.tables}
    if architecture.gates:
        shapes[GATES] = (architecture.gates,)
    if architecture.wide:
        shapes["wide_bias"] = (architecture.outputs,)
    for k, (inputs, units) in enumerate(pairwise(architecture.sizes)):
        shapes |= {f"layers/{k}/kernel": (inputs, units), f"layers/{k}/bias": (units,)}
        if architecture.batch_norm and k < len(architecture.sizes) - 2:
            shapes |= {f"layers/{k}/{part}": (units,) for part in ("gamma", "beta", "mean", "variance")}
    return {name: np.zeros(shape, np.float32) for name, shape in (shapes | _fusion_shapes(architecture)).items()}


def _fusion_shapes(architecture: Architecture) -> dict[str, tuple[int, ...]]:
    width, outputs = architecture.fusion_width, architecture.outputs
    shapes: dict[str, tuple[int, ...]] = {f"vectors/{name}/linear": (k, outputs) for name, k in architecture.vectors}
    if architecture.fusion == "linear":
        return shapes
    shapes |= {f"vectors/{name}/kernel": (k, width) for name, k in architecture.vectors}
    layers = {"hidden": (width, width), "logits": (width, outputs)}
    if architecture.fusion == "attention":
        layers["attention"] = width, 3 * width
    elif len(architecture.sizes) > 2:
        layers["deep"] = architecture.sizes[-2], width
    for part, shape in layers.items():
        shapes |= {f"fusion/{part}/kernel": shape, f"fusion/{part}/bias": shape[1:]}
    return shapes


def initial_weights(architecture: Architecture, encoder: Encoder) -> Weights:
    """Glorot-uniform kernels and truncated-normal embeddings. Wide weights and all padding start at zero."""
    layout, weights = encoder.layout, zero_weights(architecture)
    random = np.random.default_rng([encoder.spec.training.seed, 0])
    used = np.zeros(layout.units, bool)
    for name, place in layout.places.items():
        used[place.units or slice(0)] = True
        if isinstance(lookup := layout.inputs[name], Lookup) and place.table != WIDE and not lookup.shared:
            assert place.table
            rows = weights[place.table][place.rows][: lookup.size - lookup.zeroed]
            rows[:] = _truncated_normal(random, rows.shape) * (
                encoder.spec.embeddings.initial_scale / rows.shape[1] ** 0.5
            )
    for name, weight in weights.items():
        if name.startswith("vectors/") and name.endswith("/kernel"):  # a vector's length is about 1, whatever its width
            weight[:] = random.normal(0, 0.3, weight.shape)
        elif name.endswith("/kernel") and name != "fusion/logits/kernel":
            live = used if name == FIRST_KERNEL else slice(None)
            shape = weight[live].shape
            weight[live] = random.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape))
        elif name.endswith(("/gamma", "/variance")):
            weight[:] = 1
    return weights


def optimizer_group(name: str) -> str | None:
    """Which optimizer trains this array. Batch norm's running statistics have none."""
    if name.endswith(("/mean", "/variance")):
        return None
    stem = name.split("/")[0]
    return {"wide_bias": "wide", "layers": "deep", "vectors": "deep", "fusion": "deep"}.get(stem, stem)


def _truncated_normal(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    values = random.standard_normal(shape, np.float32)
    flat = values.reshape(-1)
    outside = np.flatnonzero(np.abs(flat) > 2)
    while len(outside):
        flat[outside] = random.standard_normal(len(outside), np.float32)
        outside = outside[np.abs(flat[outside]) > 2]
    return values
