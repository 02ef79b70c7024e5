"""The folder for what can be made again: compiled programs, and pretrained encoders' vectors."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("WIDEDEEP_CACHE") or user_cache_path("widedeep"))
