"""The `widedeep` command. Each subcommand only parses, makes a Python call, and prints."""

import json
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from widedeep import __version__
from widedeep.cli import insight, learning, lifecycle, scoring
from widedeep.cli.process import set_up_process


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """With `--json`, a mistake in the command line gives an object too."""
        as_json = "--json" in ctx.args
        try:
            return super().invoke(ctx)
        except Exception as error:
            if as_json and hasattr(error, "format_message"):
                print(json.dumps({"error": error.format_message()}))
            raise


app = typer.Typer(
    cls=_Commands,
    help="Wide & Deep models, from a raw table to scores.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in learning, scoring, insight, lifecycle:
    app.add_typer(commands.app)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"widedeep {__version__}")
        raise typer.Exit


@app.callback()
def _widedeep(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    set_up_process()
    app(prog_name="widedeep")
