"""Files on a disk or in an object store, and how folders and patterns lead to them."""

import glob
import lzma
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePath
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from widedeep.errors import InputError
from widedeep.spec import is_url

CODECS = {".gz": "gzip", ".gzip": "gzip", ".br": "brotli", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".xz": "xz"}
_LOCAL = fs.LocalFileSystem()
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class File:
    """A file or a folder."""

    filesystem: fs.FileSystem
    path: PurePath
    """Its whole path within the file system."""
    name: str
    """What messages call it."""
    kind: fs.FileType
    found_by: str = "name"
    """`name` if the user named it, or else `folder` or `pattern`."""

    @classmethod
    def at(cls, place: str | os.PathLike[str]) -> File:
        """What a path or a URL names. Wildcards in it are left for `matches`."""
        if not is_url(text := os.fspath(place)):
            path = Path(text).expanduser()
            return cls(_LOCAL, Path(os.path.abspath(path)), str(path), _local_kind(path))  # noqa: PTH100 (links stay)
        name = re.sub(r"(?<=://)[^/]*:[^/]*@|\?.*", "", text)  # without a password or options
        if re.match("(?i)https?:", text):
            raise InputError(f"{name} is a web address, and nothing is downloaded. Save the file, and give its path.")
        with reading(name):
            filesystem, path = fs.FileSystem.from_uri(text)
            return cls(filesystem, PurePath(path), name.rstrip("/"), filesystem.get_file_info(path).type)

    @property
    def local(self) -> Path | None:
        """Its path, if it is on this machine."""
        return Path(self.path) if self.filesystem.type_name == "local" else None

    @property
    def is_folder(self) -> bool:
        return self.kind == fs.FileType.Directory

    @property
    def codec(self) -> str | None:
        return CODECS.get(self.path.suffix.lower())

    @property
    def suffix(self) -> str:
        return format_suffix(self.path)

    @property
    def identity(self) -> tuple[str, str]:
        """Equal for all the ways to name one file."""
        return self.filesystem.type_name, str(self.local.resolve() if self.local else self.path)

    @property
    def size(self) -> int:
        with reading(self.name):
            return self.filesystem.get_file_info(self.path.as_posix()).size or 0

    @property
    def partitions(self) -> dict[str, str | None]:
        """The values that the folders above it give its rows, as `country=US/day=3/` does."""
        values: dict[str, str | None] = {}
        for folder in self.path.parents:
            key, _, value = folder.name.partition("=")
            if key and "=" in folder.name:
                values = {unquote(key): None if value == _NO_VALUE else unquote(value)} | values
        return values

    @cached_property
    def is_parquet(self) -> bool:
        """Whether it is, as it is stored. A name such as `a.parquet.gzip` tells of the codec within the file."""
        with reading(self.name), self.open() as content:
            return bool(content.read(4) == b"PAR1")

    def open(self) -> pa.NativeFile:
        """Its bytes as they are stored, to be read in any order."""
        return self.filesystem.open_input_file(self.path.as_posix())

    def stream(self) -> pa.NativeFile:
        """Its content from the start, decompressed."""
        if self.codec == "xz":  # Arrow has no such codec
            return pa.input_stream(self.local_copy, compression=None)
        return self.filesystem.open_input_stream(self.path.as_posix(), compression=self.codec)

    @property
    def local_copy(self) -> Path:
        """Its content, decompressed, in a temporary file that lasts as long as this object does."""
        return Path(self._copy.name)

    @cached_property
    def _copy(self) -> IO[bytes]:
        copy = tempfile.NamedTemporaryFile(prefix="widedeep-", delete_on_close=False)  # noqa: SIM115
        with reading(self.name), lzma.open(self.open()) if self.codec == "xz" else self.stream() as content:
            shutil.copyfileobj(content, copy)
        copy.close()
        return copy

    def children(self) -> list[File]:
        """What a folder holds, in name order."""
        with reading(self.name):
            if self.local:  # Arrow's listing leaves out a link that leads nowhere, which may be a lost part
                kinds = {each.name: _local_kind(each) for each in self.local.iterdir()}
            else:
                listed = self.filesystem.get_file_info(fs.FileSelector(self.path.as_posix()))
                kinds = {each.base_name: each.type for each in listed}
        return [self._child(name, kinds[name]) for name in sorted(kinds)]

    def child(self, name: str) -> File:
        with reading(self.name):
            return self._child(name, self.filesystem.get_file_info((self.path / name).as_posix()).type)

    def _child(self, name: str, kind: fs.FileType) -> File:
        shown = name if self.name == "." else f"{self.name.rstrip('/')}/{name}"
        return File(self.filesystem, self.path / name, shown, kind, "folder")


