"""Whole jobs against TensorFlow 2.15's Estimator, each a fresh process, taking turns.

python benchmarks/whole_jobs.py census
python benchmarks/whole_jobs.py click_log FOLDER    # with train.csv, and the next day as test.csv
"""

import argparse
import tempfile
from pathlib import Path

from processes import ROOT, ours, peer


def run_ours(job, train, test, folder):
    if job == "census":
        seconds, result = ours("train", "--spec", ROOT / "examples/adult/classic.toml", "--out", folder)
        return result["test"] | {"seconds": seconds}
    seconds, _ = ours("train", train, "--spec", ROOT / "examples/click_log/spec.toml", "--out", folder)
    return ours("evaluate", folder, test)[1] | {"seconds": seconds}


def run_tensorflow(job, train, test, folder, one_dnn):
    seconds, result = peer("tensorflow", "tensorflow_jobs.py", job, train, test, folder, TF_ENABLE_ONEDNN_OPTS=one_dnn)
    return result | {"seconds": seconds - result["untimed"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=["census", "click_log"])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--runs", type=int, default=2, help="TensorFlow's alternate between oneDNN on and off")
    arguments = parser.parse_args()
    if arguments.job == "census":
        data = [ROOT / "examples/adult" / name for name in ("adult.data.gz", "adult.test.gz")]
    else:
        data = [
            (arguments.folder or parser.error("click_log needs a FOLDER")) / name for name in ("train.csv", "test.csv")
        ]

    runs = {"widedeep": [], "TensorFlow": []}
    for run in range(arguments.runs):
        with tempfile.TemporaryDirectory() as folder:
            runs["widedeep"].append(run_ours(arguments.job, *data, Path(folder, "ours")))
            runs["TensorFlow"].append(run_tensorflow(arguments.job, *data, Path(folder, "peer"), str(1 - run % 2)))
    best = {name: min(results, key=lambda result: result["seconds"]) for name, results in runs.items()}
    for name, result in best.items():
        times = ", ".join(f"{each['seconds']:.1f}" for each in runs[name])
        scores = f"AUC {result['auc']:.4f}, accuracy {result['accuracy']:.4f}"
        print(f"{name:11} {result['seconds']:5.1f} s ({times}); {scores}")
    ratios = (best["TensorFlow"][time] / best["widedeep"]["seconds"] for time in ("seconds", "after_imports"))
    print("{:.2f}x; {:.2f}x with TensorFlow's imports left out and ours counted".format(*ratios))


if __name__ == "__main__":
    main()
