"""What a column is, told from a sample of its cells and its name. The label plays no part here."""

import re
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.data.canonical import without_final_zeros
from widedeep.data.cells import (
    CellError,
    CellTypeError,
    all_bytes,
    distinct_text,
    is_list,
    is_missing_word,
    matches,
    plain,
    without_words,
)
from widedeep.data.flags import MEANINGS, are_flags
from widedeep.data.images import IMAGE_NAME
from widedeep.data.keys import EXACT, Folding, Keys, parse_keys, parse_lists
from widedeep.data.lists import BRACKETED, WEIGHTED_ITEM, split_lists, split_weights
from widedeep.data.numbers import decimal_mark, parse_numbers, plain_numbers, readable_as_numbers
from widedeep.data.objects import OBJECT
from widedeep.data.times import LAST_YEAR, parse_times, read_both_ways, unit_of
from widedeep.data.vectors import parse_vectors
from widedeep.data.words import UNSPACED
from widedeep.fitting.centuries import last_year_of

ID_NAME = re.compile(
    r"(?i:(^|[\W_])(ids?|nbr|key|code|zip|zipcode|postcode|sku|uuid|guid|isbn)|(user|item|product|customer|session)id)$"
    r"|[a-z](Id|ID|Key|Code)$"
)
ENTITY_NAME = re.compile(r"(?i)(^|[\W_])(user|item|customer|account|session|token|hash|handle|url)$")
COUNTER_NAME = re.compile(r"(?i)^(column_\d+|unnamed: \d+|(.*[\W_])?(index|idx|row|no|nr))$")
TIME_NAME = re.compile(r"(?i)time|date|(^|[\W_])(ts|dt|at|on|since|created|registered|joined|published|uploaded)$")
CODE = r"\pL+[-_]?\d\S*|\d+[-_]?\pL\w?"
"""Such as the diagnosis `V45` and the article `85123A`, which stand among codes that are all digits."""
TESTED_VALUES = 2000
LEAST_TEXTS = 30


