"""The parser of numbers: `1.5`, `1,5`, `1 234,5`, `$1,234.50`, `(3)`, `12%`, `true`, and words for missing."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.data import flags
from widedeep.data.cells import MIXED, cast, distinct_text, is_missing_word, matches, refuse

DOUBTFUL = "?"
"""In place of a decimal mark: even a point is refused where it could be grouping thousands."""
_SPACE = r"[\s\x{a0}\x{202f}'\x{2019}]"
_GRAMMAR = {
    mark: rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:(?:[{group}]|{_SPACE})\d{{2,3}})*(?:[{group}]|{_SPACE})\d{{3}})"
    rf"(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?%?|[+-]?inf(?:inity)?"
    for mark, group in (".,", ",.")
}
# Decoration, rewritten in this order before the grammar applies.
_REWRITES = [(r"\x{2212}", "-"), (rf"{_SPACE}*[$€£¥₹]{_SPACE}*", ""), (rf"{_SPACE}+%", "%"), (r"^\((.+)\)$", r"-\1"),
             ("^true$", "1"), ("^false$", "0")]  # fmt: skip


def parse_numbers(
    cells: pa.Array, decimal: str | None, otherwise: str = "if the column holds categories, read it as a category"
) -> np.ndarray:
    """float64, with NaN for missing. With no `decimal` mark, a number that depends on it is refused."""
    if cells.type == MIXED:
        text, was_number = cells.flatten()
        stored = pc.if_else(was_number, text, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
        return np.where(np.isnan(stored), parse_numbers(written(cells), decimal, otherwise), stored)
    if pa.types.is_duration(cells.type):
        return cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    if not pa.types.is_string(cells.type):
        return cast(cells, pa.float64(), "a number").to_numpy(zero_copy_only=False)
    if decimal in (".", None) and (values := plain_numbers(cells)) is not None:
        return values

    text, codes = distinct_text(cells)
    text, (mark, other) = _undecorated(text), ",." if decimal == "," else ".,"
    valid = matches(text, _GRAMMAR[mark])
    if decimal in (None, DOUBTFUL):
        otherwise_valid = matches(text, _GRAMMAR[other])
        unsettled = matches(text, ".*,.*") & (valid | otherwise_valid)
        if decimal == DOUBTFUL:
            unsettled |= matches(text, r".*\..*") & valid & otherwise_valid
        refuse(
            unsettled[codes],
            "has a mark that could be for decimals or for thousands, and the file doesn't show which. "
            'Name the decimal mark with --set "data.decimal=," or --set "data.decimal=.".',
        )
    refuse(
        ~(valid | is_missing_word(text))[codes],
        f"isn't a number{' with a decimal comma' * (mark == ',')}. Correct the cell. If it stands for a missing "
        f"value, list it in data.missing; {otherwise}.",
    )
    digits = pc.replace_substring(pc.replace_substring_regex(text, f"[{other}%]|{_SPACE}", ""), ",", ".")
    values = pc.if_else(valid, digits, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(matches(text, ".*%"), values / 100, values)[codes]


def readable_as_numbers(text: pa.Array) -> dict[str, np.ndarray]:
    """For each decimal mark, which of these trimmed texts are numbers."""
    if plain_numbers(text) is not None:  # spares compiling the grammars, which is most of the cost for a short column
        comma = matches(text, r"[+-]?(\d+|[1-9]\d{0,2}\.\d{3})(e[+-]?\d+)?|[+-]?inf")
        return {".": ~is_missing_word(text), ",": comma}
    text = _undecorated(text)
    return {mark: matches(text, grammar) for mark, grammar in _GRAMMAR.items()}


def decimal_mark(columns: Iterable[pa.Array]) -> Literal[".", ","] | None:
    """The mark that these columns of numbers show: `1,5` shows a comma, `1.5` a point, `1,500` nothing."""
    votes = dict.fromkeys(_GRAMMAR, 0)
    for cells in columns:
        if pa.types.is_string(cells.type) and pc.any(pc.match_substring_regex(cells, "[.,]")).as_py():
            text, codes = distinct_text(cells)
            readable = readable_as_numbers(text)
            votes["."] += (readable["."] & ~readable[","])[codes].sum()
            votes[","] += (readable[","] & ~readable["."])[codes].sum()
    return "," if votes[","] > votes["."] else "." if votes["."] else None


def points_group_thousands(cells: pa.Array, least_values: int) -> bool:
    """Whether a column that shows no decimal mark is of whole numbers, written as `999` and `1.230` are in German.

    A program that wrote 999.000 as `999` would have written 1.230 as `1.23`. So these points aren't decimal points.
    """
    if not (pa.types.is_string(cells.type) and pc.any(pc.match_substring(cells, ".")).as_py()):
        return False
    text = _undecorated(distinct_text(cells)[0])
    small = matches(text, r"[1-9]\d{0,2}").sum()  # one or two, such as -1 and 999, may only stand for missing values
    grouped = matches(text, r".*\.\d{3}").sum()
    has_ungrouped_numbers = matches(text, r"[+-]?\d{4,}").any()
    has_final_zero = matches(text, r".*\.\d\d0").any()
    return bool(min(small, grouped) >= least_values and has_final_zero and not has_ungrouped_numbers)


def written(cells: pa.Array) -> pa.Array:
    """The cells, less those of a `MIXED` column that were numbers. Only the others follow the file's decimal mark."""
    if cells.type != MIXED:
        return cells
    text, was_number = cells.flatten()
    return pc.if_else(was_number, None, text)


def flags_as_digits(cells: pa.Array) -> pa.Array:
    """The cells, with `t`, `yes` and the like as 1, and their opposites as 0."""
    if cells.type == MIXED:
        cells = cells.flatten()[0]
    if not pa.types.is_string(cells.type) or plain_numbers(cells) is not None:
        return cells
    text, codes = distinct_text(cells)
    return flags.respelt(text, no="0", yes="1").take(codes)


def plain_numbers(cells: pa.Array) -> np.ndarray | None:
    """The fast way, for a column with nothing but digits, points and empty cells."""
    with suppress(pa.ArrowInvalid):
        return pc.if_else(pc.equal(cells, ""), None, cells).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return None


def _undecorated(text: pa.Array) -> pa.Array:
    text = pc.utf8_lower(text)
    for pattern, replacement in _REWRITES:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text
