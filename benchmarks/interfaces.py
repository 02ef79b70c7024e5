"""Every command, Python call and HTTP route, on a small input and at ten times each of its sizes.

    python benchmarks/interfaces.py [SHAPE]...

Nothing is set but the label, and a log's roles. A command's time is its whole process's. The compile cache is empty
at the start of each shape.
"""

import argparse
import json
import os
import runpy
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from processes import ROOT, connected, measured, request, row

import widedeep


class Shape(NamedTuple):
    rows: int = 30_000
    columns: int = 12
    ids: int = 1000
    items: int = 4
    classes: int = 2


TABLES = {
    "small": Shape(rows=3000),
    "base": Shape(),
    "rows": Shape(rows=300_000),
    "columns": Shape(columns=120),
    "ids": Shape(ids=10_000),
    "lists": Shape(items=40),
    "5 classes": Shape(classes=5),
    "50 classes": Shape(classes=50),
}
LOGS = {"log": 60_000, "large log": 600_000}


def draw(shape, seed):
    """Half of the columns are numbers, a third are ids, and there is one list. The first few decide the label."""
    world, random, n = np.random.default_rng(0), np.random.default_rng([1, seed]), shape.rows
    logits, columns = random.gumbel(size=(n, shape.classes)), {}
    for k in range(shape.columns - 1):
        size = shape.ids if k % 6 < 5 else 8
        codes = (size * random.random(n) ** 2).astype(int)
        logits += world.normal(0, 0.6, (size, shape.classes))[codes] * (3 <= k < 6)
        logits += np.outer(np.sin(4 * codes / size), world.normal(size=shape.classes)) * (k < 3)
        numbers = (codes * 100 / size + random.random(n)).round(2)
        columns[f"x{k}"] = numbers if k % 6 < 3 else np.char.add("v", codes.astype(str))
    lengths = random.integers(0, 2 * shape.items + 1, n)
    tags = np.char.add("t", random.integers(0, shape.ids, lengths.sum()).astype(str))
    columns["tags"] = list(map("|".join, np.split(tags, lengths.cumsum()[:-1])))
    return pa.table(columns | {"y": np.char.add("class", logits.argmax(axis=1).astype(str))})


def commands(lines):
    for name, line in lines.items():
        seconds, gigabytes, _ = measured(*line.split())
        yield name, f"{seconds:.2f} s, {gigabytes:.1f} GB"


def fastest(calls):
    for name, call in calls.items():
        ends = [time.perf_counter()]
        while len(ends) < 3 or ends[-1] - ends[0] < 0.5:
            call()
            ends.append(time.perf_counter())
        yield name, f"{np.median(np.diff(ends)[1:]) * 1000:,.2f} ms"


def routes(bodies):
    started = time.perf_counter()
    with connected([sys.executable, "-m", "widedeep", "serve", "model", "--port"]) as connection:
        request(connection, "/healthz")
        yield "`serve`, until it answers", f"{time.perf_counter() - started:.2f} s"
        bodies |= {
            f"`{route}`": (route, None) for route in ("/healthz", "/v1/model", "/metrics", "/openapi.json", "/docs")
        }
        bodies = {name: (route, body and json.dumps(body).encode()) for name, (route, body) in bodies.items()}
        yield from fastest({name: lambda each=each: request(connection, *each) for name, each in bodies.items()})


