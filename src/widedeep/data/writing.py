"""Tables of results to CSV, TSV, Parquet or JSON Lines, a block at a time."""

import json
import lzma
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from widedeep.data.cells import is_list, plain, records
from widedeep.data.files import CODECS, format_suffix
from widedeep.data.opening import DELIMITED, JSON_LINES, PARQUET
from widedeep.data.publishing import publishing
from widedeep.errors import InputError

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?%?"
_ID = r"([\-@]|\+\pL*\d)[\pL\pN_ .-]*"
_TELEPHONE = r"\+[\d ()./-]*"
_HARMLESS = rf"^ *({_NUMBER}|{_ID}|{_TELEPHONE}) *$"
"""Texts that start as a formula does, but can't call a function, another program or another file."""


def write_tables(tables: Iterable[pa.Table], path: Path) -> None:
    """There must be at least one table, and all must have the same columns."""
    kind, codec = format_suffix(path), CODECS.get(path.suffix.lower())
    if path.is_dir():
        raise InputError(f"Can't write a table to {path}, which is a folder. Name a file.")
    if kind not in DELIMITED | JSON_LINES - {".json"} and path.suffix.lower() not in PARQUET:
        raise InputError(f"Can't write a table to {path}. Name a file that ends in .csv, .tsv, .parquet or .jsonl.")
    with publishing(path) as draft, lzma.open(draft, "wb") if codec == "xz" else pa.output_stream(draft, codec) as file:
        if kind in JSON_LINES:
            for table in tables:
                file.write("".join(json.dumps(row, default=str) + "\n" for row in _json_safe(table)).encode())
        elif kind in PARQUET:
            first = next(tables := iter(tables))
            with pq.ParquetWriter(file, first.schema) as writer:
                for table in chain([first], tables):
                    writer.write_table(table)
        else:
            for number, table in enumerate(tables):
                options = pa.csv.WriteOptions(include_header=number == 0, delimiter="\t" if kind == ".tsv" else ",")
                names = _spreadsheet_safe(pa.array(table.column_names)).to_pylist()
                pa.csv.write_csv(pa.table([_spreadsheet_safe(plain(c)) for c in table.columns], names), file, options)


def _spreadsheet_safe(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula, and join lists with `|`."""
    if is_list(cells) and not pa.types.is_nested(cells.type.value_type):
        cells = pc.binary_join(cells.cast(pa.list_(pa.string())), "|")
    elif pa.types.is_nested(cells.type) or cells.type in (pa.binary(), pa.large_binary()):
        cells = pa.array([value if value is None else str(value) for value in cells.to_pylist()], pa.string())
    if not pa.types.is_string(cells.type):
        return cells
    risky = pc.and_not(pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _HARMLESS))
    return pc.if_else(risky, pc.binary_join_element_wise("'", cells, ""), cells)


def _json_safe(table: pa.Table) -> list[dict[str, object]]:
    """JSON has no NaN or infinity."""
    columns = [pc.if_else(pc.is_finite(c), c, None) if pa.types.is_floating(c.type) else c for c in table.columns]
    return records(pa.table(columns, table.column_names))
