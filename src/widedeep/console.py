"""What a person sees on stderr: decisions, a progress bar and each epoch's metrics. Users' text stays text."""

from typing import Any, Self

from rich import progress as bars
from rich.console import Console

from widedeep.errors import printable
from widedeep.training.metrics import HEADLINE
from widedeep.training.progress import Progress


class ConsoleProgress(Progress):
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._bar = bars.Progress(
            bars.TextColumn("{task.description}"),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeElapsedColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=not (self._console.is_terminal or self._console.is_jupyter),
        )
        self._task = self._bar.add_task("Reading", total=None)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def say(self, line: str) -> None:
        self._console.print(printable(line))

    def start(self, title: str, epochs: int, steps: int) -> None:
        self._title = title
        self._bar.reset(self._task, description=title, total=epochs * steps)

    def advance(self, steps: int) -> None:
        self._bar.advance(self._task, steps)

    def epoch(self, record: dict[str, Any]) -> None:
        valid = record.get("valid", {})
        names = dict.fromkeys(name for names in HEADLINE.values() for name in names if valid.get(name) is not None)
        shown = "".join(f"  valid {name} {valid[name]:.5g}" for name in list(names)[:2])
        self.say(f"{self._title}, epoch {record['epoch']}: loss {record['train_loss']:.5g}{shown}")
