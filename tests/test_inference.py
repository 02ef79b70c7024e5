"""The spec that is inferred from a table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from tables import QUICK, scores

import widedeep
from widedeep import InputError
from widedeep.fitting import discovery

ROWS = 2000


@pytest.fixture
def random():
    return np.random.default_rng(0)


def inferred(columns, **options):
    noise = np.random.default_rng(1).random((2, len(next(iter(columns.values())))))
    return widedeep.init({"y": noise[0] > 0.5, "noise": noise[1]} | columns, "y", verbose=False, **options)


def pairs(spec):
    return [feature.of for feature in spec.features.values() if feature.kind == "cross"]


@pytest.mark.parametrize(
    ("values", "task", "positive"),
    [
        ([0, 1, 1], "binary", 1),
        (["-1", "1.0", "1"], "binary", 1),
        ([True, True, False], "binary", True),
        (["No", "YES", " yes"], "binary", "YES"),
        (["stayed", "stayed", "left"], "binary", "left"),
        (["spam", "spam", "not spam"], "binary", "spam"),
        (["a", "b", "c"], "multiclass", None),
        ([1, 2, 3], "multiclass", None),
        ([0.5, 1, 1.5], "regression", None),
        ([10, 200, 3000], "regression", None),
    ],
)
def test_task_and_positive_class(values, task, positive):
    spec = inferred({"y": values * 20})
    assert (spec.task, spec.positive) == (task, positive)


def test_kinds_of_columns(random):
    def drawn(values):
        return random.choice(list(values), ROWS)

    spec = inferred(
        {
            "price": drawn(["1.5", "2", "?", "30.25"]),
            "count": drawn(range(300)),
            "itemId": drawn(range(300)),
            "visitor": drawn([2**60, 2**60 + 1]),
            "zone": drawn(["007", "010", "12"]),
            "diagnosis": drawn([*map(str, range(200)), *(f"V{k}" for k in range(10))]),
            "colour": drawn(["Red", "red", "Blue"]),
            "short": drawn(["aBc", "AbC", "abC", "abc", "ABC", "Abc"]),
            "user": drawn(["abc", "ABC"]),
            "tier": drawn(["Tier 1", "Tier 2"]),
            "system": drawn(["iOS", "ios", "IOS", "Android"]),
            "day": drawn([20240130, 20240131]),
            "wait": pd.to_timedelta(random.random(ROWS), "h"),
            "band": pd.cut(random.random(ROWS), 3),
            "photo": drawn([b"\xff\xd8", b"\xff\xe0"]),
            "Unnamed: 0": random.choice(10**6, ROWS, replace=False),
            "genres": drawn(["a|b", "c", "b|c", ""]),
            "topics": drawn(["1,2,3", "2", "3,1", "2,3"]),
            "place": drawn([f"Town {k}, State {k % 5}" for k in range(50)]),
            "when": drawn(pd.date_range("2024-01-01", periods=400, freq="5h").strftime("%d/%m/%Y %H:%M")),
            "same": ["x"] * ROWS,
            "row": np.arange(ROWS),
            "name": [f"person {k}" for k in range(ROWS)],
        }
    )
    features = spec.features
    columns = {
        getattr(each, "column", None) or name: each.kind for name, each in features.items() if each.kind != "tally"
    }
    assert [name for name, kind in columns.items() if kind == "number"] == [
        "noise",
        "price",
        "count",
        "day",
        "wait",
        "when",
    ]
    assert not columns.keys() & {"same", "row", "name", "photo", "Unnamed: 0"}
    assert [features[name].separator for name in ("genres", "topics", "place")] == ["|", ",", None]
    assert [features[name].ignore_case for name in ("colour", "tier", "system")] == [True] * 3
    assert [features[name].ignore_case for name in ("short", "user")] == [False] * 2
    assert features["visitor"].kind == "category"
    assert (features["day_instant"].kind, features["band"].kind) == ("number", "category")
    assert {name for name in features if name.startswith("when")} == {
        "when_instant",
        "when_hour",
        "when_weekday",
        "when_day",
    }
    assert (features["itemId"].deep, features["itemId_tally"].of) == ("embedding", ("itemId",))


@pytest.mark.parametrize("values", [40, 110, 400])
def test_whole_numbers_are_ids_if_their_exact_values_matter(random, values):
    shop, age = random.integers(0, values, (2, 8000))
    spec = inferred(
        {"shop": shop, "age": age, "y": random.normal(size=400)[shop] + age / 100 + random.normal(size=8000)}
    )
    assert [name for name in spec.features if name.endswith("_as_id")] == ["shop_as_id"]


def test_settings_for_a_column(random):
    columns = dict(zip("abcd", random.integers(0, 50, (4, ROWS)), strict=True))
    settings = {"columns.A.scale": "log", "columns.b.boundaries": [10]}
    features = inferred(columns, settings=settings, categorical=["c"], drop=["d"]).features
    assert (features["a"].scale, features["b"].kind, features["c"].kind) == ("log", "buckets", "category")
    assert "d" not in features
    with pytest.raises(InputError, match=r"unknown key 'columns\.a\.scal'\. Did you mean 'scale'"):
        inferred(columns, settings={"columns.a.scal": "log"})


def test_a_slip_in_a_number_column_is_an_error_and_not_a_category(random):
    with pytest.raises(InputError, match="row 8, column 'age': '4O' isn't a number"):
        inferred({"age": np.where(np.arange(ROWS) == 7, "4O", random.integers(18, 80, ROWS).astype(str))})


def test_planted_pairs_are_found_among_many_columns_and_none_without_them(random, monkeypatch):
    monkeypatch.setattr(discovery, "SCREENED_CELLS", 3_000_000)  # so that screening takes several rounds
    columns = {f"c{k}": random.choice(list("abcdef"), 12_000) for k in range(40)}
    columns |= {f"x{k}": random.random(12_000) for k in range(20)}
    columns["owned"] = [list(random.choice(list("abcdef"), 2, replace=False)) for _ in range(12_000)]
    logits = 2 * (columns["c3"] == columns["c31"]) + 2 * ((columns["x1"] > 0.5) ^ (columns["x9"] > 0.5)) - 2
    logits += 2 * np.array([shown in owned for shown, owned in zip(columns["c7"], columns["owned"], strict=True)])
    labels = random.logistic(size=12_000) < logits
    assert set(pairs(inferred(columns | {"y": labels}))) == {("c3", "c31"), ("x1", "x9"), ("c7", "owned")}
    assert pairs(inferred(columns | {"y": random.permutation(labels)})) == []


def test_a_column_that_gives_the_label_away_is_pointed_out(random, caplog):
    a, b = random.random((2, ROWS))
    inferred({"y": a > 0.7, "refund": (a > 0.7) * b})
    inferred({"y": np.exp(30 * a), "log": a})
    inferred({"y": a > 0.98, "risk": a})
    inferred({"y": a + 2 * b, "a": a, "b": b})
    inferred({"y": a + random.normal(size=ROWS) / 5, "a": a})
    assert [message.partition(" away")[0] for message in caplog.messages] == [
        "Column 'refund' gives the label",
        "Column 'log' gives the label",
        "Column 'risk' gives the label",
        "Columns 'a' and 'b' give the label",
    ]


def test_a_column_is_dropped_from_listed_features_whole(rows):
    features = {"city": {"kind": "category"}, "pair": {"kind": "cross", "of": ["city", "age"]}}
    features |= {"t": {"kind": "tally", "of": ["pair"]}}
    with pytest.raises(InputError, match=r"'age' holds numbers.*no feature"):
        widedeep.init(rows, "bought", {"features": features})
    features["age"] = {"kind": "number"}
    assert list(widedeep.init(rows, "bought", {"features": features}, drop=["age"]).features) == ["city"]


def test_tallies_of_meaningless_ids_teach_nothing(random):
    rows, test = ({"user_id": random.integers(0, 1500, 4000), "y": random.integers(0, 2, 4000)} for _ in range(2))
    model = widedeep.train(rows, "y", verbose=False)
    assert "user_id_tally" in model.spec.features
    assert model.evaluate(test)["log_loss"] < np.log(2) + 0.01


def test_defaults_are_a_true_wide_and_deep_model(model):
    spec = model.spec
    assert (spec.wide.enabled, spec.deep.enabled, spec.wide.optimizer.name) == (True, True, "ftrl")
    assert spec.wide.optimizer.l1 > 0


def test_init_writes_a_spec_that_trains_the_same_model(rows, tmp_path):
    rows = rows.rename(columns={"city": 'the "city"\n# [x]', "age": "a.b"})
    rows.to_parquet(tmp_path / "rows.parquet")
    widedeep.init(tmp_path / "rows.parquet", "bought", settings=QUICK, out=tmp_path / "specs/spec.toml", verbose=False)
    assert "# Predicting 'bought'" in (text := (tmp_path / "specs/spec.toml").read_text())
    assert str(tmp_path) not in text
    direct = widedeep.train(rows, "bought", settings=QUICK, verbose=False)
    from_spec = widedeep.train(spec=tmp_path / "specs/spec.toml", verbose=False)
    assert from_spec.spec == direct.spec
    assert_array_equal(scores(from_spec, rows), scores(direct, rows))
