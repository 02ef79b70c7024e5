"""The model folder."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
from days import SPEC, TIMED, day, week
from numpy.testing import assert_array_equal
from tables import scores

import widedeep
from widedeep import InputError
from widedeep.data.publishing import publishing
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


def test_a_writer_that_is_killed_at_any_step_leaves_one_whole_model(model, line, tmp_path, monkeypatch):
    """The folder is copied just before each rename, which gives what a kill there would leave."""
    model.save(folder := tmp_path / "model")
    left, replace = [], os.replace

    def copying(*arguments):
        left.append(shutil.copytree(folder, tmp_path / f"left-{len(left)}"))
        replace(*arguments)

    with monkeypatch.context() as patched:
        patched.setattr(os, "replace", copying)
        line.save(folder)
    found = [widedeep.load(each).spec for each in left]
    assert found == [model.spec] + [line.spec] * (len(left) - 1) and len(left) > 5
    for each in left:
        line.save(each)
        assert contents(each) == contents(folder)


@pytest.mark.parametrize("step", range(1, 14, 3))
def test_a_model_that_is_replaced_while_it_is_opened_loads_as_one_of_the_two(model, line, folder, monkeypatch, step):
    opened, calls = Path.open, count(1)

    def replacing(path, *arguments, **options):
        if next(calls) == step:
            line.save(folder)
        return opened(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", replacing)
    loaded = widedeep.load(folder)
    assert next(calls) > step and loaded.spec == line.spec
    assert_array_equal(scores(loaded, {"x": [1, 99]}), scores(line, {"x": [1, 99]}))


def test_the_folder_itself_is_never_renamed_since_it_may_be_a_mount_point(model, line, folder):
    (folder / "lost+found").mkdir()
    before = folder.stat().st_ino
    line.save(folder)
    assert folder.stat().st_ino == before and widedeep.load(folder).spec == line.spec


@pytest.fixture
def timed(tmp_path):
    widedeep.train(week(), spec=TIMED, out=tmp_path / "timed", verbose=False)
    return tmp_path / "timed"


def test_simultaneous_updates_all_count(timed):
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda number: widedeep.update(timed, day(number)), [5, 6, 7]))
    again = widedeep.update(timed, pd.concat(map(day, [5, 6, 7])))
    assert (again["events"], again["known_events"]) == (0, 6000)


def test_an_update_in_memory_does_not_replace_a_newer_one(timed):
    first, second = widedeep.load(timed), widedeep.load(timed)
    for number in 5, 6:
        first.update(day(number))
        first.save(timed)
    second.update(day(7))
    with pytest.raises(InputError, match="has changed since this model was loaded"):
        second.save(timed)


def test_the_next_writer_removes_a_killed_ones_draft_and_not_a_live_ones(line, tmp_path):
    for name in "a1killed/.lock", "a1killed/new/out.csv", "old_kill/previous/model.json", "my_cache/mine":
        (file := tmp_path / f".widedeep-{name}").parent.mkdir(parents=True, exist_ok=True)
        file.touch()
        os.utime(file.parent, (0, 0))
    with publishing(tmp_path / "slow.csv") as draft:
        draft.write_text("x")
        line.predict_to({"x": [1]}, tmp_path / "out.csv")
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        ".widedeep-my_cache",
        ".widedeep-old_kill",
        "out.csv",
        "slow.csv",
    ]


@pytest.fixture
def registry(tmp_path):
    widedeep.refresh(path := tmp_path / "registry", week(), spec=SPEC, verbose=False)
    widedeep.refresh(path, day(5), verbose=False)
    return path


def test_nothing_is_written_where_a_registry_would_delete_it(registry, line):
    for folder in "drafts", "versions", "versions/1", "versions/9", "unlisted":
        with pytest.raises(InputError, match="among a registry's"):
            widedeep.export(registry, registry / folder / "mine")
        with pytest.raises(InputError, match="among a registry's"):
            line.predict_to({"x": [1]}, registry / folder / "mine.csv")


def test_any_flipped_bit_in_the_index_is_mended_from_its_second_copy(registry):
    whole, listing = (registry / "registry.json").read_bytes(), widedeep.versions(registry)
    for position in range(0, len(whole), 3):
        flipped = bytes([whole[position] ^ 1 << position % 8])
        (registry / "registry.json").write_bytes(whole[:position] + flipped + whole[position + 1 :])
        assert widedeep.versions(registry) == listing
    (registry / "registry.json").write_bytes(whole.replace(b'"version": 2', b'"version": 3'))
    assert widedeep.rollback(registry) == 1 and widedeep.rollback(registry, 2) == 2
    assert (registry / "registry.json").read_bytes() == whole

    for name in "registry.json", ".registry.json":
        (registry / name).write_bytes(whole.replace(b'"version": 2', b'"version": 3'))
    with pytest.raises(InputError, match=r"registry\.json is damaged"):
        widedeep.rollback(registry, 1)
    assert sorted(path.name for path in (registry / "versions").iterdir()) == ["1", "2"]
