"""One column of raw cells, and the error that a parser raises about one of them."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING_WORDS = ["", "?", "-", "--", ".", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "nil", "\\n"]
"""What people put in place of a number or a date, in lower case. In a category these are values."""


class CellError(Exception):
    """A cell can't be parsed. The reader adds the file, the line, the column and the value."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row, self.problem = row, problem


def refuse(bad: np.ndarray, problem: str) -> None:
    """Raise for the first row that is marked as bad, if any is."""
    if bad.any():
        others = int(bad.sum()) - 1
        raise CellError(int(bad.argmax()), problem + (f" At least {others:,} more rows are like it." if others else ""))


def plain(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array, in the plainest of the Arrow types that can hold these values."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    kind = cells.type
    if isinstance(kind, pa.UuidType):
        return pa.array([value and str(value) for value in cells.to_pylist()], pa.string())
    if pa.types.is_dictionary(kind):
        return plain(cells.dictionary).take(cells.indices)
    if pa.types.is_string_view(kind) or pa.types.is_large_string(kind) or pa.types.is_null(kind):
        return cells.cast(pa.string())
    if is_list(cells) and pa.types.is_string_view(kind.value_type):
        return cells.cast(pa.list_(pa.string()))
    return cells.cast(pa.float32()) if pa.types.is_float16(kind) else cells


def python_values(cells: pa.Array | pa.ChunkedArray) -> list[Any]:
    """Python has no type for nanoseconds, so times that count them are given as text."""
    return (cells.cast(pa.string()) if getattr(cells.type, "unit", None) == "ns" else cells).to_pylist()


def records(table: pa.Table) -> list[dict[str, Any]]:
    return [
        dict(zip(table.column_names, row, strict=True)) for row in zip(*map(python_values, table.columns), strict=True)
    ]


def is_list(cells: pa.Array) -> bool:
    return isinstance(cells.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def cast(cells: pa.Array, kind: pa.DataType, wanted: str) -> pa.Array:
    try:
        return cells.cast(kind, safe=pa.types.is_string(kind))  # text is validated, and numbers may round
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        raise CellError(0, f"is of type {cells.type}, which can't be read as {wanted}. Convert or drop it.") from None


def distinct_text(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The distinct texts, trimmed, and each cell's position among them. Parsers work on these few."""
    encoded = cells.dictionary_encode(null_encoding="encode")
    return pc.utf8_trim_whitespace(encoded.dictionary.fill_null("")), encoded.indices.to_numpy()


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)


def is_missing_word(text: pa.Array) -> np.ndarray:
    return pc.is_in(pc.utf8_lower(text), pa.array(MISSING_WORDS)).to_numpy(zero_copy_only=False)
