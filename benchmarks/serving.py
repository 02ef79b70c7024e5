"""Latency and requests a second over HTTP on loopback, beside a plain FastAPI and PyTorch server of the same model.

python benchmarks/serving.py TRAIN NEXT_DAY    # two Parquet or CSV files of a click log

One connection sends a request when the last is answered; the best of three runs counts. Requests
differ, and are drawn from the next day's rows.
"""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from processes import ROOT

import widedeep

MODELS = {"click log": {}, "paper's size": {"embeddings.dimension": 46, "deep.layers": [1024, 512, 256]}}
CANDIDATE = [f"c{k}" for k in range(1, 14)] + [f"i{k}" for k in range(1, 7)]


@contextmanager
def connected(command):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    with subprocess.Popen([*map(str, command), str(port)], env=environment, stderr=subprocess.DEVNULL) as server:
        try:
            while (connection := socket.socket()).connect_ex(("127.0.0.1", port)) and server.poll() is None:
                time.sleep(0.1)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            yield connection
        finally:
            server.terminate()


def post(connection, route, body):
    """On a bare socket: an HTTP library would add more to a row's time than the server takes."""
    head = f"POST {route} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    connection.sendall(head.encode() + b"\r\n\r\n" + body)
    head, _, answer = connection.recv(1 << 16).partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200"), head
    while len(answer) < int(re.search(rb"content-length: (\d+)", head)[1]):
        answer += connection.recv(1 << 16)
    return answer


def measure(connection, route, bodies):
    runs = []
    for _ in range(3):
        ends = [time.perf_counter()]
        for body in bodies:
            post(connection, route, body)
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
                    served = json.loads(post(connection, "/v1/predict", json.dumps({"rows": rows[:2000]}).encode()))[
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
