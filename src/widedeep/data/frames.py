"""Tables that a Python program holds: frames, Arrow's tables, datasets and streams, and plain dictionaries."""

import mmap
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from datetime import date
from functools import cache
from typing import Any

import pyarrow as pa

from widedeep.data.cells import from_python
from widedeep.data.images import saved_pixels
from widedeep.data.parquet import PANDAS_INDEX
from widedeep.data.source import Source, keys_by_column
from widedeep.errors import InputError


def is_a(data: Any, module: str, name: str) -> bool:
    """`isinstance`, for a class of a library that may not be installed. If it isn't imported, `data` isn't one."""
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name))


def held(data: Any) -> Any:
    """The data, in a form that gives the same rows in the same order each time that it is read.

    A stream can be read only once, so it is written to a temporary file. A lazy query may order its rows anew.
    """
    if is_a(data, "polars", "LazyFrame"):
        return data.collect()
    if is_a(data, "pyarrow.dataset", "Scanner"):
        data = data.to_reader()
    if _is_frame(data) or not hasattr(data, "__arrow_c_stream__"):
        return data
    with _reading_arrow(), tempfile.TemporaryFile() as file:
        stream = pa.RecordBatchReader.from_stream(data)
        with pa.ipc.new_stream(file, stream.schema) as writer:
            for batch in stream:
                writer.write_batch(batch)
        file.flush()
        return pa.ipc.open_stream(pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))).read_all()


def open_frame(data: Any) -> Source:
    if is_a(data, "pyarrow.dataset", "Dataset"):
        return ArrowDataset(data)
    data = held(data)
    is_rows = isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data)
    if is_rows or isinstance(data, Mapping) or _is_frame(data):
        return Frame(data)
    raise InputError(
        f"Can't read rows from this {type(data).__name__}. Pass paths; a pandas or Polars frame; an Arrow table, "
        "dataset or stream; a dictionary of columns; or a list of dictionaries."
    )


def _is_frame(data: Any) -> bool:
    return isinstance(data, pa.Table | pa.RecordBatch) or hasattr(data, "iloc") or is_a(data, "polars", "DataFrame")


@contextmanager
def _reading_arrow() -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise InputError(f"Can't read the table: {error}") from None


class ArrowDataset(Source):
    """A `pyarrow.dataset.Dataset`. It is scanned, and never held whole."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._stored = [name for name in dataset.schema.names if not name.startswith(PANDAS_INDEX)]
        super().__init__("the dataset", [name.strip() for name in self._stored])

    def batches(self, positions: Sequence[int]) -> Iterator[pa.Table]:
        with _reading_arrow():
            yield from map(pa.table, self._dataset.to_batches(columns=[self._stored[each] for each in positions]))


class Frame(Source):
    """A table in memory. Its columns are converted one by one, and only if they are read: others may hold anything."""

    def __init__(self, frame: Any) -> None:
        self.is_keyed = isinstance(frame, list | tuple)
        if self.is_keyed:
            pairs = list(_by_column(frame).items())
        elif isinstance(frame, pa.Table | pa.RecordBatch):
            pairs = list(zip(frame.column_names, frame.columns, strict=True))
        elif is_a(frame, "polars", "DataFrame"):
            pairs = [(series.name, series) for series in frame.get_columns()]
        else:
            pairs = list(frame.items())
        super().__init__("the table", [str(name).strip() for name, _ in pairs])
        self.cells = cells = [cells for _, cells in pairs]
        self._converted = cache(lambda position: _to_arrow(cells[position]))

    def batches(self, positions: Sequence[int]) -> Iterator[pa.Table]:
        try:
            yield pa.table({str(position): self._converted(position) for position in positions})
        except (pa.ArrowException, TypeError) as error:
            raise InputError(
                f"The table's columns must be sequences of one length, and one row goes in a list: {error}"
            ) from None


def _by_column(rows: Sequence[Mapping[Any, Any]]) -> dict[Any, list[Any]]:
    def share_a_row(keys: list[Any]) -> bool:
        return any(sum(key in row for key in keys) > 1 for row in rows)

    def cells(keys: list[Any]) -> list[Any]:
        if len(keys) == 1:
            return [row.get(keys[0]) for row in rows]
        return [next((row[key] for key in keys if key in row), None) for row in rows]

    all_keys = dict.fromkeys(key for row in rows for key in row)
    return {keys[0]: cells(keys) for keys in keys_by_column(all_keys, share_a_row)}


def _to_arrow(cells: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return cells
    if isinstance(cells, str | bytes | Mapping | Set):  # Arrow would take the letters, or the keys, for cells
        raise TypeError(f"one is a {type(cells).__name__}. Pass a pandas frame as it is, not its `to_dict()`.")
    if is_a(cells, "polars", "Series"):
        with suppress(pa.ArrowException):  # Arrow has no 128-bit integers
            if not cells.dtype.is_object():
                return cells.to_arrow()
        cells = cells.to_list()
    if _holds_pairs(cells):
        return from_python([dict(cell) if isinstance(cell, list) else cell for cell in cells])
    with suppress(pa.ArrowException, OverflowError, TypeError):  # mixed types, such as numbers and a "?"
        converted = pa.array(cells, from_pandas=True)
        if "extension<pandas." not in str(converted.type) and not _mixes_times(cells, converted):
            return converted
    values = [saved_pixels(cell) if hasattr(cell, "getbands") else cell for cell in cells]
    if any(isinstance(value, bytes) for value in values):  # images, perhaps with paths among them
        return pa.array([value if isinstance(value, bytes) else _path_or_none(value) for value in values], pa.binary())
    return from_python(values)


def _holds_pairs(cells: Any) -> bool:
    """Whether the cells are lists of keys with values, which is how pandas and Python get Arrow's maps."""
    if not isinstance(cells, list) and str(getattr(cells, "dtype", "")) != "object":
        return False
    first = next((cell for cell in cells if cell is not None and not (isinstance(cell, list) and not cell)), None)
    return isinstance(first, list) and all(isinstance(item, tuple) and len(item) == 2 for item in first)


def _mixes_times(cells: Any, converted: pa.Array) -> bool:
    """Arrow gives Python's times the type of the first, which would drop the clock or the zone of the others."""
    if not pa.types.is_temporal(converted.type) or str(getattr(cells, "dtype", "object")) != "object":
        return False
    times = [cell for cell, is_valid in zip(cells, converted.is_valid().to_pylist(), strict=True) if is_valid]
    kinds = {(hasattr(cell, "hour"), getattr(cell, "tzinfo", None) is None) for cell in times if isinstance(cell, date)}
    return len(kinds) > 1


def _path_or_none(cell: Any) -> str | None:
    return str(cell) if isinstance(cell, str) or hasattr(cell, "__fspath__") else None
