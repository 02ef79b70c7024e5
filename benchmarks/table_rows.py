"""A step's cost as the tables grow tenfold: the click-log model, hashed, with its batches' preparation.

python benchmarks/table_rows.py LOG.csv
"""

import sys
import time

import numpy as np
from processes import ROOT

from widedeep.fitting.fit import fit
from widedeep.fitting.prepare import prepare
from widedeep.fitting.survey import Inputs
from widedeep.fitting.teaching import Teacher
from widedeep.progress import Progress
from widedeep.spec import build_spec


class Stopwatch(Progress):
    def start(self, title, epochs, steps):
        self.steps, self.ends = steps, []

    def epoch(self, record):
        self.ends.append(time.perf_counter())


previous = None
for rows in (200_000, 2_000_000, 20_000_000):
    settings = {f"features.c{k}.hash_buckets": rows // 26 for k in range(1, 27)} | {"training.epochs": 5}
    spec = build_spec(ROOT / "examples/click_log/spec.toml", settings)
    fit(prepare(spec, Inputs(sys.argv[1])), Teacher(watch := Stopwatch()))
    step = np.diff(watch.ends).min() / watch.steps  # the first epoch, which compiles, is left out
    print(f"{rows:>11,} rows: {step * 1000:.1f} ms a step" + (f", {step / previous:.2f}x" if previous else ""))
    previous = step
