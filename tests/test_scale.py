"""Data and keys past memory, and runs that are stopped."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tables import QUICK, fitted, scores, shoppers

import widedeep
from widedeep.data import blocks, hashing, scratch
from widedeep.data.keys import parse_keys
from widedeep.features.counting import count_keys
from widedeep.model import evaluation
from widedeep.training import checkpoints, feed, shuffling

LONG = {"training.epochs": 4, "deep.layers": [16], "deep.batch_norm": True, "training.batch_size": 16}


@pytest.mark.parametrize("rows", [1, 4096, 4097, 50_001])
def test_a_shuffle_has_every_row_once_in_even_steps(rows, monkeypatch):
    monkeypatch.setattr(shuffling, "WINDOW_ROWS", 4096)
    shuffle = shuffling.Shuffle(rows, 100)
    batches = np.concatenate(list(shuffle.batches(0, 1, 100)))
    assert len(batches) == shuffle.steps
    assert_array_equal(np.sort(batches[batches < rows]), np.arange(rows))
    assert np.ptp((batches < rows).sum(axis=1)) <= 10


@pytest.mark.slow
def test_a_file_sorted_by_label_trains_as_well_as_a_shuffled_one(monkeypatch, tmp_path):
    for module, name, value in (
        (shuffling, "WINDOW_ROWS", 2048),
        (shuffling, "RUN_ROWS", 16),
        (blocks, "BLOCK_ROWS", 3000),
    ):
        monkeypatch.setattr(module, name, value)
    monkeypatch.setattr(scratch, "MEMORY_BYTES", 0)
    folders, open_one = set(), tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: folders.add(tempfile.gettempdir()) or open_one())
    rows, test, settings = shoppers(20_000), shoppers(5000, seed=1), {"training.epochs": 1, "training.batch_size": 64}
    mixed, ordered = (
        widedeep.train(each, "bought", test=test, settings=settings, scratch=tmp_path, verbose=False).summary.test
        for each in (rows, rows.sort_values("bought"))
    )
    assert ordered["log_loss"] == pytest.approx(mixed["log_loss"], rel=0.01)
    assert folders == {str(tmp_path)} and not list(tmp_path.iterdir())


def test_counting_is_bounded_and_keeps_a_common_key_that_comes_late_and_thinly(monkeypatch):
    monkeypatch.setattr(hashing, "MERGED_AT_LEAST", 0)
    early = [np.repeat(np.arange(20), 4)]
    late = [np.append(np.arange(100 + 9 * k, 109 + 9 * k), -1) for k in range(300)]
    counted = count_keys((parse_keys(pa.array(each)) for each in early + late), most=20)
    assert len(counted.keys) == 20
    assert counted.spellings[0][counted.counts.argmax()].as_py() == "-1"


def test_vocabularies_and_tallies_keep_their_commonest_keys_exactly(caplog):
    ids = np.random.default_rng(0).permutation(np.repeat(np.arange(40), np.arange(40) + 1))
    features = {"id": {"kind": "category", "max_keys": 25}, "all": {"kind": "tally", "of": ["id"]}}
    encoder, block = fitted(features | {"some": features["all"] | {"max_keys": 25}}, {"id": ids})
    assert sorted(map(int, encoder.features["id"].spellings[0].to_pylist())) == list(range(15, 40))
    whole, capped = (encoder.features[name].history(block, encoder.label)["events"] for name in ("all", "some"))
    assert_array_equal(capped, whole * (ids >= 15))
    assert caplog.text.count("has reached its max_keys") == 2


def test_a_model_too_large_for_memory_is_refused_before_its_rows_are_read():
    features = {"a": {"kind": "category", "hash_buckets": 10**9, "dimension": 4096}}
    rows = {"a": range(5001), "y": [0.5] * 5000 + ["a bad label"]}
    with pytest.raises(widedeep.InputError, match=r"GB of memory.*hash_buckets of features such as 'a'"):
        widedeep.train(rows, "y", {"features": features, "task": "regression"})


def test_ids_found_on_the_device_give_the_same_model(rows, model, monkeypatch):
    monkeypatch.setattr(feed, "on_cpu", lambda: False)
    assert_allclose(
        scores(widedeep.train(rows, "bought", settings=QUICK, verbose=False), rows), scores(model, rows), atol=1e-5
    )


@pytest.fixture
def ctrl_c():
    """A shell starts its background jobs with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="module")
