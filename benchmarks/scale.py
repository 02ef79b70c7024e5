"""Time and peak memory as a click log grows: scale.py SMALL LARGE NEXT_DAY [--inferred]

The three are files with the columns of examples/click_log/generate.py. Memory is the process's peak resident size,
which counts the pages of its scratch files while it holds them.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from processes import ROOT, row


def measured(title, *arguments):
    started, command = time.perf_counter(), [sys.executable, "-m", "widedeep", *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        result, usage = json.loads(process.stdout.read()), os.wait4(process.pid, 0)[2]
    seconds, auc = time.perf_counter() - started, (result.get("test") or result).get("auc", "")
    row(title, result["rows"], seconds, round(result["rows"] / seconds), usage.ru_maxrss * 1024 / 1e9, auc)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in "small", "large", "next_day":
        parser.add_argument(name, type=Path)
    parser.add_argument("--inferred", action="store_true", help="train with no settings instead")
    arguments = parser.parse_args()
    options = ["--label", "click"] if arguments.inferred else ["--spec", ROOT / "examples/click_log/hashed.toml"]
    row("command", "rows", "seconds", "rows a second", "GB", "AUC")
    with tempfile.TemporaryDirectory() as out:
        for data in dict.fromkeys([arguments.small, arguments.large]):
            measured("train", "train", data, *options, "--test", arguments.next_day, "--out", f"{out}/model")
        measured("predict", "predict", f"{out}/model", arguments.large, "--out", f"{out}/scores.parquet")
        if not arguments.inferred:
            measured("evaluate", "evaluate", f"{out}/model", arguments.large)


if __name__ == "__main__":
    main()
