"""The model folder."""

import json
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal
from tables import scores

import widedeep
from widedeep import InputError
from widedeep.model import store
from widedeep.model.folder import MANIFEST


@pytest.fixture
def folder(model, tmp_path):
    model.save(tmp_path / "model")
    return tmp_path / "model"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_moved_model_is_whole(rows, model, folder, tmp_path):
    loaded = widedeep.load(shutil.move(folder, tmp_path / "elsewhere"))
    assert_array_equal(scores(loaded, rows), scores(model, rows))
    assert (loaded.spec, loaded.summary) == (model.spec, model.summary)
    assert loaded.wide_weights("tags") == model.wide_weights("tags")
    loaded.save(folder)
    assert contents(folder) == contents(tmp_path / "elsewhere")


def test_only_a_model_or_an_empty_folder_is_replaced(model, folder, tmp_path):
    model.save(folder)
    (tmp_path / "empty").mkdir()
    model.save(tmp_path / "empty")
    (folder / "notes.txt").write_text("mine")
    (tmp_path / "other").mkdir()
    (tmp_path / "other/model.json").write_text("{}")
    for path in folder, folder / "notes.txt", folder / "notes.txt/inside", tmp_path / "other", tmp_path:
        with pytest.raises(InputError, match="another --out"):
            model.save(path)
    assert (folder / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("failing", [(Path, "write_text"), (Path, "replace")])
def test_a_failed_save_leaves_the_old_model(model, folder, tmp_path, monkeypatch, failing):
    def fail(*arguments):
        raise OSError("No space left on device")

    before = contents(folder)
    monkeypatch.setattr(*failing, fail)
    for path in folder, tmp_path / "new":
        with pytest.raises(OSError, match="No space"):
            model.save(path)
    assert contents(folder) == before
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize("file", [MANIFEST, store.WEIGHTS, store.FEATURES, store.VALUES, store.OPTIMIZER])
def test_damage_is_noticed(folder, file):
    (folder / file).write_bytes((folder / file).read_bytes().replace(b"city", b"town", 1))
    with pytest.raises(InputError, match=f"damaged: {file}"):
        widedeep.load(folder)


def test_a_later_format_is_refused(folder):
    manifest = json.loads((folder / MANIFEST).read_text())
    (folder / MANIFEST).write_text(json.dumps(manifest | {"format_version": store.FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match="Upgrade widedeep"):
        widedeep.load(folder)