@dataclass(frozen=True)
class Profile:
    name: str
    cells: pa.Array
    total_rows: int
    home: str = "data"
    """The table of the spec that holds its file's options."""
    stated_decimal: str | None = None
    file_decimal: str | None = None
    """The decimal mark that its file's columns show between them."""
    missing: tuple[str, ...] = ()
    """As `data.missing`."""
    is_csv: bool = True
    """Whether commas separate its file's cells."""

    def named(self, name: str) -> Profile:
        return replace(self, name=name)

    @cached_property
    def codes(self) -> np.ndarray:
        """A number for each cell, equal where the cells are."""
        cells = pa.array(map(str, self.cells.to_pylist())) if pa.types.is_nested(self.cells.type) else self.cells
        return cells.dictionary_encode(null_encoding="encode").indices.to_numpy()

    @cached_property
    def ranks(self) -> np.ndarray | None:
        """For a quantity with no gaps, each cell's rank."""
        values = self.numbers() if self.is_number and not self.has_id_name else np.zeros(0)
        return np.sort(values).searchsorted(values) if len(values) == len(self.cells) else None

    @cached_property
    def _text(self) -> tuple[pa.Array, np.ndarray]:
        """Up to `TESTED_VALUES` of the distinct texts that aren't words for missing, and their counts."""
        text, codes = distinct_text(without_words(self.cells.cast(pa.string()), self.missing))
        tested = np.arange(0, len(text), len(text) // TESTED_VALUES + 1)
        tested = tested[~is_missing_word(text.take(tested))]
        return text.take(tested), np.bincount(codes)[tested]

    @property
    def is_text(self) -> bool:
        return pa.types.is_string(self.cells.type)

    @property
    def is_filled(self) -> np.ndarray:
        filled = pc.not_equal(self.cells, "").fill_null(False) if self.is_text else self.cells.is_valid()
        return filled.to_numpy(zero_copy_only=False)

    @property
    def has_id_name(self) -> bool:
        return bool(ID_NAME.search(self.name))

    def is_counter(self, values: np.ndarray) -> bool:
        """Whether these numbers just count the rows, of this table or of one that it is a part of."""
        if not (len(np.unique(values)) == len(self.cells) >= 20 and (values % 1 == 0).all()):
            return False
        # In a short table a run that starts high is more likely to be years.
        run = np.ptp(values) < 3 * self.total_rows and (self.total_rows >= 200 or values.min() < 3 * self.total_rows)
        return bool(run or COUNTER_NAME.search(self.name))

    def _mostly(self, fitting: np.ndarray) -> bool:
        """Whether the values that don't fit look like slips, which parsing will report, and not like other codes."""
        text, counts = self._text
        odd, odd_share = np.count_nonzero(~fitting), counts[~fitting].sum() / (counts.sum() or 1)
        outnumbered = odd_share <= 0.02 or (odd_share < 0.5 and fitting.sum() >= 10 * odd)
        return bool(fitting.any() and outnumbered and (odd <= 5 or matches(text.filter(~fitting), CODE).sum() <= 5))

    @cached_property
    def is_number(self) -> bool:
        kind = self.cells.type
        if not (self.is_text or pa.types.is_integer(kind)):
            tests = pa.types.is_floating, pa.types.is_decimal, pa.types.is_duration
            return any(test(kind) for test in tests)
        text, counts = self._text
        # Words, ids too long for a float, and codes such as 007.
        if matches(text, r"\d{17,}|(?i:true|false)").any() or counts @ matches(text, r"0\d+") > 0.01 * counts.sum():
            return False
        if "version" in self.name.lower() and len(pc.unique(without_final_zeros(text))) < len(text):  # 1.1 and 1.10
            return False
        return any(map(self._mostly, readable_as_numbers(text).values()))

    @cached_property
    def is_date(self) -> bool:
        kind = self.cells.type
        if not (self.is_text or pa.types.is_integer(kind)):
            return pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_time(kind)
        text = self._text[0]
        if self.is_number:
            compact = matches(text, r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
            return len(text) > 1 and not self.has_id_name and bool(compact.all())
        # Only text with a clock or with separated parts can be a date; parsing every id to see would be slow.
        if (
            not len(text)
            or matches(text, r".*\d:\d\d.*|.*\w[-/., ]+\w.*|\d+\pL{3}\d+").mean() < 0.5
            or matches(text, r"\D*").all()
        ):
            return False
        if all(np.isnan(seconds).all() for seconds in read_both_ways(text[:20]).values()):
            return False
        return any(self._mostly(~np.isnan(seconds)) for seconds in read_both_ways(text).values())

    @property
    def is_epoch(self) -> bool:
        """Whether it is named as a time is, and holds numbers of the size that epoch times have."""
        if not (TIME_NAME.search(self.name) and self.is_number and len(values := self.numbers())):
            return False
        return unit_of(values.min(keepdims=True)) == unit_of(values.max(keepdims=True)) not in ("day", "date", None)

    @property
    def sql_type(self) -> str:
        if is_list(self.cells):
            return "list"
        is_flag = self.is_text and len(self._text[0]) and matches(self._text[0], "(?i:true|false)").all()
        if self.is_number or is_flag or pa.types.is_boolean(self.cells.type):
            return "number"
        return "time" if self.is_date else "text"

    def words(self, most: int) -> list[str]:
        """Its distinct texts in lower case, if it has few."""
        words = sorted({word.lower() for word in self._text[0][: 4 * most].to_pylist()}) if self.is_text else []
        return words if len(words) <= most and self.sql_type == "text" else []

    @cached_property
    def decimal(self) -> str | None:
        return decimal_mark([self._text[0]]) if self.is_text and self.is_number else None

    def numbers(self) -> np.ndarray:
        """The values that are there. A cell that can't be parsed is left for the reader, which knows its line."""
        cells, mark = self.cells, self.stated_decimal or self.decimal or self.file_decimal or "."
        if self.is_text and (mark != "." or plain_numbers(cells) is None):
            text, codes = distinct_text(cells)
            values = parse_numbers(pc.if_else(readable_as_numbers(text)[mark], text, None), mark)[codes]
        else:
            values = parse_numbers(cells, None)
        return values[np.abs(values) <= np.finfo(np.float32).max]

    @cached_property
    def last_year(self) -> int | None:
        """The latest year that two digits should stand for in a column like this. None if it has no dates."""
        return last_year_of(self.name, self.times) if self.is_date else None

    def times(self, last_year: int = LAST_YEAR) -> np.ndarray:
        if self.is_number:
            seconds = parse_times(pa.array(self.numbers()), None)
        elif not self.is_text:
            seconds = parse_times(self.cells, None)
        else:
            seconds = min(
                read_both_ways(self._text[0], last_year=last_year).values(), key=lambda seconds: np.isnan(seconds).sum()
            )
        return seconds[~np.isnan(seconds)]

    @cached_property
    def separator(self) -> str | None:
        """What separates the items, if the cells are lists."""
        if is_list(self.cells):
            return "|"
        if not self.is_text or not len(text := self._text[0]):
            return None
        if matches(text, BRACKETED).all() and matches(text, r"(?s:.*[,\s'\"].*)").any():
            return None if matches(text, OBJECT).any() else "|"
        if matches(text, r".*:\s*[+-]?\d*[.,]\d.*").any() and not self.is_date:
            for separator in "|,; ":
                if _weights_of(split_lists(text, separator)) is not None:
                    return separator
        for separator in "|,;":
            if pc.match_substring(text, separator).to_numpy(zero_copy_only=False).mean() >= 0.1:
                # Items come again in other company. The halves of "Smith, John" and of sentences mostly don't.
                items = pc.utf8_trim_whitespace(pc.split_pattern(text, separator).flatten())
                lengths = pc.unique(pc.count_substring(text, separator))
                repeating = len(pc.unique(items)) <= len(items) * (0.5 if len(lengths) > 1 else 0.25)
                wordy = pc.mean(pc.count_substring(items, " ")).as_py() >= 0.5
                if repeating or (not wordy and (separator == "|" or len(lengths) > 2)):
                    return separator
        return None

    def weights(self, separator: str) -> np.ndarray | None:
        """The weights of a list's items, if all are written as `name:weight`."""
        if not (is_list(self.cells) or self.is_text):
            return None
        with suppress(CellError):
            return _weights_of(self.cells if is_list(self.cells) else split_lists(self._text[0], separator))
        return None

    @cached_property
    def is_prose(self) -> bool:
        """Whether it has many values, of several words each."""
        if not self.is_text or self.has_id_name or len(text := self._text[0]) < LEAST_TEXTS or self.separator:
            return False
        words = pc.count_substring_regex(text, r"\pL\pM*\PL*\s").to_numpy() + 1
        return bool((words + pc.count_substring_regex(text, UNSPACED).to_numpy() / 2).clip(max=10).mean() >= 2.5)

    @cached_property
    def is_vector(self) -> bool:
        """Whether its cells are lists of one length, of numbers that aren't whole."""
        if not (
            is_list(self.cells) or (self.is_text and matches(self._text[0][:20], r"[\[{]\s*-?\d(?s:.*)[\]}]").any())
        ):
            return False
        try:
            matrix = parse_vectors(self.cells.drop_null()[:20]).matrix
        except CellError:
            return False
        return matrix.shape[1] > 1 and bool((matrix % 1).any())

    @property
    def is_list_of_objects(self) -> bool:
        if not is_list(self.cells):
            return self.is_text and bool(matches(self._text[0], rf"\[\s*{OBJECT}\s*\]").any())
        items = plain(self.cells.flatten()[:TESTED_VALUES])
        return pa.types.is_struct(items.type) or (pa.types.is_string(items.type) and bool(matches(items, OBJECT).any()))

    @property
    def may_be_images(self) -> bool:
        if self.is_text:
            return len(self._text[0]) > 0 and matches(self._text[0], IMAGE_NAME).mean() > 0.9
        return "binary" in str(self.cells.type) and self.keys() is None

    def keys(self, separator: str | None = None, folding: Folding = EXACT, weighted: bool = False) -> Keys | None:
        """None if some cell can't be read so. Reading the data will then name it."""
        try:
            return self._keys(separator, folding, weighted)
        except CellError:
            return None

    def can_be_keys(self, separator: str | None) -> bool:
        """Whether its type is one that has keys at all."""
        try:
            self._keys(separator, EXACT, weighted=False)
        except CellError as error:
            return not isinstance(error, CellTypeError)
        return True

    def _keys(self, separator: str | None, folding: Folding, weighted: bool) -> Keys:
        if separator is None:
            return parse_keys(self.cells, folding)
        return parse_lists(self.cells, separator, folding, weighted=weighted)

    @cached_property
    def _names(self) -> pa.Array:
        """The text of each of its distinct values, if they are single ones."""
        keys = self.keys()
        names = pc.unique(keys.names) if keys else pa.array([], pa.string())
        return names.filter(pc.not_equal(names, ""))

    def is_flag(self, words: Container[str] = MEANINGS) -> bool:
        """Whether it holds only yes and no, in some of these `words`."""
        names = [name.lower() for name in self._names[: 4 * len(MEANINGS)].to_pylist()]
        return are_flags(names) and all(name in words for name in names)

    @property
    def has_optional_zeros(self) -> bool:
        """Whether it holds fractions, and no final zero tells two values apart as in the versions 1.1 and 1.10."""
        names = self._names
        if not (b"." in all_bytes(names) and matches(names, r"-?\d+\.\d+").any()):
            return False
        are_numbers = matches(names, r"-?\d+(\.\d+)?") | is_missing_word(names)
        return bool(are_numbers.all()) and len(pc.unique(without_final_zeros(names))) == len(names)

    def has_words(self, separator: str | None) -> bool:
        """Whether its values are words, whose case means nothing, rather than ids, whose case may."""
        if self.has_id_name or ENTITY_NAME.search(self.name):
            return False
        if not (keys := self.keys(separator)) or not len(keys.codes):
            return False
        names = pc.unique(keys.spell(np.arange(len(keys.distinct)))[0])
        odd_case = matches(names, r".*\p{Ll}\p{Lu}.*")
        if (odd_case | matches(names, r"\S*\d\S*")).mean() > 0.5:
            return False
        folded = pc.utf8_lower(names)
        twins = np.bincount(codes := folded.dictionary_encode().indices.to_numpy())[codes] > 1
        # `aBc` beside `AbC` is no slip of the shift key, though one `iOS` beside `IOS` may be.
        return bool(odd_case[twins].sum() <= 2 or odd_case[twins].mean() < 0.2)


def _weights_of(lists: pa.Array) -> np.ndarray | None:
    """The weights, if every item has one, and names come again in other rows but not within one."""
    items = plain(lists.flatten())
    if not pa.types.is_string(items.type):
        return None
    items, rows = pc.utf8_trim_whitespace(items.fill_null("")), pc.list_parent_indices(lists).to_numpy()
    is_filled = pc.not_equal(items, "").to_numpy(zero_copy_only=False)
    items, rows = items.filter(is_filled), rows[is_filled]
    if not (len(items) and matches(items, WEIGHTED_ITEM).all()):
        return None
    names, weights = split_weights(items)
    codes = names.dictionary_encode().indices.to_numpy()
    is_each_once = len(np.unique(rows * (codes.max() + 1) + codes)) >= 0.99 * len(codes)
    has_weights_left = matches(names, r".*:\s*[\d.]+[|,; ].*").any()  # it was split at the wrong mark
    return weights if is_each_once and codes.max() + 1 < len(codes) and not has_weights_left else None
