"""Side tables, times, splits, SQL, feedback, and corrected scores."""

import numpy as np
import pandas as pd
import pytest
from logs import ROLES, shop, train, train_shop
from numpy.testing import assert_allclose, assert_array_equal
from tables import read, scores, shoppers

import widedeep
from widedeep import InputError
from widedeep.data.clock import AsEventTimes
from widedeep.fitting.prepare import prepare
from widedeep.fitting.survey import Inputs
from widedeep.spec import build_spec


@pytest.fixture(scope="module")
def tables():
    return shop()


@pytest.fixture
def joined():
    """The label is in the side table's `quality` alone, and each item is shown once."""
    random = np.random.default_rng(0)
    items = pd.DataFrame({"id": np.arange(2000), "quality": random.normal(size=2000), "maker": np.arange(2000) % 5})
    log = pd.DataFrame({"item": items.id, "y": items.quality > 0}).sample(frac=1, random_state=0)
    spec = {"label": "y", "tables": {"items": {"key": "id", "on": "item"}}, "search": {"drop": "item"}}
    return log, items, spec


def test_a_side_table_is_kept_and_replaced(joined, tmp_path):
    log, items, spec = joined
    train(log, spec, tables={"items": items[::-1]}, out=tmp_path / "model")
    model = widedeep.load(tmp_path / "model")
    result = model.predict(log[["item"]], keep="item")
    assert list(result.item) == list(log.item) and (result.prediction == log.y).mean() > 0.95

    new = pd.DataFrame({"Maker": 1, "ID": ["5000", " 5001", "5002.0"], "quality": ["2", "-2", "NA"]})
    unknown = scores(model, {"item": [5000, None]})
    assert unknown[0] == unknown[1]
    assert model.update(tables={"items": pd.concat([new, items.set_axis(["ID", "quality", "Maker"], axis=1)])})[
        "tables"
    ] == {"items": 2003}
    good, bad, _ = scores(model, {"item": [5000, 5001, 5002]})
    assert bad < 0.2 and good > 0.8
    assert_array_equal(scores(model, log), result.score)
    assert "lacks 100%" in model.update(tables={"items": new})["warnings"][0]


def test_a_join_scores_as_the_joined_table_does(joined):
    log, items, spec = joined
    makers = pd.DataFrame({"maker": [0, 1, 2], "quality": [1.0, 5, 9], "tags": ["a|b", "", "b"]})
    pairs = pd.DataFrame({"maker": [0, 0, 1], "page": ["a", "b", "a"], "bid": [1, 2, 3]})
    log = log.assign(page=np.where(log.item % 3, "a", "b"), item=log.item + 100)  # some keys are unknown
    features = {name: {"kind": "number", "bins": [4]} for name in ("quality", "makers.quality", "bid")}
    features |= {"tags": {"kind": "category", "separator": "|"}, "t": {"kind": "tally", "of": ["maker"]}}
    sides = spec["tables"] | {"makers": {"key": "maker"}, "pairs": {"key": ["maker", "page"]}}
    given = {"items": items, "makers": makers, "pairs": pairs}
    model = train(log, {"label": "y", "features": features, "tables": sides}, tables=given)
    flat = log.merge(items, how="left", left_on="item", right_on="id").merge(pairs, how="left")
    flat = flat.merge(makers.rename(columns={"quality": "makers.quality"}), how="left")
    assert_allclose(scores(model, log), scores(train(flat, {"label": "y", "features": features}), flat), rtol=1e-5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,quality\n1,2\n3,4\n1.0,5\n", r"items.csv, line 4: .* has the key '1' twice, first at .*line 2"),
        ("id,quality\n1,2\n,4\n", r"line 3: the key 'id' is empty"),
        ("id,quality\nv1,2\nv2,4\n", r"matches 0.0% of the rows"),
        ("key,quality\n1,2\n", r"no column 'id'"),
        ("id,quality\n", r"no rows"),
    ],
)
def test_bad_side_tables(joined, tmp_path, text, message):
    (tmp_path / "items.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        train(joined[0], joined[2], tables={"items": tmp_path / "items.csv"})


@pytest.mark.parametrize(
    "cell",
    ["2022-05-01", "1 May 2022", 20220501, "20220501", 20220501.0, 19113, 1651334400, "1651334400000",
     1651334400 * 10**9, "2022-04-30T16:00:00Z", "2022-04-30 18:00 +02:00",
     pd.Timestamp("2022-05-01"), pd.Timestamp("2022-04-30 16:00Z")],
)  # fmt: skip
def test_times_in_a_zone(cell):
    (block,) = read({"t": [cell]}, ["t"], lambda column: AsEventTimes(column, "Asia/Shanghai"))
    assert block[AsEventTimes("t")].tolist() == [1651334400]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([44_496], "name the unit"),
        ([1651334400, 0, 1651334401], "row 2.*differs"),
        ([20220231], "isn't a date"),
        ([2024032213], "strptime"),
    ],
)
def test_doubtful_times(cells, message):
    with pytest.raises(InputError, match=message):
        read({"t": cells}, ["t"], AsEventTimes)


