"""The ways in which host work uses more than one core. NumPy and Arrow release the GIL."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

import pyarrow as pa


def in_parallel[T](work: Callable[..., T], items: Iterable[Any], rows: int | None = None) -> list[T]:
    """Map over columns on all cores, unless they have too few `rows` to repay it."""
    return list((_pool(os.getpid()).map if rows is None or rows > 4096 else map)(work, items))


def ahead[T](items: Iterator[T]) -> Iterator[T]:
    """The same items, none of which may be None, each made while the one before it is being used."""
    item = next(items, None)
    with ThreadPoolExecutor(1) as worker:
        while item is not None:
            coming = worker.submit(next, items, None)
            yield item
            item = coming.result()


def in_background[T](work: Callable[[], T]) -> Future[T]:
    """On a thread that doesn't keep the program from ending."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return result


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process: threads don't survive a fork."""
    return ThreadPoolExecutor(pa.cpu_count())
