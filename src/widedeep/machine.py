"""What this machine has: a processor, and a folder for what can be made again."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("WIDEDEEP_CACHE") or user_cache_path("widedeep"))


def cores() -> int:
    """How many this process may use. In a container that is its quota, which may be far below the machine's count."""
    from joblib import cpu_count

    return int(cpu_count())


@cache
def cpu_features() -> str:
    """As Linux lists them. Elsewhere, nothing."""
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        return next((line for line in lines if line.startswith(("flags", "Features"))), "")
    return ""
