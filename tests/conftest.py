import json
import os

import pytest
from hypothesis import settings
from tables import QUICK, shoppers
from typer.testing import CliRunner

import widedeep
from widedeep.cli import app

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=2000, derandomize=False)
settings.load_profile("seeded")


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
