"""Real Ray workers. Each run is in a network namespace with only loopback, so it can reach nothing else."""

import json
import re
import signal
import subprocess
import sys
import time

import logs
import psutil
import pytest
from namespaces import ISOLATED
from numpy.testing import assert_allclose
from safetensors.numpy import load_file
from tables import shoppers

import widedeep

SETTINGS = {"training.epochs": 3, "deep.batch_norm": "true", "deep.activation": "tanh", "embeddings.l2": 0.01}
SETTINGS |= {"deep.optimizer": "adagrad"}  # Adam makes a whole step of a gradient that is nearly all rounding


def command(folder, settings, *options):
    settings = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    train = [sys.executable, "-m", "widedeep", "train", folder / "rows.csv", *settings, "--json", "--out"]
    return list(map(str, [*ISOLATED, *train, *options]))


def trained(folder, name, settings, *options):
    done = subprocess.run(
        command(folder, settings, folder / name, *options), capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), load_file(folder / name / "weights.safetensors")


@pytest.mark.parametrize("options", [["--workers", 2], ["--workers", 2, "--split-tables"]], ids=["replicated", "split"])
def test_workers_give_the_weights_of_one_process(tmp_path, options):
    """With shares of unequal size, lists, dropout, batch norm, early stopping and a refit."""
    shoppers(1001).to_csv(tmp_path / "rows.csv", index=False)
    settings = SETTINGS | {"label": "bought", "columns.tags.deep": "embedding"}
    settings |= {"training.refit": str("--split-tables" in options).lower()}
    (alone, expected), (together, weights) = (
        trained(tmp_path, "one", settings),
        trained(tmp_path, "two", settings, *options),
    )
    assert together["valid"] == pytest.approx(alone["valid"], abs=1e-4)
    for name in expected:
        assert_allclose(weights[name], expected[name], atol=1e-5, err_msg=name)


def test_three_workers_draw_their_own_negatives(tmp_path):
    (tables := logs.shop(4000))["log"][["user", "item", "time"]].to_csv(tmp_path / "rows.csv", index=False)
    tables["items"].to_parquet(tmp_path / "items.parquet")
    (scratch := tmp_path / ("long" * 30)).mkdir()
    settings = {f"log.{role}": role for role in logs.ROLES} | {
        "negatives.sampled": 3,
        "training.epochs": 3,
        "training.refit": "false",
    }
    settings |= {"tables.items.data": tmp_path / "items.parquet", "tables.items.key": "item"}
    alone, _ = trained(tmp_path, "one", settings)
    together, _ = trained(tmp_path, "three", settings, "--workers", 3, "--split-tables", "--scratch", scratch)
    assert together["valid"]["auc"] == pytest.approx(alone["valid"]["auc"], abs=0.03)


def test_a_lost_worker_costs_only_time(tmp_path):
    shoppers(3000).to_csv(tmp_path / "rows.csv", index=False)
    settings = {"label": "bought", "training.epochs": 12, "training.validation": 0}
    options = tmp_path / "two", "--workers", 2, "--split-tables", "--checkpoint-every", 0
    with subprocess.Popen(command(tmp_path, settings, *options), stderr=subprocess.PIPE, text=True) as process:
        while not (tmp_path / "two.checkpoint").exists() and process.poll() is None:
            time.sleep(0.01)
        workers = [
            each for each in psutil.Process(process.pid).children(True) if "RayTrainWorker" in " ".join(each.cmdline())
        ]
        workers[-1].send_signal(signal.SIGKILL)
        said = process.communicate(timeout=400)[1]
    assert process.returncode == 0 and re.search(r"A worker was lost. Going on from step [1-9]", said), said
    alone, _ = trained(tmp_path, "one", settings)
    assert widedeep.load(tmp_path / "two").summary.global_step == alone["global_step"]
    one, two = (widedeep.load(tmp_path / name).evaluate(shoppers(2000, seed=1))["auc"] for name in ("one", "two"))
    assert two == pytest.approx(one, abs=0.003)


def test_a_local_ray_stays_on_loopback_and_gives_each_worker_its_own_gpu(tmp_path):
    """The program imports Ray first, on a machine with another address. The GPUs are only counted, not used."""
    script = """if True:
        import os, subprocess, sys, ray
        from functools import partial
        from widedeep.fitting import cluster
        from widedeep.progress import Progress

        def work(config):
            open(f"{config['assignment']}/gpu-{os.environ['CUDA_VISIBLE_DEVICES']}", "x").close()

        network = ["link add one type veth peer name two", "addr add 10.9.9.1/24 dev one", "link set one up"]
        for command in *network, "link set two up", "route add default dev one":  # a cable that leads nowhere
            subprocess.run(["ip", *command.split()], check=True)
        ray.init, cluster.work = partial(ray.init, num_gpus=2), work
        with cluster.connected(2, None):
            print(ray.nodes()[0]["NodeManagerAddress"])
            cluster.ClusterTeacher(Progress(), workers=2)._launched(sys.argv[1]).result()
    """
    printed = subprocess.check_output([*ISOLATED, sys.executable, "-c", script, tmp_path], text=True, timeout=400)
    assert printed.split()[0] == "127.0.0.1"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["gpu-0", "gpu-1"]