def of_table(shape):
    tables = {"train": draw(shape, 0), "next": draw(shape, 1), "day": draw(shape._replace(rows=shape.rows // 3), 2)}
    for name, table in (tables | {"few": tables["next"][:100]}).items():
        pa.csv.write_csv(table, f"{name}.csv")
    yield from commands(
        {
            "`--help`": "--help",
            "`init`": "init train.csv --label y --out spec.toml",
            "`train`": "train train.csv --label y --out model",
            "`predict`, 100 rows": "predict model few.csv --out scores.csv",
            "`predict`": "predict model next.csv --out scores.csv",
            "`evaluate`": "evaluate model next.csv",
            "`explain`, no rows": "explain model",
            "`explain`": "explain model next.csv",
            "`report`": "report model next.csv --out report.html",
            "`export`": "export model --out export",
            "`compare`": "compare model export next.csv",
            "`tune`, 3 trials": "tune train.csv --spec spec.toml --trials 3 --out tuned.toml",
            "`refresh`, the first": "refresh registry train.csv --spec spec.toml",
            "`refresh`, a third more": "refresh registry day.csv --force",
            "`versions`": "versions registry",
            "`rollback`": "rollback registry",
        }
    )
    model, frame = widedeep.load("model"), tables["next"].to_pandas()
    rows = tables["next"].drop_columns("y")[:200].to_pylist()
    yield from fastest(
        {
            "`load`": lambda: widedeep.load("model"),
            "`save`": lambda: model.save("copy"),
            "`predict`, one dictionary": lambda: model.predict(rows[:1]),
            "`predict`, a frame": lambda: model.predict(frame),
            "`evaluate`, a frame": lambda: model.evaluate(frame),
            "`contributions`, 100 rows": lambda: model.contributions(frame[:100]),
        }
    )
    bodies = {
        "`/v1/predict`, one row": ("/v1/predict", {"rows": rows[:1]}),
        "`/v1/predict`, 200": ("/v1/predict", {"rows": rows}),
        "`/v1/predict`, one explained": ("/v1/predict", {"rows": rows[:1], "explain": True}),
    }
    context, own = ({k: v for k, v in rows[0].items() if k != "x3"}, [{"x3": each["x3"]} for each in rows])
    ranking = {"`/v1/rank`, 200": ("/v1/rank", {"context": context, "candidates": own, "k": 10})}
    yield from routes(bodies | (ranking if shape.classes == 2 else {}))


def of_log(rows):
    Path("data").mkdir()
    Path("spec.toml").write_text((ROOT / "examples/recommender/spec.toml").read_text())
    tables = runpy.run_path(ROOT / "examples/recommender/generate.py")["shop"](rows, 21)
    for name, table in tables.items():
        pa.csv.write_csv(table, f"data/{name}.csv")
    pa.csv.write_csv(tables["users"].select(["user"])[:1000], "users.csv")
    yield from commands(
        {
            "`train`": "train --spec spec.toml --out model",
            "`predict`": "predict model data/log.csv --out scores.csv",
            "`evaluate`": "evaluate model data/log.csv",
            "`recommend`, one user": "recommend model --user u1",
            "`recommend`, 1,000 users": "recommend model --users users.csv --out best.csv",
            "`update`, one day": "update model --events data/today.csv --out updated",
            "`train --warm-start`, one day": "train data/today.csv --warm-start model --out warm",
        }
    )
    model, today = widedeep.load("model"), tables["today"]
    yield from fastest(
        {"`recommend`": lambda: model.recommend("u1"), "`history`, one day": lambda: model.history(today)}
    )
    context = {"user": "u1", "page": "home"}
    yield from routes(
        {
            "`/v1/predict`, one row": ("/v1/predict", {"rows": [context | {"item": 1}]}),
            "`/v1/rank`, 200": ("/v1/rank", {"context": context, "candidates": list(range(200)), "k": 10}),
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shapes", nargs="*", help=", ".join([*TABLES, *LOGS]))
    chosen = parser.parse_args().shapes
    for measure, shapes in (of_table, TABLES), (of_log, LOGS):
        results = {}
        for name in (name for name in shapes if name in chosen or not chosen):
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                os.environ["WIDEDEEP_CACHE"] = f"{folder}/cache"
                results[name] = dict(measure(shapes[name]))
                os.chdir(ROOT)
        row("", *results)
        for work in dict.fromkeys(work for each in results.values() for work in each):
            row(work, *(each.get(work, "") for each in results.values()))


if __name__ == "__main__":
    main()
