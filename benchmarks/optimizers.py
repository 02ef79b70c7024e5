"""Test loss under each optimizer, and with each regulariser changed, one at a time from the defaults.

    python benchmarks/optimizers.py FOLDER TASK...

FOLDER is as for quality.py. An optimizer runs at its default rate and at a quarter of and four times that, and the
rate with the best validation loss is the one reported.
"""

import argparse
import json
from pathlib import Path

from processes import row
from quality import loss

import widedeep
from widedeep.spec.optimizers import LAYER_RATES, TABLE_RATES

HALVES = {"wide": ["ftrl", "adagrad", "adam", "sgd"], "deep": ["adamw", "adam", "adagrad", "ftrl", "sgd"]}
QUOTED = {"wide.optimizer.rate": 0.001, "training.batch_size": 2048}
QUOTED |= {f"{group}.optimizer": {"name": "adagrad", "rate": 0.01} for group in ("embeddings", "deep")}


def variants():
    """Each one's title, and the settings to choose among."""
    yield "defaults", [{}]
    for half, names in HALVES.items():
        for name in names:
            rate = (TABLE_RATES if half == "wide" else LAYER_RATES)[name]
            yield f"{half}: {name}", [{f"{half}.optimizer": {"name": name, "rate": rate * k}} for k in (0.25, 1, 4)]
    for key, values in {"deep.dropout": [0, 0.3], "deep.l2": [0, 0.002], "deep.batch_norm": [True]}.items():
        yield from ((f"{key} = {value}", [{key: value}]) for value in values)
    yield "wide 0.001, deep 0.01, batch 2048", [QUOTED]
    yield "the same with batch norm", [QUOTED | {"deep.batch_norm": True}]


def best_of(spec, choices):
    summaries = []
    for settings in choices:
        try:
            summaries.append(widedeep.train(spec=spec, settings=settings, verbose=False).summary)
        except widedeep.DivergedError:
            continue
    best = min(summaries, key=lambda summary: summary.valid["average_loss"], default=None)
    return f"{loss(best.test):.4g} ({best.epochs})" if best else "diverged"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tasks", nargs="+")
    arguments = parser.parse_args()
    tasks, specs = json.loads((arguments.folder / "tasks.json").read_text()), []
    for name in arguments.tasks:
        options = {key: tasks[name][key] for key in ("label", "task", "categorical")}
        train, test = (arguments.folder / name / f"{part}.parquet" for part in ("train", "test"))
        specs.append(widedeep.init(train, test=test, **options, settings={"training.refit": False}, verbose=False))
    row("test loss (epochs)", *arguments.tasks)
    for title, choices in variants():
        row(title, *(best_of(spec, choices) for spec in specs))


if __name__ == "__main__":
    main()