def parts(rows, **spec):
    prepared = prepare(build_spec({"label": "y", "features": {"n": {"kind": "number"}}} | spec), Inputs(rows))
    number = next(reading for reading in prepared.log.blocks[0].columns if reading.column == "n")
    named = {name: getattr(prepared, name) for name in ("train", "valid", "test")}
    return {name: set(rows.column(lambda block: block[number])) for name, rows in named.items() if rows}, prepared


def test_split_by_days():
    day = np.random.default_rng(0).integers(1, 21, 2000)
    log = {"time": day, "n": day, "y": np.arange(2000) % 2}
    days, prepared = parts(log, log={"time": "time"}, split={"train_days": 10, "test_days": 2})
    assert days == {"train": set(range(9, 17)), "valid": {17, 18}, "test": {19, 20}}
    assert len(prepared.events[None]) == 2000 and prepared.spec.log.windows == (3, 7, 15)
    with pytest.raises(InputError, match="from day 1 to day 20"):
        parts(log, log={"time": "time"}, split={"test_days": 20})


@pytest.mark.parametrize(("latest", "held"), [(0.2, {0, 1, 10}), (3, {0, 1, 2, 10, 11, 12, 15})])
def test_split_by_each_users_latest(latest, held):
    users = ["a"] * 10 + ["b"] * 5 + ["c"] * 2 + ["d", None, None]
    log = {"user": users, "time": 100 - np.arange(20), "n": np.arange(20), "y": np.arange(20) % 2}
    rows, prepared = parts(log, log={"user": "user", "time": "time"}, split={"latest": latest})
    assert rows["test"] == held and rows["train"] == set(range(20)) - held
    assert None not in prepared.events  # so only the training rows are remembered


def test_sql_sees_the_same_values_in_any_file(tmp_path):
    rows = shoppers(600).drop(columns="bought").dropna()
    rows.assign(seen=rows.seen.dt.strftime("%d.%m.%Y")).to_csv(tmp_path / "rows.csv", sep=";", decimal=",", index=False)
    where = "city <> 'Lima' AND seen >= DATE '2024-02-01'"
    kept = rows[(rows.city != "Lima") & (rows.seen >= "2024-02-01")]
    spec = {"label": "spent >= 20.5", "data": {"where": where}}
    plain = train(kept.assign(y=kept.spent >= 20.5).drop(columns="spent"), {"label": "y"})
    for data in rows, tmp_path / "rows.csv":
        model = train(data, spec)
        assert "spent" not in model.spec.feature_columns()
        assert_array_equal(scores(model, rows.drop(columns="spent")), scores(plain, rows))  # predict keeps every row
        assert model.evaluate(data)["rows"] == len(kept)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("age >", "isn't an SQL expression"),
        ("agee > 3", "no column 'agee'.*Did you mean 'age'"),
        ("age > 200", "No row .* meets"),
        ("age > avg(age) OVER ()", "can't compute"),
        ("age > (SELECT 1 FROM 'rows.csv')", "must be one SQL expression"),
        ("true; SELECT 1", "must be one SQL expression"),
        ("city > 3", "can't compute"),
    ],
)
def test_bad_sql(rows, where, message):
    with pytest.raises(InputError, match=message):
        train(rows, {"label": "bought", "data": {"where": where}})


