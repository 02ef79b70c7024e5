"""The model that is being served, and how a newer one takes its place."""

import gc
import logging
import threading
from pathlib import Path
from typing import NamedTuple

from widedeep.lifecycle.registry import resolve
from widedeep.model import store
from widedeep.model.answering import Answerer
from widedeep.model.scoring import Scorer

log = logging.getLogger(__name__)


class Served(NamedTuple):
    """A request takes one of these and keeps to it, so no answer mixes versions."""

    answerer: Answerer
    version: int | str

    @classmethod
    def load(cls, folder: Path, version: int | str) -> Served:
        return cls(Answerer(Scorer(store.load(folder, for_scoring=True))).warm(), version)


class Follower:
    def __init__(self, path: Path) -> None:
        self._path, self._stopped = path, threading.Event()
        self.served = Served.load(*resolve(path))
        self.failures = 0
        self._broken: object = None

    def look(self) -> None:
        """Load and warm the live version aside, if it has changed, and then swap it in."""
        target: object = "unreadable"
        try:
            folder, version = resolve(self._path)
            # A broken version is tried again only once its files have changed.
            target = version, [(file.name, file.stat().st_mtime_ns) for file in sorted(folder.iterdir())]
            if version != self.served.version and target != self._broken:
                self.served = Served.load(folder, version)
                gc.collect()  # the old model has cycles, and is large
                log.info("Serving version %s.", version)
        except Exception as error:  # whatever is wrong with the new one, the old one must go on serving
            if target != self._broken:
                self._broken, self.failures = target, self.failures + 1
                log.warning(
                    "Still serving version %s, since the newer one can't be loaded: %s", self.served.version, error
                )

    def start(self, seconds: float) -> None:
        def follow() -> None:
            while not self._stopped.wait(seconds):
                self.look()

        self._thread = threading.Thread(target=follow, name="follower", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()
