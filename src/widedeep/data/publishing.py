"""Writing a file so that it appears whole or not at all, and the locks and drafts that writers use for that."""

import logging
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from widedeep.errors import InputError

log = logging.getLogger(__name__)

DRAFT_PREFIX, LOCK = ".widedeep-", ".lock"
REGISTRY, REGISTRY_FOLDERS = "registry.json", ("versions", "drafts", "unlisted")
STORE_SCHEMES = ("s3:", "gs:", "gcs:", "abfs:", "abfss:", "hdfs:")
ABANDONED_SECONDS = 86_400


def check_writable(path: Path, is_folder: bool = False) -> None:
    """Refuse a path that can't be written, or that wouldn't be left alone, before any work is done for it."""
    if path.parts and path.parts[0].lower() in STORE_SCHEMES:
        raise InputError("Results can't be written to an object store. Give --out a path on this machine.")
    resolved = path.resolve()
    for folder in resolved, *resolved.parents:
        if folder.name in REGISTRY_FOLDERS and (folder.parent / REGISTRY).is_file():
            raise InputError(
                f"{path} is among a registry's {folder.name}, which only the registry may change. "
                "Name the registry, or another --out."
            )
    folder = resolved if is_folder and resolved.is_dir() else _nearest_folder(resolved)
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Can't write {path}: {folder} isn't a folder that you may write to. Choose another --out.")


@contextmanager
def publishing(path: Path) -> Iterator[Path]:
    """Yield a path to write a draft of the file to. On success the draft takes the place of `path`."""
    check_writable(path)
    path, name = path.resolve(), path.name
    with draft_folder(_nearest_folder(path)) as folder:
        yield (draft := folder / name)
        sync_file(draft)
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(draft, path)
        sync_folder(path.parent)


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A new, hidden folder that is removed afterwards. Those that killed writers left in `parent` are removed first."""
    _remove_abandoned_drafts(parent)
    desk = Path(tempfile.mkdtemp(prefix=DRAFT_PREFIX, dir=parent))
    with FileLock(desk / LOCK):  # the sign that its writer is alive
        try:
            (draft := desk / "new").mkdir()
            yield draft
        finally:
            shutil.rmtree(desk, ignore_errors=True)


def _remove_abandoned_drafts(parent: Path) -> None:
    for desk in parent.glob(DRAFT_PREFIX + "[a-z0-9_]" * 8):
        with suppress(OSError):  # it is in use, has just gone, or is another user's
            # Any other is a user's, or holds the only copy of a model that release 0.1.0 was killed in replacing.
            if not {each.name for each in desk.iterdir()} <= {LOCK, "new"}:
                continue
            if (desk / LOCK).exists():
                with FileLock(desk / LOCK, blocking=False):
                    shutil.rmtree(desk)
            elif time.time() - desk.stat().st_mtime > ABANDONED_SECONDS:
                shutil.rmtree(desk)
            else:
                desk.rmdir()  # only if it is empty. A writer that has just made it makes it again, for its lock


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for the folder's other writers, and keep them out. The system frees the lock of one that is killed.

    The folder is made if there is none, and removed again if nothing was then written to it.
    """
    is_new, lock = not folder.exists(), FileLock(folder.resolve() / LOCK, is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for another change to %s to finish.", folder)
        lock.acquire()
    try:
        yield
    finally:
        with suppress(OSError):
            if lock.lock_counter == 1:  # a waiting writer notices that the file has gone, and makes another
                Path(lock.lock_file).unlink()
            if is_new:
                folder.rmdir()
        lock.release()


def replace_file(draft: Path, path: Path) -> None:
    """In one step. What was kept private stays so."""
    if path.is_file():
        shutil.copymode(path, draft)
    draft.replace(path)


def sync_file(file: Path) -> None:
    with file.open("r+b") as written:
        os.fsync(written.fileno())


def sync_folder(folder: Path) -> None:
    """Make its list of files outlast a power cut, where the system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _nearest_folder(path: Path) -> Path:
    return next((parent for parent in path.parents if parent.exists()), path)
