"""How often each key occurs, in bounded memory."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from widedeep.data.hashing import group, merging
from widedeep.data.keys import Keys


class Counted(NamedTuple):
    keys: np.ndarray
    counts: np.ndarray
    spellings: list[pa.Array]

    def take(self, positions: np.ndarray) -> Counted:
        return Counted(self.keys[positions], self.counts[positions], [part.take(positions) for part in self.spellings])


class _Piece(NamedTuple):
    keys: np.ndarray
    counts: np.ndarray
    spellings: list[pa.Array]
    credits: np.ndarray
    """The counts, less what each key has paid to stay."""


def count_keys(columns: Iterable[Keys], most: int | None = None) -> Counted:
    """Each distinct key, how often it occurs, and one spelling of it. See `summed_counts` for `most`."""

    def counted(keys: Keys) -> Counted:
        seen = np.flatnonzero(counts := keys.counts())
        return Counted(keys.distinct[seen], counts[seen], keys.spell(seen))

    return summed_counts(map(counted, columns), most)


def summed_counts(pieces: Iterable[Counted], most: int | None) -> Counted:
    """Beyond `most` keys, the rarest are dropped along the way (Misra and Gries 1982), and counts may be too low.

    Whatever the order, a key that has more than one in `most` of all the counts is kept.
    """
    return Counted(*merging((_Piece(*each, each.counts) for each in pieces), partial(_merged, most))[:3])


def _merged(most: int | None, pieces: list[_Piece]) -> _Piece:
    keys, counts, spellings, credits = zip(*pieces, strict=True)
    distinct, codes = group(np.concatenate(keys))
    counts, credits = (
        np.bincount(codes, np.concatenate(each), len(distinct)).astype(np.int64) for each in (counts, credits)
    )
    first, kept = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1)), np.arange(len(distinct))
    if most and len(distinct) > most:
        order = np.argsort(-credits, kind="stable")
        kept, credits = np.sort(order[:most]), credits - credits[order[most]]
    texts = [pa.concat_arrays(part).take(first[kept]) for part in zip(*spellings, strict=True)]
    return _Piece(distinct[kept], counts[kept], texts, credits[kept])
