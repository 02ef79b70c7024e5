"""What a person sees on stderr: decisions, a progress bar and each epoch's metrics. Users' text stays text."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, Self

from widedeep.errors import printable
from widedeep.progress import Progress

SHOWN_METRICS = ("log_loss", "rmse", "auc", "mae", "accuracy")


class ConsoleProgress(Progress):
    def __init__(self, title: str | None = None) -> None:
        """With no `title` nothing is drawn, or imported, until there is something to count."""
        self._title = title

    @cached_property
    def _bars(self) -> Any:
        from rich import progress as bars
        from rich.console import Console

        console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        return bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeElapsedColumn(),
            console=console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=not (console.is_terminal or console.is_jupyter),
        )

    def __enter__(self) -> Self:
        if self._title:
            self._bars.start()
            self._task = self._bars.add_task(self._title, total=None)
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        if "_bars" in vars(self) and not self._bars.disable:
            self._bars.stop()
        super().__exit__()

    def say(self, line: str) -> None:
        self._bars.console.print(printable(line))

    def start(self, title: str, epochs: int, steps: int) -> None:
        self._title = title
        self._bars.reset(self._task, description=title, total=epochs * steps)

    def advance(self, steps: int) -> None:
        self._bars.advance(self._task, steps)

    def epoch(self, record: dict[str, Any]) -> None:
        valid = record.get("valid", {})
        names = [name for name in SHOWN_METRICS if valid.get(name) is not None]
        shown = "".join(f"  valid {name} {valid[name]:.5g}" for name in names[:2])
        self.say(f"{self._title}, epoch {record['epoch']}: loss {record['train_loss']:.5g}{shown}")

    @contextmanager
    def counting(self, title: str, total: int) -> Iterator[Callable[[int], None]]:
        self.say(title)
        self._bars.start()
        task = self._bars.add_task("", total=total)
        yield partial(self._bars.advance, task)
        self._bars.remove_task(task)
