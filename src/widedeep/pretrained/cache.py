"""Vectors on disk, by encoder and content. Processes may share it, and deleting it loses only time."""

import hashlib
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

import numpy as np

from widedeep.errors import InputError
from widedeep.machine import cache_folder

KEYS_A_QUERY = 500


def short_hash(*parts: str) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


class Cache:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.execute("CREATE TABLE IF NOT EXISTS vectors (content BLOB PRIMARY KEY, vector BLOB)")

    @classmethod
    @contextmanager
    def of(cls, encoder: str) -> Iterator[Cache]:
        file = cache_folder() / f"vectors-{encoder}.sqlite"
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(file, timeout=600)) as connection:
                yield cls(connection)
        except sqlite3.Error as error:
            raise InputError(f"Can't use the cache {file}: {error}. Delete it, or set WIDEDEEP_CACHE.") from None

    def get(self, digests: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        found: dict[bytes, np.ndarray] = {}
        for start in range(0, len(digests), KEYS_A_QUERY):
            some = digests[start : start + KEYS_A_QUERY]
            query = f"SELECT * FROM vectors WHERE content IN ({','.join('?' * len(some))})"
            found |= {key: np.frombuffer(vector, "<f4") for key, vector in self._connection.execute(query, some)}
        return found

    def put(self, vectors: Mapping[bytes, np.ndarray]) -> None:
        with self._connection:
            rows = ((key, vector.astype("<f4").tobytes()) for key, vector in vectors.items())
            self._connection.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
