"""The server as processes: uvicorn, with one worker or several."""

import gc
import ipaddress
import json
import logging
import os
import socket
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import uvicorn
from uvicorn.supervisors import Multiprocess

from widedeep.errors import InputError, Notices
from widedeep.lifecycle.registry import resolve
from widedeep.model import store

log = logging.getLogger(__name__)

SETTINGS = "WIDEDEEP_SERVER"
"""The variable in which workers, being new processes, find their settings."""


def serve(path: Path, host: str, port: int, workers: int, token: str | None, queue: int, poll: float) -> None:
    if workers < 1 or queue < 1 or poll <= 0 or not 0 <= port < 1 << 16:
        raise InputError("--workers, --queue and --poll must be above 0, and --port from 0 to 65535.")
    if token is not None and not (token and token.isascii() and token.isprintable()):
        raise InputError("The token is empty, or has characters that a header can't carry. Use printable ASCII.")
    folder, version = resolve(path)
    store.verify(folder)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise InputError(
            f"Can't listen on {host} port {port}: {error.strerror}. Choose another --host or --port."
        ) from None
    address, port = listener.getsockname()[:2]
    if not (token or ipaddress.ip_address(address).is_loopback):
        log.warning("Anyone who can reach %s can use the model. Set WIDEDEEP_TOKEN to ask for a token.", host)
    log.info("Serving version %s on http://%s:%s once it is warm.", version, f"[{host}]" if ":" in host else host, port)

    with closing(listener), ExitStack() as temporary:
        os.environ[SETTINGS] = json.dumps({"path": str(path), "token": token, "queue": queue, "poll": poll})
        if workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = temporary.enter_context(tempfile.TemporaryDirectory())
            os.environ.setdefault("PJRT_NPROC", str(max(1, (os.cpu_count() or 1) // workers)))
        config = uvicorn.Config(
            f"{__name__}:worker",
            factory=True,
            workers=workers,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_worker_healthcheck=600,
        )
        with suppress(KeyboardInterrupt):
            if workers > 1:
                Multiprocess(config, sockets=[listener]).run()
            else:
                uvicorn.Server(config).run([listener])


def worker() -> Any:
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)  # a request waits for its one result anyway
    from widedeep.serving.app import Server

    if not (logger := logging.getLogger("widedeep")).handlers:
        logger.addHandler(Notices())
        logger.setLevel(logging.INFO)
    gc.freeze()  # collections then pass over the libraries, and are too short to show in a request's time
    settings = json.loads(os.environ[SETTINGS])
    return Server(Path(settings.pop("path")), **settings).app()
