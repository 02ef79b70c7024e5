"""The model that is being served, and how a newer one takes its place."""

import gc
import logging
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from widedeep.lifecycle.registry import read_live, resolve
from widedeep.model import folder, store
from widedeep.model.answering import Answerer
from widedeep.model.scoring import Scorer

log = logging.getLogger(__name__)


class Served(NamedTuple):
    """A request takes one of these and keeps to it, so no answer mixes versions."""

    answerer: Answerer
    version: int | str
    """A registry's number or, for a plain model, its identity."""
    identity: str
    """A digest of the model. A registry that is built anew has other models under the same numbers."""

    @classmethod
    def load(cls, model: Path, number: int | None) -> Served:
        with folder.opened(model) as snapshot:
            trained = store.from_snapshot(snapshot, for_scoring=True)
        return cls(Answerer(Scorer(trained)).warm(), number or snapshot.identity, snapshot.identity)


class Follower:
    def __init__(self, path: Path) -> None:
        self._path, self._stopped = path, threading.Event()
        self.served = read_live(path, Served.load)
        self.failures = 0
        self._broken: object = None

    def look(self) -> None:
        """Load and warm the live version aside, if it has changed, and then swap it in."""
        target: object = "unreadable"
        try:
            model, number = resolve(self._path)
            identity = folder.identity(model)
            if (number or identity, identity) == (self.served.version, self.served.identity):
                return
            # A broken version is tried again only once its files have changed.
            target = number, identity, _times_of_change(model)
            if target != self._broken:
                self.served = read_live(self._path, Served.load)
                gc.collect()  # the old model has cycles, and is large
                log.info("Serving version %s.", self.served.version)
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
        """A version that is being loaded is waited for only briefly."""
        self._stopped.set()
        self._thread.join(0.5)


def _times_of_change(model: Path) -> dict[str, int]:
    times = {}
    for file in model.iterdir():
        with suppress(FileNotFoundError):  # a writer's draft, or its lock
            times[file.name] = file.stat().st_mtime_ns
    return times
