import json
import os
import shutil
import sys
import tempfile
from functools import partial

import pytest
from hypothesis import settings
from tables import QUICK, shoppers
from typer.testing import CliRunner

import widedeep
from widedeep.cli import app

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=2000, derandomize=False)
settings.load_profile("seeded")


def pytest_configure(config):
    """Compiling is most of the tests' time. So all their processes share one cache, and spend little on optimising."""
    assert "jax" not in sys.modules, "JAX reads these settings as it is imported"
    os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    if not hasattr(config, "workerinput"):  # xdist's workers inherit them
        config.add_cleanup(partial(shutil.rmtree, compiled := tempfile.mkdtemp(), ignore_errors=True))
        os.environ["JAX_COMPILATION_CACHE_DIR"] = compiled
        os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"] = str(1 << 30)  # with a size, JAX locks the cache
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1")
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["WIDEDEEP_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def rows():
    return shoppers(1500)


@pytest.fixture(scope="session")
def model(rows):
    return widedeep.train(rows, "bought", settings=QUICK, verbose=False)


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
