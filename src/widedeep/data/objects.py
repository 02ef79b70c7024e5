"""Objects within cells, whose fields are columns of their own: `device.os` is the `os` of the object in `device`.

An object may be stored as one, as Parquet's structs and maps are, or be written as JSON or as Python prints it.
"""

import ast
import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from widedeep.data.cells import distinct_text, from_python, is_missing_word, matches, plain, refuse
from widedeep.data.expressions import columns_in
from widedeep.data.source import Derived, Source, name_key
from widedeep.errors import InputError

MOST_FIELDS = 200
"""Of an object's fields, features are inferred from this many: the commonest."""
HEAD_ROWS = 1024
OBJECT = r"""(?s:\{\s*(?:"[^"]*"|'[^']*')\s*:.*\})"""


def flattened(value: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """An object's values by their dotted paths."""
    flat: dict[str, Any] = {}
    for key, inner in value.items():
        path = f"{prefix}{key}"
        flat |= flattened(inner, f"{path}.") if isinstance(inner, Mapping) else {path: inner}
    return flat


def parsed_object(text: str) -> dict[Any, Any] | None:
    """The object that a text is, if it is one."""
    if text == "[]":  # PHP's empty object
        return {}
    with suppress(ValueError):
        return value if isinstance(value := orjson.loads(text), dict) else None
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        literal = re.sub(r"(?<=: )(nan|NaN)(?=[,}])", "None", text)
        return value if isinstance(value := ast.literal_eval(literal), dict) else None
    return None


def provide_fields(source: Source, names: Iterable[str]) -> None:
    """Give the source those of these columns, and of the columns in these SQL expressions, that are fields."""
    for name in dict.fromkeys(names):
        if "." not in name or source.has(name):
            continue
        wanted = [name]
        if not re.fullmatch(r"[\w.]+", name):
            with suppress(InputError):
                read = columns_in(name)
                wanted = list(read) if all(source.has(each) or _holder(source, each) for each in read) else wanted
        for column in wanted:
            if not source.has(column) and (holder := _holder(source, column)):
                _add_field(source, holder, column[len(holder) + 1 :])


def expand_objects(sources: Sequence[Source], kept_whole: Container[str] = ()) -> None:
    """Offer the fields of each column of objects in place of the column. `kept_whole` has `name_key`s of exceptions."""
    columns = dict.fromkeys(each for source in sources for each in source.offered if name_key(each) not in kept_whole)
    counts = {column: Counter[str]() for column in columns}
    for source in sources:
        there = [column for column in counts if source.has(column) and source.is_stored(column)]
        # The head rules out most columns. One that is empty so far may yet turn out to hold objects.
        heads = islice(source.tables(there, HEAD_ROWS), 1) if there else ()
        _rule_out(counts, heads)
        there = [column for column in there if column in counts]
        for table in source.tables(there, 1 << 16) if there else ():
            _rule_out(counts, [table])
            for column in counts.keys() & there:
                counts[column].update(_Objects(plain(table[column])).counts())
            if not counts.keys() & there:
                break
    for column, fields in counts.items():
        commonest = dict(fields.most_common(MOST_FIELDS))
        for source in sources:
            for path in filter(commonest.__contains__, fields):
                if source.has(column) and not source.has(f"{column}.{path}"):
                    _add_field(source, column, path)
            source.hidden |= {column} if fields else set()


def _rule_out(counts: dict[str, Counter[str]], tables: Iterable[pa.Table]) -> None:
    """Remove the columns that have had no objects yet, and hold something else in these tables."""
    for table in tables:
        for column in counts.keys() & table.column_names:
            if not counts[column] and _holds_objects(plain(table[column])) is False:
                del counts[column]


def with_fields(source: Source, column: str) -> list[str]:
    """The column, and the fields of it that the source has."""
    fields = [each for each in source.columns if each.startswith(f"{column}.") and not source.is_stored(each)]
    return [column, *fields]


def _holder(source: Source, column: str) -> str | None:
    """The start of a dotted name that is a column of objects, or one with no values that could be."""
    for dot in re.finditer(r"\.", column):
        if source.has(holder := column[: dot.start()]):
            head = next(source.tables([holder], HEAD_ROWS), None)
            if head is None or _holds_objects(plain(head[holder])) is not False:
                return holder
    return None


def _holds_objects(cells: pa.Array) -> bool | None:
    """None if the cells are all empty."""
    if pa.types.is_struct(cells.type):
        return "bytes" not in cells.type.names  # that is an image, as the `datasets` library stores one
    if not pa.types.is_string(cells.type):
        return pa.types.is_map(cells.type) or (None if cells.null_count == len(cells) else False)
    text = distinct_text(cells)[0]
    filled = text.filter(~is_missing_word(text) & ~matches(text, r"\{\s*\}|\[\]"))
    return bool(matches(filled, OBJECT).mean() > 0.5) if len(filled) else None


def _add_field(source: Source, holder: str, path: str) -> None:
    name = f"{source.columns[source.find(holder)]}.{path}"
    if source.is_stored(holder):
        source.derive(name, Derived(source.find(holder), _Objects.of, lambda objects: objects.field(path)))
    else:  # a key that this part of the data lacks
        source.fill(name, None)


class _Objects:
    """A block of cells that hold objects."""

    def __init__(self, cells: pa.Array) -> None:
        self._cells = cells

    @classmethod
    def of(cls, cells: pa.ChunkedArray) -> _Objects:
        return cls(plain(cells))

    def counts(self) -> dict[str, int]:
        """For each field, how many of the objects have it."""
        if self._is_struct:
            return {path: len(cells) - cells.null_count for path, cells in self._stored_fields.items()}
        objects, codes, _ = self._parsed
        counts: Counter[str] = Counter()
        for fields, copies in zip(objects, np.bincount(codes, minlength=len(objects)).tolist(), strict=True):
            counts.update(dict.fromkeys(fields, copies))
        return counts

    def field(self, path: str) -> pa.Array:
        """One field of each object. Its name matches as a column's does, and it is null where it is absent."""
        if not self._is_struct:
            refuse(self._parsed[2], "isn't an object, as the column's other cells are. Correct it, or empty the cell.")
        spellings = [each for each in self._paths if name_key(each) == name_key(path)]
        spellings.sort(key=lambda each: each != path)
        if not spellings:
            return pa.nulls(len(self._cells))
        if self._is_struct:
            return self._stored_fields[spellings[0]]
        objects, codes, _ = self._parsed
        values = [next((fields[each] for each in spellings if each in fields), None) for fields in objects]
        return from_python([str(each).lower() if isinstance(each, bool) else each for each in values]).take(codes)

    @cached_property
    def _paths(self) -> list[str]:
        return list(self.counts())

    @cached_property
    def _is_struct(self) -> bool:
        return pa.types.is_struct(self._cells.type) and "map<" not in str(self._cells.type)

    @cached_property
    def _stored_fields(self) -> dict[str, pa.Array]:
        table = pa.table({"": self._cells})
        while any(map(pa.types.is_struct, table.schema.types)):
            table = table.flatten()
        return {name[1:]: plain(cells) for name, cells in zip(table.column_names, table.columns, strict=True)}

    @cached_property
    def _parsed(self) -> tuple[list[dict[str, Any]], np.ndarray, np.ndarray]:
        """The distinct objects, flattened; each cell's position among them; and which cells hold something else."""
        cells = self._cells
        if pa.types.is_string(cells.type):
            text, codes = distinct_text(cells)
            pairs = zip(text.to_pylist(), is_missing_word(text), strict=True)
            objects = [{} if is_missing else parsed_object(each) for each, is_missing in pairs]
        else:
            codes = np.arange(len(cells))
            objects = [{} if each is None else each for each in cells.to_pylist(maps_as_pydicts="lossy")]
        is_object = np.array([isinstance(each, dict) for each in objects], bool)
        return [flattened(each) if isinstance(each, dict) else {} for each in objects], codes, ~is_object[codes]
