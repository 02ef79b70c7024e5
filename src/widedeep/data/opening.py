"""From what a user passes as data to the sources that it names."""

import glob
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from widedeep.data.delimited import Delimited
from widedeep.data.source import Source
from widedeep.data.typed import Frame, JsonLines, Parquet
from widedeep.errors import InputError
from widedeep.spec import Format

PathLike = str | os.PathLike[str]
DataLike = Any
"""Paths of files, folders or globs; a pandas, Polars or Arrow table; a dict of columns; or a list of dicts."""

COMPRESSED = {".gz", ".bz2", ".zst"}
DELIMITED, PARQUET, JSON_LINES = {".csv", ".tsv"}, {".parquet", ".pq"}, {".jsonl", ".ndjson", ".json"}
UNREADABLE = {".xlsx", ".xls", ".ods", ".zip", ".xz", ".pkl", ".feather"}


def open_sources(data: DataLike, format: Format, expected: Sequence[str], optional: Sequence[str] = ()) -> list[Source]:
    """The `expected` columns identify a header. A file that has none may lack the `optional` ones."""
    if (paths := paths_in(data)) is not None:
        return [_open_file(path, format, expected, optional) for path in paths]
    if isinstance(data, Mapping) or hasattr(data, "__arrow_c_stream__") or _all(data, Mapping):
        return [Frame(data)]
    raise InputError(
        f"Can't read rows from this {type(data).__name__}. Pass paths; a pandas, Polars or Arrow table; "
        "a dictionary of columns; or a list of dictionaries. A lazy frame must be collected first."
    )


def paths_in(data: DataLike) -> list[Path] | None:
    """The files that `data` names, or None if it is a table."""
    patterns = [data] if isinstance(data, str | os.PathLike) else data
    if not _all(patterns, (str, os.PathLike)):
        return None
    return [path for pattern in patterns for path in _expand(Path(pattern).expanduser())]


def suffix(path: Path) -> str:
    """The suffix that tells the format: `.csv` for `a.CSV.gz`."""
    return Path(path.stem if path.suffix in COMPRESSED else path.name).suffix.lower()


def _all(items: Any, kind: Any) -> bool:
    return isinstance(items, list | tuple) and bool(items) and all(isinstance(item, kind) for item in items)


def _expand(pattern: Path) -> list[Path]:
    if pattern.is_dir():
        files = [
            path
            for path in sorted(pattern.rglob("*"))
            if suffix(path) in DELIMITED | PARQUET | JSON_LINES - {".json"}
            and path.is_file()
            and not any(part.startswith((".", "_")) for part in path.relative_to(pattern).parts)
        ]
        if not files:
            raise InputError(f"The folder {pattern} has no .csv, .tsv, .parquet or .jsonl file. Name the files.")
        return files
    if pattern.is_file():
        return [pattern]
    if pattern.exists():
        raise InputError(f"{pattern} is a pipe or a device, and data is read more than once. Save it to a file.")
    matches = sorted(glob.glob(str(pattern), recursive=True))  # noqa: PTH207 (Path.glob takes no absolute pattern)
    if not matches:
        raise InputError(f"No such file: {pattern}. Check the path; one in a spec is relative to the spec.")
    return list(dict.fromkeys(path for match in matches for path in _expand(Path(match))))


def _open_file(path: Path, format: Format, expected: Sequence[str], optional: Sequence[str]) -> Source:
    if suffix(path) in UNREADABLE:
        raise InputError(f"{path}: {suffix(path)} files aren't read. Save the table as CSV, Parquet or JSON Lines.")
    typed = Parquet if suffix(path) in PARQUET else JsonLines if suffix(path) in JSON_LINES else None
    source = typed(path) if typed else Delimited(path, format, expected, optional)
    source.folder = path.parent
    return source
