"""The device that JAX has found."""

import jax

from widedeep.errors import LimitError
from widedeep.training.state import State


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def device_name() -> str:
    return "the CPU" if on_cpu() else jax.local_devices()[0].device_kind


def check_device_memory(state: State) -> None:
    needed, limit = sum(each.nbytes for each in jax.tree.leaves(state)), jax.local_devices()[0].memory_stats() or {}
    if needed > limit.get("bytes_limit", needed):
        raise LimitError(
            f"This model needs {needed / 1e9:,.1f} GB on {device_name()}, which has {limit['bytes_limit'] / 1e9:,.1f}. "
            "Lower embeddings.dimension, or use more --workers with --split-tables."
        )
