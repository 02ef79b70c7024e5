"""The daily loop, on a FOLDER of files that are one day each and sort by name. Options after `--` go to the commands.

python benchmarks/daily.py accuracy FOLDER --test-days 3 -- --spec SPEC   # warm starts against retraining
python benchmarks/daily.py gate FOLDER -- --label click                   # healthy days, then corrupt ones
python benchmarks/daily.py sparsity FOLDER                                # what L1 saves, on a click log
python benchmarks/daily.py kills FOLDER -- --label click                  # refreshes killed at random moments
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from processes import ROOT, ours

import widedeep

FIRST_DAYS = 7


def command(*arguments):
    return [sys.executable, "-m", "widedeep", *map(str, arguments), "--json"]


def refreshed(*arguments):
    return json.loads(subprocess.run(command("refresh", *arguments), capture_output=True, text=True).stdout)


def accuracy(days, desk, options, arguments):
    registry, gaps = desk / "registry", []
    ours("refresh", registry, *days[:FIRST_DAYS], *options)
    for today in range(FIRST_DAYS, len(days) - 1):
        seconds, _ = ours("refresh", registry, days[today])
        if today >= len(days) - 1 - arguments.test_days:
            retraining, _ = ours("train", *days[: today + 1], *options, "--out", desk / "model")
            warm, cold = (ours("evaluate", model, days[today + 1])[1]["auc"] for model in (registry, desk / "model"))
            gaps.append(warm - cold)
            print(f"After {today + 1} days: next day's AUC {warm:.4f}, against {cold:.4f} retrained; ", end="")
            print(f"{seconds:.1f} s against {retraining:.1f} s, {seconds / retraining:.2f}", flush=True)
    print(f"Mean difference: {np.mean(gaps):+.4f}")


def gate(days, desk, options, arguments):
    registry, outcomes = desk / "registry", Counter()
    ours("refresh", registry, *days[:FIRST_DAYS], *options)
    for day in days[FIRST_DAYS:-1]:
        try:
            outcomes[widedeep.refresh(registry, day, verbose=False)["verdict"]["outcome"]] += 1
        except widedeep.RefusedError as refusal:
            outcomes["refused"] += 1
            print(day.name, refusal)
    print(f"Healthy days: {dict(outcomes)}")

    rows, spec = pd.read_parquet(days[-1]), widedeep.load(registry, for_scoring=True).spec
    read = [name for name in rows if name in spec.feature_columns(of_rows=True) and name not in spec.log.roles]
    number = max((name for name in read if spec.features[name].kind == "number"), key=lambda name: rows[name].mean())
    category = next(name for name in read if spec.features[name].kind == "category")
    changes = {
        "flipped labels": {spec.label: 1 - rows[spec.label]},
        "shuffled labels": {spec.label: np.random.default_rng(0).permutation(rows[spec.label])},
        f"{number} empty": {number: np.nan},
        f"{category} empty": {category: ""},
        f"{number} times 1,000": {number: rows[number] * 1000},
        f"{number} over 1,000": {number: rows[number] / 1000},
    }
    for name, change in changes.items():
        rows.assign(**change).to_parquet(desk / "corrupt.parquet")
        result = refreshed(registry, desk / "corrupt.parquet")
        print(f"{name}: {result['status']}. {result['verdict']['reasons'][0]}")
    for setting in "wide.optimizer.rate=3", "deep.optimizer.rate=0.3", "training.epochs=30":
        result = refreshed(registry, days[-1], "--set", setting)
        print(f"{setting}: {result['status']}. {result['verdict']['reasons'][0]}")


def sparsity(days, desk, options, arguments):
    """The click-log model with its three crosses and no floor, in one pass over seven days."""
    crosses = [("c7", "c8"), ("c9", "c12"), ("c10", "c14")]
    settings = {f"features.{a}_x_{b}": {"kind": "cross", "of": [a, b], "min_count": 1} for a, b in crosses}
    settings |= {f"features.c{k}.min_count": 1 for k in range(1, 27)}
    for rate, l1 in (0.03, 0), (0.03, 1.5), (0.1, 0), (0.1, 1.5):
        spec, given = ROOT / "examples/click_log/spec.toml", settings | {"wide.optimizer": {"rate": rate, "l1": l1}}
        model = widedeep.train(days[:FIRST_DAYS], spec=spec, settings=given, verbose=False)
        report = model.export(desk / "export")
        auc = widedeep.load(desk / "export").evaluate(days[FIRST_DAYS])["auc"]
        nonzero = report["wide_weights"] - report["zero_weights"]
        print(f"rate {rate}, l1 {l1}: {nonzero:,} weights aren't zero; AUC {auc:.4f}")


def kills(days, desk, options, arguments):
    """After each kill the live version must load whole. In the end every row must have been learned exactly once."""
    registry, random, moments = desk / "registry", np.random.default_rng(0), Counter()
    ours("refresh", registry, days[0], *options)
    seconds, today = ours("refresh", registry, days[1])[0], 2
    for _ in range(50):
        before = widedeep.versions(registry)["live"]
        with subprocess.Popen(
            command("refresh", registry, days[today]), stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as job:
            time.sleep(seconds * random.uniform(0.2, 1.1))
            job.kill()
        widedeep.load(registry).predict(days[-1])
        done = widedeep.versions(registry)["live"] != before
        moments[
            "after going live" if done else "with a draft on disk" if (registry / "drafts").exists() else "earlier"
        ] += 1
        today += done
    ours("refresh", registry, *days[: today + 1])
    model = widedeep.load(registry)
    name = min(
        (n for n, each in model.spec.features.items() if each.kind == "category"),
        key=lambda n: len(model.wide_weights(n)),
    )
    counted, given = (
        sum(model.wide_weights(name)["rows"].to_pylist()),
        sum(len(pd.read_parquet(day)) for day in days[: today + 1]),
    )
    print(f"Killed {dict(moments)}. The model counts {counted:,} rows of the {given:,} given.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=["accuracy", "gate", "sparsity", "kills"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--test-days", type=int, default=1)
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments = parser.parse_args(sys.argv[1:split])
    with tempfile.TemporaryDirectory() as desk:
        globals()[arguments.job](sorted(arguments.folder.iterdir()), Path(desk), sys.argv[split + 1 :], arguments)
