"""The `widedeep` command. Each subcommand only parses, makes a Python call, and prints."""

import atexit
import gc
import json
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import widedeep
from widedeep.errors import DivergedError, InputError, printable

if TYPE_CHECKING:
    from widedeep.model.model import Model
    from widedeep.spec import Spec

app = typer.Typer(
    help="Wide & Deep models, from a raw table to scores.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

DATA_HELP = "CSV, TSV, Parquet or JSON Lines files, folders or globs."
Data = Annotated[list[str], Argument(metavar="DATA...", help=DATA_HELP)]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model folder.")]
Format = Annotated[list[str] | None, Option("--set", metavar="data.KEY=VALUE", help="How the files are written.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object on stdout.")]


def _add_training_command(name: str, summary: str, out_help: str, report: Callable[[Any, Path, bool], None]) -> None:
    """Add a command that takes the training options and passes them to the Python call of the same name."""

    @app.command(name, help=summary)
    def command(
        out: Annotated[Path, Option(help=out_help)],
        data: Annotated[list[str] | None, Argument(help=f"{DATA_HELP} Replaces the spec's.")] = None,
        label: Annotated[str | None, Option(metavar="COL", help="The column to predict.")] = None,
        spec: Annotated[Path | None, Option(metavar="FILE", help="A TOML spec. The other options override it.")] = None,
        valid: Annotated[list[str] | None, Option(metavar="DATA", help="Rows that choose when to stop.")] = None,
        test: Annotated[list[str] | None, Option(metavar="DATA", help="Rows to evaluate the model on.")] = None,
        task: Annotated[str | None, Option(metavar="KIND", help="binary, multiclass or regression.")] = None,
        categorical: Annotated[list[str] | None, Option(metavar="A,B", help="Columns to read as categories.")] = None,
        drop: Annotated[list[str] | None, Option(metavar="A,B", help="Columns to leave out.")] = None,
        positive: Annotated[str | None, Option(metavar="VALUE", help="The class that the score is for.")] = None,
        seed: Annotated[int | None, Option(metavar="N", help="The same seed and data give the same model.")] = None,
        settings: Annotated[
            list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any option of a spec.")
        ] = None,
        as_json: AsJson = False,
    ) -> None:
        with _reporting(as_json):
            result = getattr(widedeep, name)(
                data or None,
                label,
                spec,
                valid=valid or None,
                test=test or None,
                out=out,
                task=task,
                positive=positive,
                categorical=_names(categorical),
                drop=_names(drop),
                seed=seed,
                settings=_settings(settings),
            )
        report(result, out, as_json)


def _report_model(model: "Model", out: Path, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"model": str(out)} | asdict(model.summary)))
    else:
        _print_metrics({name: metrics for name in ("valid", "test") if (metrics := getattr(model.summary, name))})
        print(printable(f"Saved {out}"))


def _report_spec(spec: "Spec", out: Path, as_json: bool) -> None:
    result = {"out": str(out), "spec": spec.model_dump(mode="json", exclude_none=True)}
    print(json.dumps(result) if as_json else printable(f"Wrote {out}"))


_add_training_command(
    "train", "Train a model and save it.", "The folder to write. It may replace only a model.", _report_model
)
_add_training_command("init", "Write the inferred spec, to read and edit.", "The new TOML file to write.", _report_spec)


@app.command()
def evaluate(model: ModelPath, data: Data, settings: Format = None, as_json: AsJson = False) -> None:
    """Measure a model on labelled rows."""
    with _reporting(as_json):
        metrics = _for_scoring(model).evaluate(data, _format(settings))
    if as_json:
        print(json.dumps(metrics))
    else:
        _print_metrics({"": metrics})


@app.command()
def predict(
    model: ModelPath,
    data: Data,
    out: Annotated[Path, Option(metavar="FILE", help="A .csv, .tsv, .parquet or .jsonl file to write.")],
    keep: Annotated[list[str] | None, Option(metavar="A,B", help="Columns to copy to the result.")] = None,
    settings: Format = None,
    as_json: AsJson = False,
) -> None:
    """Write a prediction and a score for each row, in the rows' order."""
    with _reporting(as_json):
        result = _for_scoring(model).predict_to(data, out, _names(keep) or (), _format(settings))
    print(json.dumps({"out": str(out)} | result) if as_json else printable(f"Wrote {result['rows']:,} rows to {out}"))


def main() -> None:
    gc.set_threshold(100_000)  # at the default, collecting takes a fifth of the time that imports do
    atexit.register(gc.freeze)  # and a last collection of all that JAX made would delay the exit
    app(prog_name="widedeep")


def _names(lists: list[str] | None) -> list[str] | None:
    return [name.strip() for names in lists for name in names.split(",") if name.strip()] if lists else None


def _settings(settings: list[str] | None) -> dict[str, Any]:
    from widedeep.spec import parse_setting

    return dict(map(parse_setting, settings or ()))


def _format(settings: list[str] | None) -> dict[str, Any]:
    return {key.removeprefix("data."): value for key, value in _settings(settings).items()}


def _for_scoring(path: Path) -> "Model":
    from widedeep.model import store

    return widedeep.Model(store.load(path, for_scoring=True))


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        text = printable(record.getMessage())
        loud = record.levelno >= logging.WARNING
        typer.secho(f"Warning: {text}" if loud else text, file=sys.stderr, fg="yellow" if loud else None, bold=loud)


@contextmanager
def _reporting(as_json: bool) -> Iterator[None]:
    """Show notices on stderr, and turn the failures that a user can act on into a message and an exit status."""
    logger, handler = logging.getLogger("widedeep"), _Notices()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    except (InputError, DivergedError, OSError, MemoryError) as error:
        typer.secho(f"Error: {printable(str(error))}", file=sys.stderr, fg="red")
        if as_json:
            print(json.dumps({"error": str(error)}))
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
    finally:
        logger.removeHandler(handler)


def _print_metrics(columns: dict[str, dict[str, Any]]) -> None:
    def cell(value: Any) -> str:
        return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.6g}"

    if any(columns):
        print(" " * 22 + "".join(f"{title:>13}" for title in columns))
    for name in next(iter(columns.values()), {}):
        if name != "warnings":
            print(f"{name:22}" + "".join(f"{cell(metrics[name]):>13}" for metrics in columns.values()))
