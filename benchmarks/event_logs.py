"""Recommenders from raw event logs, each trained as a whole process, beside a simple baseline.

python benchmarks/event_logs.py kuairand FOLDER     # KuaiRand-Pure, laid out as examples/kuairand/README.md says
python benchmarks/event_logs.py movielens FOLDER    # ml-latest-small
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from processes import ROOT, ours
from sklearn.metrics import roc_auc_score

SEEDS = range(3)


def trained(desk, *options, spec="spec.toml"):
    seconds, result = ours("train", "--spec", desk / spec, "--out", desk / "model", *options)
    return result["test"] | {"seconds": seconds, "epochs": len(result["history"]) + result["epochs"]}


def show(title, runs, *names):
    figures = [f"{name} {np.mean(v := [r[name] for r in runs]):.4f} ({min(v):.4f} to {max(v):.4f})" for name in names]
    print(f"{title}: {'; '.join(figures)}", flush=True)


def kuairand(desk):
    log = pd.read_parquet(desk / "data/log")
    days, names = sorted(log.date.unique()), ["auc", "gauc", "calibration", "seconds"]
    for day in days[-3:]:
        show(day, [trained(desk, "--seed", seed, "--set", f"data.where=date <= {day}") for seed in SEEDS], *names)
    show("article.toml", [trained(desk, "--seed", seed, spec="article.toml") for seed in SEEDS], *names)

    past, test = log[log.date < days[-1]], log[log.date == days[-1]]
    clicks, mean = past.groupby("video_id").is_click, past.is_click.mean()
    test = test.assign(rate=test.video_id.map((clicks.sum() + 5 * mean) / (clicks.size() + 5)).fillna(mean))
    users = [rows for _, rows in test.groupby("user_id") if rows.is_click.nunique() == 2]
    gauc = np.average([roc_auc_score(rows.is_click, rows.rate) for rows in users], weights=list(map(len, users)))
    print(f"The item's click rate alone: auc {roc_auc_score(test.is_click, test.rate):.4f}; gauc {gauc:.4f}")


def movielens(desk):
    names = ["ndcg_at_10", "recall_at_10", "hit_rate_at_10", "coverage_at_10", "seconds"]
    show("period = day", [trained(desk, "--seed", seed, "--set", "log.period=day") for seed in SEEDS], *names)
    show("spec.toml", [trained(desk, "--seed", seed) for seed in SEEDS], *names)

    log = pd.read_csv(desk / "data/ratings.csv").sort_values(["userId", "timestamp"], kind="stable")
    liked = log.rating >= 4
    total = liked.groupby(log.userId).transform("sum")
    held = liked.groupby(log.userId).cumsum() > total - total // 5
    popular, seen = log[liked & ~held].movieId.value_counts().index, log[~held].groupby("userId").movieId.agg(set)
    discounts, gains = 1 / np.log2(np.arange(2, 12)), []
    for user, wanted in log[liked & held].groupby("userId").movieId.agg(set).items():
        top = popular[~popular.isin(seen[user])][:10]
        gains.append(discounts @ top.isin(wanted) / discounts[: len(wanted)].sum())
    print(f"Popularity: ndcg_at_10 {np.mean(gains):.4f}")

    pd.DataFrame({"userId": log.userId.unique()}).to_csv(desk / "users.csv", index=False)
    seconds, _ = ours("recommend", desk / "model", "--users", desk / "users.csv", "--out", desk / "top.csv")
    alone, _ = ours("recommend", desk / "model", "--user", 1)
    print(f"recommend for every user: {seconds:.1f} s; for one: {alone:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=["kuairand", "movielens"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        desk = Path(temporary, "example")
        shutil.copytree(ROOT / "examples" / arguments.job, desk, ignore=shutil.ignore_patterns("data"))
        (desk / "data").symlink_to(arguments.folder.resolve())
        globals()[arguments.job](desk)