def test_an_error_names_the_line_though_rows_were_filtered(tmp_path):
    (tmp_path / "a.csv").write_text("x,keep,y\n1,0,oops\n2,1,0\n3,0,\n4,1,1\n5,1,\n")
    with pytest.raises(InputError, match="line 6, column 'y'"):
        train(tmp_path / "a.csv", {"label": "y", "data": {"where": "keep"}})


def test_a_column_is_feedback_unless_named_or_shown_to_describe_a_party(tables):
    flat = tables["log"].merge(tables["items"]).merge(tables["users"])

    def roles(**log):
        spec = widedeep.init(
            flat, spec={"label": "clicked", "log": ROLES | log, "search": {"crosses": 0}}, verbose=False
        )
        assert set(spec.feature_columns()) - {*ROLES} == set(spec.log.context)
        return set(spec.log.context), set(spec.log.feedback), set(spec.log.item_columns)

    described = {"category", "price", "country", "registered"}
    assert roles() == (described, {"page", "seconds", "bought"}, {"category", "price"})
    assert roles(context=["p*"]) == ({"page", "price"}, described - {"price"} | {"seconds", "bought"}, {"price"})
    assert roles(feedback=["seconds", "Bought"])[:2] == (described | {"page"}, {"seconds", "bought"})
    with pytest.raises(InputError, match="'seconds', which is feedback"):
        train(flat, {"label": "clicked", "log": {"feedback": "seconds"}, "features": {"seconds": {"kind": "number"}}})


def test_nothing_outside_the_stated_context_is_read_of_a_row(tables):
    spec = {"label": "clicked", "log": ROLES | {"context": "page"}, "split": {"test_days": 1}}
    features = {"page": {"kind": "category"}, "past": {"kind": "recent", "of": "seconds"}}
    features["queries"] = {"kind": "recent", "of": "query", "events": "searches"}
    searches = tables["wishes"].rename(columns={"at": "time", "item": "query"})
    model = train(
        tables["log"], spec | {"features": features, "events": {"searches": {}}}, events={"searches": searches}
    )
    assert model.summary.test["auc"] < 0.75
    seen = model.history(tables["today"][["user", "page", "time"]])
    assert seen["past/values"].map(len).max() == 30 and seen["queries/values"].map(len).max() > 3
    with pytest.raises(InputError, match=r"'seconds', which isn't in log.context"):
        train(tables["log"], spec | {"features": {"seconds": {"kind": "number"}}})
    with pytest.raises(InputError, match=r"'bought', which isn't in log.context"):
        train(tables["log"], spec | {"tables": {"t": {"key": "bought"}}}, tables={"t": {"bought": [0, 1], "x": [2, 3]}})


def test_a_price_that_moves_still_goes_with_the_item(tables):
    flat = tables["log"].merge(tables["items"])
    flat["price"] *= np.random.default_rng(0).uniform(0.8, 1.2, len(flat))
    spec = {"label": "clicked", "log": ROLES | {"context": ["price", "page"]}, "search": {"crosses": 0}}
    assert widedeep.init(flat, spec=spec, verbose=False).log.item_columns == ("price",)


def test_times_that_would_leak_or_empty_the_history(tables):
    dated = tables | {"wishes": tables["wishes"].assign(at=lambda wishes: wishes["at"].dt.normalize())}
    with pytest.raises(InputError, match="dates but no times"):
        train_shop(dated, **{"log.period": "hour"})
    model = train(tables["today"], {"label": "clicked", "log": ROLES})
    assert "in one day" in model.summary.warnings[0]
    for time, message in ("2042-03-11", "jumps from 2024-03-10 to 2042-03-11"), (13, "Write them as before"):
        with pytest.raises(InputError, match=message):
            model.update(tables["today"][:1].assign(time=time))


