"""Latency and requests a second over HTTP on loopback, beside a plain FastAPI and PyTorch server of the same model.

python benchmarks/serving.py TRAIN NEXT_DAY    # two Parquet or CSV files of a click log

One connection sends a request when the last is answered; the best of three runs counts. Requests
differ, and are drawn from the next day's rows.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from processes import ROOT, connected, request

import widedeep

MODELS = {"click log": {}, "paper's size": {"embeddings.dimension": 46, "deep.layers": [1024, 512, 256]}}
CANDIDATE = [f"c{k}" for k in range(1, 14)] + [f"i{k}" for k in range(1, 7)]


def measure(connection, route, bodies):
    runs = []
    for _ in range(3):
        ends = [time.perf_counter()]
        for body in bodies:
            request(connection, route, body)
            ends.append(time.perf_counter())
        runs.append([*np.percentile(np.diff(ends), [50, 99]) * 1000, -len(bodies) / (ends[-1] - ends[0])])
    return np.abs(np.min(runs, axis=0))


def requests(rows):
    def part(row, is_candidates):
        return {name: value for name, value in row.items() if (name in CANDIDATE) == is_candidates}

    starts = np.random.default_rng(0).integers(0, len(rows) - 200, 1000)
    halves = [part(row, True) for row in rows]
    bodies = {
        "one row": ("/v1/predict", ({"rows": [row]} for row in rows[:3000])),
        "200 candidates": (
            "/v1/rank",
            ({"context": part(rows[s], False), "candidates": halves[s : s + 200], "k": 10} for s in starts),
        ),
        "200 with no shared context": (
            "/v1/rank",
            ({"context": {}, "candidates": rows[s : s + 200], "k": 10} for s in starts),
        ),
    }
    return {name: (route, [json.dumps(body).encode() for body in each]) for name, (route, each) in bodies.items()}


def main(train, next_day):
    subprocess.run(["make", "--silent", ".venv-torch"], cwd=ROOT, check=True)
    table = (pd.read_csv if next_day.endswith(".csv") else pd.read_parquet)(next_day)[:50_000].drop(
        columns=["click", "day"]
    )
    work = requests(rows := json.loads(table.to_json(orient="records")))
    for title, settings in MODELS.items():
        with tempfile.TemporaryDirectory() as desk:
            folder, spec = Path(desk, "model"), ROOT / "examples/click_log/spec.toml"
            expected = (
                widedeep.train(train, spec=spec, settings=settings, out=folder, verbose=False)
                .predict(table[:2000])
                .score
            )
            servers = {
                "widedeep": [sys.executable, "-m", "widedeep", "serve", folder, "--port"],
                "FastAPI": [ROOT / ".venv-torch/bin/python", ROOT / "benchmarks/peers/torch_server.py", folder],
            }
            for server, command in servers.items():
                with connected(command) as connection:
                    served = json.loads(request(connection, "/v1/predict", json.dumps({"rows": rows[:2000]}).encode()))[
                        "scores"
                    ]
                    print(
                        f"{title}, {server}: off predict's scores by {np.abs(served / expected - 1).max():.1e} at most"
                    )
                    for name, (route, bodies) in work.items():
                        print(
                            "  {}: median {:.2f} ms, p99 {:.2f} ms, {:,.0f} a second".format(
                                name, *measure(connection, route, bodies)
                            ),
                            flush=True,
                        )


if __name__ == "__main__":
    main(*sys.argv[1:])
