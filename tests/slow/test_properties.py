"""Any spec, table or request either works or is refused in words. `--hypothesis-profile thorough` tries far more."""

import re
import tempfile
import tomllib
from contextlib import contextmanager
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, event, given, reject, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from servers import records, serving
from tables import scores, shoppers

import widedeep
from widedeep import DivergedError, InputError
from widedeep.model.answering import Answerer
from widedeep.model.results import prediction_table
from widedeep.spec import Spec, build_spec
from widedeep.spec.writing import to_toml

FEW = settings(max_examples=settings().max_examples // 10, suppress_health_check=[HealthCheck.too_slow])
"""For the tests that train, and so compile."""

ODD_TEXTS = [
    "", " ", "?", "NA", "nan", "inf", "-0", "1e400", "007", "1,5", "12.0", "a|b", "[1, 2]", "[]", "|",
    "=1", "é", "2024-02-30", "2024-03-25", "01/02/2024", "true", "İ", "\x00", "a\nb", '"', "9" * 25
]  # fmt: skip
TEXTS = st.sampled_from(ODD_TEXTS) | st.text(max_size=6)
SCALARS = (
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(allow_nan=False, allow_infinity=False) | TEXTS
)
JSON = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=2), max_leaves=4
)


def one(*choices):
    return st.sampled_from(choices)


def options(fixed=None, **optional):
    """Each option is left out, or has one of its listed values."""
    fixed = {
        key: value if isinstance(value, st.SearchStrategy) else st.just(value) for key, value in (fixed or {}).items()
    }
    return st.fixed_dictionaries(fixed, optional={key: one(*values) for key, values in optional.items()})


@contextmanager
def or_refused():
    try:
        yield
    except (InputError, DivergedError) as error:
        event(f"refused: {str(error)[:40]}")
        assert len(str(error).split()) > 3


def trained(rows, spec):
    """A refused example doesn't count towards a test's number, so refusing all of them fails it."""
    with or_refused():
        return widedeep.train(rows, spec=spec, verbose=False)
    return reject()


def check_every_way_to_score(model, rows, requests):
    """Having trained on these rows, it has no excuse for refusing them."""
    expected = scores(model, rows)
    assert np.isfinite(expected).all()

    def agrees(found):
        assert_allclose(found, expected, rtol=2e-4, atol=1e-4 * np.abs(expected).max())

    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model")
        agrees(scores(loaded := widedeep.load(f"{folder}/model"), rows.take(np.arange(len(rows))[::-1]))[::-1])
        loaded.export(f"{folder}/export")
        agrees(scores(widedeep.load(f"{folder}/export"), rows))
    agrees(prediction_table(model.scorer.label, Answerer(model.scorer).logits(requests), {})["score"])
    assert set(model.explain()) == {"rules", "curves", "sparsity"}


def dotted_keys():
    tables = {name: field.default_factory for name, field in Spec.model_fields.items()}
    keys = [f"{name}.{key}" for name, table in tables.items() for key in getattr(table, "model_fields", ())]
    named = [
        "features.a",
        "features.a.kind",
        "features.a.bins",
        "features.b.of",
        "tables.t",
        "tables.t.key",
        "events.e",
    ]
    return [*tables, *keys, *named, "columns.a", "wide.optimizer.name", "deep.optimizer.rate", "", "."]


@settings(max_examples=settings().max_examples * 5)
@given(st.dictionaries(one(*dotted_keys()), JSON | st.floats() | one(1, 0.5, "adam", "cross", ["a", "a"]), max_size=2))
def test_any_settings_give_a_spec_that_can_be_written_or_a_refusal(given):
    with or_refused():
        spec = build_spec({"label": "y", "features": {"a": {"kind": "number"}}}, given)
        assert tomllib.loads(to_toml(spec, Path()))["label"] == spec.label


