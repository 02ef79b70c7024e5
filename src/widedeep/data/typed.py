"""Sources whose cells have types: Parquet, JSON Lines and tables in memory."""

import glob
import io
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from widedeep.data.source import MOST_BYTES, Source
from widedeep.errors import InputError


class Parquet(Source):
    def __init__(self, path: Path) -> None:
        self.name, self._path = str(path), path
        with self._open() as file:
            self._stored = file.schema_arrow.names
        # pandas stores an unnamed index as a column, last.
        self.columns = [name.strip() for name in self._stored if not name.startswith("__index_level_")]

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            # With its default buffering, Arrow holds on to all of the file that it has read.
            with pq.ParquetFile(self._path, pre_buffer=False, buffer_size=1 << 20) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"Can't read {self.name} as Parquet: {error}") from None

    def batches(self, positions: Sequence[int]) -> Iterator[pa.Table]:
        names = [self._stored[position] for position in positions]
        with self._open() as file:
            size = sum(file.metadata.row_group(k).total_byte_size for k in range(file.num_row_groups))
            rows = min(1 << 16, MOST_BYTES // 4 * file.metadata.num_rows // (size + 1) + 1)
            for batch in file.iter_batches(rows, columns=names):
                yield pa.table(batch.select(names))


class JsonLines(Source):
    """DuckDB finds the keys. Values are read as text, so that a column may mix `12` with `"12"`."""

    def __init__(self, path: Path) -> None:
        self.name, self._pattern = str(path), glob.escape(str(path.absolute()))
        if not path.stat().st_size:
            raise InputError(f"{self.name} is empty. It needs at least one row.")
        with self._open(sample_size=-1, map_inference_threshold=-1, field_appearance_threshold=1e-9) as rows:
            self._types = {
                name: "VARCHAR[]" if str(kind).endswith("[]") else "VARCHAR"
                for name, kind in zip(rows.columns, rows.types, strict=True)
            }
        self.columns = [name.strip() for name in self._types]

    @contextmanager
    def _open(self, **options: Any) -> Iterator[Any]:
        import duckdb

        try:
            with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
                connection.execute("SET enable_progress_bar = false")
                yield connection.read_json(self._pattern, records="true", hive_partitioning=False, **options)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"Can't read {self.name} as JSON Lines, one UTF-8 object a line: {cause}") from None

    def batches(self, positions: Sequence[int]) -> Iterator[pa.Table]:
        types = list(self._types.items())
        with self._open(columns=dict(types[position] for position in positions)) as rows:
            yield from map(pa.table, rows.to_arrow_reader(1 << 16))


class Frame(Source):
    """A pandas, Polars or Arrow table, a dictionary of columns, or a list of dictionaries."""

    name = "the table"

    def __init__(self, frame: Any) -> None:
        if isinstance(frame, list | tuple):
            frame = {key: [row.get(key) for row in frame] for key in {key: 0 for row in frame for key in row}}
        # Columns are converted one by one, and only if they are read: another may hold anything.
        if isinstance(frame, Mapping) or hasattr(frame, "iloc"):
            pairs = list(frame.items())
        else:
            table = pa.table(frame)
            pairs = list(zip(table.column_names, table.columns, strict=True))
        self.columns = [str(name).strip() for name, _ in pairs]
        self.cells = [cells for _, cells in pairs]

    def batches(self, positions: Sequence[int]) -> Iterator[pa.Table]:
        try:
            yield pa.table({str(position): _to_arrow(self.cells[position]) for position in positions})
        except (pa.ArrowException, TypeError) as error:
            raise InputError(
                f"The table's columns must be sequences of one length, and one row goes in a list: {error}"
            ) from None


def _to_arrow(cells: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return cells
    if isinstance(cells, str | bytes | Mapping | Set):  # Arrow would take the letters, or the keys, for cells
        raise TypeError(f"one is a {type(cells).__name__}. Pass a pandas frame as it is, not its `to_dict()`.")
    try:
        converted = pa.array(cells, from_pandas=True)
        if "extension<pandas." not in str(converted.type):  # intervals and periods
            return converted
    except pa.ArrowException, OverflowError:  # mixed types, such as numbers with a "?" among them
        pass
    return pa.array([_as_text(cell) for cell in cells])


def _as_text(cell: Any) -> Any:
    if isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0:
        return [_as_text(item) for item in cell]
    if hasattr(cell, "getbands"):  # a Pillow image
        cell.save(file := io.BytesIO(), "TIFF", exif=cell.getexif(), compression="raw")
        return file.getvalue()
    text = str(cell)
    return None if not isinstance(cell, str) and text in ("None", "nan", "<NA>", "NaT") else text
