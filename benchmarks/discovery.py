"""A click log with no settings: the pairs found, the next day's AUC, and the pairs found with shuffled labels.

python benchmarks/discovery.py FOLDER    # with train.csv, and the next day as test.csv
"""

import sys
import time
from pathlib import Path

import numpy as np
import pyarrow.csv

import widedeep


def pairs(spec):
    return [" x ".join(feature.of) for feature in spec.features.values() if feature.kind == "cross"]


train, test = (Path(sys.argv[1], name) for name in ("train.csv", "test.csv"))
started = time.perf_counter()
model = widedeep.train(train, "click", verbose=False)
print(f"Trained in {time.perf_counter() - started:.0f} s. Pairs, in the order found: {pairs(model.spec)}")
print(f"Next day's AUC: {model.evaluate(test)['auc']:.4f}")

log = pyarrow.csv.read_csv(train)
shuffled = log.drop_columns("click").append_column("click", [np.random.default_rng(0).permutation(log["click"])])
print(f"Pairs with shuffled labels: {pairs(widedeep.init(shuffled, 'click', verbose=False))}")