USES = {"wide": [True, False], "deep": ["embedding", "indicator", "none"], "pooling": ["sum", "sqrtn"]}
KEYED = USES | {"hash_buckets": [1, 7], "min_count": [1, 1000], "max_keys": [1, 3]}
PARTS = st.lists(one("city", "tags", "user_id", "item", "a", "b"), min_size=1, max_size=3)
FEATURES = st.one_of(
    options(
        {"kind": "number", "column": one("age", "spent", "constant", "empty")},
        scale=["min_max", "log", "quantile", "none"], missing=["mean", "most_frequent", -1e6], clip=[0.1],
        missing_indicator=[True, False], pieces=[1, 8], bins=[[2], [4, 4], [4096]], binning=["quantile"],
    ),
    options({"kind": one("number", "buckets"), "column": "seen", "date_part": one("instant", "hour", "day", "age")}),
    options({"kind": "buckets", "column": one("spent", "constant", "empty")}, boundaries=[[0], [20, 1e30]], **USES),
    options(
        {"kind": "category", "column": one("city", "tags", "user_id", "spent", "empty")},
        separator=["|"], length=[True], numeric=[True], ignore_case=[True, False], **KEYED,
    ),
    options({"kind": "category", "column": one("city", "tags")}, vocabulary=[["Oslo"]], shares=["a", "item"], **USES),
    options({"kind": "text", "column": one("city", "tags", "empty")}, pairs=[False], **KEYED),
    options({"kind": "cross", "of": PARTS.map(lambda parts: [*parts, "city"])}, bins=[2], **KEYED),
    options(
        {"kind": "tally", "of": PARTS},
        positives=[True], where=["age > 40", "age < 0"], actions=[["spent"]], max_keys=[2],
    ),
    options({"kind": "recent", "of": one("item", "tags", "a")}, by=[["city"]], count=[1], positives=[True], **USES),
    options({"kind": "match", "of": st.tuples(one("a", "b"), one("city", "b", "item"))}),
)  # fmt: skip
OPTIMIZERS = ["ftrl", "adagrad", "adam", "sgd"]
ROLES = {"user": "user_id", "item": "item", "context": ["age", "spent", "city", "tags", "constant", "empty"]}
SPECS = st.fixed_dictionaries(
    {
        "label": one("bought", "grade", "worth"),
        "features": st.dictionaries(one("a", "b", "c"), FEATURES),
        "training": options({"epochs": 2}, batch_size=[1, 7, 10**5], validation=[0, 0.5], refit=[False]),
    },
    optional={
        "weight": one("age"),
        "log": one({"time": "seen"}, ROLES, ROLES | {"time": "seen"}, ROLES | {"time": "seen", "period": "second"}),
        "negatives": one({}, {}, {"keep": 0.5}, {"sampled": 2}),
        "wide": options(enabled=[False], optimizer=OPTIMIZERS),
        "deep": options(
            enabled=[True, False], layers=[[], [1], [9, 3]], batch_norm=[True], gates=[False], optimizer=OPTIMIZERS
        ),
        "embeddings": options(dimension=[1, 3], l2=[0.1], optimizer=OPTIMIZERS),
    },
)


def with_more_columns(rows):
    return rows.assign(
        item=rows.age % 9, constant=3, empty=np.nan, grade=np.array(list("xyz"))[rows.user_id % 3], worth=rows.age * 1.5
    )


@FEW
@given(SPECS)
def test_any_spec_trains_or_is_refused(spec):
    rows, later = with_more_columns(shoppers(120)), with_more_columns(shoppers(60, seed=1))
    check_every_way_to_score(model := trained(rows, spec), rows, records(rows))
    assert np.isfinite(scores(widedeep.train(later, warm_start=model, verbose=False), later)).all()


CELLS = one(
    (st.integers(-(2**63), 2**63 - 1), pa.int64()),
    (st.integers(0, 5), pa.uint8()),
    (st.floats(), pa.float64()),
    (st.floats(width=32), pa.float32()),
    (st.floats(-9, 9).map(lambda number: round(number, 2)), pa.float64()),
    (st.booleans(), pa.bool_()),
    (st.dates(), pa.date32()),
    (st.datetimes(), pa.timestamp("us")),
    (st.integers(0, 4 * 10**12).map(lambda milliseconds: milliseconds * 10**6), pa.timestamp("ns", "Asia/Tokyo")),
    (st.integers(0, 10**6), pa.duration("s")),
    (st.times(), pa.time64("us")),
    (st.decimals(-99, 99, places=2), pa.decimal128(9, 2)),
    (st.binary(max_size=3), pa.binary()),
    (st.fixed_dictionaries({"k": st.integers(0, 3)}), pa.struct({"k": pa.int8()})),
    (TEXTS, pa.string()),
    (TEXTS, pa.dictionary(pa.int8(), pa.string())),
    (one("1", "2.5", "-3", "1,000.5", "$4", "5%", "NA"), pa.string()),
    (st.lists(st.none() | TEXTS, max_size=3), pa.list_(pa.string())),
    (st.lists(st.floats(), max_size=2), pa.list_(pa.float64())),
)


