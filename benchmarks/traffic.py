"""Bytes that each of two workers sends in a step, as the tables grow: traffic.py LOG

LOG has the columns of examples/click_log/generate.py. Each run is in a network namespace of its own, whose loopback
counts the bytes. Taking a run of one epoch from a run of two leaves only steps.
"""

import json
import subprocess
import sys
import tempfile

from processes import ROOT, row

COUNTED = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && "$@" && ip -j -s link show lo',
    "sh",
]


def sent(epochs, buckets, *options):
    settings = [f"features.c{k}.hash_buckets={buckets}" for k in range(1, 27)] + [f"training.epochs={epochs}"]
    with tempfile.TemporaryDirectory() as out:
        train = ["train", sys.argv[1], "--spec", ROOT / "examples/click_log/hashed.toml", "--workers", "2", *options]
        train += [*(word for each in settings for word in ("--set", each)), "--out", f"{out}/model", "--json"]
        lines = subprocess.check_output([*COUNTED, sys.executable, "-m", "widedeep", *train]).splitlines()
    return json.loads(lines[-1])[0]["stats64"]["tx"]["bytes"], json.loads(lines[-2])["global_step"]


row("table rows", "tables", "MB a step from each worker")
for buckets, options in (7_700, []), (77_000, []), (77_000, ["--split-tables"]):
    (before, first), (after, both) = (sent(epochs, buckets, *options) for epochs in (1, 2))
    row(26 * buckets, "split" if options else "replicated", (after - before) / (both - first) / 2e6)
