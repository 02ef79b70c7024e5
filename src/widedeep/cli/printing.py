"""Results on stdout, notices on stderr, and exit statuses."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer

from widedeep.cli.process import keep_arrow_from_pandas
from widedeep.console import ConsoleProgress
from widedeep.errors import DivergedError, InputError, Notices, printable


@contextmanager
def reporting(as_json: bool) -> Iterator[None]:
    """Show notices on stderr, and turn the failures that a user can act on into a message and an exit status."""
    keep_arrow_from_pandas()
    logger, handler = logging.getLogger("widedeep"), Notices()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with ConsoleProgress():
            yield
    except (InputError, DivergedError, OSError, MemoryError) as error:
        typer.secho(f"Error: {printable(str(error))}", err=True, fg="red")
        if as_json:
            print(json.dumps({"error": str(error)}))
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
    finally:
        logger.removeHandler(handler)


def show(as_json: bool, result: dict[str, Any], *lines: str) -> None:
    print(json.dumps(result, default=str) if as_json else "\n".join(printable(line) for line in lines if line))


def metrics_table(columns: dict[str, dict[str, Any]]) -> str:
    names = dict.fromkeys(
        name for each in columns.values() for name in each if name not in ("warnings", "by", "slices")
    )
    return table(["", *columns], [[name, *(metrics.get(name) for metrics in columns.values())] for name in names])


def table(titles: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, str):
            return printable(value).replace("\n", "\\n")
        return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.6g}"

    lines = [list(map(cell, row)) for row in ([titles, *rows] if any(titles) else rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        first.ljust(widths[0]) + "".join(text.rjust(width + 3) for text, width in zip(others, widths[1:], strict=True))
        for first, *others in lines
    )
