"""SQL expressions give the same values on any day and on any machine."""

import os
import subprocess
import sys

import duckdb
import pytest

import widedeep
from widedeep import InputError
from widedeep.data import expressions

ROWS = {"x": [1, 2, 4, 8], "y": [1, 2, 4, 8], "a": [0, 1, 0, 3], "b": [0, 0, 1, 2], "tags": [["a"], ["b"], [], ["a"]]}
TYPES = {"a": "number", "b": "number"}


def chosen(line, where):
    """The sum of the labels of the rows that meet the condition. They are powers of two, so it tells which."""
    metrics = line.evaluate(ROWS, format={"where": where, "types": TYPES})
    return round(metrics["rows"] * metrics["label_mean"])


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("a / b > 0.9", 8),
        ("a // b >= 0", 4 + 8),
        ("a::INT % b::INT IS NULL", 1 + 2),
        ("len(list_filter(tags, lambda tag: tag = 'a')) > 0", 1 + 8),
        ("len(list_filter(tags, tag -> tag = 'a' AND a > 0)) > 0", 8),
        ("len([tag FOR tag IN tags IF tag != 'a']) > 0", 2),
    ],
)
def test_division_by_zero_is_null_and_lambdas_work(line, where, expected):
    assert chosen(line, where) == expected


def test_a_column_that_was_a_list_in_training_is_one_in_any_file(line):
    types = widedeep.init(ROWS, "len(tags) > 0", verbose=False).data.types
    written = ROWS | {"tags": ["{a}", "{b}", "{}", "{a}"]}
    assert line.evaluate(written, format={"where": "len(tags) > 0", "types": types})["rows"] == 3


@pytest.mark.parametrize("call", ["random()", "epoch(now())", "sleep_ms(1)", "year(today())", "age(DATE '2020-01-01')"])
def test_what_would_differ_at_another_time_is_refused(line, call):
    with pytest.raises(InputError, match="other values at another time"):
        chosen(line, f"{call} IS NOT NULL")
    with pytest.raises(InputError, match="other values at another time"):
        widedeep.init(ROWS, f"{call} IS NULL OR a > 0", verbose=False)


def test_duckdb_has_no_changing_function_that_is_not_listed():
    query = "SELECT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE' AND function_name != 'error'"
    assert not [name for (name,) in duckdb.sql(query).fetchall() if not expressions.CHANGING.fullmatch(name)]


def test_an_expression_has_a_time_limit(line, monkeypatch):
    monkeypatch.setattr(expressions, "MOST_SECONDS", 0.5)
    with pytest.raises(InputError, match=r"took over 0\.5 seconds"):
        chosen(line, "len([len([j FOR j IN range(200000) IF j > i]) FOR i IN range(200000 + a::INT)]) > 0")


def test_the_zone_is_the_logs_and_never_the_machines():
    script = """if True:
        import widedeep
        rows = {"x": [1, 2] * 9, "at": [0, 7200] * 9}
        for zone in "UTC", "Asia/Tokyo":
            settings = {"log.time_zone": zone, "data.types": {"at": "number"}}
            print(widedeep.init(rows, 'hour(to_timestamp("at"))', settings=settings, verbose=False).positive)
    """
    variables = os.environ | {"TZ": "America/Lima"}
    assert subprocess.check_output([sys.executable, "-c", script], env=variables, text=True).split() == ["2", "11"]
