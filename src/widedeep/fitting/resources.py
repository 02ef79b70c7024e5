"""Where and how safely a job runs. None of it changes the model."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from widedeep.errors import InputError, needing
from widedeep.model.folder import CHECKPOINT
from widedeep.progress import Progress

if TYPE_CHECKING:
    from widedeep.fitting.teaching import Teacher


@dataclass(frozen=True)
class Resources:
    out: Path | None = None
    resume: bool = False
    checkpoint_every: float = 300
    workers: int = 1
    ray_address: str | None = None
    split_tables: bool = False

    def __post_init__(self) -> None:
        if self.resume and not self.out:
            raise InputError("A checkpoint is kept beside `out`, so `resume` needs that.")
        if self.workers < 1 or not self.checkpoint_every >= 0:
            raise InputError("--workers must be 1 or more, and --checkpoint-every can't be negative.")
        if self.workers == 1 and (self.ray_address or self.split_tables):
            raise InputError("--ray-address and --split-tables need --workers 2 or more.")
        if self.workers > 1 and not find_spec("ray"):  # Ray reads its settings on import, so that must wait
            with needing("ray", "Training on several workers"):
                import ray  # noqa: F401

    @property
    def checkpoint(self) -> Path | None:
        """Beside `out`, or inside it if nothing may be written beside it, as is usual for a mounted volume."""
        if self.out and self.out.is_dir() and not os.access(self.out.absolute().parent, os.W_OK):
            return self.out / CHECKPOINT
        return self.out and Path(f"{self.out.absolute()}{CHECKPOINT}")

    @contextmanager
    def teacher(self, progress: Progress) -> Iterator[Teacher]:
        from widedeep.fitting.teaching import Teacher
        from widedeep.training.checkpoints import Checkpoints, Keeper

        keeper = Checkpoints(self.checkpoint, self.checkpoint_every, self.resume) if self.checkpoint else Keeper()
        if self.workers == 1:
            yield Teacher(progress, keeper=keeper)
            return
        from widedeep.fitting.cluster import ClusterTeacher, connected

        with connected(self.workers, self.ray_address):
            yield ClusterTeacher(progress, keeper=keeper, workers=self.workers, split=self.split_tables)


@contextmanager
def scratch_in(folder: Path | None) -> Iterator[None]:
    if folder and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"--scratch {folder} isn't a folder that you may write to. Make it, or name another.")
    before, tempfile.tempdir = tempfile.tempdir, str(folder.absolute()) if folder else tempfile.tempdir
    try:
        yield
    finally:
        tempfile.tempdir = before
