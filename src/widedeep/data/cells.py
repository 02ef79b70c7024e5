"""One column of raw cells, and the errors that a parser raises about one of them."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING_WORDS = [
    *["", "?", "-", "--", ".", "na", "n/a", "<na>", "nan", "nat", "null", "none", "nil", "\\n"],
    *["#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"],  # a spreadsheet's formulas that failed
]
"""What people put in place of a number or a date, in lower case. In a category these are values."""

MIXED = pa.struct({"text": pa.string(), "was a number": pa.bool_()})
"""Cells of JSON or Python, where one column may hold both text and numbers.

A number's point is a decimal point, whatever decimal mark the texts around it have.
"""


class CellError(Exception):
    """A cell can't be parsed. The reader adds the file, the line, the column and the value."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row, self.problem = row, problem


class CellTypeError(CellError):
    """The whole column is of a type that the parser doesn't read."""


def refuse(bad: np.ndarray, problem: str) -> None:
    """Raise for the first row that is marked as bad, if any is."""
    if bad.any():
        others = int(bad.sum()) - 1
        raise CellError(int(bad.argmax()), problem + (f" At least {others:,} more rows are like it." if others else ""))


def plain(cells: pa.Array | pa.ChunkedArray, keep_mixed: bool = False) -> pa.Array:
    """One array, in the plainest of the Arrow types that can hold these values."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    kind = cells.type
    if kind == MIXED:
        return cells if keep_mixed else cells.flatten()[0]
    if isinstance(kind, pa.UuidType):
        return pa.array([value and str(value) for value in cells.to_pylist()], pa.string())
    if isinstance(kind, pa.JsonType):
        return plain(cells.storage)
    if pa.types.is_dictionary(kind):
        return plain(cells.dictionary).take(cells.indices)
    if pa.types.is_string_view(kind) or pa.types.is_large_string(kind) or pa.types.is_null(kind):
        return cells.cast(pa.string())
    if is_list(cells) and pa.types.is_string_view(kind.value_type):
        return cells.cast(pa.list_(pa.string()))
    return cells.cast(pa.float32()) if pa.types.is_float16(kind) else cells


def mixed(text: pa.Array, was_number: pa.Array) -> pa.Array:
    """Cells of the type `MIXED`."""
    return pa.StructArray.from_arrays([text, was_number], fields=list(MIXED))


def from_python(values: Sequence[Any]) -> pa.Array:
    """Python values of any types: as lists of text if one is a list, and otherwise as `MIXED` cells."""
    if any(map(_is_sequence, values)):
        lists = [list(map(_text, value)) if _is_sequence(value) else _text(value) for value in values]
        if not any(isinstance(each, str) for each in lists):
            return pa.array(lists, pa.list_(pa.string()))
    texts = pa.array(map(_text, values), pa.string())
    if texts.null_count == len(texts):
        return pa.nulls(len(texts))
    return mixed(texts, pa.array([isinstance(value, float | np.floating) for value in values]))


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _text(value: Any) -> str | None:
    if isinstance(value, str):
        return value
    if isinstance(value, dict) or _is_sequence(value):
        return json.dumps(value, ensure_ascii=False, default=_for_json)
    text = str(value)
    return None if text in ("None", "nan", "<NA>", "NaT") else text


def _for_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else _text(value)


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
        problem = f"is of type {cells.type}, which can't be read as {wanted}. Convert or drop it."
        raise CellTypeError(0, problem) from None


def distinct_text(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The distinct texts, trimmed, and each cell's position among them. Parsers work on these few."""
    encoded = cells.dictionary_encode(null_encoding="encode")
    return pc.utf8_trim_whitespace(encoded.dictionary.fill_null("")), encoded.indices.to_numpy()


def all_bytes(text: pa.Array) -> bytes:
    """The texts end to end. Looking for a character here is far quicker than looking in each text."""
    content = text.buffers()[2]
    return content.to_pybytes() if content else b""


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, f"^(?:{pattern})$").fill_null(False).to_numpy(zero_copy_only=False)


def rewritten(text: pa.Array, chosen: np.ndarray, rewrite: Callable[[str], str]) -> pa.Array:
    """The texts, with a Python function applied to the `chosen` ones."""
    if not chosen.any():
        return text
    return pc.replace_with_mask(text, chosen, pa.array(map(rewrite, text.filter(chosen).to_pylist()), pa.string()))


def is_missing_word(text: pa.Array) -> np.ndarray:
    return pc.is_in(pc.utf8_lower(text), pa.array(MISSING_WORDS)).to_numpy(zero_copy_only=False)


def without_words(cells: pa.Array, words: Sequence[str]) -> pa.Array:
    """The cells, with those that are one of these words emptied. Case and padding don't matter."""
    if words and cells.type == MIXED:
        text, was_number = cells.flatten()
        return mixed(without_words(text, words), was_number)
    if not (words and pa.types.is_string(cells.type)):
        return cells
    listed = pa.array([word.strip().lower() for word in words])
    return pc.if_else(pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), listed), None, cells)
