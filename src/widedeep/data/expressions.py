"""SQL expressions over one row's columns: which columns they read, and their values. DuckDB parses and runs them.

An expression may come from a shared model. So it can reach no file and no network, and has limited time and memory.
It must also give the same values on any day and on any machine.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import pyarrow as pa

from widedeep.data.source import name_key
from widedeep.errors import InputError

MOST_SECONDS = 60
"""For one expression on one block of rows."""
CHANGING = re.compile(
    r"random|setseed|.*uuid(v\d)?|.*sleep.*|now|today|ago|(get_)?current_.*|transaction_timestamp|txid_current"
    r"|(next|curr|set)val|write_log|pg_.*_time|stats|vector_type"
)
"""The functions whose value, or whose effect, depends on more than the row."""
_SETTINGS: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
    "threads": 1,
    "memory_limit": "4GB",
    # Dividing by zero gives NULL. With these at their defaults it gives an error, or a NaN that is above any number.
    "ieee_floating_point_ops": False,
    "error_on_division_by_zero": False,
}
Node = dict[str, Any]


class _Parsed(NamedTuple):
    sql: str
    """The expression as it is run."""
    columns: tuple[str, ...]
    changing: tuple[str, ...]
    """The names of its functions that are `CHANGING`."""


def columns_in(expression: str) -> tuple[str, ...]:
    """The columns that an expression reads."""
    return _parse(expression).columns


def is_expression(name: str, columns: Sequence[str]) -> bool:
    """Whether a name that isn't a column's is SQL over these columns, and not a misspelling."""
    try:
        return set(map(name_key, columns_in(name))) <= set(map(name_key, columns))
    except InputError:
        return False


def evaluate(expression: str, table: pa.Table, zone: str, place: str, cast: str = "") -> pa.ChunkedArray:
    """The expression's value for each row, as the SQL type `cast` if that is given. `place` is for messages."""
    parsed = _parse(expression)
    if parsed.changing:
        raise InputError(
            f"{expression!r} calls {parsed.changing[0]}(), so it would give other values at another time. "
            "Use only the row's columns and fixed values."
        )
    sql = f"({parsed.sql}\n)" + (f"::{cast}" if cast else "")
    with _connection(f"{place}: can't compute {expression!r}", zone) as connection:
        rows = connection.from_arrow(table)
        rows.filter(f"{sql} IS NULL")  # refuses aggregates and windows, whose values would depend on the block
        return rows.select(sql).to_arrow_table().column(0)


@contextmanager
def _connection(problem: str, zone: str = "UTC") -> Iterator[Any]:
    import duckdb

    try:
        with duckdb.connect(config=_SETTINGS | {"max_execution_time": round(1000 * MOST_SECONDS)}) as connection:
            connection.execute(f"SET TimeZone = '{zone}'; SET Calendar = 'gregorian'; SET lock_configuration = true")
            yield connection
    except (duckdb.Error, pa.ArrowException) as error:
        if "maximum execution time" in str(error):
            raise InputError(f"{problem}: it took over {MOST_SECONDS} seconds, the limit. Simplify it.") from None
        cause = str(error).partition("\n")[0].removesuffix(".")
        raise InputError(f"{problem}: {cause}. Quote text as 'text', and an odd column name as \"name\".") from None


@cache
def _parse(expression: str) -> _Parsed:
    with _connection(f"{expression!r} isn't an SQL expression") as connection:
        query = f"SELECT {expression}\n"
        connection.extract_statements(query)
        text = connection.execute("SELECT json_serialize_sql(?::VARCHAR)", [query]).fetchall()[0][0]
        tree = json.loads(text)
        selected = [node["select_list"] for node, _ in _walk(tree) if "select_list" in node]
        if len(selected) != 1 or len(selected[0]) != 1 or selected[0][0]["alias"]:
            raise InputError(f"{expression!r} must be one SQL expression of one row's columns, such as rating >= 4.")

        columns, changing = [], []
        for node, parameters in _walk(tree):
            if node.get("class") == "COLUMN_REF" and node["column_names"][0].lower() not in parameters:
                node["column_names"] = [".".join(node["column_names"])]  # `device.os` is one column's name
                columns += node["column_names"]
            elif _is_lambda(node):
                node["syntax_type"] = "LAMBDA_KEYWORD"  # DuckDB 2 still parses `x -> ...`, but won't run it
            elif node.get("class") == "FUNCTION" and _is_changing(node):
                changing.append(node["function_name"])
        if tree != json.loads(text):
            rewritten = connection.execute("SELECT json_deserialize_sql(?::JSON)", [json.dumps(tree)]).fetchall()[0][0]
            expression = rewritten.removeprefix("SELECT ")
    return _Parsed(expression, tuple(dict.fromkeys(columns)), tuple(changing))


def _walk(tree: Any, parameters: frozenset[str] = frozenset()) -> Iterator[tuple[Node, frozenset[str]]]:
    """Each node of a parsed query, with the parameters of the lambdas that it is within."""
    if isinstance(tree, dict):
        if _is_lambda(tree):
            names = [node["column_names"][0] for node, _ in _walk(tree["lhs"]) if "column_names" in node]
            parameters |= {name.lower() for name in names}
        yield tree, parameters
        tree = list(tree.values())
    for child in tree if isinstance(tree, list) else ():
        yield from _walk(child, parameters)


def _is_lambda(node: Node) -> bool:
    """`device -> 'os'` is parsed as a lambda too, but reads a key of JSON."""
    if node.get("class") != "LAMBDA":
        return False
    return node["syntax_type"] != "SINGLE_ARROW" or node["expr"]["class"] != "CONSTANT"


def _is_changing(function: Node) -> bool:
    name = function["function_name"].lower()
    return bool(CHANGING.fullmatch(name)) or (name == "age" and len(function["arguments"]) == 1)  # the age today
