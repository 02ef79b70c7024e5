"""From lines of delimited text to records, including where the quotes break the standard's rules.

Many programs write a quote that means nothing, as in `"Weird Al`: TSV has no quoting at all. Others escape one with a
backslash, as Spark does. A standard reader would take the first for the start of a cell, and swallow rows into it.
`has_standard_quotes` tells quickly that a file has none of that. `Records` reads any file, slowly.
"""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from widedeep.data.cells import MISSING_WORDS
from widedeep.data.rules import CURRENT, Rules

MAX_ROW_BYTES = 1 << 22
SURE_SEPARATORS = 20
"""Lines within quotes that have a row's number of cells are rows if they have this many separators in all."""
DOUBTFUL_LINES = 4
"""Fewer such lines, in a file with no numbers to go by, are taken for a text that happens to have separators."""
MOST = 0.8
"""The share of lines or cells that must look like rows. The others may be the file's own odd ones."""
_QUOTE, _LINE_ENDS = ord('"'), (ord("\n"), ord("\r"))


class Record(NamedTuple):
    """One row of a file. Its lines are counted from 1."""

    line: int
    last_line: int
    cells: list[str]


class RecordError(Exception):
    """The row that starts on this `line` is malformed."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line, self.problem = line, problem


@dataclass(frozen=True)
class Records:
    """A reader of records. What it knows of the rows decides between the ways to read odd quotes."""

    separator: str
    quotes: bool | None = None
    """As `data.quotes`."""
    width: int | None = None
    """How many cells a row has."""
    numeric: Sequence[int] = ()
    """The positions of the columns that hold numbers."""
    rules: Rules = CURRENT

    def read(self, lines: Iterable[str], skip: int = 0) -> Iterator[Record]:
        """The records that start after the first `skip` lines."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
        upcoming, number = _Lookahead(lines), 0
        for line in upcoming:
            number += 1
            if number <= skip:
                continue
            if '"' in line and self.quotes is not False:
                cells, more = self._quoted(line, upcoming, number)
            else:
                cells, more = line.rstrip("\r\n").split(self.separator), []
            may_be_too_long = more or 4 * len(line) > MAX_ROW_BYTES  # a character has up to four bytes
            if may_be_too_long and len("".join([line, *more]).encode()) > MAX_ROW_BYTES:
                raise RecordError(number, f"the row is over {MAX_ROW_BYTES >> 20} MB, the limit. Shorten it.")
            yield Record(number, number + len(more), cells)
            number += len(more)

    def _quoted(self, line: str, upcoming: _Lookahead, number: int) -> tuple[list[str], list[str]]:
        """The cells of a record whose first line has a quote, and the further lines that it takes up."""
        if self.rules.edition < 2:  # it read `"Big" Apple` as `Big Apple`, and a model knows the value by that text
            cells = next(csv.reader([line[:MAX_ROW_BYTES]], delimiter=self.separator))
            if self._fits(cells) and not cells[-1].endswith(("\r", "\n")):
                return cells, []
        styles: list[Callable[[str], str]] = [str, _with_doubled_quotes]
        for style in styles if '\\"' in line else styles[:1]:
            if self._fits(cells := self._by_the_standard([style(line)])[0]):
                return cells, []
        is_unclosed = False
        for style in styles:
            cells, count, ran_out = self._by_the_standard(map(style, chain([line], upcoming.peek())))
            more = upcoming.waiting(count - 1)
            if self._fits(cells) and (self.quotes or not self._are_rows([line, *more], number)):
                upcoming.drop(len(more))
                return cells, more
            is_unclosed |= ran_out

        cells = self._with_stray_quotes(line)
        # A last cell that never closes may be what is left of a file that was cut short.
        may_be_cut = is_unclosed and self.separator != "\t" and (cells[-1].startswith('"') or not self._fits(cells))
        if self.width and (may_be_cut or (self.quotes and self._fits(cells))):
            raise RecordError(
                number,
                f"a quoted cell doesn't end as it should, or the row is over {MAX_ROW_BYTES >> 20} MB, the limit. "
                'Check the row\'s quotes: one inside a quoted cell is written "". If quotes are just text in this '
                "file, say so with --set data.quotes=false.",
            )
        unquoted = line.rstrip("\r\n").split(self.separator)
        return unquoted if self.separator == "\t" and not self._fits(cells) else cells, []

    def _by_the_standard(self, lines: Iterable[str]) -> tuple[list[str], int, bool]:
        """The first record's cells, or none if it is malformed; how many lines that took; and if it had no end."""
        reader = csv.reader(lines, delimiter=self.separator, strict=True)
        try:
            return next(reader), reader.line_num, False
        except csv.Error as error:
            return [], 1, "expected after" not in str(error)

    def _with_stray_quotes(self, line: str) -> list[str]:
        """One line's cells, where only quotes that enclose a whole cell are more than text."""
        separator = re.escape(self.separator)
        cell = rf'{separator}(?:"((?:[^"]|"")*)" *(?={separator}|$)|([^{separator}]*))'
        found = re.findall(cell, self.separator + line.rstrip("\r\n"))
        return [quoted.replace('""', '"') or bare for quoted, bare in found]

    def _are_rows(self, lines: Sequence[str], number: int) -> bool:
        """Whether the lines of the record on line `number` are really rows, between two stray quotes."""
        split = [self._with_stray_quotes(line) for line in lines if line.strip()]
        width = self.width or len(split[0])
        rows = [cells for cells in split if len(cells) == width]
        if len(rows) < 2 or width < 2 or len(rows) < MOST * len(split):
            return False
        numbers = [may_be_number(row[position]) for row in rows for position in self.numeric]
        if sum(numbers) < MOST * len(numbers):
            return False
        is_tsv_word = self.separator == "\t" and re.search(r'(^|\t)"\w', lines[0])
        if is_tsv_word or len(rows) * (width - 1) >= (4 if self.numeric else SURE_SEPARATORS):
            return True
        if self.width and len(rows) >= DOUBTFUL_LINES:
            raise RecordError(
                number,
                f"a quote here closes {len(lines) - 1} lines later, and the lines between could be rows. Say whether "
                "quotes enclose cells with --set data.quotes=true or false.",
            )
        return False

    def _fits(self, cells: list[str]) -> bool:
        return len(cells) == self.width if self.width else bool(cells)


