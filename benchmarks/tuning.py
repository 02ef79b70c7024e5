"""What `tune` costs and gains: its trials against a default `train`, and the two specs' losses on test rows.

    python benchmarks/tuning.py FOLDER [TASK...]

FOLDER is as for quality.py.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from processes import ours, row
from quality import loss


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tasks", nargs="*")
    parser.add_argument("--trials", type=int, default=30)
    arguments = parser.parse_args()
    tasks, ratios = json.loads((arguments.folder / "tasks.json").read_text()), []

    row("task", "default loss", "tuned", "ratio", "train's seconds", "tune's", "ratio", "changes")
    for name in arguments.tasks or [name for name, task in tasks.items() if not task.keys() & {"text", "image"}]:
        folder, task = arguments.folder / name, tasks[name]
        options = [folder / "train.parquet", "--label", task["label"], "--task", task["task"]]
        options += ["--categorical", ",".join(task["categorical"])]
        with tempfile.TemporaryDirectory() as out:
            training, _ = ours("train", *options, "--out", f"{out}/default")
            tuning, tuned = ours("tune", *options, "--trials", arguments.trials, "--out", f"{out}/spec.toml")
            ours("train", "--spec", f"{out}/spec.toml", "--out", f"{out}/tuned")
            before, after = (
                loss(ours("evaluate", f"{out}/{m}", folder / "test.parquet")[1]) for m in ("default", "tuned")
            )
        ratios.append(after / before)
        row(name, before, after, ratios[-1], training, tuning, tuning / training, tuned["changes"])
    print(f"Tuned loss over the default's: geometric mean {np.exp(np.log(ratios).mean()):.4f}")


if __name__ == "__main__":
    main()
