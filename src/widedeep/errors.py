"""The failures that a user can act on. Anything else is a fault of ours and keeps its traceback."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any


class InputError(ValueError):
    """Bad data, spec or usage. The message gives the place, the value and the fix."""


class LimitError(InputError):
    """Input past a stated limit."""


class DivergedError(RuntimeError):
    """Training blew up. The message says when, and what to change."""


class LostWorkersError(OSError):
    """A cluster kept losing workers."""


class RefusedError(RuntimeError):
    """The gate refused a refresh. `result` is what `refresh` would have returned, with the verdict."""

    def __init__(self, result: dict[str, Any]) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return " ".join(["The candidate was refused.", *self.result["verdict"]["reasons"]])


class Notices(logging.Handler):
    """Shows the package's log on stderr, with warnings in bold yellow on a terminal."""

    def emit(self, record: logging.LogRecord) -> None:
        text, loud = printable(record.getMessage()), record.levelno >= logging.WARNING
        warning = "\033[1;33mWarning: {}\033[0m" if sys.stderr.isatty() else "Warning: {}"
        print(warning.format(text) if loud else text, file=sys.stderr, flush=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        logging.getLogger("widedeep").warning("%s", warning)


@contextmanager
def needing(extra: str, purpose: str) -> Iterator[None]:
    """Around the imports of an optional dependency."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs {error.name}, which comes with the `{extra}` extra. In widedeep's source folder, run: "
            f"pip install '.[{extra}]'"
        ) from None


def listing(values: Iterable[object], most: int = 12) -> str:
    """Quote values for a message, cutting long ones and long lists."""
    values = list(values)
    shown = ", ".join(repr(v[:60] + "…" if isinstance(v, str) and len(v) > 60 else v) for v in values[:most])
    return shown + (f" and {len(values) - most:,} more" if len(values) > most else "")


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing if none is near."""
    nearest = get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def printable(text: str) -> str:
    """Spell out control characters, which in a column name or a cell could drive the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
