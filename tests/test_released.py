"""Models and registries that a release saved open, whole, in this one. `released/make.py` wrote them."""

import json
import runpy
import shutil
from contextlib import suppress

import pyarrow.parquet as pq
import pytest
from servers import serving
from tables import ROOT

import widedeep
from widedeep.insight.versions import timeline
from widedeep.lifecycle import index
from widedeep.model import migrations

RELEASES = sorted(path.parent for path in ROOT.glob("tests/released/*/scores.json"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def saved(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "saved"), json.loads((request.param / "scores.json").read_text())


def assert_same(table, expected):
    assert table.column_names == list(expected)
    for name, values in expected.items():
        assert table[name].to_pylist() == (pytest.approx(values, rel=1e-4) if type(values[0]) is float else values)


def test_todays_formats_are_among_them_or_are_still_unreleased():
    """A new format may change until it is released, and only then gets its folder."""
    is_unreleased = "## Unreleased" in (ROOT / "CHANGELOG.md").read_text()
    for module, file in (migrations, "model/model.json"), (index, "registry/registry.json"):
        latest = max(json.loads((each / file).read_text())["format_version"] for each in RELEASES)
        assert module.FORMAT_VERSION - latest in ([0, 1] if is_unreleased else [0])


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


KEYS = ROOT / "tests/released/0.1.0-keys"


@pytest.mark.parametrize("arrow", ["pyarrow-25", "pyarrow-27"])
@pytest.mark.parametrize("name", ["typed", "hashed", "written", "nested"])
def test_a_model_keeps_the_keys_that_it_was_trained_with(arrow, name, tmp_path):
    """With accents, flags, decimals, zones, braces, two-digit years and objects, which a new model reads otherwise."""
    expected = json.loads((KEYS / arrow / "expected.json").read_text())[name]
    file, model = KEYS / expected["rows"], widedeep.load(KEYS / arrow / name)
    model.save(tmp_path / "saved")
    model.export(tmp_path / "export")
    for each in model, widedeep.load(tmp_path / "saved"), widedeep.load(tmp_path / "export", for_scoring=True):
        assert each.predict(file)["score"].to_pylist() == pytest.approx(expected["scores"], rel=1e-4)
    assert model.evaluate(file)["log_loss"] == pytest.approx(expected["log_loss"], rel=1e-4)


def test_a_model_with_decomposed_accents_keeps_them_in_a_request_a_new_table_and_a_warm_start(tmp_path):
    expected = json.loads((KEYS / "pyarrow-25/expected.json").read_text())
    rows = pq.read_table(KEYS / "typed.parquet")
    client = serving(widedeep.load(KEYS / "pyarrow-25/hashed"), tmp_path)
    answer = client.post("/v1/predict", json={"rows": rows.select(["city"]).to_pylist()}).json()
    assert answer["scores"] == pytest.approx(expected["hashed"]["scores"], rel=1e-4)

    model, cities = widedeep.load(KEYS / "pyarrow-25/typed"), ["São Paulo", "Zürich", "서울", "Oslo"]
    model.update(tables={"cities": {"city": cities, "region": ["América", "Europa", "Ásia", "Europa"]}})
    assert model.predict(rows)["score"].to_pylist() == pytest.approx(expected["typed"]["scores"], rel=1e-4)
    child = widedeep.train(rows[:50], warm_start=model, verbose=False).summary
    assert (child.rows, child.warm_start["ids_added"], child.warm_start["reset"]) == (50, 0, [])


def test_an_earlier_model_reads_quotes_within_a_cell_as_it_did(file):
    model = widedeep.load(KEYS / "pyarrow-27/hashed")
    assert model.predict(file('city,n\n"São" Paulo,1\n'), keep=["city"])["city"].to_pylist() == ["São Paulo"]


def test_folders_give_an_earlier_model_no_time(saved):
    """It scored such rows as new ones."""
    folder, _ = saved
    model, rows = widedeep.load(folder / "registry"), pq.read_table(folder / "registry-rows.parquet")[:40]
    (folder / "time=2020-01-01").mkdir()
    pq.write_table(rows.drop_columns("time"), folder / "time=2020-01-01/rows.parquet")
    assert model.predict(folder / "time=2020-01-01") == model.predict(rows.drop_columns("time"))


def test_no_flipped_bit_in_an_index_without_a_checksum_costs_a_version(saved):
    path = saved[0] / "registry"
    whole = (path / "registry.json").read_bytes()
    for position in range(len(whole)):
        (path / "registry.json").write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        with suppress(widedeep.InputError):
            assert len(timeline(widedeep.versions(path))) == 2
    for old, new in (b'"version": 2', b'"version": 3'), (b'"version": 1', b'"version": 0'), (b'"live"', b'"mive"'):
        (path / "registry.json").write_bytes(whole.replace(old, new))
        with suppress(widedeep.InputError):
            widedeep.rollback(path, 2)
        assert len(list(path.rglob("model.json"))) == 2
        (path / ".registry.json").unlink(missing_ok=True)
