"""Settings that make a command faster. They are the whole process's, so the library leaves them to its host."""

import atexit
import gc
import os
import sys
import warnings
import zlib
from contextlib import suppress

from widedeep.machine import cache_folder, cpu_features

COMPILED_BYTES = 64 << 20


def set_up_process() -> None:
    """It must come before NumPy and JAX are imported. What the user has set in the environment stays."""
    gc.set_threshold(100_000)  # at the default, collecting takes a fifth of the time that imports do
    atexit.register(gc.freeze)  # and a last collection of all that JAX made would delay the exit
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's products are small, and its idle threads spin
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX would take most of a GPU's memory
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with suppress(OSError):
            _keep_compiled_programs()


def _keep_compiled_programs() -> None:
    """They are machine code, so each kind of processor has a folder, and nobody else may be able to write to it."""
    folder = cache_folder() / f"compiled-{zlib.crc32(cpu_features().encode()):08x}"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    is_private = os.name != "posix" or (folder.stat().st_uid == os.getuid() and not folder.stat().st_mode & 0o22)
    if is_private and os.access(folder, os.W_OK):
        for entry in folder.glob("*-cache"):  # a killed writer leaves one with no time, which would block all others
            if not entry.with_name(entry.name.removesuffix("cache") + "atime").exists():
                entry.unlink(missing_ok=True)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder.absolute())
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(COMPILED_BYTES))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        # An entry that can't be used is only compiled again. On some Intel CPUs, XLA logs an error for every one.
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


def keep_arrow_from_pandas() -> None:
    """Arrow imports pandas, if it can, for its first array. That would be a sixth of a short command's time."""
    import pyarrow

    sys.meta_path.insert(0, _NoPandas)
    pyarrow.array([])
    sys.meta_path.remove(_NoPandas)


class _NoPandas:
    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ImportError(name)
