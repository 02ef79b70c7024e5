"""JSON Lines, and JSON files that are one array of objects. DuckDB reads them.

Values are read as text, so that a column may mix `12` with `"12"`. An object within a row stays JSON text,
from which `objects` takes the fields.
"""

import glob
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from widedeep.data.cells import mixed
from widedeep.data.files import File
from widedeep.data.source import EmptyFileError, Source, keys_by_column
from widedeep.errors import InputError


class JsonLines(Source):
    is_keyed = True

    def __init__(self, file: File, is_array: bool) -> None:
        self._file, self._format = file, "array" if is_array else "auto"
        with self._objects() as objects:
            structure, count = objects.aggregate("json_group_structure(json), count(*)").fetchall()[0]
            if not count:
                raise EmptyFileError(f"{file.name} is empty. It needs at least one row.")
            self._types = json.loads(structure)
            if not isinstance(self._types, dict):
                raise InputError(f"Can't read {file.name} as JSON Lines: each row must be an object, with some keys.")
            self._spellings = keys_by_column(self._types, partial(_share_a_row, objects))
        super().__init__(file.name, [keys[0].strip() for keys in self._spellings], file.local and file.local.parent)

    @contextmanager
    def _objects(self) -> Iterator[Any]:
        """A DuckDB relation with each row's text in the column `json`."""
        import duckdb

        file = self._file
        path = file.local if file.local and file.codec in (None, "gzip", "zstd") else file.local_copy
        compression = (path == file.local and file.codec) or "uncompressed"
        try:
            with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
                connection.execute("SET enable_progress_bar = false")
                options = f"format = '{self._format}', compression = '{compression}', hive_partitioning = false"
                yield connection.sql(f"FROM read_json_objects({_quoted(glob.escape(str(path)))}, {options})")
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"Can't read {file.name} as JSON Lines, one UTF-8 object a line: {cause}") from None

    def batches(self, positions: Sequence[int]) -> Iterator[pa.Table]:
        columns = [self._spellings[position] for position in positions]
        keys = [key for spellings in columns for key in spellings]
        texts = {key: f"texts[{number}]" for number, key in enumerate(keys, start=1)}
        selected = [self._select(spellings, texts) for spellings in columns]
        with self._objects() as objects:
            rows = objects.select(f"json, json_extract_string(json, [{', '.join(map(_pointer, keys))}]) AS texts")
            for batch in rows.select(", ".join(selected)).to_arrow_reader(1 << 16):
                yield pa.table(list(map(_cells, batch.columns)), list(map(str, positions)))

    def _select(self, spellings: Sequence[str], texts: dict[str, str]) -> str:
        """The SQL for one column: a list, a text, or a text with whether it was a number with a fraction."""
        types = [self._types[key] for key in spellings if self._types[key] != "NULL"]
        text = f"coalesce({', '.join(texts[key] for key in spellings)})"
        if types and all(isinstance(kind, list) for kind in types):
            return f"""json_transform({text}, '["VARCHAR"]')"""
        if types == ["DOUBLE"]:
            return f"{{text: {text}, was_number: contains({text}, '.')}}"
        if "DOUBLE" in types or "JSON" in types:  # the latter is DuckDB's word for a mixture
            is_double = " OR ".join(f"json_type(json, {_pointer(key)}) = 'DOUBLE'" for key in spellings)
            return f"{{text: {text}, was_number: {is_double}}}"
        return text


def _share_a_row(objects: Any, keys: Sequence[str]) -> bool:
    present = " + ".join(f"json_exists(json, {_pointer(key)})::INT" for key in keys)
    return bool(objects.aggregate(f"max({present})").fetchall()[0][0] > 1)


def _cells(selected: pa.Array) -> pa.Array:
    if not pa.types.is_struct(selected.type):
        return selected
    text, was_number = selected.flatten()
    return mixed(text.cast(pa.string()), pc.fill_null(was_number, False))


def _pointer(key: str) -> str:
    """The JSON Pointer of a key, as SQL text."""
    return _quoted("/" + key.replace("~", "~0").replace("/", "~1"))


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
