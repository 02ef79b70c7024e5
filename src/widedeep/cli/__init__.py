"""The `widedeep` command. Each subcommand only parses, makes a Python call, and prints."""

import typer

from widedeep.cli import insight, learning, lifecycle, scoring
from widedeep.cli.process import set_up_process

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
    set_up_process()
    app(prog_name="widedeep")
