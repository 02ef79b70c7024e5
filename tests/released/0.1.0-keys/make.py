"""Models whose keys depend on how 0.1.0 read cells, with its scores of their rows.

Commit 1a72fc6 ran this twice: under PyArrow 25, which decomposed accents, and under 27, which composes them.
It is kept to show what the models hold. What it wrote is never changed.
"""

import json
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import widedeep

HERE = Path(__file__).parent
ROWS = 120
SMALL = {"deep.layers": [4], "embeddings.dimension": 2, "training.epochs": 20, "training.validation": 0}
CITIES = ["São Paulo", "Zürich", "서울", "Oslo"]
CATEGORY = {"kind": "category"}


def write_rows():
    random = np.random.default_rng(0)

    def pick(*values):
        return [values[k] for k in random.integers(0, len(values), ROWS)]

    cities = pick(*CITIES)
    liked = [int(city in CITIES[:2]) for city in cities]
    typed = {
        "city": cities,
        "title": pick("café crème", "thé glacé", "ﬁne wine"),
        "member": pick(True, False),
        "size": pa.array(pick(Decimal(0), Decimal("1.5"), Decimal(2)), pa.decimal128(12, 9)),
        "opened": pa.array(pick(*(datetime(2024, 3, d, tzinfo=UTC) for d in (1, 2))), pa.timestamp("us", "Asia/Tokyo")),
        "liked": pa.array(map(Decimal, liked), pa.decimal128(12, 9)),
    }
    pq.write_table(pa.table(typed), HERE / "typed.parquet")

    written = {
        "city": cities,
        "member": pick("True", "False", "True", "False", "1", "t"),
        "tags": pick("{a,b}", "{b,c}", "{c}"),
        "seen": pick("a|B", "b|c", "C|A"),
        "shown": pick("A", "b", "C"),
        "taste": pick("news:0.3|sport:0.9", "news:0.5"),
        "born": pick("03/25/55", "04/26/61", "05/27/99"),
        "visits": pick("999", "1.230", "2.500"),
        "card": pick("4.00003E+15", "1e+05"),
        "liked": liked,
    }
    lines = [written, *zip(*written.values(), strict=True)]
    (HERE / "written.csv").write_text("".join(";".join(map(str, line)) + "\n" for line in lines), "utf-8")

    devices = pick({"os": "ios", "lang": "pt"}, {"lang": "pt", "os": "ios"}, {"os": "web", "lang": "français"})
    nested = [{"device": device, "liked": int(device["os"] == "ios")} for device in devices]
    (HERE / "nested.jsonl").write_text("".join(json.dumps(row) + "\n" for row in nested))


MODELS = {
    "typed": (
        "typed.parquet",
        {
            "features": {
                **dict.fromkeys(["city", "member", "size", "opened"], CATEGORY),
                "title": {"kind": "text"},
                "region": CATEGORY,
            },
            "tables": {"cities": {"key": "city"}},
        },
    ),
    "hashed": ("typed.parquet", {"features": {"city": CATEGORY | {"hash_buckets": 50}}}),
    "written": (
        "written.csv",
        {
            "features": {
                **dict.fromkeys(["city", "member", "card"], CATEGORY),
                "tags": CATEGORY | {"separator": ","},
                "taste": CATEGORY | {"separator": "|"},
                "seen": CATEGORY | {"separator": "|", "ignore_case": True},
                "shown": CATEGORY | {"ignore_case": False},
                "shown_before": {"kind": "match", "of": ["seen", "shown"]},
                "born": {"kind": "number", "date_part": "instant"},
                "visits": {"kind": "number"},
            }
        },
    ),
    "nested": ("nested.jsonl", {}),
}


def main(folder):
    if not (HERE / "typed.parquet").exists():
        write_rows()
    expected = {}
    for name, (file, spec) in MODELS.items():
        tables = {"cities": {"city": CITIES, "region": ["América", "Europa", "Ásia", "Europa"]}}
        options = {"tables": tables if "tables" in spec else None, "settings": SMALL, "verbose": False}
        model = widedeep.train(HERE / file, "liked", spec, out=folder / name, **options)
        scores = model.predict(HERE / file)["score"].to_pylist()
        expected[name] = {"rows": file, "scores": scores, "log_loss": model.evaluate(HERE / file)["log_loss"]}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(HERE / f"pyarrow-{pa.__version__.partition('.')[0]}")
