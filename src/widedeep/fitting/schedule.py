"""The sizes, the schedule and the regularisation that the spec leaves open, from the number of rows."""

import math

from widedeep.spec import Spec, Vector, build_spec

LEAST_ROWS_TO_HOLD_OUT = 100
MOST_HELD_OUT = 50_000


def held_out_share(spec: Spec, rows: int, has_valid: bool) -> float:
    if has_valid:
        return 0.0
    if spec.training.validation is not None:
        return spec.training.validation
    if rows < LEAST_ROWS_TO_HOLD_OUT or spec.training.epochs == 1:
        return 0.0
    return 0.2 if rows < 5_000 else _rounded(min(0.1, MOST_HELD_OUT / rows))


def with_schedule(spec: Spec, rows: int, validates: bool, noise: float | None) -> Spec:
    """`noise` is the share of a regression's variance that seems beyond any model: the less, the freer the layers."""
    if noise is None:
        noise = 0.25 if spec.task == "regression" else 1
    batch_size = spec.training.batch_size or min(2048, max(32, 2 ** round(math.log2(rows**0.5 * 1.25))))
    steps = math.ceil(rows / batch_size)
    inferred = {
        "embeddings.dimension": 32 if spec.deep.dots else 8 if rows < 200_000 else 16,
        "deep.layers": (128, 64) if rows < 5_000 else (256, 128),
        "deep.l2": _rounded(0.03 * noise / rows**0.5),
        "deep.gates_l1": _rounded(0.04 / rows**0.5),
        "training.batch_size": batch_size,
        "training.epochs": 100 if validates else 20,
        "training.patience": max(2, math.ceil(500 / steps)),
    }

    if any(isinstance(feature, Vector) for feature in spec.features.values()):
        inferred["fusion.l2"] = _rounded(1 / rows)

    def is_open(key: str) -> bool:
        table, option = key.split(".")
        return getattr(getattr(spec, table), option) is None

    return build_spec(spec, {key: value for key, value in inferred.items() if is_open(key)})


def _rounded(number: float) -> float:
    return float(f"{number:.2g}")
