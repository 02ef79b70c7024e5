"""uvicorn's HTTP/1.1 protocol, extended for two kinds of client that it leaves without an answer."""

from typing import Any, cast, override

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class Connection(HttpToolsProtocol):
    """One client's connection.

    Java's client and `curl --http2` offer to upgrade to HTTP/2. A server may ignore that, but the parser then skips
    the request's body. So such a request's head is parsed again without the offer.

    A client may also close its sending side once its request is out, and still wait for the answer.
    """

    _offers_upgrade = False
    _is_half_closed = False

    @override
    def data_received(self, data: bytes | memoryview) -> None:
        self._unset_keepalive_if_required()
        while self.parser is not None:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserError:
                self.send_400_response("Invalid HTTP request received.")
                return
            except httptools.HttpParserUpgrade as upgrade:
                if self.parser.get_method() == b"CONNECT":  # it asks for a tunnel by its method, not by a header
                    self.send_400_response("This server is no proxy.")
                    return
                data = self._head_without_upgrade() + bytes(data[upgrade.args[0] :])
                self.parser = httptools.HttpRequestParser(cast(Any, self))
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn's own has

    def _head_without_upgrade(self) -> bytes:
        request = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        headers = [name + b": " + value for name, value in self.headers if name != b"upgrade"]
        return b"\r\n".join([request, *headers, b"", b""])

    @override
    def on_headers_complete(self) -> None:
        self._offers_upgrade = self.parser.should_upgrade()
        if not self._offers_upgrade:
            super().on_headers_complete()

    @override
    def on_message_complete(self) -> None:
        if not self._offers_upgrade:
            super().on_message_complete()

    @override
    def eof_received(self) -> bool:  # type: ignore[override]
        """True keeps the connection open for writing. That is of use only if a whole request awaits its answer."""
        self._is_half_closed = True
        return self.cycle is not None and not self.cycle.more_body and not self.cycle.response_complete

    @override
    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self._is_half_closed and self.cycle.response_complete:
            self.transport.close()
