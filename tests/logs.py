"""Small event logs with planted structure."""

import runpy
import tomllib

from tables import ROOT

import widedeep

QUICK = {"training.epochs": 3, "training.refit": False, "deep.layers": [32], "search.crosses": 0}
ROLES = {"user": "user", "item": "item", "time": "time"}


def shop(rows=8000, days=10):
    """The example's tables, as pandas frames."""
    tables = runpy.run_path(ROOT / "examples/recommender/generate.py")["shop"](rows, days)
    return {name: table.to_pandas() for name, table in tables.items()}


def train_shop(tables, **settings):
    spec = tomllib.loads((ROOT / "examples/recommender/spec.toml").read_text())
    sides = {name: tables[name] for name in spec["tables"]}
    return widedeep.train(
        tables["log"],
        spec=spec,
        tables=sides,
        events={"wishes": tables["wishes"]},
        settings=QUICK | settings,
        verbose=False,
    )


def train(rows, spec, **options):
    settings = QUICK | options.pop("settings", {})
    return widedeep.train(rows, spec=spec, settings=settings, verbose=False, **options)
