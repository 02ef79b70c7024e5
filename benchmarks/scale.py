"""Time and peak memory as a click log grows: scale.py SMALL LARGE NEXT_DAY [--inferred]

The three are files with the columns of examples/click_log/generate.py. Memory is the process's peak resident size,
which counts the pages of its scratch files while it holds them.
"""

import argparse
import json
import tempfile
from pathlib import Path

from processes import ROOT, measured, row


def show(*arguments):
    seconds, gigabytes, output = measured(*arguments, "--json")
    rows, auc = (result := json.loads(output))["rows"], (result.get("test") or result).get("auc", "")
    row(arguments[0], rows, seconds, round(rows / seconds), gigabytes, auc)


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
            show("train", data, *options, "--test", arguments.next_day, "--out", f"{out}/model")
        show("predict", f"{out}/model", arguments.large, "--out", f"{out}/scores.parquet")
        if not arguments.inferred:
            show("evaluate", f"{out}/model", arguments.large)


if __name__ == "__main__":
    main()
