"""The same rows get the same scores from every format and from a request. None may be refused."""

import csv
import json
import tempfile
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from servers import serving
from tables import TINY, scores

import widedeep

WORDS = ["Oslo", "São Paulo", "서울", 'say "hi"', "a,b", "two\nlines", "back\\slash", "007", "NA", " padded ", "it's"]
COLUMNS = {
    "amount": (st.floats(-1e6, 1e6) | st.integers(-5000, 5000).map(lambda n: n / 1000), pa.float64()),
    "count": (st.integers(-9, 9999), pa.int64()),
    "price": (st.decimals(0, 99, places=2), pa.decimal128(38, 9)),
    "size": (st.sampled_from([Decimal(0), Decimal("1.5"), Decimal("2.25")]), pa.decimal128(12, 9)),
    "member": (st.booleans(), pa.bool_()),
    "city": (st.sampled_from(WORDS) | st.text(st.characters(exclude_categories=["C"]), max_size=4), pa.string()),
    "user_id": (st.sampled_from([7, 12, 2**53 + 1, 2**63 - 1]), pa.int64()),
    "tags": (st.lists(st.sampled_from(WORDS), max_size=3), pa.list_(pa.string())),
    "born": (st.dates(date(1900, 1, 1), date(2030, 1, 1)), pa.date32()),
    "seen": (
        st.datetimes(datetime(2020, 1, 1), datetime(2030, 1, 1), timezones=st.just(UTC)),
        pa.timestamp("us", "Asia/Tokyo"),
    ),
    "device": (
        st.fixed_dictionaries(
            {"os": st.none() | st.sampled_from(WORDS), "dpi": st.none() | st.sampled_from([1.125, 2.0])}
        ),
        pa.struct({"os": pa.string(), "dpi": pa.float64()}),
    ),
    "country": (st.sampled_from(["DE", "São Tomé", "a/b=c"]), pa.string()),
}
SCHEMA = pa.schema({name: kind for name, (_, kind) in COLUMNS.items()})
ROWS = st.lists(
    st.fixed_dictionaries({name: st.one_of(cells, cells, st.none()) for name, (cells, _) in COLUMNS.items()}),
    min_size=1,
    max_size=5,
).filter(lambda rows: all(row["count"] is not None or row["member"] is not None for row in rows))
"""A line of delimited text with nothing in any cell is no row."""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The features are inferred. Each column has some gaps, so JSON may leave it out."""
    random = np.random.default_rng(0)

    def pick(*values):
        return [[*values, None][k] for k in random.integers(0, len(values) + 1, 200)]

    days = random.integers(1, 28, 20).tolist()
    table = pa.table(
        {
            "amount": pick(*random.normal(size=20) * 100),
            "count": pick(*range(20)),
            "member": pick(True, False),
            "price": pick(*(Decimal(day) / 4 for day in days)),
            "size": pick(Decimal(0), Decimal("1.5"), Decimal("2.25")),
            "city": pick(*WORDS),
            "user_id": pick(7, 12, 2**53 + 1, 2**63 - 1),
            "tags": pick(WORDS[:6], WORDS[5:], ["Oslo"]),
            "born": pick(*(date(1950 + day, day % 12 + 1, day) for day in days)),
            "seen": pick(*(datetime(2024, day % 12 + 1, day, day % 24, tzinfo=UTC) for day in days)),
            "device": pick(*({"os": word, "dpi": dpi} for word in WORDS for dpi in (1.125, 2.0))),
            "country": pick("DE", "São Tomé", "a/b=c"),
        },
        schema=SCHEMA,
    ).append_column("y", [random.integers(0, 2, 200)])
    model = widedeep.train(table, "y", categorical=["size"], settings=TINY, verbose=False)
    assert not model.summary.left_out
    return model, serving(model, tmp_path_factory.mktemp("formats"))


def as_json(value):
    return json.dumps(value, default=lambda each: float(each) if isinstance(each, Decimal) else each.isoformat())


def every_form(table, folder):
    rows = table.to_pylist()
    with (folder / "rows.csv").open("w", newline="", encoding="utf-8") as file:
        (writer := csv.DictWriter(file, table.column_names)).writeheader()
        for row in rows:
            nested = {key: as_json(cell) for key, cell in row.items() if isinstance(cell, list | dict)}
            writer.writerow(row | nested | {key: f"{cell:f}" for key, cell in row.items() if isinstance(cell, Decimal)})
    present = [{key: cell for key, cell in row.items() if cell is not None} for row in rows]
    (folder / "rows.jsonl").write_text("".join(as_json(row) + "\n" for row in present))
    pq.write_table(table, folder / "rows.parquet")
    frame = table.to_pandas(integer_object_nulls=True)
    return [*sorted(folder.iterdir()), frame, pl.from_arrow(table), rows]


@settings(max_examples=settings().max_examples // 3)
@given(ROWS)
def test_the_same_rows_get_the_same_scores(trained, rows):
    (model, client), table = trained, pa.Table.from_pylist(rows, SCHEMA)
    expected = scores(model, table)
    with tempfile.TemporaryDirectory() as folder:
        for data in every_form(table, Path(folder)):
            assert_allclose(scores(model, data), expected, rtol=1e-5, err_msg=repr(data))

        numbered = table.append_column("row", [range(len(rows))])
        pq.write_to_dataset(numbered, f"{folder}/parts", partition_cols=["country"])
        by_part = model.predict(f"{folder}/parts", keep=["row"]).sort_by("row")
        assert_allclose(by_part["score"], expected, rtol=1e-5)
    answer = client.post("/v1/predict", content=as_json({"rows": rows}))
    assert answer.status_code == 200, answer.text
    assert_allclose(answer.json()["scores"], expected, rtol=1e-5)
