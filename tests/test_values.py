"""One value is one value, however it is written, and cells that could mean two things are refused."""

import json
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from servers import serving
from tables import TINY, inferred, kept, scores

import widedeep
from widedeep import InputError

NOON = datetime(2024, 3, 25, 12, tzinfo=UTC)
ROW = {
    "member": True, "active": 1, "size": 1.5, "opened": NOON.isoformat(), "shop_id": 100_000, "born": "1955-03-25",
    "tags": ["São Paulo", 'say "hi"'], "taste": "news:0.25|sport:0.5",
    "device": {"os": "ios", "screen": {"dpi": 1.125}}, "seen": "Red|blue", "colour": "RED",
}  # fmt: skip
FEATURES = {
    **{name: {"kind": "category"} for name in ("member", "size", "opened", "shop_id", "tags", "device.os")},
    "active": {"kind": "number", "flag": True},
    "born": {"kind": "number", "date_part": "instant"},
    "taste": {"kind": "category", "separator": "|", "weighted": True},
    "device.screen.dpi": {"kind": "number"},
    "seen": {"kind": "category", "separator": "|", "ignore_case": True},
    "colour": {"kind": "category", "ignore_case": False},
    "seen_colour": {"kind": "match", "of": ["seen", "colour"]},
}


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    """A model with a feature for each column of `ROW`, and a client of its server."""
    other = {
        "member": False, "active": 0, "size": 0.0, "opened": "2024-03-26", "shop_id": 7, "born": "2001-01-01",
        "tags": ["b"], "taste": "news:1", "device": {"os": "web", "screen": {"dpi": 2.0}}, "seen": "red", "colour": "x",
    }  # fmt: skip
    random = np.random.default_rng(0)
    rows = [{key: (ROW if random.random() < 0.5 else other)[key] for key in ROW} | {"y": k % 2} for k in range(100)]
    model = widedeep.train(rows, spec={"label": "y", "features": FEATURES}, settings=TINY, verbose=False)
    return model, serving(model, tmp_path_factory.mktemp("everything"))


def stored(value, kind):
    return pa.array([value], kind)


