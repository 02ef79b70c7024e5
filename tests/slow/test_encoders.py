"""Real encoders, from the Hugging Face Hub."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from huggingface_hub import snapshot_download
from namespaces import ISOLATED
from numpy.testing import assert_allclose
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from tables import TINY, saved, scores

import widedeep
from widedeep.pretrained.encoders import Pretrained

MINI = "Xenova/all-MiniLM-L6-v2"
MEALS = ["soup", "pasta", "steak", "salad", "curry", "pizza", "cake", "fish", "bread", "rice"]


def reviews(good, bad):
    texts = [f"The {meal} was {word}." for word in good + bad for meal in MEALS]
    return {"text": texts, "liked": np.arange(len(texts)) < len(good) * len(MEALS)}


def test_a_text_encoder_knows_words_that_training_never_met():
    rows = reviews(["good", "great", "lovely", "tasty", "perfect"], ["bad", "awful", "nasty", "bland", "poor"])
    new = reviews(["excellent", "delicious"], ["terrible", "disgusting"])
    settings = {"training.validation": 0}
    model = widedeep.train(rows, "liked", text=["text"], text_encoder=MINI, settings=settings, verbose=False)
    assert len(model.spec.features["text_vector"].revision) == 40
    assert model.evaluate(new)["auc"] > 0.95


def test_onnx_and_safetensors_agree_and_padding_changes_nothing():
    texts = ["Short.", "A much longer sentence, which makes the first one need padding."]
    onnx, torch = (Pretrained.pinned("text", name, None) for name in (MINI, "sentence-transformers/all-MiniLM-L6-v2"))
    assert_allclose(onnx(texts), torch(texts), atol=1e-4)
    assert_allclose(onnx(texts)[:1], onnx(texts[:1]), atol=1e-5)


def test_an_image_encoder_in_a_folder_that_moves(tmp_path, monkeypatch):
    hub = snapshot_download("facebook/dinov2-small", allow_patterns=["*.json", "*.safetensors"])
    shutil.copytree(hub, tmp_path / "encoder")

    def stripes(widths):
        bands = [np.tile(np.arange(64) // width % 2 * 255, (64, 1)).astype(np.uint8) for width in widths]
        photos = [saved(Image.fromarray(each)) for band in bands for each in (band, band.T)]
        return {"photo": photos, "upright": [True, False] * len(bands)}

    options = {"image": ["photo"], "image_encoder": tmp_path / "encoder", "verbose": False}
    widedeep.train(stripes(range(2, 22, 2)), "upright", out=tmp_path / "model", **options)
    assert str(tmp_path) not in (tmp_path / "model/model.json").read_text()
    (tmp_path / "encoder").rename(tmp_path / "moved")
    with pytest.raises(widedeep.InputError, match="moved or changed"):
        widedeep.load(tmp_path / "model").predict(stripes([3]))
    monkeypatch.setenv("WIDEDEEP_ENCODERS", str(tmp_path / "moved"))
    assert (scores(widedeep.load(tmp_path / "model"), stripes([5, 9])) > 0.5).tolist() == [True, False] * 2


def test_a_cached_encoder_needs_no_connection_and_nothing_reports_home(tmp_path):
    """The test's own switches against telemetry are off, so that the product's are what is tested."""
    Pretrained.pinned("text", MINI, None).load()
    pd.DataFrame(reviews(["good", "great"], ["bad", "awful"])).to_csv(tmp_path / "rows.csv", index=False)
    traced = ["strace", "-f", "-qq", "-o", "trace", "-e", "trace=connect,sendto,sendmsg,sendmmsg", "-e", "signal=none"]
    train = f"-m widedeep train rows.csv --label liked --text text --text-encoder {MINI} --out model".split()
    variables = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    variables["WIDEDEEP_CACHE"] = str(tmp_path / "cache")  # so that the texts are encoded
    done = subprocess.run(
        [*ISOLATED, *traced, sys.executable, *train], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0 and "as vectors from" in done.stderr, done.stderr
    assert "AF_INET" not in (tmp_path / "trace").read_text()


def with_head(folder, outputs):
    """An encoder's folder, whose ONNX file gives each token's `last_hidden_state` and two `logits` made from it."""
    hub = Path(snapshot_download(MINI, allow_patterns=["*.json"]))
    folder.mkdir()
    shutil.copy(hub / "tokenizer.json", folder)
    (folder / "config.json").write_text('{"hidden_size": 4}')
    random, shapes = np.random.default_rng(0), {"last_hidden_state": 4, "logits": 2}
    weights = {"table": random.normal(size=(30_522, 4)), "head": random.normal(size=(4, 2))}
    graph = helper.make_graph(
        [
            helper.make_node("Gather", ["table", "input_ids"], ["last_hidden_state"]),
            helper.make_node("MatMul", ["last_hidden_state", "head"], ["logits"]),
        ],
        "encoder",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])],
        [helper.make_tensor_value_info(each, TensorProto.FLOAT, ["texts", "tokens", shapes[each]]) for each in outputs],
        [numpy_helper.from_array(values.astype(np.float32), name) for name, values in weights.items()],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)])
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder


def test_a_tasks_head_is_never_taken_for_an_embedding(tmp_path):
    rows, options = reviews(["good"], ["bad"]), {"text": ["text"], "settings": TINY, "verbose": False}
    with pytest.raises(widedeep.InputError, match="ends in a task's head"):
        widedeep.train(rows, "liked", text_encoder=with_head(tmp_path / "head", ["logits"]), **options)
    both = with_head(tmp_path / "both", ["logits", "last_hidden_state"])
    model = widedeep.train(rows, "liked", text_encoder=both, **options)
    assert len(model.scorer.encoder.features["text_vector"].state["mean"]) == 4
