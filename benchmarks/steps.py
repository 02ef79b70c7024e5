"""Rows a second in training, against PyTorch with sparse gradients, on whichever device JAX finds.

    python benchmarks/steps.py [--rows N] [--same-environment]

Both sides get the same ids, already encoded, and train the same model with the same optimizers. Our time is a whole
epoch's, with shuffling and transfers; PyTorch's rows lie on the device beforehand. The best epoch of three counts.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from processes import ROOT, peer, row, timed

from widedeep.fitting.fit import beginning, fitted_course
from widedeep.fitting.prepare import prepare
from widedeep.fitting.survey import Inputs
from widedeep.fitting.teaching import Teacher
from widedeep.progress import Progress
from widedeep.spec import build_spec
from widedeep.training.loop import Goal
from widedeep.training.team import device_name

# Id columns, table rows, embedding width, layers, batch size, and the share of --rows.
SHAPES = {
    "census, 100-50": (8, 4000, 8, [100, 50], 256, 1 / 8),
    "26 ids x 16, 256-128": (26, 2_000_000, 16, [256, 128], 2048, 1),
    "the same, 400-400-400": (26, 2_000_000, 16, [400, 400, 400], 2048, 1),
    "1,200 inputs, 1024-512-256": (37, 2_000_000, 32, [1024, 512, 256], 2048, 1),
}
NUMBERS, EPOCHS, TEST_ROWS = 13, 3, 100_000


class Stopwatch(Progress):
    def start(self, title, epochs, steps):
        self.ends = [time.perf_counter()]

    def advance(self, steps):
        self.last_step = time.perf_counter()

    def epoch(self, record):
        self.ends.append(self.last_step)


def draw(rows, columns, size):
    """Ids follow Zipf's law, and each nudges the odds."""
    random = np.random.default_rng(0)
    ids = (np.exp(random.random((columns, rows), np.float32) * np.log(size))).astype(np.int32).clip(1, size) - 1
    numbers = random.standard_normal((NUMBERS, rows), np.float32)
    logits = sum(random.normal(0, 1.2 / columns**0.5, size)[each] for each in ids) + 0.5 * numbers[0] * numbers[1] - 1
    return ids, numbers, (random.logistic(size=rows) < logits).astype(np.int8)


def run_ours(ids, numbers, labels, size, width, layers, batch_size):
    columns = {f"c{k}": each for k, each in enumerate(ids)} | {f"i{k}": each for k, each in enumerate(numbers)}
    category = {"kind": "category", "vocabulary": list(range(size))}
    spec = {
        "label": "y",
        "task": "binary",
        "features": {name: category if name[0] == "c" else {"kind": "number"} for name in columns},
        "wide": {"optimizer": "adagrad"},
        "embeddings": {"dimension": width},
        "deep": {"layers": layers, "optimizer": "adam", "dropout": 0, "l2": 0, "gates": False, "averaging": False},
        "training": {"batch_size": batch_size, "start_at_mean": False},
    }
    table = pa.table(columns | {"y": labels})
    prepared = prepare(build_spec(spec), Inputs(table[TEST_ROWS:], valid=table[:TEST_ROWS]))
    course, watch = fitted_course(prepared, prepared.train, prepared.valid), Stopwatch()
    first = Teacher(Progress()).train(course, beginning(course.encoder), Goal("", 1))
    course.__dict__["exam"] = None
    Teacher(watch).train(course, beginning(course.encoder), Goal("", EPOCHS + 1))
    return len(prepared.train) / np.diff(watch.ends)[1:].min(), first.history[0]["valid"]["auc"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--same-environment", action="store_true", help="use the PyTorch that is installed here")
    arguments = parser.parse_args()
    row(f"on {device_name()}", "rows a second", "PyTorch's", "ratio", "AUC after one epoch", "PyTorch's")
    for name, (columns, table_rows, *model, share) in SHAPES.items():
        size = table_rows // columns
        ids, numbers, labels = draw(int(arguments.rows * share) + TEST_ROWS, columns, size)
        speed, auc = run_ours(ids, numbers, labels, size, *model)
        with tempfile.TemporaryDirectory() as folder:
            np.savez(file := Path(folder, "rows.npz"), ids=ids.T, numbers=numbers.T, labels=labels)
            given = [file, TEST_ROWS, size, model[0], model[2], *model[1]]
            script = [sys.executable, ROOT / "benchmarks/peers/torch_steps.py"]
            _, theirs = (
                timed([*script, *given]) if arguments.same_environment else peer("torch", "torch_steps.py", *given)
            )
        row(name, round(speed), round(theirs["speed"]), speed / theirs["speed"], auc, theirs["auc"])


if __name__ == "__main__":
    main()
