"""Between seconds since 1970 and the seconds that a zone's wall clock shows. NaN stays NaN."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def to_local(seconds: np.ndarray, zone: str) -> np.ndarray:
    return _shifted(seconds, zone, lambda times: pc.local_timestamp(times.cast(pa.timestamp("s", zone))))


def from_local(seconds: np.ndarray, zone: str) -> np.ndarray:
    """Of an hour that the clock shows twice, the first; for one that it skips, the moment after."""
    return _shifted(seconds, zone, lambda t: pc.assume_timezone(t, zone, ambiguous="earliest", nonexistent="latest"))


def _shifted(seconds: np.ndarray, zone: str, shift: Callable[[pa.Array], pa.Array]) -> np.ndarray:
    if zone == "UTC":
        return seconds
    whole = np.floor(np.nan_to_num(seconds)).astype(np.int64)
    return seconds + (shift(pa.array(whole, pa.timestamp("s"))).cast(pa.int64()).to_numpy() - whole)
