"""CSV, TSV and the like.

`Records` looks at the head of a file to find its separator and header, and finds lines for error messages. Arrow reads
the body if its quotes are standard. Every cell is read as text: a type guessed from the first rows would turn `007`
into 7.
"""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import batched, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from widedeep.data.files import File, reading
from widedeep.data.records import MAX_ROW_BYTES, Record, RecordError, Records, has_standard_quotes, may_be_number
from widedeep.data.rules import Rules
from widedeep.data.source import EmptyFileError, Source, name_key
from widedeep.data.totals import MOST_SUMMARY_ROWS, count_summary_rows
from widedeep.errors import InputError, listing
from widedeep.spec import Format

SEPARATORS = ",;\t|"
HEAD_LINES = 200
PADDING = " \t\ufeff"
"""What may surround a header's name. Where files were joined end to end, that includes a byte-order mark."""


class Delimited(Source):
    separator: str

    def __init__(
        self, file: File, format: Format, expected: Sequence[str], optional: Sequence[str], rules: Rules
    ) -> None:
        """`expected` columns identify the header. A file without one may lack the `optional` columns."""
        super().__init__(file.name, (), file.local and file.local.parent)
        self._file, self._encoding = file, format.encoding
        lines = list(islice(self._lines(), HEAD_LINES))
        known = {name_key(name) for name in (*expected, *(format.names or ()))}

        def head(separator: str) -> list[Record]:
            return list(filter(_filled, self._read(Records(separator, format.quotes), iter(lines))))

        def fit(separator: str) -> tuple[float, ...]:
            records = head(separator)
            width, agreeing = max(Counter(len(r.cells) for r in records).items(), key=lambda w: w[::-1], default=(0, 0))
            return max((_named(record, known) for record in records), default=0), agreeing * (width > 1), width

        self.separator = format.separator or max(SEPARATORS, key=fit)
        if not (records := head(self.separator)):
            raise EmptyFileError(f"{self.name} is empty. It needs a header and at least one row.")
        self._header, self._skip = self._find_header(records, known, format.names, optional)
        self.columns = [cell.strip() or f"column_{number}" for number, cell in enumerate(self._header, start=1)]
        rows = [r.cells for r in records if r.line > self._skip and len(r.cells) == len(self._header)]
        numeric = [k for k, cells in enumerate(zip(*rows, strict=True)) if _are_numbers(cells)]
        self._records = Records(self.separator, format.quotes, len(self._header), numeric, rules)

    def _find_header(
        self, records: list[Record], known: set[str], names: Sequence[str] | None, optional: Sequence[str]
    ) -> tuple[list[str], int]:
        """The columns' names, and the number of lines above the rows."""
        # A title may hold a column's name, and so may a row, as in a column `spam`. The header is between them.
        most = max(_named(record, known) for record in records)
        best = [record for record in records if _named(record, known) == most]
        widest = max(map(_filled, best))
        header = next(record for record in best if 2 * _filled(record) > widest)
        if not most or (names and 2 * most < len(header.cells) and most < 2):
            header = next((record for record in records if _filled(record) > 1), records[0])
            if names:
                return self._given_names(header, names, optional), header.line - 1
        for record in records[: records.index(header)]:
            if _filled(record) == len(header.cells) > 2:
                raise InputError(
                    f"{self.name}, line {record.line}: this looks like a row, but the header is below it, on line "
                    f"{header.line}. Remove the lines above the header."
                )
        last_line = header.last_line
        for below in records[records.index(header) + 1 :][:1]:
            if len(header.cells) > 1 and not "".join(below.cells).strip("-= "):
                self.notes.append(f"{self.name}: skipped line {below.line}, which has only dashes under the header.")
                last_line = below.last_line
        return [cell.strip(PADDING) for cell in header.cells], last_line

    def _given_names(self, first: Record, names: Sequence[str], optional: Sequence[str]) -> list[str]:
        for candidate in (list(names), [name for name in names if name not in optional]):
            if len(candidate) == len(first.cells):
                return candidate
        raise InputError(
            f"{self.name}, line {first.line}: found {len(first.cells)} cells ({listing(first.cells, 4)}), but "
            f"data.names lists {len(names)} columns. Give the file a header, or correct data.names."
        )

    def place(self, row: int) -> str:
        rows = (record for record in self._body() if _filled(record) and not self._is_header(record.cells))
        return f"{self.name}, line {next(islice(rows, row, None)).line}"

    def batches(self, positions: Sequence[int]) -> Iterator[pa.Table]:
        skipped, last = Counter[str](), None
        for batch in self._rows(skipped):
            if last is not None:
                yield pa.table(last.select(positions))
            last = batch
        if last is not None:
            ending = [list(row.values()) for row in last[-MOST_SUMMARY_ROWS:].to_pylist()]
            skipped["rows of totals at its end"] = count = count_summary_rows(ending, self._columns_at)
            last = last[: len(last) - count]
            yield pa.table(last.select(positions))
        self.skipped.clear()
        self.skipped.update(skipped)

    def _columns_at(self, positions: list[int]) -> Iterator[pa.Table]:
        return (pa.table(batch.select(positions)) for batch in self._rows(Counter()))

    def _rows(self, skipped: Counter[str]) -> Iterator[pa.RecordBatch]:
        """All columns, less the rows that are empty or repeat the header. Those are counted in `skipped`."""
        for batch in self._by_arrow() if self._is_standard else self._by_records():
            filled = _without_rows_like(batch, [""] * batch.num_columns)
            rows = _without_rows_like(filled, self._header) if batch.num_columns > 1 else filled
            skipped["rows with nothing in any cell"] += len(batch) - len(filled)
            skipped["rows that repeat the header"] += len(filled) - len(rows)
            if len(rows):
                yield rows

    def _is_header(self, cells: list[str]) -> bool:
        return len(cells) > 1 and [cell.strip(PADDING) for cell in cells] == self._header

    @cached_property
    def _is_standard(self) -> bool:
        if self._records.quotes is False:
            return False
        try:
            with reading(self.name), self._file.stream() as content:
                if self._encoding != "utf-8":
                    content = pa.transcoding_input_stream(content, self._encoding, "utf-8")
                return has_standard_quotes(content, self.separator, len(self._header))
        except UnicodeError:  # `_lines` has the advice
            return False

    def _by_arrow(self) -> Iterator[pa.RecordBatch]:
        if not any(map(_filled, self._body())):
            return
        names, done = list(map(str, range(len(self._header)))), 0
        try:
            for batch in pa.csv.open_csv(
                self._file.stream(),
                pa.csv.ReadOptions(
                    column_names=names, skip_rows=self._skip, encoding=self._encoding, block_size=MAX_ROW_BYTES
                ),
                pa.csv.ParseOptions(
                    delimiter=self.separator, newlines_in_values=True, invalid_row_handler=self._ragged
                ),
                pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            ):
                _check_utf8(batch)
                yield batch
                done += len(batch)
        except pa.ArrowInvalid, OSError, UnicodeError:
            yield from self._by_records(done)  # which names the line, unless it can read it after all

    def _ragged(self, row: pa.csv.InvalidRow) -> str:
        return "error" if row.text.replace(self.separator, "").strip() else "skip"

    def _by_records(self, first: int = 0) -> Iterator[pa.RecordBatch]:
        names = list(map(str, range(len(self._header))))
        for rows in batched((record.cells for record in islice(self._body(), first, None)), 4096, strict=False):
            yield pa.record_batch([pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)], names)

    def _body(self) -> Iterator[Record]:
        """The records below the header. Blank lines are left out, and a row of the wrong width is refused."""
        width = len(self._header)
        for record in self._read(self._records, self._lines(), self._skip):
            if len(record.cells) == width and record.cells != [""]:
                yield record
            elif _filled(record):
                raise InputError(
                    f"{self.name}, line {record.line}: found {len(record.cells)} cells ({listing(record.cells, 4)}), "
                    f"expected {width}. Mend or remove the line; a cell with {self.separator!r} in it needs quotes."
                )

    def _read(self, records: Records, lines: Iterator[str], skip: int = 0) -> Iterator[Record]:
        try:
            yield from records.read(lines, skip)
        except RecordError as error:
            raise InputError(f"{self.name}, line {error.line}: {error.problem}") from None

    def _lines(self) -> Iterator[str]:
        encoding = "utf-8-sig" if self._encoding == "utf-8" else self._encoding
        try:
            with reading(self.name), io.TextIOWrapper(self._file.stream(), encoding, newline="") as text:
                yield from text
        except UnicodeError as error:
            found = f" (it has the bytes {error.object[error.start : error.end]!r})" if hasattr(error, "object") else ""  # type: ignore[attr-defined]
            raise InputError(
                f"{self.name} isn't {self._encoding} text{found}. Save it as UTF-8 CSV, or name its encoding, "
                "as in --set data.encoding=cp1252 or utf-16."
            ) from None


def _filled(record: Record) -> int:
    return sum(bool(cell.strip()) for cell in record.cells)


def _named(record: Record, known: set[str]) -> int:
    return len(known & {name_key(cell) for cell in record.cells})


def _are_numbers(cells: Sequence[str]) -> bool:
    return any(character.isdigit() for cell in cells for character in cell) and all(map(may_be_number, cells))


def _check_utf8(batch: pa.RecordBatch) -> None:
    """Arrow checks cell by cell, which would be a third of reading. A column of ASCII needs none of that."""
    for column in batch.columns:
        if np.frombuffer(column.buffers()[2] or b"", np.uint8).max(initial=0) > 127:
            column.validate(full=True)


def _without_rows_like(batch: pa.RecordBatch, cells: Sequence[str]) -> pa.RecordBatch:
    """Less the rows that have these cells, but for padding. Nearly always, the first column shows that none has."""
    alike = True
    for column, cell in zip(batch.columns, cells, strict=True):
        trimmed = pc.utf8_trim(column, PADDING) if cell else pc.utf8_trim_whitespace(column)
        alike = pc.and_(alike, pc.equal(trimmed, cell))
        if not pc.any(alike).as_py():
            return batch
    return batch.filter(pc.invert(alike))
