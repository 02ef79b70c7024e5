"""How a run tells of its progress, without knowing to whom."""

from typing import Any, Self


class Progress:
    """This one says nothing."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None: ...

    def say(self, line: str) -> None: ...

    def start(self, title: str, epochs: int, steps: int) -> None: ...

    def advance(self, steps: int) -> None: ...

    def epoch(self, record: dict[str, Any]) -> None: ...
