"""Writing a file or a folder so that it appears whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from widedeep.errors import InputError


def check_writable(path: Path) -> Path:
    """Refuse a path that can't be written before any work is done for it. Returns its nearest existing parent."""
    parent = next((parent for parent in path.resolve().parents if parent.exists()), path)
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"Can't write {path}: {parent} isn't a folder that you may write to. Choose another --out.")
    return parent


def sync_folder(folder: Path) -> None:
    """Make its list of files outlast a power cut, where the system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def publishing(path: Path) -> Iterator[Path]:
    """Yield a draft path to write a file or a folder to. On success it takes the place of `path`."""
    desk = Path(tempfile.mkdtemp(prefix=".widedeep-", dir=check_writable(path)))
    draft, previous, path = desk / "new" / path.name, desk / "previous", path.resolve()
    try:
        draft.parent.mkdir()
        yield draft
        for file in draft.iterdir() if draft.is_dir() else [draft]:
            with file.open("r+b") as written:
                os.fsync(written.fileno())
        if path.exists() and path.is_dir() == draft.is_dir():  # what was kept private stays so
            shutil.copymode(path, draft)
        sync_folder(draft if draft.is_dir() else draft.parent)
        path.parent.mkdir(parents=True, exist_ok=True)
        if draft.is_dir() and path.is_dir():  # a rename can't replace a folder that holds files
            path.rename(previous)
        draft.replace(path)
        sync_folder(path.parent)
    finally:
        if previous.exists() and not path.exists():
            previous.rename(path)
        shutil.rmtree(desk, ignore_errors=True)
