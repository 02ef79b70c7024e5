"""CSV, TSV and the like.

Python's `csv` module looks at the head of a file to find its separator and header, and finds lines
for error messages. Arrow reads the body, every cell as text: a type guessed from the first rows
would turn `007` into 7.
"""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from widedeep.data.source import Source, name_key
from widedeep.errors import InputError, listing
from widedeep.spec import Format

SEPARATORS = ",;\t|"
HEAD_LINES = 200
MAX_ROW_BYTES = 1 << 22


class Record(NamedTuple):
    line: int
    last_line: int
    cells: list[str]


class Delimited(Source):
    separator: str

    def __init__(self, path: Path, format: Format, expected: Sequence[str], optional: Sequence[str]) -> None:
        """`expected` columns identify the header. A file without one may lack the `optional` columns."""
        self.name, self._path, self._encoding = str(path), path, format.encoding
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
        head = list(islice(self._lines(), HEAD_LINES))
        known = {name_key(name) for name in (*expected, *(format.names or ()))}

        def named(record: Record) -> int:
            return len(known & {name_key(cell) for cell in record.cells})

        def fit(separator: str) -> tuple[float, ...]:
            records = list(self._records(head, separator))
            width, agreeing = max(Counter(len(r.cells) for r in records).items(), key=lambda w: w[::-1], default=(0, 0))
            return max(map(named, records), default=0), agreeing * (width > 1), width

        self.separator = format.separator or max(SEPARATORS, key=fit)
        records = list(self._records(head, self.separator))
        if not records:
            raise InputError(f"{self.name} is empty. It needs a header and at least one row.")

        # A title may hold a column's name, and so may a row, as in a column `spam`. The header is between them.
        most = max(map(named, records))
        best = [record for record in records if named(record) == most]
        widest = max(map(_filled, best))
        header = next(record for record in best if 2 * _filled(record) > widest)
        if not named(header) or (format.names and 2 * named(header) < len(header.cells) and named(header) < 2):
            header = next((record for record in records if _filled(record) > 1), records[0])
            if format.names:
                self.columns, self._skip = self._given_names(header, format.names, optional), header.line - 1
                return
        self.columns = [cell.strip() or f"column_{number}" for number, cell in enumerate(header.cells, start=1)]
        self._skip = header.last_line
        for record in records[: records.index(header)]:
            if _filled(record) == len(header.cells) > 2:
                raise InputError(
                    f"{self.name}, line {record.line}: this looks like a row, but the header is below it, on line "
                    f"{header.line}. Remove the lines above the header."
                )

    def _given_names(self, first: Record, names: Sequence[str], optional: Sequence[str]) -> list[str]:
        for candidate in (list(names), [name for name in names if name not in optional]):
            if len(candidate) == len(first.cells):
                return candidate
        raise InputError(
            f"{self.name}, line {first.line}: found {len(first.cells)} cells ({listing(first.cells, 4)}), but "
            f"data.names lists {len(names)} columns. Give the file a header, or correct data.names."
        )

    def _lines(self) -> Iterator[str]:
        encoding = "utf-8-sig" if self._encoding == "utf-8" else self._encoding
        try:
            with io.TextIOWrapper(pa.input_stream(self._path), encoding, newline="") as text:
                yield from text
        except UnicodeError as error:
            found = f" (it has the bytes {error.object[error.start : error.end]!r})" if hasattr(error, "object") else ""  # type: ignore[attr-defined]
            raise InputError(
                f"{self.name} isn't {self._encoding} text{found}. Save it as UTF-8 CSV, or name its encoding, "
                "as in --set data.encoding=cp1252 or utf-16."
            ) from None
        except OSError as error:
            raise InputError(f"Can't read {self.name}: {error}") from None

    def _records(self, lines: Iterator[str] | list[str], separator: str, strict: bool = False) -> Iterator[Record]:
        """The records that aren't empty."""
        reader, done = csv.reader(lines, delimiter=separator, strict=strict), 0
        try:
            for cells in reader:
                record, done = Record(done + 1, reader.line_num, cells), reader.line_num
                if _filled(record):
                    yield record
        except csv.Error as error:
            raise InputError(
                f"{self.name}, line {done + 1}: {error}. Check the row's quotes: one inside a quoted cell is written "
                f'"", and a row may be {MAX_ROW_BYTES >> 20} MB at most.'
            ) from None

    def _body(self, strict: bool = False) -> Iterator[Record]:
        return (r for r in self._records(self._lines(), self.separator, strict) if r.line > self._skip)

    def place(self, row: int) -> str:
        return f"{self.name}, line {next(islice(self._body(), row, None)).line}"

    def batches(self, positions: Sequence[int]) -> Iterator[pa.Table]:
        if next(self._body(), None) is None:
            return
        names = [str(position) for position in range(len(self.columns))]
        self.empty_rows, quotes_checked = 0, False
        try:
            for batch in pa.csv.open_csv(
                self._path,
                pa.csv.ReadOptions(
                    column_names=names, skip_rows=self._skip, encoding=self._encoding, block_size=MAX_ROW_BYTES
                ),
                pa.csv.ParseOptions(
                    delimiter=self.separator, newlines_in_values=True, invalid_row_handler=self._ragged
                ),
                pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            ):
                _check_utf8(batch)
                # A quote left open in the last column swallows the rows after it without making any row ragged.
                if not quotes_checked and pc.any(pc.match_substring(batch.columns[-1], "\n")).as_py():
                    quotes_checked = self._check_rows()
                filled = _without_empty_rows(batch)
                self.empty_rows += len(batch) - len(filled)
                yield pa.table(filled.select(positions))
        except (pa.ArrowInvalid, OSError, UnicodeError) as error:
            self._check_rows()
            raise InputError(f"Can't read {self.name}: {error}") from None

    def _ragged(self, row: pa.csv.InvalidRow) -> str:
        return "error" if row.text.replace(self.separator, "").strip() else "skip"

    def _check_rows(self) -> bool:
        """Read the file slowly, to name the first line that is malformed."""
        for record in self._body(strict=True):
            if len(record.cells) != len(self.columns):
                raise InputError(
                    f"{self.name}, line {record.line}: found {len(record.cells)} cells ({listing(record.cells, 4)}), "
                    f"expected {len(self.columns)}. Mend or remove the line; a cell with {self.separator!r} in it "
                    "needs quotes."
                )
        return True


def _filled(record: Record) -> int:
    return sum(bool(cell.strip()) for cell in record.cells)


def _check_utf8(batch: pa.RecordBatch) -> None:
    """Arrow checks cell by cell, which would be a third of reading. A column of ASCII needs none of that."""
    for column in batch.columns:
        if np.frombuffer(column.buffers()[2] or b"", np.uint8).max(initial=0) > 127:
            column.validate(full=True)


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Drop the `,,,` that spreadsheets write for an empty row."""
    empty = True
    for column in batch.columns:
        empty = pc.and_(empty, pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not pc.any(empty).as_py():
            return batch
    return batch.filter(pc.invert(empty))
