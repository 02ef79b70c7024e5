"""Room for parsed and encoded rows: memory while they are small, memory-mapped files once they aren't.

The files have no names, so the system reclaims them however the process ends.
"""

import math
import mmap
import pickle
import tempfile
from typing import TypeVar

import numpy as np

MEMORY_BYTES = 1 << 30
T = TypeVar("T")


class Scratch:
    def __init__(self) -> None:
        self._spare = MEMORY_BYTES

    def zeros(self, shape: tuple[int, ...], dtype: type) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        return np.zeros(shape, dtype) if self._fits(size) else np.frombuffer(_mapped(size), dtype).reshape(shape)

    def keep(self, value: T) -> T:
        """`value`, or an equal one whose NumPy and Arrow arrays are on disk."""
        buffers: list[pickle.PickleBuffer] = []
        skeleton = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        arrays = [buffer.raw() for buffer in buffers]
        starts = np.cumsum([0] + [-(-len(array) // 64) * 64 for array in arrays])
        if self._fits(starts[-1]):
            return value
        disk = memoryview(_mapped(starts[-1]))
        views = [disk[start : start + len(array)] for start, array in zip(starts, arrays, strict=False)]
        for view, array in zip(views, arrays, strict=True):
            view[:] = array.cast("B")
        return pickle.loads(skeleton, buffers=views)

    def _fits(self, size: int) -> bool:
        fits = size <= self._spare
        self._spare -= size * fits
        return fits


def _mapped(size: int) -> mmap.mmap:
    with tempfile.TemporaryFile() as file:
        # Written out, not sparse: a full disk must be an error now, not a bus error at the first write.
        for start in range(0, size, 1 << 24):
            file.write(bytes(min(1 << 24, size - start)))
        file.flush()
        return mmap.mmap(file.fileno(), size)
