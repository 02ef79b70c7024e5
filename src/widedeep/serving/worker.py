"""One process that answers requests: the whole server, or one of its workers."""

import gc
import os
import socket
import threading
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import override

import uvicorn

from widedeep.serving.connections import Connection

GRACE_SECONDS = 10
"""After SIGTERM or Ctrl-C, the server has ended within this long, whatever its clients and workers are doing."""
FINISHING_SECONDS, WORKER_SECONDS = GRACE_SECONDS - 3, GRACE_SECONDS - 2
"""Of that time: how long requests have to finish, and then a worker to end."""
IDLE_SECONDS = 620
"""Load balancers keep an idle connection for up to ten minutes. One that the server closed first would fail."""


@dataclass(frozen=True)
class Settings:
    path: Path
    token: str | None
    queue: int
    poll: float


def warm_server(settings: Settings) -> uvicorn.Server:
    """A server whose model is loaded and compiled."""
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)  # a request waits for its one result anyway
    from widedeep.serving.app import Server

    gc.freeze()  # collections then pass over the libraries, and are too short to show in a request's time
    config = uvicorn.Config(
        Server(settings.path, settings.token, settings.queue, settings.poll).app(),
        http=Connection,
        ws="none",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=FINISHING_SECONDS,
    )
    return _PunctualServer(config)


class _PunctualServer(uvicorn.Server):
    """Once told to stop, it ends the process in time, even if a request is stuck where it can't be cancelled."""

    _deadline: threading.Timer | None = None

    @override
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        super().handle_exit(sig, frame)
        if not self._deadline:
            self._deadline = threading.Timer(WORKER_SECONDS, os._exit, [128 + sig])
            self._deadline.daemon = True
            self._deadline.start()

    @override
    def run(self, sockets: list[socket.socket] | None = None) -> None:
        try:
            super().run(sockets)
        finally:
            if self._deadline:  # a program that called `serve` goes on after Ctrl-C
                self._deadline.cancel()
