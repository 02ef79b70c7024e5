"""Room for parsed and encoded rows: memory while they are small, memory-mapped files once they aren't.

The files have no names, so the system reclaims them however the process ends. Pages that have been read stay in the
process until they are let go of, which a thread does whenever there are many.
"""

import io
import math
import mmap
import os
import pickle
import tempfile
import threading
import time
import weakref
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import numpy as np

MEMORY_BYTES = 768 << 20
"""For all of a data set's arrays. If its parsed rows alone pass a third of this, all that follows goes to disk."""
RESIDENT_BYTES, FILE_BYTES = 192 << 20, 256 << 20
T = TypeVar("T")


class Scratch:
    def __init__(self) -> None:
        self._spare, self._taken = MEMORY_BYTES, 0
        self._file: _File | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Scratch, ()

    def zeros(self, shape: tuple[int, ...], dtype: type) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        return np.zeros(shape, dtype) if self._fits(size) else np.ndarray(shape, dtype, _File.new(size))

    def keep(self, value: T) -> T:
        """`value`, or an equal one whose NumPy and Arrow arrays are on disk."""
        buffers: list[pickle.PickleBuffer] = []
        skeleton = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        arrays = [buffer.raw() for buffer in buffers]
        self._taken += (size := sum(-(-len(array) // 64) * 64 for array in arrays))
        self._spare *= self._taken <= MEMORY_BYTES // 3
        if self._fits(size):
            return value
        if not self._file or self._file.free < size:  # files grow, since each holds a descriptor open
            self._file = _File.new(max(size, FILE_BYTES, self._taken // 8))
        return pickle.loads(skeleton, buffers=list(map(self._file.append, arrays)))

    def _fits(self, size: int) -> bool:
        fits = size <= self._spare
        self._spare -= size * fits
        return fits


def is_on_disk(array: np.ndarray) -> bool:
    return _File.of(array) is not None


def read_rows(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`array[rows]` for one of `zeros`, where the rows are in runs. Through its pages, far more would be read."""
    if not (file := _File.of(array)):
        return array[rows]
    result, starts = (
        np.empty((len(rows), *array.shape[1:]), array.dtype),
        np.flatnonzero(np.diff(rows, prepend=-2) != 1),
    )
    for start, run in zip(starts, np.split(result, starts[1:]), strict=False):
        file.opened.seek(int(rows[start]) * array.strides[0])
        file.opened.readinto(run.data)
    return result


class _File(mmap.mmap):
    opened: io.BufferedRandom
    free: int

    @classmethod
    def new(cls, size: int) -> "_File":
        try:
            opened = tempfile.TemporaryFile()  # noqa: SIM115
            opened.truncate(size)
            if hasattr(os, "posix_fallocate"):  # a full disk must be an error now, not a bus error at a write
                os.posix_fallocate(opened.fileno(), 0, size)
        except OSError as error:
            folder = tempfile.gettempdir()
            raise OSError(f"No room for rows in {folder}: {error.strerror}. Set TMPDIR or --scratch.") from None
        file = cls(opened.fileno(), size)
        file.opened, file.free = opened, size
        weakref.finalize(file, opened.close)
        _mapped(os.getpid()).append(weakref.ref(file))
        return file

    @staticmethod
    def of(array: np.ndarray) -> "_File | None":
        return array.base if isinstance(array.base, _File) else None

    def append(self, content: memoryview) -> memoryview:
        start = len(self) - self.free
        self.free -= -(-len(content) // 64) * 64
        view = memoryview(self)[start : start + len(content)]
        np.copyto(np.frombuffer(view, np.uint8), np.frombuffer(content, np.uint8))
        return view


@cache
def _mapped(process: int) -> list[weakref.ref[mmap.mmap]]:
    """The files' pages, and a thread that watches them. Letting go loses nothing: they are read again on use."""
    import psutil

    def watch() -> None:
        while True:
            time.sleep(0.02 if any(pages() is not None for pages in files) else 1)
            if psutil.Process().memory_info().shared > usual + RESIDENT_BYTES:
                for pages in list(files):
                    with suppress(AttributeError):  # it is gone
                        pages().madvise(mmap.MADV_DONTNEED)  # type: ignore[union-attr]

    files: list[weakref.ref[mmap.mmap]] = []
    if usual := getattr(psutil.Process().memory_info(), "shared", 0):  # only Linux counts them against a process
        threading.Thread(target=watch, daemon=True).start()
    return files
