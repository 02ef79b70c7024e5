"""Folders as warehouses write them, and the files of other formats than delimited text."""

import gzip
import json
import lzma
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from tables import inferred, kept

import widedeep
from widedeep import InputError


def parquet(**columns):
    pq.write_table(pa.table(columns), stream := pa.BufferOutputStream())
    return stream.getvalue().to_pybytes()


def numbers(line, data):
    return [int(x) for x in kept(line, data, "x")["x"]]


def test_every_part_is_read_once_and_nothing_else(line, file, tmp_path, caplog):
    parts = {
        "a.csv": "x\n0\n",
        "b.json": '{"x": 1}\n',
        "c.txt": "x\n2\n",
        "d.CSV.GZ": gzip.compress(b"x\n3\n"),
        "e.csv.xz": lzma.compress(b"x\n4\n"),
        "f.jsonl.xz": lzma.compress(b'{"x": 5}\n'),
        "g_0": parquet(x=["6"]),
        "h/000000000000": '{"x": 7}\n',
        "i.csv": "",
        "j.csv.gz": gzip.compress(b""),
        "../elsewhere/k.csv": "x\n8\n",
        "m.c000": parquet(x=["9"]),
        "n.parquet.gzip": parquet(x=["10"]),
        "o.json-00001-of-00002": '{"x": 11}\n',
    }
    others = {"_temporary/0/a.csv": "x\n99\n", "_SUCCESS": "", ".a.csv.crc": "?", "README.txt": "Rows.", "a.png": "?"}
    for name, content in (others | parts).items():
        file(content, f"table/{name}")
    (tmp_path / "table/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "table/loop").symlink_to(tmp_path / "table")
    for data in tmp_path / "table", [tmp_path / "table", tmp_path / "table/a.csv"]:
        assert numbers(line, data) == list(range(12))
    assert numbers(line, f"{tmp_path}/table/**/*.csv") == [0, 8]
    assert numbers(line, f"{tmp_path}/tab*/[a-c].*[vnt]") == [0, 1, 2]
    assert not caplog.text


def test_a_file_that_may_be_a_part_is_never_passed_over_in_silence(line, file, tmp_path):
    file("x\n0\n", "table/part-0.csv")
    file('{"exported": "today"}', "table/about.json")
    assert "about.json" in line.predict_to(tmp_path / "table", tmp_path / "out.csv")["warnings"][0]
    file("", "table/part-1.xlsx")
    with pytest.raises(InputError, match=r"part-1\.xlsx: \.xlsx files aren't read"):
        line.predict(tmp_path / "table")


def test_a_part_that_cannot_be_read_is_refused(line, file, tmp_path, monkeypatch):
    file("x\n0\n", "table/a.csv")
    (link := tmp_path / "table/b.csv").symlink_to(tmp_path / "gone")
    with pytest.raises(InputError, match=r"Can't read .*b\.csv"):
        line.predict(tmp_path / "table")
    link.unlink()

    def iterdir(folder, listed=Path.iterdir):  # permissions don't bind root, which may be running this
        if folder.name == "closed":
            raise PermissionError(13, "Permission denied")
        return listed(folder)

    file("x\n1\n", "table/closed/c.csv")
    monkeypatch.setattr(Path, "iterdir", iterdir)
    with pytest.raises(InputError, match="closed: Permission denied"):
        line.predict(tmp_path / "table")


def test_partitions_are_columns(line, tmp_path):
    countries = ["DE", "São Tomé/1", None] * 20
    table = pa.table({"x": np.arange(60) % 7, "country": countries, "y": np.arange(60) % 2})
    pq.write_to_dataset(table, root := tmp_path / "run=3/table", partition_cols=["country"])
    assert kept(line, root, "country")["country"] == ["DE"] * 20 + ["São Tomé/1"] * 20 + [None] * 20
    assert set(kept(line, root / "country=DE", "country")["country"]) == {"DE"}
    for data in root, sorted(root.iterdir()), f"{root}/*/*.parquet", pa.dataset.dataset(root, partitioning="hive"):
        assert set(inferred(data)) == {"x", "country"}


def test_a_partition_may_have_plain_folders_in_it(line, file, tmp_path):
    file("x\n1\n", "table/country=US/2024/a.csv")
    assert kept(line, tmp_path / "table", "country") == {"country": ["US"]}


def test_another_table_in_json_is_not_filled_in_as_a_part(file, tmp_path):
    file("x,y\n" + "1,0\n2,1\n" * 9, "table/a.csv")
    file('{"rate": 0.1}\n', "table/config.jsonl")
    with pytest.raises(InputError, match=r"config\.jsonl has no column"):
        inferred(tmp_path / "table")


def test_a_files_own_column_comes_before_its_folders(line, file):
    assert numbers(line, file("x\n1\n", "x=9/rows.csv").parent) == [1]


@pytest.mark.parametrize(
    ("kind", "log"), [("Delta", "_delta_log/0.json"), ("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/a")]
)
def test_a_table_that_keeps_its_deleted_rows_is_refused(line, file, tmp_path, kind, log):
    file("{}", f"table/{log}")
    parts = [file(parquet(x=[number]), f"table/data/day=1/{number}.parquet") for number in range(2)]
    for data in tmp_path / "table", tmp_path / "table/data/day=1", parts, f"{tmp_path}/table/**/*.parquet":
        with pytest.raises(InputError, match=f"in the {kind} format.*in Python, pass"):
            line.predict(data)
    assert numbers(line, pa.dataset.dataset(parts[1:])) == numbers(line, parts[1]) == [1]


def test_columns_after_pandas_index_keep_their_own_data(line, file):
    path = file(parquet(a=["first"], __index_level_0__=[7], b=["second"], x=[3]), "rows.parquet")
    assert kept(line, path, "a", "b", "x") == {"a": ["first"], "b": ["second"], "x": [3]}


def test_sparks_times_are_in_utc_and_may_be_in_any_year(line, tmp_path):
    times = [datetime(2024, 3, 25, 23), datetime(9999, 12, 31), None]
    table = pa.table({"x": [1, 2, 3], "at": times})
    pq.write_table(table, tmp_path / "rows.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert kept(line, tmp_path / "rows.parquet", "at")["at"] == [time and time.replace(tzinfo=UTC) for time in times]


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_json_keys_may_differ_in_case(line, file):
    rows = [{"x": 1, "userId": "a", "id": 1, "ID": 2}, {"X": 2, "UserId": "b", "id": 3, "ID": 4}]
    for data in file(lines(*rows), "rows.jsonl"), file("\ufeff" + json.dumps(rows, indent=1), "rows.json"), rows:
        read = {name: list(map(str, cells)) for name, cells in kept(line, data, "x", "userid", "id", "ID").items()}
        assert read == {"x": ["1", "2"], "userid": ["a", "b"], "id": ["1", "3"], "ID": ["2", "4"]}


def test_json_may_leave_out_in_every_row_a_key_that_training_rows_lacked(model, rows, file):
    whole = json.loads(rows[:3].assign(spent=None).to_json(orient="records", date_format="iso"))
    lacking = [{key: value for key, value in row.items() if value is not None} for row in whole]
    assert model.predict(file(lines(*lacking), "rows.jsonl")) == model.predict(lacking) == model.predict(whole)
    with pytest.raises(InputError, match="no column 'age'"):
        model.predict([{key: value for key, value in row.items() if key != "age"} for row in whole])


def test_a_part_in_json_may_lack_a_key_that_the_others_have(file, tmp_path):
    file(lines(*({"x": k % 5, "y": k % 2} for k in range(30))), "table/0.json")
    file(lines(*({"x": k % 5, "y": k % 2, "coupon": "ab"[k % 2]} for k in range(30))), "table/1.json")
    assert set(inferred(tmp_path / "table", valid=tmp_path / "table/0.json")) >= {"x", "coupon"}


def test_a_url_is_read_through_its_file_system_and_stays_whole_in_a_spec(line, file, tmp_path):
    file("x,y\n" + "1,0\n2,1\n" * 20, "table/a.csv")
    assert numbers(line, f"{tmp_path.as_uri()}/table/*.csv") == [1, 2] * 20
    widedeep.init(url := f"{tmp_path.as_uri()}/table", "y", out=tmp_path / "spec.toml", verbose=False)
    assert widedeep.init(spec=tmp_path / "spec.toml", verbose=False).data.train == (url,)
    with pytest.raises(InputError, match="can't be written to an object store"):
        line.predict_to(url, "s3://bucket/scores.csv")


def test_streams_and_lazy_frames_are_read_as_often_as_is_needed(model, rows):
    import polars as pl

    table = pa.Table.from_pandas(rows[:300])
    assert (
        inferred(table.to_reader(50), "bought")
        == inferred(pl.from_arrow(table).lazy(), "bought")
        == inferred(table, "bought")
    )
    assert model.predict(table.to_reader(50)) == model.predict(table)
    assert model.predict(pl.from_arrow(table).lazy())["score"].to_list() == model.predict(table)["score"].to_pylist()
    assert widedeep.compare(model, model, table.to_reader(50))["rows"] == 300


def test_a_frames_unread_columns_may_hold_anything_and_its_kept_ones_stay_as_they_are(line):
    import polars as pl

    huge = pl.DataFrame(
        {"x": [1, 2], "id": pl.Series([2**100, None], dtype=pl.Int128), "any": pl.Series([line, 1], dtype=pl.Object)}
    )
    assert line.predict(huge)["score"].to_list() == line.predict({"x": [1, 2]})["score"].to_pylist()
    assert line.predict(huge, keep=["id"])["id"].equals(huge["id"], check_dtypes=True)
    frame = pd.DataFrame({"x": [1, 2, 3], "id": pd.array([2**60 + 1, 2**60 + 2, None], "Int64")}, index=[5, 5, 1])
    pd.testing.assert_series_equal(line.predict(frame, keep=["id"])["id"], frame["id"])
    assert line.predict(frame, keep=["ID"])["ID"].tolist() == [2**60 + 1, 2**60 + 2, None]
