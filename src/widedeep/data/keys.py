"""The parser of words, ids and lists of them.

A value becomes a key: the FarmHash fingerprint of its canonical text, which is TensorFlow's hash too.
"""

import re
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import farmhash
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.data import flags
from widedeep.data.canonical import canonical_text, without_final_zeros
from widedeep.data.cells import CellError, CellTypeError, is_list, plain, refuse
from widedeep.data.lists import split_lists, split_weights
from widedeep.data.ragged import offsets_of, rows_of, take_lists
from widedeep.data.rules import CURRENT, Rules

EMPTY = np.uint64(farmhash.Fingerprint64(""))
MAX_LIST_LENGTH = 100_000
_VISIBLE = bytes(range(33, 127))
_EXPONENT_OR_CLOCK = re.compile(r"[eE]\+|:\d\d")


class Folding(NamedTuple):
    """Which different texts of a column are one value. The options of a `Category` feature explain each."""

    ignore_case: bool = False
    flag: bool = False
    ignore_zeros: bool = False

    def applied(self, text: pa.Array) -> pa.Array:
        if self.ignore_case:
            text = pc.utf8_lower(text)
        if self.flag:
            text = flags.respelt(text)
        return without_final_zeros(text) if self.ignore_zeros else text


EXACT = Folding()


@dataclass(frozen=True)
class Keys:
    """A column of keys, or of lists of keys. Work is done once for each of `distinct`, then spread by `codes`."""

    codes: np.ndarray  # int32 [values], positions in `distinct`
    distinct: np.ndarray  # uint64; may hold repeats, and keys that no code points to
    names: pa.Array | None = None  # the text of each of `distinct`
    offsets: np.ndarray | None = None  # [rows + 1] into `codes`; None if each row has one value
    weights: np.ndarray | None = field(default=None, kw_only=True)  # float32 [values], for a weighted list

    def __len__(self) -> int:
        return len(self.codes) if self.offsets is None else len(self.offsets) - 1

    def __getitem__(self, rows: np.ndarray) -> Keys:
        positions, offsets = (rows, None) if self.offsets is None else take_lists(self.offsets, rows)
        weights = None if self.weights is None else self.weights[positions]
        return replace(self, codes=self.codes[positions], offsets=offsets, weights=weights).compact()

    def compact(self) -> Keys:
        """Without the keys that no code points to, if those are most: a few rows of a large table cost little."""
        return self if len(self.distinct) <= 2 * len(self.codes) + 256 else self._only_used()[0]

    def _only_used(self) -> tuple[Keys, np.ndarray]:
        """Also returns where they were in `distinct`."""
        used, codes = np.unique(self.codes, return_inverse=True)
        names = None if self.names is None else self.names.take(used)
        return Keys(codes.astype(np.int32), self.distinct[used], names, self.offsets, weights=self.weights), used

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


def parse_keys(cells: pa.Array, folding: Folding = EXACT, rules: Rules = CURRENT) -> Keys:
    """A key for each cell."""
    if is_list(cells):
        problem = 'is a list, and single values were expected. Give its feature a separator, such as "|".'
        raise CellTypeError(0, problem)
    names, codes = canonical_text(cells, rules)
    return Keys(codes, fingerprints(folding.applied(names)), names)


def parse_lists(
    cells: pa.Array, separator: str, folding: Folding = EXACT, rules: Rules = CURRENT, weighted: bool = False
) -> Keys:
    """A list of keys for each cell, whether it is stored as a list or as text. Empty items are dropped."""
    lists = cells if is_list(cells) else split_lists(cells, separator, rules)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    refuse(lengths > MAX_LIST_LENGTH, f"has more than {MAX_LIST_LENGTH:,} items, the limit. Shorten the list.")
    rows = np.repeat(np.arange(len(lists)), lengths)
    try:
        items = (_parse_weighted if weighted else parse_keys)(plain(lists.flatten()), folding, rules)
    except CellError as error:
        raise type(error)(int(rows[error.row]) if len(rows) else 0, error.problem) from None
    present = items.flat != EMPTY
    offsets = offsets_of(np.bincount(rows[present], minlength=len(lists)))
    weights = None if items.weights is None else items.weights[present]
    return replace(items, codes=items.codes[present], offsets=offsets, weights=weights)


def _parse_weighted(items: pa.Array, folding: Folding, rules: Rules) -> Keys:
    text, codes = canonical_text(items, rules)
    names, weights = split_weights(text)
    return replace(parse_keys(names.take(codes), folding, rules), weights=weights[codes])


def plain_keys(cells: list[Any], folding: Folding) -> np.ndarray | None:
    """The fast way for a request's few values: None unless they are integers, flags, nulls and canonical text."""
    try:
        text = "|".join(cells)
    except TypeError:
        cells = [cell if type(cell) is str else _plain_text(cell) for cell in cells]
        text = "|".join(cells)
    if not text.isascii() or text.encode().translate(None, _VISIBLE) or ("." if folding.ignore_zeros else ".0") in text:
        return None
    if ("+" in text or ":" in text) and _EXPONENT_OR_CLOCK.search(text):
        return None
    if folding.flag:
        cells = [flags.MEANINGS.get(cell.lower(), cell) for cell in cells]
    folded = map(str.lower, cells) if folding.ignore_case else cells
    return np.fromiter(map(farmhash.Fingerprint64, folded), np.uint64, len(cells))


def _plain_text(cell: Any) -> str:
    """A value of any other type becomes a space, which isn't plain."""
    if type(cell) is int:
        return str(cell)
    if type(cell) is bool:
        return "true" if cell else "false"
    return "" if cell is None else " "


def fingerprints(text: pa.Array) -> np.ndarray:
    values = text.cast(pa.binary()).to_numpy(zero_copy_only=False)
    return np.fromiter(map(farmhash.Fingerprint64, values), np.uint64, len(values))
