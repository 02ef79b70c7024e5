"""The parser of vectors: ready-made ones, and texts and images that a pretrained encoder turns into them.

A table keeps the vectors themselves as its cells, so what it holds is never encoded again.
"""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import farmhash
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep import progress
from widedeep.data import images
from widedeep.data.blocks import Reading
from widedeep.data.cells import CellError, cast, distinct_text, is_list, is_missing_word, refuse
from widedeep.data.conventions import Convention
from widedeep.data.hashing import group
from widedeep.data.keys import EMPTY, Keys
from widedeep.data.ragged import offsets_of
from widedeep.pretrained.cache import Cache
from widedeep.pretrained.encoders import Pretrained

MAX_WIDTH = 16_384
BATCHES = {"text": 32, "image": 16}


@dataclass(frozen=True)
class Vectors(Keys):
    """Keys that stand for contents, each with its vector. An empty cell's is zeros, and may have no width."""

    matrix: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))  # [distinct, width]

    def compact(self) -> Vectors:
        if len(self.distinct) <= len(self.codes):
            return self
        keys, used = self._only_used()
        return Vectors(keys.codes, keys.distinct, keys.names, matrix=self.matrix[used])


@dataclass(frozen=True)
class AsVectors(Reading):
    identity: str = ""
    encoder: Pretrained | None = field(default=None, compare=False)

    @classmethod
    def encoded(cls, column: str, encoder: Pretrained) -> AsVectors:
        return cls(column, encoder.identity, encoder)

    @property
    def is_slow(self) -> bool:
        return self.encoder is not None

    def parse(self, cells: pa.Array, convention: Convention) -> Vectors:
        if not self.encoder or (is_list(cells) and pa.types.is_floating(cells.type.value_type)):
            vectors = parse_vectors(cells)
            is_too_wide = (vectors.matrix.shape[1] > MAX_WIDTH) & ~vectors.empty()[vectors.codes]
            refuse(is_too_wide, f"has more than {MAX_WIDTH:,} numbers, the limit. Shorten the vectors.")
            return vectors
        if self.encoder.content == "image":
            return self._of_images(cells, convention)
        names, codes = distinct_text(cast(cells, pa.string(), "text"))
        texts = names.to_pylist()
        digests = [_digest(text.encode()) if text else None for text in texts]
        order = np.argsort(pc.binary_length(names).to_numpy(), kind="stable")  # so that a batch needs little padding
        return Vectors(codes, _keys(digests), names, matrix=self._encode(digests, order, texts.__getitem__, convention))

    def _of_images(self, cells: pa.Array, convention: Convention) -> Vectors:
        is_record = pa.types.is_struct(cells.type) and "bytes" in cells.type.names  # as `datasets` saves them
        if is_record or cells.type in (pa.binary(), pa.large_binary(), pa.binary_view()):
            values, codes = cells, np.arange(len(cells), dtype=np.int32)
        else:
            values, codes = distinct_text(cast(cells, pa.string(), "a path or an image's bytes"))
            values = pc.if_else(is_missing_word(pc.utf8_slice_codeunits(values, 0, 8)), None, values)

        def read(position: int, then: Callable[[bytes], Any]) -> Any:
            try:
                cell = values[position].as_py()
                cell = cell and (cell["bytes"] or cell.get("path")) if is_record else cell
                return then(images.image_bytes(cell, convention.folder)) if cell else None
            except images.ImageError as error:
                raise CellError(int(np.argmax(codes == position)), str(error)) from None

        digests = [read(position, _digest) for position in range(len(values))]
        matrix = self._encode(digests, range(len(values)), lambda position: read(position, images.decode), convention)
        return Vectors(codes, _keys(digests), matrix=matrix)

    def _encode(
        self,
        digests: Sequence[bytes | None],
        order: Sequence[int] | np.ndarray,
        value: Callable[[int], Any],
        convention: Convention,
    ) -> np.ndarray:
        """Each batch is cached as it is done, so an interrupted run loses little. Requests leave nothing on disk."""
        encoder = self.encoder
        assert encoder
        positions = {digest: position for position in order if (digest := digests[position])}
        with Cache.of(encoder.cache_name) if convention.folder and positions else nullcontext() as cache:
            found = cache.get(list(positions)) if cache else {}
            if new := [digest for digest in positions if digest not in found]:
                title, size = f"Encoding {len(new):,} {encoder.content}s of {self.column!r}", BATCHES[encoder.content]
                with (progress.current() if cache else progress.Progress()).counting(title, len(new)) as advance:
                    for start in range(0, len(new), size):
                        batch = new[start : start + size]
                        done = dict(zip(batch, encoder([value(positions[each]) for each in batch]), strict=True))
                        found |= done
                        if cache:
                            cache.put(done)
                        advance(len(batch))
        if len(widths := {len(vector) for vector in found.values()}) > 1:
            raise CellError(
                0, f"got vectors of {sorted(widths)} numbers from {encoder.name!r}. Give it a new revision."
            )
        nothing = np.zeros(max(widths, default=0), np.float32)
        return np.array([found[digest] if digest else nothing for digest in digests], np.float32)

    @property
    def stored(self) -> str:
        return f"{self.column}/vector{self.identity}"

    def cells(self, parsed: Vectors) -> pa.Array:
        present = parsed.flat != EMPTY
        numbers = parsed.matrix[parsed.codes[present]].ravel()
        return pa.LargeListArray.from_arrays(offsets_of(present * parsed.matrix.shape[1]), numbers)