def format_suffix(path: PurePath) -> str:
    """The suffix that tells the format: `.csv` for `a.CSV.gz`."""
    return PurePath(path.stem if path.suffix.lower() in CODECS else path.name).suffix.lower()


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn the failures of a disk, a store or a codec into an `InputError` that names the file."""
    try:
        yield
    except (OSError, EOFError, lzma.LZMAError, pa.ArrowException) as error:
        raise InputError(f"Can't read {name}: {getattr(error, 'strerror', None) or error}") from None


def is_paths(data: Any) -> bool:
    """Whether `data` names files, and isn't itself a table."""
    places = data if isinstance(data, list | tuple) else [data]
    return bool(places) and all(isinstance(place, str | os.PathLike) for place in places)


def find_files(data: Any) -> list[File]:
    """The files that paths, folders, patterns and URLs stand for. Each is listed once, however often it is named."""
    found: dict[tuple[str, str], File] = {}
    for place in data if isinstance(data, list | tuple) else [data]:
        for file in _expand(File.at(place)):
            found.setdefault(file.identity, file)
    return list(found.values())


def _expand(place: File) -> list[File]:
    if place.kind == fs.FileType.Unknown:
        raise InputError(f"{place.name} is a pipe or a device, and data is read more than once. Save it to a file.")
    if place.kind == fs.FileType.File:
        return [place]
    if place.is_folder:
        files = [each for each in _below(place, set()) if not each.is_folder]
        if not files:
            raise InputError(f"The folder {place.name} has no files, but for any whose names start with . or _.")
        return files
    matched = [replace(each, found_by="pattern") for each in _matches(*_split_pattern(place))]
    files = [file for each in matched for file in (_below(each, set()) if each.is_folder else [each])]
    if not (files := [file for file in files if not file.is_folder]):
        raise InputError(f"No such file: {place.name}. Check the path; one in a spec is relative to the spec.")
    return files


def _below(folder: File, visited: set[tuple[str, str]]) -> Iterator[File]:
    """All the files and folders in a folder, at any depth. Links are followed, but never round in a circle."""
    visited.add(folder.identity)
    for child in folder.children():
        if not _is_hidden(child.path.name) and not (child.is_folder and child.identity in visited):
            yield child
            yield from _below(child, visited) if child.is_folder else ()


def _is_hidden(name: str) -> bool:
    """Warehouses keep their own files under such names, as in `_temporary` and `_SUCCESS`, and so do editors."""
    return name == "lost+found" or name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def _split_pattern(pattern: File) -> tuple[File, Sequence[str]]:
    """The folder at which a pattern's wildcards begin, and the pattern's parts from there on."""
    parts = PurePath(pattern.name).parts  # the working directory's own name may have a wildcard in it
    depth = next((len(parts) - k for k, part in enumerate(parts) if glob.has_magic(part)), 1)
    depth = min(depth, len(pattern.path.parents))
    name = pattern.name.rsplit("/", depth)[0] if len(parts) > depth else "."
    return File(pattern.filesystem, pattern.path.parents[depth - 1], name or "/", fs.FileType.Unknown), parts[-depth:]


def _matches(folder: File, parts: Sequence[str]) -> Iterator[File]:
    if not parts:
        yield folder
        return
    with reading(folder.name):
        if folder.filesystem.get_file_info(folder.path.as_posix()).type != fs.FileType.Directory:
            return
    part = parts[0]
    if part == "**":
        matched = [replace(folder, kind=fs.FileType.Directory), *filter(lambda f: f.is_folder, _below(folder, set()))]
    elif glob.has_magic(part):
        matched = [each for each in folder.children() if fnmatchcase(each.path.name, part)]
        matched = [each for each in matched if _is_hidden(part) or not _is_hidden(each.path.name)]
    else:
        matched = [each for each in [folder.child(part)] if each.kind != fs.FileType.NotFound]
    for each in matched:
        yield from _matches(each, parts[1:])


def _local_kind(path: Path) -> fs.FileType:
    if path.is_dir():
        return fs.FileType.Directory
    if path.is_file():
        return fs.FileType.File
    return fs.FileType.Unknown if path.exists() else fs.FileType.NotFound