def _with_doubled_quotes(line: str) -> str:
    """Spark's `\\"` as the standard's `""`."""
    return re.sub(r'\\(["\\])', lambda escape: '""' if escape[1] == '"' else "\\", line)


def may_be_number(cell: str) -> bool:
    """A quick guess, for telling rows from text: whether it is mostly digits, or stands for a missing number."""
    cell = cell.strip(' "')
    return cell.lower() in MISSING_WORDS or 2 * sum(map(str.isdigit, cell)) >= len(cell)


class _Lookahead:
    """Lines, of which any number can be looked at before they are taken."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines, self._waiting = iter(lines), deque[str]()

    def __iter__(self) -> Iterator[str]:
        for line in self._lines:
            yield line
            while self._waiting:
                yield self._waiting.popleft()

    def peek(self) -> Iterator[str]:
        yield from self._waiting
        for line in self._lines:
            self._waiting.append(line)
            yield line

    def waiting(self, count: int) -> list[str]:
        return [line for line, _ in zip(self._waiting, range(count), strict=False)]

    def drop(self, count: int) -> None:
        for _ in range(count):
            self._waiting.popleft()


def has_standard_quotes(content: pa.NativeFile, separator: str, width: int) -> bool:
    """Whether UTF-8 text is beyond doubt as RFC 4180 has it, with no row past the limit."""
    rest = content.read(3).removeprefix(b"\xef\xbb\xbf")
    while True:
        chunk = content.read(1 << 20)
        text = rest + (chunk or b"\n")
        if b"\\" in text and b'\\"' in text:
            return False
        if b'"' in text:
            ends = _ends_of_standard_rows(np.frombuffer(text, np.uint8), ord(separator), width)
            if ends is None:
                return False
            first, last = (ends[0], ends[-1]) if len(ends) else (-1, -1)
        else:
            line_end = b"\n" if b"\n" in text else b"\r"
            first, last = text.find(line_end), text.rfind(line_end)
        rest = text[last + 1 :]
        if max(first, len(rest)) >= MAX_ROW_BYTES:
            return False
        if not chunk:
            return not rest


def _ends_of_standard_rows(text: np.ndarray, separator: int, width: int) -> np.ndarray | None:
    """The positions at which the whole rows in these bytes end, or None if one of them is in doubt."""
    quotes = np.flatnonzero(text == _QUOTE)
    line_ends = np.flatnonzero((text == _LINE_ENDS[0]) | (text == _LINE_ENDS[1]))
    is_within_quotes = quotes.searchsorted(line_ends) % 2 == 1
    ends = line_ends[~is_within_quotes]
    quotes = quotes[: quotes.searchsorted(ends.max(initial=0))]

    # Quotes alternate between opening and closing. A doubled one closes, and opens again at once.
    before_opening = text.take(quotes[0::2] - 1, mode="clip")  # at the very start, that is the quote itself
    after_closing = text[1:].take(quotes[1::2])
    edges = bytes([separator, _QUOTE, *_LINE_ENDS])
    if any(neighbours.tobytes().translate(None, edges) for neighbours in (before_opening, after_closing)):
        return None

    if is_within_quotes.any() and _may_enclose_rows(text, line_ends, is_within_quotes, separator, width):
        return None
    return ends


def _may_enclose_rows(
    text: np.ndarray, line_ends: np.ndarray, is_within_quotes: np.ndarray, separator: int, width: int
) -> bool:
    """Whether some record goes on over two lines that each have enough separators for a row."""
    is_filled = np.diff(line_ends, prepend=-1) > 1
    separators = np.diff(np.flatnonzero(text == separator).searchsorted(line_ends), prepend=0)
    is_wide = (separators >= width - 1)[is_filled]
    goes_on = is_within_quotes[is_filled]
    return bool((goes_on[:-1] & is_wide[:-1] & is_wide[1:]).any())
