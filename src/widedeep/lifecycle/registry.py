"""A folder of versions, one of which is live.

    registry.json     the index: the live version's number, a record of each version, and the latest refusals
    .registry.json    a second copy of the index, for when the first is damaged
    versions/N/       a model folder, which never changes
    drafts/           candidates that aren't versions yet
    unlisted/         versions that were found on disk but not in the index

Replacing `registry.json` is the only step that readers can see, and it is atomic. A version is whole
on disk before it is named there, and is deleted only after it no longer is. Writers hold a lock.
"""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from widedeep.data.publishing import REGISTRY, check_writable, locked, sync_folder
from widedeep.errors import InputError, listing
from widedeep.lifecycle.index import Record, is_untouched, new_index, read_index, remove_index, write_index
from widedeep.model import store

KEPT_REFUSALS = 100


def is_registry(path: Path) -> bool:
    return (path / REGISTRY).is_file()


def resolve(path: Path) -> tuple[Path, int | None]:
    """The model folder that a path stands for and, if the path is a registry, the live version's number."""
    if not is_registry(path):
        return path, None
    if (live := (registry := Registry(path)).live) is None:
        raise InputError(f"The registry {path} has no version yet. Run `widedeep refresh` on it.")
    return registry.folder(live), live


def read_live[T](path: Path, read: Callable[[Path, int | None], T]) -> T:
    """Call `read` with what `resolve` gives, and again if that version was replaced and deleted meanwhile."""
    while True:
        live = resolve(path)
        try:
            return read(*live)
        except InputError:
            if resolve(path) == live:
                raise


class Registry:
    """As it was when opened. Change it only within `locked`."""

    def __init__(self, path: Path) -> None:
        self.path, self._index = path, read_index(path)

    @classmethod
    @contextmanager
    def locked(cls, path: Path, create: bool = False) -> Iterator[Registry]:
        """Waits for any other writer, and clears the remains of one that was killed."""
        if create and not is_registry(path):
            check_writable(path, is_folder=True)
            if _holds_something(path) and not is_registry(path):  # another writer may have made it one meanwhile
                raise InputError(f"{path} exists and isn't a registry. Name a new or an empty folder.")
        else:
            cls(path)
        with locked(path):
            if is_new := not is_registry(path):
                write_index(path, new_index())
            cls(path)._set_aside()
            cls(path)._tidy()
            try:
                yield cls(path)
            finally:
                cls(path)._tidy()
                if is_new and is_untouched(cls(path)._index):  # a first refresh that failed leaves nothing
                    remove_index(path)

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
        write_index(self.path, self._index | changes)
        self._index |= changes

    def _set_aside(self) -> None:
        """A version newer than the index knows may be a killed writer's, or the index may be a backup. It is kept.

        So is any other, if the index is from before checksums, and so can't be trusted to have let go of it.
        """
        newest = max((each["version"] for each in self._index["versions"]), default=0)
        for folder in self._unnamed():
            if int(folder.name) > newest or "checksum" not in self._index:
                (self.path / "unlisted").mkdir(exist_ok=True)
                folder.rename(self.path / "unlisted" / f"{folder.name}-{time.time_ns()}")

    def _tidy(self) -> None:
        for remains in [self.path / "drafts", *self._unnamed()]:
            shutil.rmtree(remains, ignore_errors=True)

    def _unnamed(self) -> list[Path]:
        named = {str(each["version"]) for each in self._index["versions"]}
        return [each for each in self.path.glob("versions/*") if each.name.isdecimal() and each.name not in named]


def _holds_something(path: Path) -> bool:
    if not path.is_dir():
        return path.exists()
    return any(not each.name.startswith((".", "lost+found")) for each in path.iterdir())


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
