"""A model's folder as a set of files: how it is replaced in one step, and read as one model meanwhile.

A folder that holds files can't be renamed over, and one that is a mount point can't be renamed at all. So a writer
works inside it, under a lock:

1. It writes the new files to a draft folder.
2. It renames that to `.next`. This is the one step that changes the model.
3. It moves the files from `.next` into their places, the manifest last.

A reader looks for each file in `.next` first, so it sees the new model from step 2 on, even if the writer was killed.
It takes no lock. It opens all the files, and starts again if the manifest has been replaced meanwhile.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from widedeep.data.publishing import (
    DRAFT_PREFIX,
    LOCK,
    check_writable,
    draft_folder,
    locked,
    replace_file,
    sync_file,
    sync_folder,
)
from widedeep.data.threads import in_parallel
from widedeep.errors import InputError, listing

FORMAT, MANIFEST, NEXT = "widedeep-model", "model.json", ".next"
Manifest = dict[str, Any]
MODEL_FILE = re.compile(
    r"model\.json|(weights|features|optimizer|logbook)\.safetensors|(values|table-\d+|latest-(user|item))\.parquet"
)
CHECKPOINT = ".checkpoint"
_HARMLESS = (DRAFT_PREFIX, LOCK, NEXT, CHECKPOINT, ".DS_Store", ".nfs", "lost+found")
"""How the names begin of what may lie beside a model's files."""


class Snapshot:
    """One model's manifest and its open files, which stay that model's whatever becomes of the folder."""

    def __init__(self, path: Path, manifest: Manifest, files: dict[str, IO[bytes] | None]) -> None:
        self.path, self.manifest, self._files = path, manifest, files

    @property
    def identity(self) -> str:
        """A short name for the model's content."""
        return _identity(self.manifest)

    def check_manifest(self) -> None:
        if self.manifest.get("checksum") != _checksum_of(self.manifest):
            raise _damaged(self.path, MANIFEST)

    def read(self, name: str) -> bytes:
        """A file's content, once it has been held against its checksum."""
        if file := self._files[name]:
            file.seek(0)
            if hashlib.sha256(content := file.read()).hexdigest() == self.manifest["files"][name]:
                return content
        raise _damaged(self.path, name)


@contextmanager
def opened(path: Path) -> Iterator[Snapshot]:
    while True:
        with ExitStack() as stack:
            file = stack.enter_context(_open_manifest(path))
            manifest = _parse_manifest(path, file)
            files: dict[str, IO[bytes] | None] = dict.fromkeys(manifest["files"])
            for name in filter(MODEL_FILE.fullmatch, files):
                with suppress(OSError):  # if it is read, that will report it
                    files[name] = stack.enter_context(_open(path, name))
            with _open_manifest(path) as now:
                is_current = os.path.sameopenfile(file.fileno(), now.fileno())
            if is_current:
                yield Snapshot(path, manifest, files)
                return


def identity(path: Path) -> str:
    """`Snapshot.identity`, without opening the other files."""
    with _open_manifest(path) as file:
        return _identity(_parse_manifest(path, file))


def write(folder: Path, write_files: Callable[[Path], Manifest]) -> str:
    """Fill a new folder that nobody reads yet, and return the model's identity.

    `write_files` writes all but the manifest, and returns that, less its checksums.
    """
    folder.mkdir(parents=True, exist_ok=True)
    manifest = write_files(folder)
    files = sorted(folder.iterdir())
    manifest["files"] = dict(zip((file.name for file in files), in_parallel(_sealed, files), strict=True))
    manifest["checksum"] = _checksum_of(manifest)
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
    sync_file(folder / MANIFEST)
    sync_folder(folder)
    return _identity(manifest)


def replace(path: Path, write_files: Callable[[Path], Manifest]) -> str:
    """As `write`, in a folder that may hold a model which others are reading or replacing."""
    check_destination(path)
    with locked(path):
        _install_next(path)  # a killed writer's
        with draft_folder(path) as draft:
            written = write(draft, write_files)
            draft.replace(path / NEXT)
            sync_folder(path)
        _install_next(path)
    sync_folder(path.parent)
    return written


def _install_next(path: Path) -> None:
    if not (waiting := path / NEXT).is_dir():
        return
    if (waiting / MANIFEST).exists():
        kept = {MANIFEST, *json.loads((waiting / MANIFEST).read_bytes())["files"]}
        for file in [file for file in waiting.iterdir() if file.name != MANIFEST]:
            replace_file(file, path / file.name)
        for file in [file for file in path.iterdir() if MODEL_FILE.fullmatch(file.name) and file.name not in kept]:
            file.unlink()
        sync_folder(path)
        replace_file(waiting / MANIFEST, path / MANIFEST)
    waiting.rmdir()
    sync_folder(path)


def check_destination(path: Path) -> None:
    """Refuse a path unless it is free, an empty folder, or a model with nothing else in its folder."""
    check_writable(path, is_folder=True)
    if Path.cwd().is_relative_to(path.resolve()):
        raise InputError(f"Can't save to {path}: it holds the working directory. Name a folder inside, such as model.")
    try:
        names = [file.name for file in path.iterdir() if not file.name.startswith(_HARMLESS)]
        if names:
            identity(path)
    except FileNotFoundError:
        return
    except InputError, NotADirectoryError:
        raise InputError(f"{path} exists and isn't a model, so it won't be replaced. Choose another --out.") from None
    if others := sorted(name for name in names if not MODEL_FILE.fullmatch(name)):
        raise InputError(
            f"{path} holds {listing(others)} besides a model, so it won't be replaced. "
            "Move them out, or choose another --out."
        )


def is_model(path: Path) -> bool:
    with suppress(InputError):
        return bool(identity(path))
    return False


def is_part_of_model(file: Path) -> bool:
    """Whether a file of this name belongs to a model there, or would be taken for part of it."""
    return bool(MODEL_FILE.fullmatch(file.name)) and is_model(file.parent)


def _open(path: Path, name: str) -> IO[bytes]:
    with suppress(FileNotFoundError):
        return (path / NEXT / name).open("rb")
    return (path / name).open("rb")


def _open_manifest(path: Path) -> IO[bytes]:
    try:
        return _open(path, MANIFEST)
    except OSError as error:
        raise InputError(
            f"No model at {path}: can't read {MANIFEST} there ({error.strerror}). Pass a folder that `train` wrote."
        ) from None


def _parse_manifest(path: Path, file: IO[bytes]) -> Manifest:
    try:
        manifest = json.load(file)
    except ValueError:
        raise _damaged(path, MANIFEST) from None
    if not (
        isinstance(manifest, dict) and manifest.get("format") == FORMAT and isinstance(manifest.get("files"), dict)
    ):
        raise InputError(f"{path} isn't a widedeep model. Pass a folder that `train` wrote.")
    return manifest


def _identity(manifest: Manifest) -> str:
    return str(manifest.get("checksum"))[:12]


def _checksum_of(manifest: Manifest) -> str:
    content = {key: value for key, value in manifest.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _sealed(file: Path) -> str:
    """A file's checksum, once it is safely on disk."""
    sync_file(file)
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _damaged(path: Path, file: str) -> InputError:
    return InputError(f"The model {path} is damaged: {file} is missing or has changed. Copy or train it again.")
