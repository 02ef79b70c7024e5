"""Accuracy with texts and images: without them, with words alone, and with an encoder under each fusion.

    python benchmarks/content.py FOLDER [TASK...]

FOLDER is as for quality.py; its tasks with `text` or `image` columns are run. The first run with an
encoder fills the cache, and isn't counted.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from processes import ours, row

FUSIONS = ("linear", "attention", "layers")


def run(folder, task, seed, *options):
    options += "--label", task["label"], "--task", task["task"], "--categorical", ",".join(task["categorical"])
    with tempfile.TemporaryDirectory() as out:
        data = [folder / "train.parquet", "--test", folder / "test.parquet"]
        seconds, result = ours("train", *data, *options, "--seed", seed, "--out", out)
    test = result["test"]
    return test.get("rmse") or test["log_loss"], test.get("auc", np.nan), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tasks", nargs="*")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--text-encoder", default="Xenova/all-MiniLM-L6-v2")
    arguments = parser.parse_args()
    tasks = json.loads((arguments.folder / "tasks.json").read_text())

    row("task", "model", "loss", "its deviation", "AUC", "seconds")
    for name in arguments.tasks or [name for name, task in tasks.items() if task.keys() & {"text", "image"}]:
        folder, task = arguments.folder / name, tasks[name]
        texts, images = task.get("text", []), task.get("image", [])
        encoded = ["--text-encoder", arguments.text_encoder] * bool(texts) + ["--image", ",".join(images)]
        models = {"the table alone": ["--drop", ",".join(texts + images)]} | ({"words": []} if texts else {})
        models |= {method: [*encoded, "--set", f"fusion.method={method}"] for method in FUSIONS}
        run(folder, task, 0, *encoded)
        for model, options in models.items():
            runs = np.array([run(folder, task, seed, *options) for seed in range(arguments.seeds)])
            row(name, model, runs[:, 0].mean(), runs[:, 0].std(), *runs[:, 1:].mean(axis=0))


if __name__ == "__main__":
    main()
