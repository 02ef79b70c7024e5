"""The same rows get the same scores, whatever their form; and scoring says when rows look wrong."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tables import QUICK, scores, shoppers

import widedeep
from widedeep import InputError
from widedeep.data import blocks, scratch

SAVED = {
    "csv": lambda rows, path: rows.to_csv(path, index=False),
    "tsv": lambda rows, path: rows.to_csv(path, sep="\t", na_rep="?"),
    "de.csv": lambda rows, path: rows.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y", index=False),
    "parquet": lambda rows, path: rows.to_parquet(path),
    "jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True, date_format="iso"),
}
CHANGED = {
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "records": lambda rows: rows.to_dict("records"),
    "reordered": lambda rows: rows.iloc[:, ::-1].drop(columns="bought").assign(extra=object()),
    "retyped": lambda rows: rows.astype({"user_id": float, "city": "category", "age": str, "spent": "Float32"}),
    "shouted": lambda rows: rows.assign(city=" " + rows.city.str.upper()).rename(columns=str.upper),
    "stored lists": lambda rows: rows.assign(tags=rows.tags.str.split("|")),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_train_and_score_as_frames_do(rows, model, tmp_path, form):
    SAVED[form](rows, path := tmp_path / f"rows.{form}")
    assert_array_equal(scores(model, path), scores(model, rows))
    from_file = widedeep.train(path, "bought", settings=QUICK, verbose=False)
    assert_array_equal(scores(from_file, rows), scores(model, rows))


@pytest.mark.parametrize("form", CHANGED)
def test_frames_score_alike(rows, model, form):
    assert_array_equal(scores(model, CHANGED[form](rows)), scores(model, rows))


def test_a_row_scores_the_same_alone_and_in_company(rows, model):
    assert_allclose(scores(model, rows[5:6]), scores(model, pd.concat([rows] * 3))[len(rows) * 2 + 5], rtol=1e-5)


def test_blocks_on_disk_give_the_same_model(rows, model, monkeypatch):
    monkeypatch.setattr(scratch, "MEMORY_BYTES", 0)
    monkeypatch.setattr(blocks, "block_rows", lambda columns: 400)
    streamed = widedeep.train(rows, "bought", settings=QUICK, verbose=False)
    assert_allclose(scores(streamed, rows), scores(model, rows), atol=1e-5)


def test_a_model_survives_pickling(rows, model):
    assert_array_equal(scores(pickle.loads(pickle.dumps(model)), rows), scores(model, rows))


def test_the_result_is_of_the_inputs_kind(rows, model):
    result = model.predict(rows[::-7], keep=["city"])
    assert list(result) == ["city", "prediction", "score"]
    assert result.index.equals(rows[::-7].index)
    assert_array_equal(result.prediction, np.where(result.score > 0.5, "yes", "no"))
    assert isinstance(model.predict(pl.from_pandas(rows)), pl.DataFrame)
    assert list(model.predict(rows[:0])) == ["prediction", "score"]


def test_unseen_values_and_empty_cells_score_normally(rows, model):
    unseen = {"age": 200, "spent": 1e30, "city": "Nome", "user_id": "new", "tags": "x|y", "seen": "2090-01-01"}
    result = scores(model, [unseen, dict.fromkeys(unseen), dict.fromkeys(unseen, "")])
    assert ((result >= 0) & (result <= 1)).all()
    assert 0.05 < result[1] == result[2] < 0.95


def test_a_jump_in_missing_or_unknown_values_is_reported(model):
    fresh = shoppers(500, seed=1)
    assert model.evaluate(fresh)["warnings"] == []
    warnings = model.evaluate(fresh.assign(age=None, spent=fresh.spent * 1e6, user_id=fresh.user_id + 1000))["warnings"]
    assert [warning.partition(" of its")[0].partition(" of those")[0] for warning in warnings] == [
        "Column 'age' is missing in 100%",
        "Column 'spent' has values about 1e+06 times the size",
        f"Column 'spent' is far out of range in {fresh.spent.notna().mean():.0%}",
        "Column 'user_id' is unknown in 100%",
    ]


def test_training_rows_are_said_to_be_so(rows, model):
    assert model.evaluate(rows[:50])["warnings"][0].startswith("100% of these rows were in the training data")
    assert model.evaluate(pd.concat([rows[:100], shoppers(300, seed=1)]))["warnings"][0].startswith("25% of these")


def test_rows_that_are_equal_by_chance_are_not():
    rows, fresh = (shoppers(1000, seed)[["city", "bought"]] for seed in (0, 1))
    model = widedeep.train(rows, "bought", settings=QUICK, verbose=False)
    assert model.evaluate(fresh)["warnings"] == []
    assert model.evaluate(rows)["warnings"] != []


def test_validation_rows_that_are_training_rows_are_said_to_be_so(rows):
    model = widedeep.train(rows, "bought", valid=rows[:200], settings=QUICK, verbose=False)
    assert model.summary.warnings[0].startswith("100% of the validation rows are training rows")


def test_a_lone_row_is_read_as_the_training_file_was_or_refused(rows, tmp_path):
    SAVED["de.csv"](rows, tmp_path / "rows.csv")
    widedeep.train(tmp_path / "rows.csv", "bought", settings=QUICK, verbose=False, out=tmp_path / "model")
    model, row = widedeep.load(tmp_path / "model"), rows.iloc[0].to_dict()
    with pytest.raises(widedeep.InputError, match=r"'01\.02\.2024' can be read day first or month first"):
        model.predict([row | {"seen": "01.02.2024"}])
    stated = scores(model, [row | {"seen": "01.02.2024"}], format={"day_first": True})
    assert stated == scores(model, [row | {"seen": "2024-02-01"}])
    assert scores(model, [row | {"spent": "8.5"}]) == scores(model, [row | {"spent": "8,5"}])
    with pytest.raises(widedeep.InputError, match=r"'8\.000' has a mark"):
        model.predict([row | {"spent": "8.000"}])


def test_skipped_empty_rows_are_reported(rows, model, tmp_path):
    rows[:3].reindex(range(5)).to_csv(tmp_path / "rows.csv", index=False)
    result = model.predict_to(tmp_path / "rows.csv", tmp_path / "out.csv")
    assert result["rows"] == 3
    assert "skipped 2 rows" in result["warnings"][0]


def test_rows_keep_their_order_when_many_classes_cut_the_blocks(rows, monkeypatch):
    model = widedeep.train(rows, "city", settings=QUICK, verbose=False)
    whole = model.predict(rows, keep=["age"])
    monkeypatch.setattr("widedeep.model.scoring.block_rows", lambda outputs: 400)
    pd.testing.assert_frame_equal(model.predict(rows, keep=["age"]), whole, rtol=1e-5)


def test_a_dictionary_of_dictionaries_or_of_texts_is_no_table(model, rows):
    for data in rows[:5].to_dict(), dict.fromkeys(rows.columns, "12"):
        with pytest.raises(InputError, match="one row goes in a list"):
            model.predict(data)


def test_a_column_that_reaches_neither_half_is_warned_of(rows):
    spec = {"label": "bought", "features": {"age": {"kind": "number"}, "city": {"kind": "category"}}}
    (warning,) = widedeep.train(
        rows, spec=spec, settings=QUICK | {"deep.enabled": False}, verbose=False
    ).summary.warnings
    assert warning.startswith("No feature of 'age' reaches")
