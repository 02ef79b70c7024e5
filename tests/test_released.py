"""Models and registries that a release saved open, whole, in this one. `released/make.py` wrote them."""

import json
import runpy
import shutil

import pyarrow.parquet as pq
import pytest
from tables import ROOT

import widedeep
from widedeep.lifecycle import registry
from widedeep.model import store

RELEASES = sorted(path.parent for path in ROOT.glob("tests/released/*/scores.json"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def saved(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "saved"), json.loads((request.param / "scores.json").read_text())


def assert_same(table, expected):
    assert table.column_names == list(expected)
    for name, values in expected.items():
        assert table[name].to_pylist() == (pytest.approx(values, rel=1e-4) if type(values[0]) is float else values)


def test_todays_formats_are_among_them():
    for module, file in (store, "model/model.json"), (registry, "registry/registry.json"):
        assert module.FORMAT_VERSION in [json.loads((each / file).read_text())["format_version"] for each in RELEASES]


def test_a_model_scores_explains_and_goes_on_learning(saved):
    folder, expected = saved
    model, rows = widedeep.load(folder / "model"), pq.read_table(folder / "model-rows.parquet")
    assert_same(model.predict(rows), expected["model"])
    assert_same(model.contributions(rows).select(["baseline"]), {"baseline": expected["baseline"]})
    assert set(model.wide_weights("tags")["tags"].to_pylist()) == set("abcdef")
    child = widedeep.train(rows, warm_start=model, verbose=False).summary
    assert child.global_step > model.summary.global_step and not child.warm_start["reset"]


def test_an_exported_regression_with_an_encoder_scores(saved):
    folder, expected = saved
    runpy.run_path(ROOT / "tests/released/make.py")["add_encoder"]()
    assert_same(widedeep.load(folder / "export").predict(folder / "model-rows.parquet"), expected["export"])


def test_a_registry_scores_recommends_refreshes_and_rolls_back(saved):
    folder, expected = saved
    path, rows = folder / "registry", pq.read_table(folder / "registry-rows.parquet")
    assert_same(widedeep.load(path).predict(rows[:40]), expected["version 2"])
    assert_same(widedeep.load(path).recommend("u1", k=3), expected["recommended"])
    result = widedeep.refresh(path, rows, force=True, verbose=False)
    assert (result["version"], result["rows"], result["warm_start"]["reset"]) == (3, len(rows), [])
    assert widedeep.rollback(path, 1) == 1
    assert_same(widedeep.load(path).predict(rows[:40]), expected["version 1"])
