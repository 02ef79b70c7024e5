"""The server over real sockets: clients that offer HTTP/2 or close their sending side."""

import gc
import http.client
import json
import socket
import threading

import pytest
from tables import scores

from widedeep.serving.worker import Settings, warm_server

BODY = b'{"rows": [{"x": 7}]}'
UPGRADE = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}


@pytest.fixture(scope="module")
def server(line, tmp_path_factory):
    line.save(path := tmp_path_factory.mktemp("connections") / "model")
    server, listener = warm_server(Settings(path, None, 8, 60)), socket.create_server(("127.0.0.1", 0))
    server.address = listener.getsockname()
    (thread := threading.Thread(target=server.run, args=[[listener]])).start()
    yield server
    server.should_exit = True
    thread.join()
    gc.unfreeze()


def test_an_offer_of_http_2_is_ignored_and_the_connection_goes_on(server, line):
    client = http.client.HTTPConnection(*server.address, timeout=30)
    client.connect()
    opened = client.sock
    for body in BODY, iter([BODY[:5], BODY[5:]]), BODY + b" " * 200_000:  # by length, in chunks, and in many packets
        client.request("POST", "/v1/predict", body, UPGRADE)
        assert json.load(client.getresponse())["scores"] == pytest.approx(scores(line, {"x": [7]}))
    client.request("GET", "/healthz", headers=UPGRADE)
    assert json.load(client.getresponse())["status"] == "ok" and client.sock is opened
    client.close()


@pytest.mark.parametrize(
    ("sent", "answers"),
    [(lambda request: request, 1), (lambda request: request * 2, 2), (lambda request: request[:-1], 0)],
)
def test_a_client_that_closes_its_sending_side_gets_an_answer_to_each_whole_request(server, sent, answers):
    with socket.create_connection(server.address, 30) as client:
        client.sendall(
            sent(b"POST /v1/predict HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%b" % (len(BODY), BODY))
        )
        client.shutdown(socket.SHUT_WR)
        assert client.makefile("rb").read().count(b'{"scores":') == answers  # and then the server closes too


def test_a_stalled_upload_is_refused(server, monkeypatch):
    monkeypatch.setattr("widedeep.serving.app.UPLOAD_SECONDS", 0.1)
    with socket.create_connection(server.address, 30) as client:
        client.sendall(b"POST /v1/predict HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n{")
        assert client.makefile("rb").read().startswith(b"HTTP/1.1 408")


def test_idle_connections_outlast_a_load_balancers(server):
    assert server.config.timeout_keep_alive > 600
