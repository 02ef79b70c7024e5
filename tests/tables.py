"""Small tables with planted structure, and short ways to reach the product's stages."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import widedeep
from widedeep.data.blocks import Reading, read_blocks
from widedeep.data.opening import open_sources
from widedeep.features.encoder import Encoder
from widedeep.fitting.prepare import prepare
from widedeep.fitting.survey import Inputs
from widedeep.spec import Format, build_spec

ROOT = Path(__file__).parents[1]
QUICK = {"training.epochs": 3, "deep.layers": [16]}
TINY = {"training.epochs": 2, "training.validation": 0, "deep.layers": [4], "search.crosses": 0}


def slow(*cases):
    """Cases of a parametrised test that `make test-slow` runs, and `make test` leaves out."""
    return [pytest.param(*(case if isinstance(case, tuple) else [case]), marks=pytest.mark.slow) for case in cases]


def golden(name):
    return json.loads((ROOT / "tests/golden" / f"{name}.json").read_text())


def cases(name):
    return {case["name"]: case for case in golden(name)["cases"]}


def shoppers(rows, seed=0):
    """One column of each kind. Buying follows the city, the age, one tag and the weekday."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": random.integers(18, 80, rows),
            "spent": random.lognormal(3, 1, rows).round(2),
            "city": random.choice(["Oslo", "Lima", "São Paulo", "Pune"], rows),
            "user_id": random.integers(0, 60, rows),
            "tags": ["|".join(random.choice(list("abcde"), k, replace=False)) for k in random.integers(0, 4, rows)],
            "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 200, rows), "D"),
        }
    )
    table.loc[random.random(rows) < 0.1, "spent"] = np.nan
    logits = 2 * (table.city == "Oslo") + (table.age - 50) / 15 + 2 * table.tags.str.contains("a")
    logits += (table.seen.dt.day_of_week > 4) - 2
    return table.assign(bought=np.where(random.logistic(size=rows) < logits, "yes", "no"))


def saved(image, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def with_labels(columns):
    rows = len(next(iter(columns.values())))
    return {"y": np.arange(rows) % 2} | columns


def fitted(features, columns, **settings):
    """An encoder fitted on these columns, and the block of their rows as new rows."""
    spec = build_spec({"label": "y", "features": features}, {"training.validation": 0} | settings)
    prepared = prepare(spec, Inputs(with_labels(columns)))
    return Encoder(prepared.spec, prepared.label).fit(prepared.rows.in_folds(0)), prepared.rows.blocks[0]


def block_of(encoder, columns):
    return next(read_blocks(open_sources(columns, Format(), []), encoder.readings, Format()))


def read(data, columns, reading=Reading, **format):
    """The blocks of these columns."""
    format = Format(**format)
    return list(read_blocks(open_sources(data, format, columns), map(reading, columns), format))


def scores(model, data, **options):
    return np.asarray(model.predict(data, **options)["score"])


def kept(model, data, *columns, **format):
    """The cells of these columns, as `predict` reads them."""
    table = model.predict(data, keep=columns, format=format)
    return {column: table[column].to_pylist() for column in columns}


def inferred(data, label="y", **options):
    """The features that training would use."""
    return widedeep.init(data, label, verbose=False, **options).features


def hostile(rows, seed=0):
    """Shoppers, with names and values that a page or a terminal could take for its own."""
    table = shoppers(rows, seed).replace({"city": {"Oslo": "<script>", "Lima": "\x1b[2J"}})
    return table.rename(columns={"city": "<img src=x>"})
