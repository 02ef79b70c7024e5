"""Speed and AUC beside TensorFlow 2.15's Estimator, PyTorch with sparse gradients, and DeepCTR-Torch.

    python benchmarks/headline.py [steps] [files] [census] [--only NAME]...

steps    Rows a second in training, on ids that are encoded already: the same model and Adagrad on every side. An
         epoch is timed whole, and the best counts. AUC is on other rows, after one epoch.
files    A 1M-row click log from CSV to a saved model, and the next day's 1M rows from CSV to a file of scores.
census   The 400 passes of examples/adult/classic.toml, which only TensorFlow has the columns for.

Files and the census are timed as whole processes. The sides take turns, and the best run counts. Our compile cache is
empty for each. Ratios are to the fastest peer in float32: ours as it comes, with bfloat16 where that helps,
and ours in float32.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from processes import ROOT, ours, peer, row, timed
from sklearn.metrics import roc_auc_score

PEERS = {
    "TensorFlow": ("tensorflow", "tensorflow_jobs.py", "1"),
    "TensorFlow, no oneDNN": ("tensorflow", "tensorflow_jobs.py", "0"),
    "PyTorch": ("torch", "torch_jobs.py", "float32"),
    "DeepCTR-Torch": ("torch", "torch_jobs.py", "deepctr"),
    "PyTorch, bfloat16": ("torch", "torch_jobs.py", "bfloat16"),
}
OURS = {"widedeep": {}, "widedeep, float32": {"training.bfloat16": False}}


class Shape(NamedTuple):
    columns: int
    size: int
    width: int
    layers: list
    batch_size: int
    rows: int
    epochs: int = 3


SHAPES = {
    "Step: census, 100-50": Shape(8, 500, 8, [100, 50], 256, 1 << 17),
    "Step: 26 ids x 16, 256-128": Shape(26, 2_000_000 // 26, 16, [256, 128], 2048, 1 << 17),
    "Step: the same, 400-400-400": Shape(26, 2_000_000 // 26, 16, [400, 400, 400], 2048, 1 << 17),
    "Step: 1,200 inputs, 1024-512-256": Shape(37, 2_000_000 // 37, 32, [1024, 512, 256], 2048, 1 << 16),
}
NUMBERS, TEST_ROWS = 13, 50_000


def draw(shape):
    """Ids follow Zipf's law, and each nudges the odds."""
    random, rows = np.random.default_rng(0), shape.rows + TEST_ROWS
    ids = np.exp(random.random((rows, shape.columns)) * np.log(shape.size)).astype(np.int32) - 1
    numbers = random.standard_normal((rows, NUMBERS), np.float32)
    logits = sum(random.normal(0, 1.2 / shape.columns**0.5, shape.size)[each] for each in ids.T)
    labels = (random.logistic(size=rows) < logits + 0.5 * numbers[:, 0] * numbers[:, 1] - 1).astype(np.int8)
    arrays = {"ids": ids, "numbers": numbers, "labels": labels}
    return {k: each[TEST_ROWS:] for k, each in arrays.items()} | {
        f"test_{k}": each[:TEST_ROWS] for k, each in arrays.items()
    }


def steps(sides, scale):
    for title, shape in SHAPES.items():
        rows = draw(shape := shape._replace(rows=shape.rows * scale))
        np.savez("rows.npz", **rows)
        for side in sides:
            arguments = "steps", "rows.npz", (scores := f"{time.time_ns()}.npy"), json.dumps(shape._asdict())
            own = [sys.executable, ROOT / "benchmarks/own_steps.py", *arguments[1:], json.dumps(OURS.get(side))]
            _, result = timed(own) if side in OURS else peer(*PEERS[side], *arguments)
            yield (
                title,
                side,
                result["seconds"],
                f"{shape.rows / result['seconds'] / 1000:,.0f}k rows/s",
                roc_auc_score(rows["test_labels"], np.load(scores)),
            )


def files(sides, scale):
    for day in 1, 2:
        if not Path(f"{day}.csv").exists():
            subprocess.run(
                [sys.executable, ROOT / "examples/click_log/generate.py", f"{day}.csv", f"--day={day}"], check=True
            )
    labels = pa.csv.read_csv("2.csv", convert_options=pa.csv.ConvertOptions(include_columns=["click"]))["click"]
    for side in sides:
        model = f"model-{time.time_ns()}"
        if side in OURS:
            os.environ["WIDEDEEP_CACHE"] = f"{model}-cache"
            settings = [f"--set={key}={json.dumps(value)}" for key, value in OURS[side].items()]
            training, _ = ours(
                "train", "1.csv", "--spec", ROOT / "examples/click_log/spec.toml", *settings, "--out", model
            )
            scoring, _ = ours("predict", model, "2.csv", "--out", "scores.csv")
        else:
            training, _ = peer(*PEERS[side], "train", "1.csv", model)
            scoring, _ = peer(*PEERS[side], "score", model, "2.csv", "scores.csv")
        auc = roc_auc_score(labels, pa.csv.read_csv("scores.csv")["score"])
        yield "1M-row CSV to a saved model", side, training, f"{training:.1f} s", auc
        yield "Scoring a 1M-row CSV", side, scoring, f"{scoring:.1f} s", auc


def census(sides, scale):
    for side in (side for side in sides if side == "widedeep" or "TensorFlow" in side):
        model = f"model-{time.time_ns()}"
        if side in OURS:
            os.environ["WIDEDEEP_CACHE"] = f"{model}-cache"
            seconds, result = ours("train", "--spec", ROOT / "examples/adult/classic.toml", "--out", model)
        else:
            seconds, result = peer(*PEERS[side], "census", model)
        yield "The census job, 400 passes", side, seconds, f"{seconds:.1f} s", result.get("test", result)["auc"]


def ratio(best, side):
    peers = [seconds for name, (seconds, *_) in best.items() if name in PEERS and "bfloat16" not in name]
    return f"{min(peers) / best[side][0]:.2f}" if peers and side in best else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", nargs="*", help="by default all")
    parser.add_argument("--only", action="append", choices=[*OURS, *PEERS], help="a side to run; by default all")
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--scale", type=int, default=1, help="times the rows of the steps; a GPU needs about 16")
    parser.add_argument("--same-environment", action="store_true", help="use the peers that are installed here")
    arguments = parser.parse_args()
    os.environ["PEERS_ARE_INSTALLED"] = "1" * arguments.same_environment
    sides, results = arguments.only or [*OURS, *PEERS], defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for work in (each for each in (steps, files, census) if each.__name__ in (arguments.work or [each.__name__])):
            for _ in range(arguments.runs):
                for title, side, *result in work(sides, arguments.scale):
                    print(title, side, *result[1:], sep="; ", file=sys.stderr)
                    results[title][side].append(result)
    best = {title: {side: min(each) for side, each in runs.items()} for title, runs in results.items()}
    row("", *best)
    for side in sides:
        row(side, *("{1}, {2:.3f}".format(*each[side]) if side in each else "" for each in best.values()))
    for side in (side for side in sides if side in OURS):
        row(f"Ratio of {side}", *(ratio(each, side) for each in best.values()))


if __name__ == "__main__":
    main()