@pytest.mark.parametrize(
    ("column", "value", "spellings"),
    [
        ("member", True, ["True", 1, "1.0", "t", "YES", "y"]),
        ("member", False, ["false", 0, "f", "No"]),
        ("active", 1, [True, "t", "yes"]),
        ("size", 1.5, ["1.50", stored(Decimal("1.5"), pa.decimal128(38, 9)), stored(1.5, pa.float32())]),
        ("size", 0.0, [0, "0.00", stored(Decimal(0), pa.decimal128(38, 9))]),
        ("shop_id", 100_000, ["1e+05", stored(Decimal(100_000), pa.decimal128(38, 9))]),
        (
            "opened",
            NOON.isoformat(),
            ["2024-03-25T21:00:00+09:00", "2024-03-25 12:00:00 UTC", "2024-03-25T12:00:00.000Z",
             stored(NOON, pa.timestamp("ns", "Asia/Tokyo")), stored(NOON, pa.timestamp("s", "-05:00"))],
        ),
        ("born", "1955-03-25", ["03/25/55", "25-MAR-55", stored(date(1955, 3, 25), pa.date32())]),
        ("born", "2001-03-25", ["25.03.01"]),
        (
            "tags",
            ROW["tags"],
            ['São Paulo|say "hi"', r'{"São Paulo",NULL,"say \"hi\""}', json.dumps(ROW["tags"], indent=2),
             str(ROW["tags"]), "['Sa\u0303o Paulo' 'say \"hi\"']"],
        ),
        ("tags", ["b", "São Paulo"], ["{b,São Paulo}", "[b, São Paulo]"]),
        ("taste", "news:0.25|sport:0", ["news:0.25|sport:NaN"]),
        ("tags", ["1.5", "True"], ["[1.5 nan True]"]),
        ("taste", "news:0.25|sport:0.5", ["sport: .5|news:0.250", "news:0,25|sport:0,5", ["news:0.25", "sport:5e-1"]]),
        (
            "device",
            ROW["device"],
            [{"screen": {"dpi": 1.125}, "OS": "ios"}, json.dumps(ROW["device"]), str(ROW["device"])],
        ),
        ("device", {"os": None, "screen": None}, [None, {}, "{}", "[]", {"other": 1}]),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isidentifier() else "",
)  # fmt: skip
def test_every_spelling_has_the_values_score(everything, column, value, spellings):
    model, client = everything
    expected = scores(model, [ROW | {column: value}])
    for spelling in spellings:
        columns = {key: [each] for key, each in ROW.items()}
        columns[column] = spelling if isinstance(spelling, pa.Array) else [spelling]
        assert_allclose(scores(model, columns), expected, rtol=1e-6, err_msg=repr(spelling))
        if not isinstance(spelling, pa.Array):
            answer = client.post("/v1/predict", json={"rows": [ROW | {column: spelling}, ROW]}).json()
            assert_allclose(answer["scores"][:1], expected, rtol=1e-5, err_msg=repr(spelling))


@pytest.mark.parametrize(
    ("column", "value"),
    [("member", "maybe"), ("size", "1.6"), ("opened", "2024-03-25T12:00+01:00"), ("born", "2055-03-25"),
     ("taste", "news:0.5|sport:0.25"), ("device", {"os": "ios"}), ("tags", "b")],
)  # fmt: skip
def test_another_value_has_another_score(everything, column, value):
    first, second = (scores(everything[0], [row])[0] for row in (ROW, ROW | {column: value}))
    assert first != pytest.approx(second, abs=1e-6)


def test_such_a_model_explains_itself_and_is_reported_on(everything, tmp_path):
    model, rows = everything[0], [ROW | {"y": 0}, ROW | {"y": 1, "active": "f", "member": "no"}] * 20
    assert model.explain()["curves"]["active"]["values"] == [0, 1]
    assert set(model.evaluate(rows, by="device.os")["slices"]) == {"ios"}
    widedeep.report(model, rows, tmp_path / "report.html")
    assert "device.screen.dpi" in (tmp_path / "report.html").read_text()


def test_a_match_ignores_the_case_that_one_of_its_parts_does(everything):
    shares = everything[0].history([ROW, ROW | {"colour": "Blue"}, ROW | {"colour": "x"}])["seen_colour/share"]
    assert shares.to_pylist() == [0.5, 0.5, 0]


def labelled(rows=60, **columns):
    return {name: (cells * rows)[:rows] for name, cells in (columns | {"y": [0, 1]}).items()}


def test_what_is_folded_is_inferred_from_the_column():
    columns = {"mixed": ["True", "0", "1", "false"], "graded": ["0", "1", "N"], "version": ["1.1", "1.10", "2"]}
    features = inferred(labelled(**columns, size=["1.50", "2.25"]), categorical=[*columns, "size"])
    assert [name for name, each in features.items() if getattr(each, "flag", False)] == ["mixed"]
    assert [name for name, each in features.items() if getattr(each, "ignore_zeros", False)] == ["size"]


def test_a_stored_decimal_label_is_not_inverted():
    labels = pa.array(map(Decimal, [1, 1, 0] * 20), pa.decimal128(38, 9))
    assert widedeep.init({"x": [1, 2, 3] * 20, "y": labels}, "y", verbose=False).positive == 1


def test_a_label_is_known_by_any_word_for_yes_or_no(model, rows):
    flags = rows[:99].replace({"bought": {"yes": "t", "no": "f"}})
    assert model.evaluate(flags)["auc"] == model.evaluate(rows[:99])["auc"]


@pytest.mark.parametrize(("labels", "slip"), [(["yes", "no"], "yse"), ([0, 1], 11), ([0, 1], 2)])
def test_one_mistyped_label_is_refused_and_makes_no_third_class(labels, slip):
    rows = {"x": list(range(7)) * 43, "y": [*labels * 150, slip]}
    with pytest.raises(InputError, match=f"{slip!r} in 1 of the rows.*--task multiclass"):
        inferred(rows)
    assert len(widedeep.init(rows, "y", task="multiclass", verbose=False).classes) == 3


@pytest.mark.parametrize(("yes", "slips"), [(9, 1), (1000, 6)])
def test_a_slip_is_told_among_few_positives_and_by_its_spelling(yes, slips):
    with pytest.raises(InputError, match="'yse' in"):
        inferred({"x": np.arange(2000) % 7, "y": ["yes"] * yes + ["yse"] * slips + ["no"] * (2000 - yes - slips)})


def test_versions_are_no_numbers_and_lists_of_objects_are_left_out_in_every_format(file):
    rows = pd.DataFrame(labelled(app_version=["1.1", "1.10", "1.2"], basket=[[{"sku": "a"}], [{"sku": "b"}]]))
    for data in rows, file(rows.to_csv(index=False)), file(rows.to_json(orient="records", lines=True), "rows.jsonl"):
        assert {name: each.kind for name, each in inferred(data).items()} == {"app_version": "category"}


def test_an_object_is_found_in_a_later_part_past_an_odd_cell_and_as_a_map(file, tmp_path):
    file('{"x": 1, "y": 0}\n{"x": 2, "y": 1}\n' * 9, "table/0.jsonl")
    file(
        '{"x": 1, "y": 0, "u": {"a": 1}}\n{"x": 2, "y": 1, "u": {"a": 5}}\n{"x": 2, "y": 1, "u": []}\n' * 9,
        "table/1.jsonl",
    )
    assert set(inferred(tmp_path / "table", settings={"search.crosses": 0})) == {"x", "u.a"}
    assert set(inferred(pd.DataFrame(labelled(u=[[], [("a", 1.5)], [("a", 2.5)]])))) == {"u.a"}
    with pytest.raises(InputError, match="row 3, column 'u': 'oops' isn't an object"):
        inferred(labelled(u=['{"a": 1}', '{"a": 2}', "oops"]))


def test_an_objects_fields_may_be_shared_between_the_context_and_the_candidates(everything):
    body = {"context": ROW | {"device": {"os": "ios"}}, "candidates": [{"device": {"screen": {"dpi": 1.125}}}]}
    (ranked,) = everything[1].post("/v1/rank", json=body).json()["ranking"]
    assert ranked["score"] == pytest.approx(scores(everything[0], [ROW])[0], rel=1e-5)


def test_a_small_third_class_is_still_a_class():
    assert (
        widedeep.init({"x": [1, 2] * 105, "y": ["a", "b"] * 100 + ["c"] * 10}, "y", verbose=False).task == "multiclass"
    )


def same_scores(line, data, numbers, **format):
    assert_allclose(scores(line, data, format=format), scores(line, {"x": numbers}), rtol=1e-6)


def test_points_that_group_thousands(line, file):
    same_scores(line, file("x;note\n99;a\n5;a\n17;a\n1.230;b\n2.001;b\n1.100;b\n"), [99, 5, 17, 1230, 2001, 1100])
    doses = [-1, *np.arange(1, 9, 0.125)]  # a number that stands for a missing one shows nothing
    same_scores(line, file("x,note\n-1,a\n" + "".join(f"{dose:.3f},a\n" for dose in doses[1:])), doses)
    same_scores(line, file("x;other\n1.234;0.5\n0.25;1\n"), [1.234, 0.25])
    same_scores(line, file("x,note\n3,a\n2.500,b\n"), [3, 2.5])
    with pytest.raises(InputError, match=r"'1\.234' has a mark.*data\.decimal"):
        line.predict(path := file("x;note\n99;a\n1.234;b\n"))
    same_scores(line, path, [99, 1.234], decimal=".")


def test_a_german_file_gives_the_plain_files_features(file):
    visits = np.random.default_rng(0).integers(0, 3000, 300)
    german = "visits;y\n" + "".join(f"{each:,};{each % 2}\n".replace(",", ".") for each in visits)
    assert inferred(file(german)) == inferred({"visits": visits, "y": visits % 2})


def test_a_json_number_keeps_its_point_beside_a_decimal_comma(line, file, tmp_path):
    rows = [{"x": 1.125}, {"x": "2,5"}, {"x": 3}]
    for data in rows, file("".join(json.dumps(row) + "\n" for row in rows), "rows.jsonl"):
        same_scores(line, data, [1.125, 2.5, 3])
    same_scores(line, file('{"x": 1.125}\n', "rows.jsonl"), [1.125], decimal=",")
    answer = serving(line, tmp_path).post("/v1/predict", json={"rows": rows}).json()
    assert_allclose(answer["scores"], scores(line, {"x": [1.125, 2.5, 3]}), rtol=1e-5)


def test_odd_cells_are_named_and_never_drop_a_column_of_numbers():
    odd = ["#DIV/0!", "#VALUE!", "#REF!", "tbd", "call", "free", "ask us", "sold out", "soon"]
    rows = labelled(300, price=[*odd, *(f"{number / 8}" for number in range(291))])
    with pytest.raises(InputError, match=r"row 4, column 'price': 'tbd' isn't a number.*data\.missing"):
        inferred(rows)
    assert inferred(rows, settings={"data.missing": odd[3:]})["price"].kind == "number"
    codes = labelled(900, diagnosis=[*map(str, range(400, 690)), *(f"V{number}" for number in range(10))])
    assert inferred(codes)["diagnosis"].kind == "category"


def test_the_words_for_missing_are_kept_with_the_model(tmp_path):
    spec = {"label": "y", "task": "regression", "features": {"x": {"kind": "number"}}, "data": {"missing": "TBD"}}
    model = widedeep.train({"x": range(200), "y": range(200)}, spec=spec, settings=TINY, verbose=False)
    same_scores(model, {"x": [" tbd", "5"]}, [None, 5])
    answer = serving(model, tmp_path).post("/v1/predict", json={"rows": [{"x": "tbd"}, {"x": 5.0}]}).json()
    assert_allclose(answer["scores"], scores(model, {"x": [None, 5]}), rtol=1e-5)


def test_ids_that_a_spreadsheet_rounded_are_refused(everything):
    with pytest.raises(InputError, match=r"row 1, column 'card_id': '4\.00003E\+15' looks like an id that a spread"):
        inferred(labelled(card_id=["4.00003E+15", "4.00004E+15"]))
    with pytest.raises(InputError, match="a spreadsheet has rounded"):
        inferred(labelled(card_id=["4,00003E+15", "7"]))
    assert everything[1].post("/v1/predict", json={"rows": [ROW | {"shop_id": "4.00003E+15"}]}).status_code == 422


@pytest.mark.parametrize(
    ("name", "first", "last"), [("dob", -99, -62), ("start", -85, -20), ("ends", 1, 30), ("sold", -20, 0)]
)
def test_two_digit_years_are_in_the_century_that_the_column_shows(name, first, last):
    years = range(date.today().year + first, date.today().year + last + 1)
    written = inferred(labelled(200, **{name: [f"03/25/{year % 100:02}" for year in years]}))
    assert written == inferred(labelled(200, **{name: [f"{year}-03-25" for year in years]}))
    assert written[f"{name}_instant"].last_year - 100 < years[0] <= years[-1] <= written[f"{name}_instant"].last_year


def test_an_order_of_dates_is_kept_only_if_it_was_stated(model, rows, tmp_path):
    written = rows.assign(seen=rows.seen.dt.strftime("%d/%m/%Y"))
    row = json.loads(rows[:1].assign(seen="01/02/2024").to_json(orient="records"))
    settings = {"training.epochs": 3, "deep.layers": [16]}
    shown = widedeep.train(written, "bought", settings=settings, verbose=False)
    with pytest.raises(InputError, match="day first or month first"):
        shown.predict(row)
    assert serving(shown, tmp_path).post("/v1/predict", json={"rows": row}).status_code == 422
    stated = widedeep.train(written, "bought", settings=settings | {"data.day_first": True}, verbose=False)
    assert scores(stated, row) == scores(stated, [row[0] | {"seen": "2024-02-01"}])


def test_pythons_dates_and_times_may_be_mixed(model, rows):
    later = datetime(2024, 3, 25, 23, tzinfo=timezone(timedelta(hours=-5)))
    mixed = [date(2024, 3, 25), datetime(2024, 3, 25, 14, 30), later]
    written = ["2024-03-25", "2024-03-25 14:30", "2024-03-26 04:00"]
    for order in slice(None), slice(None, None, -1):
        columns = rows[:3].to_dict("list")
        assert_allclose(
            scores(model, columns | {"seen": mixed[order]}), scores(model, columns | {"seen": written[order]})
        )


def test_weights_are_learned():
    random = np.random.default_rng(0)
    news, sport = random.random((2, 1500)).round(3)
    rows = pd.DataFrame({"taste": [f"news:{a}|sport:{b}" for a, b in zip(news, sport, strict=True)], "y": news > sport})
    model = widedeep.train(
        rows[:1000], "y", settings=TINY | {"training.epochs": 20, "deep.layers": [16]}, verbose=False
    )
    assert model.spec.features["taste"].weighted and model.evaluate(rows[1000:])["auc"] > 0.97


def test_whole_numbers_after_a_colon_may_be_weights_or_parts_of_ids(tmp_path):
    rows = labelled(facts=["brand:123456789|colour:007", "brand:3|size:7", "colour:1", "size:7"])
    assert widedeep.refresh(tmp_path, rows, "y", settings=TINY, verbose=False)["status"] == "live"
    features = widedeep.load(tmp_path).spec.features
    assert (features["facts"].weighted, features["facts_weighted"].weighted) == (False, True)


@pytest.mark.parametrize(
    "write", [lambda items: "{" + ",".join(items) + "}", lambda items: json.dumps(items, indent=2)]
)
def test_a_warehouses_arrays_give_the_features_of_lists(write):
    lists = [["a"], ["a", "b"], ["c", "b"], []]
    assert inferred(labelled(tags=list(map(write, lists)))) == inferred(labelled(tags=lists))


def test_an_objects_fields_are_columns_in_every_format(line, tmp_path):
    devices = [{"os": "ios", "screen": {"dpi": 2}}, {"os": "web", "screen": {"dpi": 1}}, None]
    frame = pd.DataFrame(labelled(x=[1, 2], device=devices))
    frame.to_csv(tmp_path / "rows.csv", index=False)
    frame.to_json(tmp_path / "rows.jsonl", orient="records", lines=True)
    frame.to_parquet(tmp_path / "rows.parquet")
    for data in frame.to_dict("records"), *tmp_path.iterdir():
        assert set(inferred(data, settings={"search.crosses": 0})) == {"x", "device.os", "device.screen.dpi"}
        assert kept(line, data, "device.os")["device.os"][:3] == ["ios", "web", None]
    assert (
        set(inferred(frame, drop=["device"]))
        == set(inferred(frame.dropna(), "device.os = 'ios'", drop=["y", "device.screen.dpi"]))
        == {"x"}
    )


def test_a_side_tables_object_is_joined_and_dropped_by_its_fields():
    items = {"item": ["a", "b"], "size": [1, 2], "size.unit": ["m", "ft"], "look": [{"hue": "red"}, {"hue": "blue"}]}
    options = {"spec": {"tables": {"items": {"key": "item"}}}, "tables": {"items": items}}
    rows = labelled(item=list("aabbb"))
    assert set(inferred(rows, drop=["size"], **options)) == {"item", "size.unit", "look.hue"}
    assert set(inferred(rows, drop=["look"], **options)) == {"item", "size", "size.unit"}


def test_the_fields_of_feedback_are_feedback():
    rows = labelled(user=list("abc"), item=list("vwxyz"), x=[1, 2], outcome=[{"seconds": 0}, {"seconds": 9}])
    settings = {"log.user": "user", "log.item": "item", "log.feedback": ["outcome"]}
    spec = widedeep.init(rows, "y", settings=settings, verbose=False)
    assert "outcome.seconds" in spec.log.feedback and "outcome.seconds" not in spec.feature_columns()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["a|b", "b|c", "|".join(map(str, range(100_001))), *["a|c"] * 37], "row 3.*100,000 items, the limit"),
        (np.random.default_rng(0).random((40, 16_385)).tolist(), "row 1.*16,384 numbers, the limit"),
    ],
    ids=["list", "vector"],
)
def test_a_column_past_a_limit_is_refused_and_not_dropped(cells, message):
    with pytest.raises(InputError, match=message):
        inferred(labelled(40, x=[1, 2, 3], long=cells))


def test_a_column_is_not_the_label_for_differing_from_it_only_in_case():
    assert set(inferred({"x": [1, 2, 3] * 20, "X": [0, 1] * 30}, "X")) == {"x"}
    X, y = pd.DataFrame({"x": np.arange(200.0) % 50}), pd.Series(np.arange(200.0) % 50, name="X")
    assert "x" in widedeep.WideDeepRegressor(settings=TINY).fit(X, y).model_.spec.features


def test_kept_ids_still_join_and_formulas_are_still_text(line, tmp_path):
    ids = ["-Xy9_kQ2-abc", "@ann", "+49 151 123", "+1 (555) 123-4567", "-5%"]
    formulas = ["=A1", "-1+cmd|' /C calc'!A0", "@SUM(A1)", "+HYPERLINK(B1)", "-Sheet2!A1", "\t=1", "-a\n=1"]
    line.predict_to({"x": range(12), "id": ids + formulas}, tmp_path / "out.csv", keep=["id"])
    assert pd.read_csv(tmp_path / "out.csv")["id"].tolist() == ids + [f"'{each}" for each in formulas]
