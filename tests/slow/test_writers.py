"""Two writers and a reader work on one model folder for a minute, and the writers are killed at random."""

import os
import random
import signal
import subprocess
import sys
import time

import pandas as pd
from days import TIMED, day, week

import widedeep

SECONDS = 60
WRITER = """
import itertools, os, signal, sys
import pandas as pd
import widedeep, widedeep.model.model

folder, log, writer = sys.argv[1:]
for number in itertools.count():
    print("ready", flush=True)
    # JAX has started no thread here, so a fork is safe, and far quicker than a new Python.
    if not (child := os.fork()):
        for step in itertools.count():
            ad = f"{writer}-{number}-{step}"
            widedeep.update(folder, [{"day": 5, "ad": ad, "site": "a", "price": 1, "click": 1}])
            with open(log, "a") as acknowledged:
                print(ad, file=acknowledged)
    sys.stdin.readline()
    os.kill(child, signal.SIGKILL)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL, "the writer failed by itself"
"""


def test_no_mixed_load_no_lost_update_and_no_missing_model(tmp_path):
    folder, log = tmp_path / "model", tmp_path / "acknowledged"
    widedeep.train(week(), spec=TIMED, out=folder, verbose=False)
    log.touch()

    def check():
        """The history, which is in one file, agrees with the digests in another, and has all that was acknowledged."""
        ads = log.read_text().split("\n")[:-1]
        model = widedeep.load(folder)
        asked = pd.concat([day(6, 1)] * (len(ads) + 1)).assign(ad=[*ads, "never"])
        assert model.history(asked)["ad_tally/events"].tolist() == [1] * len(ads) + [0]
        trained = model.scorer.trained
        tallied = trained.encoder.features["ad_tally"].state["values"][:, 0].sum() >> 20
        assert tallied == len(trained.logbook.digests.records["log"])
        return len(ads)

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, folder, log, name], **pipes) for name in "ab"]
    draw, end, kills, loads = random.Random(0), time.monotonic() + SECONDS, 0, 0
    try:
        while time.monotonic() < end:
            next_kill = time.monotonic() + draw.uniform(0, 0.6)
            while time.monotonic() < next_kill:
                loads += check() >= 0
            writer = draw.choice(writers)
            assert writer.stdout.readline() == "ready\n"
            print(file=writer.stdin, flush=True)
            kills += 1
    finally:
        for writer in writers:
            os.killpg(writer.pid, signal.SIGKILL)
            writer.communicate()
    print(f"{kills} kills, {loads} loads, {check()} updates")
    assert min(kills, loads, check()) > 20
    widedeep.update(folder, day(6))
    assert not list(folder.glob(".*"))
