"""How work tells of its progress, without knowing to whom."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self


class Progress:
    """This one says nothing. Inside a `with`, it is also the one that `current` gives."""

    def __enter__(self) -> Self:
        self._token = _CURRENT.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _CURRENT.reset(self._token)

    def say(self, line: str) -> None: ...

    def start(self, title: str, epochs: int, steps: int) -> None: ...

    def advance(self, steps: int) -> None: ...

    def epoch(self, record: dict[str, Any]) -> None: ...

    @contextmanager
    def counting(self, title: str, total: int) -> Iterator[Callable[[int], None]]:
        """A side job of `total` items. Call what it yields with each number that is done."""
        yield lambda done: None


_CURRENT = ContextVar("progress", default=Progress())  # noqa: B039 (it has no state)
current = _CURRENT.get
