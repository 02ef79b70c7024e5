"""Running our command, the peers' scripts and servers as processes, and timing them."""

import compileall
import json
import os
import re
import resource
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[1]
compileall.compile_dir(ROOT / "src", quiet=1)  # as pip does for the peers, and for any install but an editable one


def timed(command, environment=None):
    """The process's seconds from start to exit, and the JSON object on its last line."""
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-3000:]}")
    return time.perf_counter() - started, json.loads(done.stdout.splitlines()[-1])


def measured(*arguments):
    """Our command's seconds, peak GB and output. A child starts with its parent's peak, so a small one runs it."""
    return timed([sys.executable, __file__, sys.executable, "-m", "widedeep", *arguments])[1]


def ours(*arguments):
    return timed([sys.executable, "-m", "widedeep", *arguments, "--json"])


def peer(environment, script, *arguments):
    """Run a script of `peers/` in the Makefile's `.venv-ENVIRONMENT`, with its BLAS left to choose its kernels."""
    python = sys.executable
    if not os.environ.get("PEERS_ARE_INSTALLED"):
        subprocess.run(["make", "--silent", f".venv-{environment}"], cwd=ROOT, check=True)
        python = ROOT / f".venv-{environment}/bin/python"
    variables = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    return timed([python, ROOT / "benchmarks/peers" / script, *arguments], variables)


@contextmanager
def connected(command):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    with subprocess.Popen([*map(str, command), str(port)], env=environment, stderr=subprocess.DEVNULL) as server:
        try:
            while (connection := socket.socket()).connect_ex(("127.0.0.1", port)) and server.poll() is None:
                time.sleep(0.1)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            yield connection
        finally:
            server.terminate()


def request(connection, route, body=None):
    """On a bare socket: an HTTP library would add more to a row's time than the server takes."""
    head = f"{'POST' if body else 'GET'} {route} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    connection.sendall(f"{head}Content-Length: {len(body or b'')}\r\n\r\n".encode() + (body or b""))
    head, _, answer = connection.recv(1 << 16).partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200"), head + answer
    while len(answer) < int(re.search(rb"content-length: (\d+)", head)[1]):
        answer += connection.recv(1 << 16)
    return answer


def row(*cells):
    print("| " + " | ".join(f"{c:.5g}" if isinstance(c, float) else str(c) for c in cells) + " |", flush=True)


if __name__ == "__main__":
    started, output = time.perf_counter(), subprocess.check_output(sys.argv[1:], text=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
    print(json.dumps([time.perf_counter() - started, peak, output]))
