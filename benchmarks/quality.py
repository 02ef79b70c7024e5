"""Accuracy and time with no settings, against boosted trees; and what each half adds.

    python benchmarks/quality.py FOLDER [TASK...]

FOLDER has TASK/train.parquet and TASK/test.parquet, and tasks.json, which gives each task's `label`,
`task` and id columns (`categorical`). Tasks with `text` or `image` columns are passed over. If there
is a peers.jsonl, with a `task`, a `peer` and a `log_loss` or `rmse` on each line, those results stand
for the peers that aren't run here.
"""

import argparse
import json
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from processes import ours, peer, row
from sklearn import metrics

import widedeep


def loss(result):
    return result.get("rmse") or result["log_loss"]


def run_joint(folder, task, seed):
    """Timed as a whole process: start-up, reading, compiling, saving and scoring the test rows all count."""
    options = ["--label", task["label"], "--task", task["task"], "--categorical", ",".join(task["categorical"])]
    with tempfile.TemporaryDirectory() as out:
        data = [folder / "train.parquet", "--test", folder / "test.parquet"]
        seconds, result = ours("train", *data, *options, "--seed", seed, "--out", out)
    return result["test"] | {"seconds": seconds}


def run_halves(folder, task, seed):
    """The test loss of each half trained alone, and of the mean of their scores."""
    test, scores = pq.read_table(folder / "test.parquet"), {}
    for half, other in ("wide", "deep"), ("deep", "wide"):
        options = {key: task[key] for key in ("label", "task", "categorical")}
        model = widedeep.train(
            folder / "train.parquet", **options, seed=seed, settings={f"{other}.enabled": False}, verbose=False
        )
        predicted = model.predict(test)
        columns = [f"score_{value}" for value in model.classes] if task["task"] == "multiclass" else ["score"]
        scores[half] = np.column_stack([predicted[column] for column in columns])
    scores["averaged"] = (scores["wide"] + scores["deep"]) / 2
    labels = test[task["label"]].to_pylist()
    if task["task"] == "regression":
        return {name: metrics.root_mean_squared_error(labels, each) for name, each in scores.items()}
    return {name: metrics.log_loss(list(map(model.classes.index, labels)), each) for name, each in scores.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tasks", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-catboost", nargs="*", default=[], metavar="TASK", help="where it takes too long")
    parser.add_argument("--halves", action="store_true", help="compare the halves instead")
    arguments = parser.parse_args()
    folder, seeds = arguments.folder, range(arguments.seeds)
    tasks = json.loads((folder / "tasks.json").read_text())
    names = arguments.tasks or [name for name, task in tasks.items() if not task.keys() & {"text", "image"}]

    if arguments.halves:
        row("task", "wide", "deep", "averaged")
        for name in names:
            runs = [run_halves(folder / name, tasks[name], seed) for seed in seeds]
            row(name, *(np.mean([run[kind] for run in runs]) for kind in runs[0]))
        return

    peers = defaultdict(dict)
    if (folder / "peers.jsonl").exists():
        for result in map(json.loads, (folder / "peers.jsonl").read_text().splitlines()):
            peers[result["task"]][result["peer"]] = result
    ratios, timed = [], []
    row("task", "loss", "AUC", "peers' losses", "over the best", "seconds", "CatBoost's", "LightGBM's")
    for name in names:
        ran = ["lightgbm"] + ["catboost"] * (name not in arguments.no_catboost)
        theirs = {each: peer("trees", "boosted_trees.py", each, folder, name)[1] for each in ran}
        runs = [run_joint(folder / name, tasks[name], seed) for seed in seeds]
        losses = {each: float(f"{loss(result):.5g}") for each, result in (peers[name] | theirs).items()}
        mean, seconds = np.mean([loss(run) for run in runs]), np.mean([run["seconds"] for run in runs])
        ratios.append(mean / min(losses.values()))
        timed += [(seconds, theirs["catboost"]["seconds"])] if "catboost" in theirs else []
        auc = np.mean([run["auc"] for run in runs]) if "auc" in runs[0] else ""
        times = [theirs[each]["seconds"] if each in theirs else "" for each in ("catboost", "lightgbm")]
        row(name, mean, auc, losses, ratios[-1], seconds, *times)
    print(f"Loss over the best peer's: geometric mean {np.exp(np.log(ratios).mean()):.4f}, worst {max(ratios):.4f}")
    if timed:
        print("Where CatBoost ran: {:.1f} s against its {:.1f} s".format(*np.sum(timed, axis=0)))


if __name__ == "__main__":
    main()
