import gc
import json
import os
import sys
import zlib
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import settings
from tables import QUICK, TINY, shoppers
from typer.testing import CliRunner

import widedeep
from widedeep.cli import app
from widedeep.machine import cpu_features

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=2000, derandomize=False)
settings.load_profile("seeded")


def pytest_configure(config):
    """Compiling is most of the tests' time. So all their processes share a cache, and XLA is told not to optimise.

    `make test-slow` sets `XLA_FLAGS` to nothing, and so runs the programs that users get.
    """
    assert "jax" not in sys.modules, "JAX reads these settings as it is imported"
    processor = zlib.crc32(cpu_features().encode())
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(config.cache.mkdir(f"compiled-{processor:08x}"))
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1")
    os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    gc.set_threshold(100_000)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "slow":
            item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["WIDEDEEP_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def every_request_size():
    """Scoring compiles three sizes of batch, and a server up to thirteen. The quick tests make do with one of each,
    but for those within the context manager that this gives."""
    from widedeep.network import inference

    shapes = inference.FixedShapes
    every = patch.multiple(shapes, ROWS=shapes.ROWS, LONG_LISTS=shapes.LONG_LISTS)
    with ExitStack() as stack:
        if os.environ["XLA_FLAGS"]:
            stack.enter_context(patch.multiple(shapes, ROWS=shapes.ROWS[-1:], LONG_LISTS=()))
            stack.enter_context(patch.object(inference, "BATCH_SIZES", [256]))
        yield every


@pytest.fixture(scope="session")
def rows():
    return shoppers(1500)


@pytest.fixture(scope="session")
def model(rows):
    return widedeep.train(rows, "bought", settings=QUICK, verbose=False)


@pytest.fixture(scope="session")
def line():
    """A model of one number, `x`, whose score rises with it. With `keep`, it shows how any other column is read."""
    x = np.arange(200.0)
    spec = {"label": "y", "task": "regression", "features": {"x": {"kind": "number"}}}
    return widedeep.train({"x": x, "y": x}, spec=spec, settings=TINY, verbose=False)


@pytest.fixture
def file(tmp_path):
    """Writes text or bytes to a file, and gives its path."""

    def file(content, name="rows.csv"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return file


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The command, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        result.json = json.loads(result.stdout) if "--json" in arguments else None
        return result

    return run
