"""The server's processes: real clients, workers that die or can't start, and stopping."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx
import psutil
import pytest
from tables import scores

from widedeep.serving.worker import GRACE_SECONDS

BODY = '{"rows": [{"x": 7}]}'
JAVA = """
import java.net.URI;
import java.net.http.*;

public class Ask {
    public static void main(String[] arguments) throws Exception {
        var body = HttpRequest.BodyPublishers.ofString(arguments[1]);
        var request = HttpRequest.newBuilder(URI.create(arguments[0])).POST(body).build();
        System.out.println(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
    }
}
"""


@pytest.fixture
def folder(line, tmp_path):
    line.save(tmp_path / "model")
    return tmp_path / "model"


@contextmanager
def serving(folder, *options, program=("-m", "widedeep")):
    command = [sys.executable, *program, "serve", folder, "--port=0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as server:
        try:
            server.port = int(re.search(r"127.0.0.1:(\d+)", server.stderr.readline())[1])
            server.url = f"http://127.0.0.1:{server.port}/v1/predict"
            yield server
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def ask(server):
    return httpx.post(server.url, content=BODY, timeout=120, trust_env=False).json()["scores"]


def workers(server):
    return [each for each in psutil.Process(server.pid).children() if is_worker(each)]


def is_worker(process):
    with suppress(psutil.Error):
        return "spawn_main" in " ".join(process.cmdline())


def eventually(holds):
    for _ in range(600):
        if holds():
            return True
        time.sleep(0.1)
    return False


def test_java_and_curl_get_scores(folder, line, tmp_path):
    (tmp_path / "Ask.java").write_text(JAVA)
    with serving(folder) as server:
        java = ["java", tmp_path / "Ask.java", server.url, BODY]
        for client in java, ["curl", "-sS", "--noproxy", "*", "--http2", server.url, "-d", BODY]:
            answer = subprocess.check_output(client, timeout=120)
            assert json.loads(answer)["scores"] == pytest.approx(scores(line, {"x": [7]}))


@pytest.mark.parametrize("count", [1, 2])
def test_sigterm_ends_it_despite_a_stalled_upload_and_a_frozen_worker(folder, count):
    with serving(folder, f"--workers={count}") as server:
        ask(server)
        with socket.create_connection(("127.0.0.1", server.port)) as stalled:
            stalled.sendall(b"POST /v1/predict HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n{")
            ask(server)
            for worker in (children := workers(server))[:1]:
                worker.suspend()
            server.terminate()
            server.wait(GRACE_SECONDS)
        assert not any(each.is_running() for each in children)


def test_sigterm_ends_it_despite_a_request_that_never_returns(folder):
    script = """if True:
        import sys, time, widedeep.cli, widedeep.serving.app as app
        app.predict = lambda *_: print("stuck", file=sys.stderr) or time.sleep(600)
        widedeep.cli.main()
    """
    with (
        serving(folder, program=["-c", script]) as server,
        socket.create_connection(("127.0.0.1", server.port)) as client,
    ):
        client.sendall(b"POST /v1/predict HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n{}")
        assert "stuck" in server.stderr.readline()
        server.terminate()
        server.wait(GRACE_SECONDS)


def test_a_killed_worker_is_replaced_and_none_outlives_the_supervisor(folder):
    with serving(folder, "--workers=2") as server:
        expected = ask(server)
        for worker in (first := workers(server)):
            worker.kill()
            assert eventually(lambda: len(set(workers(server)) - {worker}) == 2)  # noqa: B023 (it is called at once)
            assert ask(server) == expected
        assert not set(second := workers(server)) & set(first)
        server.kill()
        assert eventually(lambda: not any(map(is_worker, second)))


def test_it_ends_with_the_reason_once_no_worker_can_load_the_model(folder):
    with serving(folder, "--workers=2") as server:
        ask(server)
        shutil.rmtree(folder)
        for worker in workers(server):
            worker.kill()
        assert server.wait(120) == 2 and "Error: No model at" in server.stderr.read()


def test_the_token_stays_out_of_the_environment_and_threads_follow_the_share(folder):
    script = """if True:
        import os, sys, threading, httpx, psutil, widedeep
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        os.cpu_count = lambda: 64

        def check():
            while not psutil.Process().net_connections():
                pass
            port = psutil.Process().net_connections()[0].laddr.port
            print(httpx.get(f"http://127.0.0.1:{port}/v1/model", timeout=120, trust_env=False).status_code)
            print("hunter2" in str([os.environ, *(each.environ() for each in psutil.Process().children())]))
            os.kill(os.getpid(), 2)

        threading.Thread(target=check).start()
        widedeep.serve(sys.argv[1], port=0, workers=2, token="hunter2")
        print(os.environ.keys() & {"PJRT_NPROC", "PROMETHEUS_MULTIPROC_DIR"}, widedeep.machine.cores())
    """
    printed = subprocess.check_output([sys.executable, "-c", script, folder], text=True, timeout=200)
    assert printed.split() == ["401", "False", "set()", "1"]
