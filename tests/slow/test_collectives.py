"""What workers send each other, read from the compiled step."""

import os
import re
import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import pytest
from jax.sharding import Mesh
from tables import ROOT, fitted

from widedeep.fitting.fit import beginning
from widedeep.network.architecture import Network
from widedeep.training.feed import Feed, Lesson
from widedeep.training.state import plan_and_dials
from widedeep.training.step import WORKERS, train_steps
from widedeep.training.team import part_of, spread

BUCKETS = 2_000_000


def compiled_step(split):
    encoder, block = fitted(
        {"a": {"kind": "category", "hash_buckets": BUCKETS}}, {"a": np.arange(64)}, **{"deep.layers": [8]}
    )
    network, state, tables = Network.of(encoder), beginning(encoder).state, encoder.layout.tables
    feed = Feed(Lesson(encoder.encode([block]), np.arange(64) % 2, np.ones(64), np.zeros(64)), tables, 256)
    plan, dials = plan_and_dials(network, encoder.spec)
    state = part_of(state, {table.name for table in tables}, 0, 2) if split else state
    both = jax.tree.map(
        lambda array: jax.ShapeDtypeStruct((2, *array.shape), array.dtype),
        (dials, state, next(feed.epoch(0, 1)).examples, np.int32(1)),
    )
    step = spread(train_steps, replace(plan, workers=2, split=split), Mesh(jax.devices(), (WORKERS,)))
    return step.lower(*both).compile().as_text()


@pytest.mark.parametrize("split", [False, True])
def test_no_collective_is_the_size_of_a_table_and_no_table_is_copied(split):
    code = f"from slow.test_collectives import compiled_step; print(compiled_step({split}))"
    two_devices = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    text = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT / "tests", env=two_devices, text=True)

    def sizes(operations):
        results = re.findall(rf" = (.*?) (?:{operations})(?:-start)?\(", text)
        return [
            np.prod([*map(int, shape.split(","))]) for each in results for shape in re.findall(r"\[([\d,]+)\]", each)
        ]

    assert 0 < max(sizes("all-reduce|all-gather|all-to-all|reduce-scatter|collective-permute")) < BUCKETS / 10
    assert max(sizes("copy")) < BUCKETS / 4 < max(sizes("scatter"))
