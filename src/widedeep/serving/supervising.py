"""Several workers on one socket: starting them, replacing those that die, and ending them all."""

import logging
import multiprocessing
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from widedeep.errors import InputError, LostWorkersError, Notices
from widedeep.machine import cores
from widedeep.serving.worker import WORKER_SECONDS, Settings, warm_server

log = logging.getLogger(__name__)

LOOK_SECONDS, LONGEST_PAUSE = 0.1, 60


@dataclass
class _Worker:
    process: BaseProcess
    reports: Connection
    """The worker sends None once it is ready, or else why it can't be."""
    is_ready: bool = False
    problem: str = ""

    def listen(self) -> None:
        with suppress(EOFError):
            if not self.is_ready and self.reports.poll():
                self.problem = self.reports.recv() or ""
                self.is_ready = not self.problem


class Supervisor:
    def __init__(self, settings: Settings, listener: socket.socket, count: int) -> None:
        self._settings, self._listener, self._count = settings, listener, count
        self._workers: list[_Worker] = []
        self._is_stopping = False
        self._pause, self._next_start = 0.0, 0.0

    def run(self) -> None:
        """Until SIGTERM or Ctrl-C. Raises if the model can't be loaded and no worker is left to serve it."""
        with tempfile.TemporaryDirectory(prefix="widedeep-metrics-") as metrics, self._stopping_on_signals():
            try:
                while not self._is_stopping:
                    while len(self._workers) < self._count and time.monotonic() >= self._next_start:
                        self._workers.append(self._start(metrics))
                    wait([worker.process.sentinel for worker in self._workers], LOOK_SECONDS)
                    self._look(metrics)
            finally:
                self._end_all()

    def _start(self, metrics: str) -> _Worker:
        context = multiprocessing.get_context("spawn")  # JAX doesn't survive a fork
        reports, theirs = context.Pipe(duplex=False)
        threads = max(1, cores() // self._count)
        process = context.Process(target=_work, args=(self._settings, self._listener, theirs, metrics, threads))
        process.start()
        theirs.close()
        return _Worker(process, reports)

    def _look(self, metrics: str) -> None:
        ended = [worker for worker in self._workers if not worker.process.is_alive()]
        for worker in self._workers:
            worker.listen()
        for worker in ended if not self._is_stopping else ():
            self._workers.remove(worker)
            self._note_loss(worker, metrics)

    def _note_loss(self, worker: _Worker, metrics: str) -> None:
        from prometheus_client import multiprocess

        multiprocess.mark_process_dead(worker.process.pid, metrics)
        status = worker.process.exitcode or 0
        ending = f"A worker ended with {f'signal {-status}' if status < 0 else f'status {status}'}."
        if worker.is_ready:
            self._pause = 0
            log.warning("%s Starting another.", ending)
        elif not self._workers:
            raise InputError(worker.problem) if worker.problem else LostWorkersError(f"{ending} None could start.")
        else:  # the others go on serving what they have loaded
            self._pause = min(2 * self._pause + 1, LONGEST_PAUSE)
            log.warning("%s Trying again in %d s.", worker.problem or ending, self._pause)
        self._next_start = time.monotonic() + self._pause

    def _end_all(self) -> None:
        self._listener.close()
        deadline = time.monotonic() + WORKER_SECONDS + 0.5
        for worker in self._workers:
            worker.process.terminate()
        for worker in self._workers:
            worker.process.join(max(0, deadline - time.monotonic()))
            worker.process.kill()
            worker.process.join()

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        def stop(*_: object) -> None:
            self._is_stopping = True

        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        handlers = {number: signal.signal(number, stop) for number in numbers}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)


def _work(settings: Settings, listener: socket.socket, reports: Connection, metrics: str, threads: int) -> None:
    """A worker's whole life. The process is its own, so it may set the variables that libraries read on import."""
    threading.Thread(target=_end_with_parent, args=[metrics], daemon=True).start()
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics
    for variable in "PJRT_NPROC", "OMP_NUM_THREADS", "LOKY_MAX_CPU_COUNT":  # JAX's, Arrow's and PyTorch's, and `cores`'
        os.environ.setdefault(variable, str(threads))
    logger = logging.getLogger("widedeep")
    logger.addHandler(Notices())
    logger.setLevel(logging.INFO)
    with suppress(KeyboardInterrupt):  # in a terminal, Ctrl-C reaches the workers too
        try:
            server = warm_server(settings)
        except InputError as error:
            reports.send(str(error))
            sys.exit(2)
        reports.send(None)
        server.run([listener])


def _end_with_parent(metrics: str) -> None:
    """A supervisor that is killed can't end its workers, and they would keep its port."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    shutil.rmtree(metrics, ignore_errors=True)
    os._exit(1)