@st.composite
def tables(draw):
    """Odd values in each column, repeated at random."""
    rows, random = draw(one(40, 130, 2, 5)), np.random.default_rng(draw(st.integers(0, 9)))

    def column():
        cells, kind = draw(CELLS)
        values = draw(st.lists(cells, min_size=draw(one(2, 1, 30)), max_size=40)) + [None] * draw(st.booleans())
        return pa.array(values, kind).take(random.integers(0, len(values), rows))

    names = draw(
        st.lists(one("a", "a/b", "user_id", "time", "A b", "x.y", 'é"', "rank"), min_size=1, max_size=4, unique=True)
    )
    labels = column() if draw(st.integers(0, 3)) == 3 else random.integers(0, draw(one(2, 3, 1000)), rows)
    return pa.table({name: column() for name in names} | {"y": labels})


def as_json(cell):
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return cell.isoformat() if hasattr(cell, "isoformat") else float(cell) if isinstance(cell, Decimal) else cell


def survives_as_text(column):
    """JSON has no infinity, and a CSV file gets an apostrophe before what looks like a formula."""
    is_plain = not (pa.types.is_nested(column.type) or column.type in (pa.binary(), pa.duration("s")))
    return is_plain and not any(
        re.match(r"\s*[=+@\t\r]|\s*-(?![\d.e+-]+$)|inf", str(cell)) for cell in column.to_pylist()
    )


@FEW
@given(tables())
def test_any_table_trains_or_is_refused(table):
    model = trained(table, {"label": "y", "training": {"epochs": 1}, "deep": {"layers": [4]}})
    check_every_way_to_score(model, table, [{k: as_json(v) for k, v in row.items()} for row in table.to_pylist()])
    with tempfile.TemporaryDirectory() as folder:
        for suffix in "parquet", "jsonl", "csv":  # the columns that are kept are the table, in another format
            model.predict_to(table, file := f"{folder}/rows.{suffix}", keep=table.column_names)
            if suffix == "parquet" or all(map(survives_as_text, table.columns)):
                assert_allclose(scores(model, file), scores(model, table), rtol=1e-4, atol=1e-9)
        widedeep.report(model, table, f"{folder}/report.html")


@pytest.fixture(scope="module")
def client(model, tmp_path_factory):
    return serving(model, tmp_path_factory.mktemp("served"))


ROW = {"age": 30, "spent": 5.5, "city": "Oslo", "user_id": 12, "tags": "a|b", "seen": "2024-03-25"}
ROWS = st.lists(st.dictionaries(one(*ROW, "CITY", ""), JSON, max_size=2).map(lambda odd: ROW | odd), max_size=3)


@settings(max_examples=settings().max_examples * 3)
@given(ROWS)
def test_any_rows_get_predicts_scores_or_a_refusal_that_names_the_cell(model, client, rows):
    answer = client.post("/v1/predict", json={"rows": rows})
    if answer.status_code != 200:
        assert answer.status_code == 422
        assert (field := answer.json()["field"]) in ROW and rows[answer.json()["row"]][field] != ROW[field]
        return
    expected = [scores(model, pd.DataFrame([row], dtype=object))[0] for row in rows]
    assert answer.json()["scores"] == pytest.approx(expected, rel=1e-4)
    ranking = client.post("/v1/rank", json={"context": rows[0] if rows else {}, "candidates": rows}).json()["ranking"]
    assert {each["index"]: each["score"] for each in ranking} == pytest.approx(dict(enumerate(expected)), rel=1e-4)


@settings(max_examples=settings().max_examples * 3)
@given(
    one("predict", "rank"),
    JSON | st.dictionaries(one("rows", "candidates", "context", "k", "other"), JSON | ROWS | st.just(ROW)),
)
def test_any_body_gets_an_answer_or_a_refusal(client, route, body):
    answer = client.post(f"/v1/{route}", json=body)
    assert (answer.status_code, "error" in answer.json()) in [(200, False), (400, True), (422, True)]
