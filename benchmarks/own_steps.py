"""Our side of `headline.py steps`: own_steps.py ROWS.npz SCORES.npy SHAPE SETTINGS"""

import json
import sys
import time

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from widedeep.fitting.fit import fit
from widedeep.fitting.prepare import prepare
from widedeep.fitting.survey import Inputs
from widedeep.fitting.teaching import Teacher
from widedeep.model.model import Model
from widedeep.progress import Progress
from widedeep.spec import build_spec


class Stopwatch(Progress):
    def start(self, title, epochs, steps):
        self.ends = []

    def epoch(self, record):
        self.ends.append(time.perf_counter())


def main(rows, scores, shape, settings):
    rows, shape, watch = np.load(rows), json.loads(shape), Stopwatch()

    def table(prefix):
        ids, numbers, labels = (rows[prefix + name] for name in ("ids", "numbers", "labels"))
        return pa.table(
            {f"c{k}": c for k, c in enumerate(ids.T)} | {f"i{k}": i for k, i in enumerate(numbers.T)} | {"y": labels}
        )

    def trained(epochs):
        category, training = {"kind": "category", "vocabulary": list(range(shape["size"]))}, table("")
        spec = {
            "label": "y",
            "features": {
                name: category if name[0] == "c" else {"kind": "number"} for name in training.column_names[:-1]
            },
            "wide": {"optimizer": "adagrad"},
            "embeddings": {"dimension": shape["width"]},
            "deep": {
                "layers": shape["layers"],
                "optimizer": "adagrad",
                "dropout": 0,
                "l2": 0,
                "gates": False,
                "averaging": False,
            },
            "training": {"batch_size": shape["batch_size"], "epochs": epochs, "validation": 0, "start_at_mean": False},
        }
        return Model(fit(prepare(build_spec(spec, json.loads(settings)), Inputs(training)), Teacher(watch)))

    with threadpool_limits(1, "blas"):  # as `widedeep.train` does
        np.save(scores, trained(1).predict(table("test_"))["score"])
        trained(shape["epochs"] + 2)
    # The last epoch is left out: it has no next one whose rows are prepared beside it.
    print(json.dumps({"seconds": np.diff(watch.ends[:-1]).min()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
