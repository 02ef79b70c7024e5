"""The `widedeep` command. Each subcommand only parses, makes a Python call, and prints."""

import atexit
import gc
import os

import typer

from widedeep.cli import insight, learning, lifecycle, scoring

app = typer.Typer(
    help="Wide & Deep models, from a raw table to scores.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in learning, scoring, insight, lifecycle:
    app.add_typer(commands.app)


def main() -> None:
    gc.set_threshold(100_000)  # at the default, collecting takes a fifth of the time that imports do
    atexit.register(gc.freeze)  # and a last collection of all that JAX made would delay the exit
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX would take most of a GPU's memory
    app(prog_name="widedeep")