def test_history_finds_what_the_ids_alone_cannot(tables):
    model = train_shop(tables)
    ids = {name: {"kind": "category"} for name in ("user", "item", "page", "category")}
    assert model.summary.test["auc"] > train_shop(tables, features=ids).summary.test["auc"] + 0.02
    assert model.spec.features["registered_age"].date_part == "age"
    assert len(scores(model, tables["today"][["user", "item", "page", "time"]])) == len(tables["today"])


def test_time_since_a_date():
    log = {"time": ["2024-03-01 12:00", "2024-03-11"], "joined": [20240229, None], "y": [0, 1]}
    features = {"joined": {"kind": "number", "date_part": "age"}}
    model = train(log, {"label": "y", "log": {"time": "time", "time_zone": "Asia/Tokyo"}, "features": features})
    block = next(model.scorer.read(log, (), None, []))
    assert_array_equal(model.scorer.encoder.features["joined"].numbers(block), [1.5, np.nan])


def rare_clicks(rows, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=rows)
    return pd.DataFrame({"x": x, "id": random.integers(0, 100, rows), "y": random.logistic(size=rows) < x - 3})


@pytest.mark.parametrize(
    "settings",
    [{"negatives.keep": 0.1}, {"negatives.logged": 0.2}, {"training.class_weights": "balanced"},
     {"training.class_weights": {"true": 10}, "negatives.keep": 0.5, "negatives.logged": 0.5}],
)  # fmt: skip
def test_scores_stay_probabilities(settings):
    rows, new = rare_clicks(40_000, 0), rare_clicks(40_000, 1)
    rows = rows[rows.y | (np.random.default_rng(2).random(len(rows)) < settings.get("negatives.logged", 1))]
    model = train(rows, {"label": "y"}, settings=settings)
    assert model.evaluate(new)["calibration"] == pytest.approx(1, abs=0.1)
    assert model.summary.valid["calibration"] == pytest.approx(1, abs=0.2)


def test_a_logs_scores_follow_its_latest_rate(monkeypatch):
    monkeypatch.setattr("widedeep.fitting.calibration.ENOUGH", 300)
    monkeypatch.setattr("widedeep.fitting.calibration.DOUBT", 3)
    rows = rare_clicks(20_000, 0).assign(time=np.arange(20_000) // 2000)
    rows["y"] |= (rows.time > 7) & (rows.index % 10 == 0)
    spec = {"label": "y", "log": {"time": "time"}, "features": {"x": {"kind": "number"}}}
    ratios = [
        train(rows, spec, settings={"training.calibrate": on}).evaluate(rows[rows.time == 9]) for on in (False, True)
    ]
    assert ratios[0]["calibration"] < 0.7 and ratios[1]["calibration"] == pytest.approx(1, abs=0.03)


def test_class_weights_are_undone_among_many_classes():
    rows = rare_clicks(10_000, 0).assign(y=lambda rows: np.where(rows.y, "c", np.where(rows.id < 20, "b", "a")))
    model = train(rows, {"label": "y", "training": {"class_weights": "balanced"}})
    assert model.predict(rows).score_c.mean() == pytest.approx((rows.y == "c").mean(), rel=0.15)
    with pytest.raises(InputError, match="class_weights has 'd'"):
        train(rows, {"label": "y", "training": {"class_weights": {"d": 2}}})


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"split": {"test_days": 1}}, "`split` needs log.time"),
        ({"log": {"time": "t"}, "split": {"latest": 1}}, "needs log.user"),
        ({"negatives": {"sampled": 4}}, "needs log.user and log.item"),
        ({"log": {"time_zone": "Mars/Olympus"}}, "no such time zone"),
        ({"features": {"r": {"kind": "recent", "of": "item"}}}, "'r' needs log.time"),
        ({"log": {"time": "t"}, "features": {"t": {"kind": "tally", "of": ["a"], "events": "e"}}}, r"add \[events.e\]"),
    ],
)
def test_a_spec_says_what_it_lacks(spec, message):
    with pytest.raises(InputError, match=message):
        build_spec({"label": "y"} | spec)
