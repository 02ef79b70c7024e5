"""Real encoders, from the Hugging Face Hub."""

import shutil

import numpy as np
import pytest
from huggingface_hub import snapshot_download
from numpy.testing import assert_allclose
from PIL import Image
from tables import saved, scores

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
