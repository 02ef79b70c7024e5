"""Save a model, an export and a registry in this release's format, with their scores: python tests/released/make.py

Run it once for each release that changes a format. What it wrote for earlier ones is never changed.
"""

import json
import runpy
import tomllib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import widedeep

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "examples/recommender"
SMALL = {"deep.layers": [6, 4], "embeddings.dimension": 2, "training.epochs": 5, "fusion.width": 4}
FEATURES = {
    "price": {"kind": "number", "scale": "quantile", "pieces": 4, "bins": [4], "clip": 3},
    "price_band": {"kind": "buckets", "column": "price", "count": 3, "deep": "embedding"},
    "hour": {"kind": "number", "column": "time", "date_part": "hour", "scale": "min_max"},
    "colour": {"kind": "category", "deep": "indicator", "vocabulary": ["red", "green"]},
    "shop": {"kind": "category", "hash_buckets": 9},
    "shop_number": {"kind": "category", "column": "shop", "numeric": True},
    "tags": {"kind": "category", "separator": "|", "length": True},
    "tags_x_price": {"kind": "cross", "of": ["tags", "price"], "bins": 3},
    "shop_tally": {"kind": "tally", "of": ["shop"]},
    "title": {"kind": "text"},
    "vector": {"kind": "vector"},
}


def add_encoder():
    widedeep.add_encoder("letters", lambda texts: [[len(text), text.count("a")] for text in texts], revision="1")


def products(rows, seed):
    random = np.random.default_rng(seed)
    price, colour, words = random.lognormal(size=rows).round(2), random.integers(0, 3, rows), np.array(list("abcdef"))
    return pa.table(
        {
            "price": pa.array(price, mask=random.random(rows) < 0.1),
            "time": np.datetime64("2024-03-01T00:00:00") + random.integers(0, 10**6, rows).astype("timedelta64[s]"),
            "colour": np.array(["red", "Green", "blue"])[colour],
            "shop": random.integers(0, 12, rows),
            "tags": ["|".join(random.choice(words, k)) for k in random.integers(0, 3, rows)],
            "title": [" ".join(random.choice(words, k)) + "!" for k in random.integers(0, 9, rows)],
            "vector": random.normal(size=(rows, 3)).round(2).tolist(),
            "grade": np.array(["low", "fair", "high"])[(colour + (price > 1)) % 3],
        }
    )


def main(folder):
    folder.mkdir()
    spec = {"label": "grade", "features": FEATURES, "deep": {"batch_norm": True}}
    model = widedeep.train(products(400, 0), spec=spec, settings=SMALL, out=folder / "model")
    pq.write_table(rows := products(40, 1), folder / "model-rows.parquet")
    scores = {"model": model.predict(rows).to_pydict(), "baseline": model.contributions(rows)["baseline"].to_pylist()}

    add_encoder()
    features = {"colour": {"kind": "category"}, "title": {"kind": "vector", "encoder": "letters"}}
    features["crossed"] = {"kind": "cross", "of": ["colour", "tags"]}
    spec = {"label": "shop", "features": features, "fusion": {"method": "attention"}}
    regression = widedeep.train(products(400, 0), spec=spec, task="regression", settings=SMALL)
    regression.export(folder / "export")
    scores["export"] = regression.predict(rows).to_pydict()

    shop, spec = (
        runpy.run_path(EXAMPLE / "generate.py")["shop"](1200, 6),
        tomllib.loads((EXAMPLE / "spec.toml").read_text()),
    )
    spec = {key: value for key, value in spec.items() if key not in ("data", "split")}
    sides = {"tables": {name: shop[name] for name in spec["tables"]}, "events": {"wishes": shop["wishes"]}}
    widedeep.refresh(registry := folder / "registry", shop["log"][:700], spec=spec, settings=SMALL, **sides)
    widedeep.refresh(registry, shop["log"][700:], force=True)
    (registry / ".lock").unlink(missing_ok=True)
    pq.write_table(shop["today"], folder / "registry-rows.parquet")
    for version in 1, 2:
        model = widedeep.load(registry / f"versions/{version}")
        scores[f"version {version}"] = model.predict(shop["today"][:40]).to_pydict()
    scores["recommended"] = model.recommend("u1", k=3).to_pydict()
    (folder / "scores.json").write_text(json.dumps(scores) + "\n")


if __name__ == "__main__":
    main(HERE / widedeep.__version__)
