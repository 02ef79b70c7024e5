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
from functools import cache
from typing import Any

import numpy as np
import psutil

MEMORY_BYTES = 768 << 20
"""For all of a data set's arrays. If its parsed rows alone pass half of this, all that follows goes to disk."""
RESIDENT_BYTES, FILE_BYTES = 192 << 20, 256 << 20


class Scratch:
    def __init__(self) -> None:
        self._spare, self._taken = MEMORY_BYTES, 0
        self._file: _File | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Scratch, ()

    def zeros(self, shape: tuple[int, ...], dtype: type) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        return np.zeros(shape, dtype) if self._fits(size) else np.ndarray(shape, dtype, _File.new(size))

    def keep[T](self, value: T) -> T:
        """`value`, or an equal one whose NumPy and Arrow arrays are on disk."""
        buffers: list[pickle.PickleBuffer] = []
        skeleton = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        arrays = [buffer.raw() for buffer in buffers]
        self._taken += (size := sum(-(-len(array) // 64) * 64 for array in arrays))
        self._spare *= self._taken <= MEMORY_BYTES // 2
        if self._fits(size):
            return value
        _pages(os.getpid()).trim()  # rows picked from every block bring in pages faster than the thread looks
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
    result = np.empty((len(rows), *array.shape[1:]), array.dtype)
    starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1)
    for start, run in zip(starts, np.split(result, starts[1:]), strict=False):
        file.opened.seek(int(rows[start]) * array.strides[0])
        file.opened.readinto(run.data)
    return result


class _File(mmap.mmap):
    opened: io.BufferedRandom
    free: int

    @classmethod
    def new(cls, size: int) -> _File:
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
        _pages(os.getpid()).files.append(weakref.ref(file))
        return file

    @staticmethod
    def of(array: np.ndarray) -> _File | None:
        return array.base if isinstance(array.base, _File) else None

    def append(self, content: memoryview) -> memoryview:
        start = len(self) - self.free
        self.free -= -(-len(content) // 64) * 64
        view = memoryview(self)[start : start + len(content)]
        np.copyto(np.frombuffer(view, np.uint8), np.frombuffer(content, np.uint8))
        return view


class _Pages:
    """The files' pages in this process. Letting go of them loses nothing: they are read again on use."""

    def __init__(self) -> None:
        self.files: list[weakref.ref[_File]] = []
        self._process = psutil.Process()
        self._usual = getattr(self._process.memory_info(), "shared", 0)  # only Linux counts them against a process
        threading.Thread(target=self._watch, daemon=True).start()

    def trim(self) -> None:
        if self._usual and self._process.memory_info().shared > self._usual + RESIDENT_BYTES:
            for file in self._open():
                file.madvise(mmap.MADV_DONTNEED)

    def _open(self) -> list[_File]:
        return [file for each in list(self.files) if (file := each()) is not None]

    def _watch(self) -> None:
        while True:
            time.sleep(0.02 if self._open() else 1)
            self.trim()


@cache
def _pages(process: int) -> _Pages:
    """One for each process: threads don't survive a fork."""
    return _Pages()
