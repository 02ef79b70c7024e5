"""Starting the server: in this process, or as several workers."""

import ipaddress
import logging
import socket
from contextlib import closing, suppress
from pathlib import Path

from widedeep.errors import InputError
from widedeep.lifecycle.registry import read_live
from widedeep.model import folder, store
from widedeep.serving.supervising import Supervisor
from widedeep.serving.worker import Settings, warm_server

log = logging.getLogger(__name__)


def serve(path: Path, host: str, port: int, workers: int, token: str | None, queue: int, poll: float) -> None:
    if workers < 1 or queue < 1 or poll <= 0 or not 0 <= port < 1 << 16:
        raise InputError("--workers, --queue and --poll must be above 0, and --port from 0 to 65535.")
    if token is not None and not (token and token.isascii() and token.isprintable()):
        raise InputError("The token is empty, or has characters that a header can't carry. Use printable ASCII.")
    version = read_live(path, _verified)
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

    settings = Settings(path, token, queue, poll)
    with closing(listener), suppress(KeyboardInterrupt):
        if workers > 1:
            Supervisor(settings, listener, workers).run()
        else:
            warm_server(settings).run([listener])


def _verified(model: Path, number: int | None) -> int | str:
    """The name of the version, once its files have been checked."""
    store.verify(model)
    return number or folder.identity(model)
