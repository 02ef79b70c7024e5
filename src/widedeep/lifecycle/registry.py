"""A folder of versions, one of which is live.

    registry.json     the live version's number, a record of each version, and the latest refusals
    versions/N/       a model folder, which never changes
    drafts/           candidates that aren't versions yet
    unlisted/         versions that were found on disk but not in registry.json

Replacing `registry.json` is the only step that readers can see, and it is atomic. A version is whole
on disk before it is named there, and is deleted only after it no longer is. Writers hold a lock.
"""

import json
import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from widedeep.data.publishing import check_writable, publishing, sync_folder
from widedeep.errors import InputError, listing
from widedeep.model import store

log = logging.getLogger(__name__)

FORMAT, FORMAT_VERSION = "widedeep-registry", 1
KEEP, KEPT_REFUSALS = 10, 100
Record = dict[str, Any]
EMPTY: Record = {
    "format": FORMAT,
    "format_version": FORMAT_VERSION,
    "live": None,
    "keep": KEEP,
    "versions": [],
    "refusals": [],
}


def is_registry(path: Path) -> bool:
    return (path / store.REGISTRY).is_file()


def resolve(path: Path) -> tuple[Path, int | str]:
    """The model folder that a path stands for, and its version: a registry's number, or a model's own digest."""
    if not is_registry(path):
        return path, store.identity(path)
    if (live := (registry := Registry(path)).live) is None:
        raise InputError(f"The registry {path} has no version yet. Run `widedeep refresh` on it.")
    return registry.folder(live), live


class Registry:
    """As it was when opened. Change it only within `locked`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._index = json.loads((path / store.REGISTRY).read_bytes())
        except OSError as error:
            problem = f"can't read {store.REGISTRY} there ({error.strerror})"
            raise InputError(f"No registry at {path}: {problem}. Pass a folder that `refresh` wrote.") from None
        except ValueError:
            self._index = None
        if not isinstance(self._index, dict) or self._index.get("format") != FORMAT:
            raise InputError(f"{path / store.REGISTRY} is damaged. Restore it; the models in versions/ still load.")
        if self._index.get("format_version") != FORMAT_VERSION:
            raise InputError(f"{path} has registry format {self._index.get('format_version')}. Upgrade widedeep.")

    @classmethod
    @contextmanager
    def locked(cls, path: Path, create: bool = False) -> Iterator[Registry]:
        """Waits for any other writer. The system frees the lock of one that was killed, and its remains are cleared."""
        is_new = not path.exists()
        if create and not is_registry(path):
            check_writable(path)
            is_taken = not is_new and (not path.is_dir() or any(f.name[0] != "." for f in path.iterdir()))
            if is_taken and not is_registry(path):  # another writer may have made it one meanwhile
                raise InputError(f"{path} exists and isn't a registry. Name a new or an empty folder.")
            path.mkdir(parents=True, exist_ok=True)
        else:
            cls(path)
        lock = FileLock(path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            log.info("Waiting for another change to %s to finish.", path)
            lock.acquire()
        try:
            if not is_registry(path):
                _write(path, EMPTY)
            cls(path)._set_aside()
            cls(path)._tidy()
            try:
                yield cls(path)
            finally:
                cls(path)._tidy()
                if is_new and cls(path)._index | {"keep": KEEP} == EMPTY:  # a first refresh that failed leaves nothing
                    shutil.rmtree(path, ignore_errors=True)
        finally:
            lock.release()

    @property
    def live(self) -> int | None:
        return self._index["live"]

    def folder(self, version: int) -> Path:
        return self.path / "versions" / str(version)

    def draft(self, name: str) -> Path:
        return self.path / "drafts" / name

    def listing(self) -> Record:
        return {key: self._index[key] for key in ("live", "keep", "versions", "refusals")}

    def keep(self, count: int) -> None:
        if count < 2:
            raise InputError(f"--keep is {count}. Keep at least 2 versions, so that there is one to roll back to.")
        self._change(keep=count)

    def promote(self, draft: Path, record: Record) -> int:
        """Make a draft the live version, and let the oldest go. Its parent stays, to roll back to."""
        versions = self._index["versions"]
        number = max((each["version"] for each in versions), default=0) + 1
        self.folder(number).parent.mkdir(exist_ok=True)
        draft.rename(self.folder(number))
        sync_folder(self.folder(number).parent)
        versions = [*versions, {"version": number, "parent": self.live, "created": _now()} | record]
        kept = sorted(versions, key=lambda each: (each["version"] in (number, self.live), each["version"]))
        self._change(live=number, versions=[each for each in versions if each in kept[-self._index["keep"] :]])
        return number

    def refuse(self, record: Record) -> None:
        refusals = [*self._index["refusals"], {"parent": self.live, "created": _now()} | record]
        self._change(refusals=refusals[-KEPT_REFUSALS:])

    def roll_back(self, version: int | None) -> int:
        """By default to the live version's parent."""
        parents = {each["version"]: each["parent"] for each in self._index["versions"]}
        if (chosen := parents.get(self.live) if version is None else version) not in parents:
            wanted = "version before the live one" if version is None else f"version {version}"
            raise InputError(f"{self.path} has no {wanted}. It has {listing(parents) or 'none'}.")
        assert chosen is not None
        store.load(self.folder(chosen))  # a damaged one is refused
        self._change(live=chosen)
        return chosen

    def _change(self, **changes: Any) -> None:
        _write(self.path, self._index | changes)
        self._index |= changes

    def _set_aside(self) -> None:
        """A version newer than the index knows may be a killed writer's, or the index may be a backup. It is kept."""
        newest = max((each["version"] for each in self._index["versions"]), default=0)
        for folder in self.path.glob("versions/*"):
            if folder.name.isdigit() and int(folder.name) > newest:
                (self.path / "unlisted").mkdir(exist_ok=True)
                folder.rename(self.path / "unlisted" / f"{folder.name}-{time.time_ns()}")

    def _tidy(self) -> None:
        named = {str(each["version"]) for each in self._index["versions"]}
        unnamed = [each for each in self.path.glob("versions/*") if each.name.isdigit() and each.name not in named]
        for remains in [self.path / "drafts", *self.path.glob(".widedeep-*"), *unnamed]:
            shutil.rmtree(remains, ignore_errors=True)


def _write(path: Path, index: Record) -> None:
    with publishing(path / store.REGISTRY) as draft:
        draft.write_text(json.dumps(index, indent=1) + "\n")


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