def unbroken(rows):
    return widedeep.train(rows, "bought", settings=LONG, verbose=False)


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize("calls", [1, 7, 9, 21, 28, 30])
def test_ctrl_c_and_resume_give_the_weights_of_an_unbroken_run(rows, unbroken, calls, tmp_path, monkeypatch):
    """An epoch is five or six calls. One stop is at the end of the first run, and the last two are in the refit."""
    asked, is_due = Counter(), checkpoints.Checkpoints.is_due

    def interrupting(self):
        asked["times"] += 1
        if asked["times"] == calls:
            os.kill(os.getpid(), signal.SIGINT)
        return is_due(self)

    monkeypatch.setattr(feed, "STEPS_A_CALL", 16)
    monkeypatch.setattr(checkpoints.Checkpoints, "is_due", interrupting)
    options = {"settings": LONG, "out": tmp_path / "model", "verbose": False}
    with pytest.raises(KeyboardInterrupt):
        widedeep.train(rows, "bought", **options)
    with pytest.raises(widedeep.InputError, match="from other data or settings"):
        widedeep.train(rows.assign(age=rows.age + (rows.index == 5)), "bought", resume=True, **options)
    resumed = widedeep.train(rows, "bought", resume=True, **options)
    for name, weights in unbroken.scorer.trained.weights.items():
        assert_array_equal(resumed.scorer.trained.weights[name], weights)
    assert asked["times"] <= 21 + 6 * 4 + 2 and [file.name for file in tmp_path.iterdir()] == ["model"]


@pytest.mark.slow
def test_a_killed_command_resumes(run):
    shoppers(1500).to_csv("rows.csv", index=False)
    arguments = [
        "train",
        "rows.csv",
        "--label",
        "bought",
        "--set",
        "training.validation=0",
        "--set",
        "training.epochs=60",
    ]
    command = [sys.executable, "-m", "widedeep", *arguments, "--out", "model", "--checkpoint-every", "0"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not Path("model.checkpoint").exists() and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    assert "Going on from step" in run(*arguments, "--out", "model", "--resume").stderr
    run(*arguments, "--out", "unbroken")
    assert Path("model/weights.safetensors").read_bytes() == Path("unbroken/weights.safetensors").read_bytes()


def test_another_file_is_not_taken_for_a_checkpoint(rows, tmp_path):
    (tmp_path / "model.checkpoint").write_text("notes")
    with pytest.raises(widedeep.InputError, match="isn't a checkpoint"):
        widedeep.train(rows, "bought", settings=QUICK, out=tmp_path / "model", verbose=False)
    assert (tmp_path / "model.checkpoint").read_text() == "notes"


def test_metrics_of_pooled_rows_are_the_exact_ones(model, monkeypatch):
    exact = model.evaluate(rows := shoppers(20_000, seed=1))
    monkeypatch.setattr(evaluation, "EXACT_ROWS", 1000)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 3000)
    assert model.evaluate(rows) | {"warnings": 0} == pytest.approx(exact | {"warnings": 0}, abs=2e-6)


def test_history_is_not_capped_by_what_comes_later():
    tally = {"t": {"kind": "tally", "of": ["id"], "max_keys": 1}}
    encoder, block = fitted(tally, {"id": list("aabbb"), "day": range(5)}, log={"time": "day"})
    assert encoder.features["t"].history(block, encoder.label)["events"].tolist() == [0, 1, 0, 1, 2]
