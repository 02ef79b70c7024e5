"""The parser of words, ids and lists of them.

A value becomes a key: the FarmHash fingerprint of its text, which is TensorFlow's hash too. `12`,
`12.0` and `" 12"` are one key in every input form, `007` isn't `7`, and an empty cell is `""`.
"""

from dataclasses import dataclass, replace
from typing import Any

import farmhash
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.data.cells import CellError, cast, distinct_text, is_list, matches, plain, refuse
from widedeep.data.ragged import offsets_of, rows_of, take_lists

EMPTY = np.uint64(farmhash.Fingerprint64(""))
MAX_LIST_LENGTH = 100_000
BRACKETED = r"\[.*\]"
_VISIBLE = bytes(range(33, 127))


@dataclass(frozen=True)
class Keys:
    """A column of keys, or of lists of keys. Work is done once for each of `distinct`, then spread by `codes`."""

    codes: np.ndarray  # int32 [values], positions in `distinct`
    distinct: np.ndarray  # uint64; may hold repeats, and keys that no code points to
    names: pa.Array | None = None  # the text of each of `distinct`
    offsets: np.ndarray | None = None  # [rows + 1] into `codes`; None if each row has one value

    def __len__(self) -> int:
        return len(self.codes) if self.offsets is None else len(self.offsets) - 1

    def __getitem__(self, rows: np.ndarray) -> Keys:
        positions, offsets = (rows, None) if self.offsets is None else take_lists(self.offsets, rows)
        return replace(self, codes=self.codes[positions], offsets=offsets).compact()

    def compact(self) -> Keys:
        """Without the keys that no code points to, if those are most: a few rows of a large table cost little."""
        return self if len(self.distinct) <= 2 * len(self.codes) + 256 else self._only_used()[0]

    def _only_used(self) -> tuple[Keys, np.ndarray]:
        """Also returns where they were in `distinct`."""
        used, codes = np.unique(self.codes, return_inverse=True)
        names = None if self.names is None else self.names.take(used)
        return Keys(codes.astype(np.int32), self.distinct[used], names, self.offsets), used

    @property
    def flat(self) -> np.ndarray:
        return self.distinct[self.codes]

    @property
    def owners(self) -> np.ndarray:
        """The row that each value is in."""
        return np.arange(len(self.codes)) if self.offsets is None else rows_of(self.offsets)

    def empty(self) -> np.ndarray:
        """Which of `distinct` come from an empty cell."""
        return self.distinct == EMPTY

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.distinct))

    def spell(self, positions: np.ndarray) -> list[pa.Array]:
        """The text of the keys at these positions of `distinct`: one array for each crossed part."""
        assert self.names is not None
        return [self.names.take(positions)]


def parse_keys(cells: pa.Array, ignore_case: bool = False, separator: str | None = None) -> Keys:
    """With a `separator` each cell is a list, whether stored as one or as text."""
    if separator is None:
        if is_list(cells):
            raise CellError(0, 'is a list, and single values were expected. Give its feature a separator, such as "|".')
        names, codes = canonical_text(cells)
        return Keys(codes, fingerprints(pc.utf8_lower(names) if ignore_case else names), names)

    lists = cells if is_list(cells) else _split(cells, separator)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    refuse(lengths > MAX_LIST_LENGTH, f"has more than {MAX_LIST_LENGTH:,} items, the limit. Shorten the list.")
    rows = np.repeat(np.arange(len(lists)), lengths)
    try:
        items = parse_keys(plain(lists.flatten()), ignore_case)
    except CellError as error:
        raise CellError(int(rows[error.row]) if len(rows) else 0, error.problem) from None
    present = items.flat != EMPTY
    return replace(
        items, codes=items.codes[present], offsets=offsets_of(np.bincount(rows[present], minlength=len(lists)))
    )


def plain_keys(cells: list[Any], ignore_case: bool) -> np.ndarray | None:
    """The fast way for a request's few values, if they are integers, nulls and text that is canonical already."""
    try:
        text = "|".join(cells)
    except TypeError:  # any other type becomes a space, which isn't plain
        cells = [c if type(c) is str else "" if c is None else str(c) if type(c) is int else " " for c in cells]
        text = "|".join(cells)
    if not text.isascii() or ".0" in text or text.encode().translate(None, _VISIBLE):
        return None
    return np.fromiter(
        map(farmhash.Fingerprint64, map(str.lower, cells) if ignore_case else cells), np.uint64, len(cells)
    )


def canonical_text(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The text that identifies each distinct value, and each cell's position among them."""
    if pa.types.is_floating(cells.type):
        values = cells.to_numpy(zero_copy_only=False)
        refuse(
            np.abs(values) > 2.0 ** (np.finfo(values.dtype).nmant + 1),
            "is a float too large to be an exact id: its last digits are lost. Store the column as integers or text.",
        )
        whole = pa.array(np.nan_to_num(values).astype(np.int64), mask=np.isnan(values)).cast(pa.string())
        cells = pc.if_else(np.abs(values - np.trunc(values)) > 0, cells.cast(pa.string()), whole)
    elif isinstance(cells.type, pa.TimestampType):
        cells = pc.replace_substring_regex(cells.cast(pa.string()), r"( 00:00:00)?(\.0+)?$", "")
    text, codes = distinct_text(cast(cells, pa.string(), "text"))
    if pc.any(pc.match_substring(text, ".0")).as_py():
        text = pc.replace_substring_regex(text, r"^(-?\d+)\.0+$", r"\1")
    return (text if pc.all(pc.string_is_ascii(text)).as_py() else pc.utf8_normalize(text, "NFC")), codes


def fingerprints(text: pa.Array) -> np.ndarray:
    values = text.cast(pa.binary()).to_numpy(zero_copy_only=False)
    return np.fromiter(map(farmhash.Fingerprint64, values), np.uint64, len(values))


def _split(cells: pa.Array, separator: str) -> pa.Array:
    """Split `a|b`, and `["a", "b"]` as pandas and JSON write a list into a cell."""
    text, codes = canonical_text(cells)
    if pc.any(pc.starts_with(text, "[")).as_py() and (bracketed := matches(text, BRACKETED)).any():
        items = pc.replace_substring_regex(text, r"""^\[\s*['"]?|['"]?\s*\]$""", "")
        between = r"""['"]\s*,?\s*['"]"""
        quoted = matches(text, r"""\[\s*['"].*""")
        items = pc.if_else(
            quoted, pc.replace_substring_regex(items, between, "\0"), pc.replace_substring_regex(items, r"[,\s]+", "\0")
        )
        text, separator = pc.if_else(bracketed, items, pc.replace_substring(text, separator, "\0")), "\0"
    return pc.split_pattern(text, separator).take(codes)
