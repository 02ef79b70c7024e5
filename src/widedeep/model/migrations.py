"""Models in earlier formats, brought up to today's as they are loaded. Their folders aren't changed.

To change the format, add a function to `MIGRATIONS`, which raises `FORMAT_VERSION`. A migrated model must score as it
did under the release that saved it.
"""

import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from widedeep.data.cells import all_bytes, is_list, plain
from widedeep.errors import InputError
from widedeep.model.folder import Manifest, Snapshot


@dataclass(frozen=True)
class Saved:
    """A model as its folder holds it. A migration returns another, with a changed manifest or a wrapped `read`."""

    manifest: Manifest
    read: Callable[[str], bytes]
    """From a file's name to its content."""

    def parquet(self, name: str) -> pq.ParquetFile:
        return pq.ParquetFile(pa.BufferReader(self.read(name)))


def migrated(snapshot: Snapshot) -> Saved:
    """The model in today's format."""
    version = snapshot.manifest.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{snapshot.path} has model format {version}, and this release reads up to format {FORMAT_VERSION}. "
            "Upgrade widedeep."
        )
    snapshot.check_manifest()
    saved = Saved(snapshot.manifest, snapshot.read)
    for migrate in MIGRATIONS[snapshot.manifest["format_version"] - 1 :]:
        saved = migrate(saved)
    return saved


def _from_format_1(saved: Saved) -> Saved:
    """Format 2 records the rules by which cells become keys, and has options for what format 1 did in one way only."""
    manifest = deepcopy(saved.manifest)
    manifest["convention"]["rules"] = {"edition": 1, "accents": _accents_in_format_1(saved)}
    features = manifest["spec"]["features"]
    for options in features.values():
        if options["kind"] == "category":
            options |= {"flag": False, "ignore_zeros": False}
        elif options["kind"] == "match":
            options["read_alike"] = len({_ignores_case(features, part) for part in options["of"]}) == 1
        elif options.get("date_part"):
            options["last_year"] = 2068
        elif options.get("encoder"):
            options["output"] = 0
    return replace(saved, manifest=manifest)


def _ignores_case(features: dict[str, Any], name: str) -> bool:
    options = features[name]
    lender = options["of"] if options["kind"] == "recent" else options.get("shares")
    return _ignores_case(features, lender) if lender else bool(options.get("ignore_case"))


def _accents_in_format_1(saved: Saved) -> str:
    """PyArrow up to 25 decomposed text when it was asked to compose it, and release 0.1.0 didn't record which it had.

    The model's own texts show that. If none has an accent, as with hashed values, or if both forms are there, it is
    taken to be the PyArrow that last saved the model.
    """
    files = {name: saved.parquet(name) for name in saved.manifest["files"] if name.endswith(".parquet")}
    found = set()
    for text in _texts_of_keys(files):
        if not all_bytes(text).isascii():
            found |= {"decomposed"} if not pc.utf8_normalize(text, "NFC").equals(text) else set()
            found |= {"composed"} if not pc.utf8_normalize(text, "NFD").equals(text) else set()
    if len(found) == 1:
        return found.pop()
    writer = re.search(r"version (\d+)", files["values.parquet"].metadata.created_by)
    return "decomposed" if writer and int(writer[1]) <= 25 else "composed"


def _texts_of_keys(files: dict[str, pq.ParquetFile]) -> Iterator[pa.Array]:
    """The vocabularies' values, and the tables' columns of keys, which are named `COLUMN/key`."""
    for name, file in files.items():
        columns = ["values"] if name == "values.parquet" else [c for c in file.schema_arrow.names if "/key" in c]
        for cells in map(plain, file.read(columns).columns):
            yield plain(cells.flatten()) if is_list(cells) else cells


MIGRATIONS: list[Callable[[Saved], Saved]] = [_from_format_1]
"""The first takes format 1 to format 2, and so on."""
FORMAT_VERSION = len(MIGRATIONS) + 1