def parse_vectors(cells: pa.Array) -> Vectors:
    """Lists of numbers, or their text as JSON and NumPy write it."""
    if not is_list(cells):
        text, codes = distinct_text(cast(cells, pa.string(), "a vector"))
        text = pc.utf8_trim(pc.replace_substring(text, ",", " "), "[](){} \r\n\t")
        cells = pc.utf8_split_whitespace(pc.if_else(is_missing_word(text), None, text)).take(codes)
    lengths = pc.list_value_length(cells).fill_null(0).to_numpy()
    present = lengths > 0
    width = int(np.bincount(lengths[present], minlength=1).argmax())
    refuse(present & (lengths != width), f"isn't a vector of {width:,} numbers, as the column's others are.")
    rows, matrix = np.flatnonzero(present), np.zeros((present.sum() + 1, width), np.float32)  # the last is for gaps
    try:
        matrix[:-1] = _numbers(cells).reshape(len(rows), width)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        row = next(row for row in range(len(cells)) if not _are_numbers(cells[row : row + 1]))
        raise CellError(row, "isn't a list of numbers. A printed array may have been cut short with `...`.") from None
    places = np.where(present, present.cumsum() - 1, len(rows))
    empty = np.append(np.isnan(matrix[:-1]).all(axis=1), True)  # as a join leaves a row that has no vector
    matrix[empty] = 0
    is_odd = ~(np.abs(matrix).max(axis=1, initial=0) < 1e18)
    refuse(is_odd[places], "has a number that is missing or huge. Mend it, or empty the cell.")
    keys = np.fromiter(map(farmhash.Fingerprint64, map(bytes, matrix)), np.uint64, len(matrix))
    distinct, codes = group(np.where(empty, EMPTY, keys)[places])
    return Vectors(codes, distinct, matrix=matrix[places[np.unique(codes, return_index=True)[1]]])


def _numbers(lists: pa.Array) -> np.ndarray:
    return lists.flatten().cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)


def _are_numbers(lists: pa.Array) -> bool:
    try:
        return _numbers(lists) is not None
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return False


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _keys(digests: Sequence[bytes | None]) -> np.ndarray:
    return np.array([int.from_bytes(digest[:8]) if digest else EMPTY for digest in digests], np.uint64)
