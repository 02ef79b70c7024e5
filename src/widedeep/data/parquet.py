"""Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from widedeep.data.files import File
from widedeep.data.rules import Rules
from widedeep.data.source import MOST_BYTES, Source
from widedeep.errors import InputError

PANDAS_INDEX = "__index_level_"
"""How the name begins under which pandas stores an index that has none."""


class Parquet(Source):
    def __init__(self, file: File, rules: Rules) -> None:
        self._file = file
        with self._open() as parquet:
            self._stored = [name for name in parquet.schema_arrow.names if not name.startswith(PANDAS_INDEX)]
            # Spark, Hive and Impala store times as INT96. Those are in UTC, though the file doesn't say so.
            in_utc = {column.path for column in parquet.schema if column.physical_type == "INT96"}
        self._in_utc = in_utc if rules.edition >= 2 else set()
        super().__init__(file.name, [name.strip() for name in self._stored], file.local and file.local.parent)

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        file = self._file
        try:
            with pa.OSFile(str(file.local_copy)) if file.codec and not file.is_parquet else file.open() as content:
                # With its default buffering, Arrow holds on to all of the file that it has read.
                # In nanoseconds, which are its default for INT96, the year 9999 would overflow.
                yield pq.ParquetFile(content, pre_buffer=False, buffer_size=1 << 20, coerce_int96_timestamp_unit="us")
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"Can't read {file.name} as Parquet: {error}") from None

    def batches(self, positions: Sequence[int]) -> Iterator[pa.Table]:
        names = [self._stored[position] for position in positions]
        with self._open() as file:
            size = sum(file.metadata.row_group(k).total_byte_size for k in range(file.num_row_groups))
            rows = min(1 << 16, MOST_BYTES // 4 * file.metadata.num_rows // (size + 1) + 1)
            for batch in file.iter_batches(rows, columns=names):
                yield pa.table([self._with_zone(batch[name], name) for name in names], names)

    def _with_zone(self, cells: pa.Array, name: str) -> pa.Array:
        return cells.cast(pa.timestamp("us", "UTC")) if name in self._in_utc else cells
