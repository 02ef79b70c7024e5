"""The `widedeep` command. Each subcommand only parses, makes a Python call, and prints."""

import atexit
import gc
import json
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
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
TopK = Annotated[int, Option("-k", metavar="N", help="How many of a user's best items.")]
SLICED = {"rows", "log_loss", "auc", "gauc", "ndcg", "recall", "calibration", "accuracy", "rmse", "mae", "label_mean"}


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
def evaluate(
    model: ModelPath,
    data: Data,
    by: Annotated[str | None, Option(metavar="COL", help="Also measure each value of this column apart.")] = None,
    k: TopK = 10,
    user: Annotated[str | None, Option(metavar="COL", help="Whose rankings to judge, if not log.user's.")] = None,
    settings: Format = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model on labelled rows."""
    with _reporting(as_json):
        metrics = _for_scoring(model).evaluate(data, _format(settings), by=by, k=k, user=user)
    if as_json:
        print(json.dumps(metrics))
        return
    _print_metrics({"": {name: value for name, value in metrics.items() if name not in ("by", "slices")}})
    if by:
        shown = [name for name in metrics if name.removesuffix(f"_at_{k}") in SLICED]
        print()
        _print_table([by, *shown], [[value, *map(each.get, shown)] for value, each in metrics["slices"].items()])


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
    _report_rows(result, out, as_json)


def _report_rows(result: dict[str, Any], out: Path, as_json: bool) -> None:
    print(json.dumps({"out": str(out)} | result) if as_json else printable(f"Wrote {result['rows']:,} rows to {out}"))


@app.command()
def recommend(
    model: ModelPath,
    user: Annotated[str | None, Option(metavar="ID", help="One user.")] = None,
    users: Annotated[str | None, Option(metavar="DATA", help="A row for each user, with any context.")] = None,
    k: TopK = 10,
    context: Annotated[list[str] | None, Option(metavar="COL=VALUE", help="The context, or the time.")] = None,
    items: Annotated[str | None, Option(metavar="DATA", help="The items to choose from. By default all.")] = None,
    include_seen: Annotated[bool, Option("--include-seen", help="Allow items that the user has met.")] = False,
    out: Annotated[Path | None, Option(metavar="FILE", help="A .csv, .tsv, .parquet or .jsonl file to write.")] = None,
    settings: Format = None,
    as_json: AsJson = False,
) -> None:
    """List the best items for users."""
    with _reporting(as_json):
        options: dict[str, Any] = {
            "context": _pairs("--context", context),
            "items": items,
            "include_seen": include_seen,
        }
        result = _for_scoring(model).recommend(user, k, users=users, out=out, format=_format(settings), **options)
    if out:
        _report_rows(result, out, as_json)
    elif as_json:
        print(json.dumps({"recommendations": result.to_pylist()}, default=str))
    else:
        columns = [map(str, column.to_pylist()) for column in result.columns[:3]]
        _print_table(result.column_names, list(zip(*columns, result.column(3).to_pylist(), strict=True)))


@app.command()
def update(
    model: ModelPath,
    events: Annotated[
        list[str] | None, Option(metavar="[NAME=]DATA", help="New rows of the log, or of a named event table.")
    ] = None,
    table: Annotated[list[str] | None, Option(metavar="NAME=DATA", help="A side table's replacement.")] = None,
    out: Annotated[Path | None, Option(help="Where to save the result. By default in place.")] = None,
    settings: Format = None,
    as_json: AsJson = False,
) -> None:
    """Give a model new events or side tables, with the same weights."""
    with _reporting(as_json):
        loaded, named = widedeep.load(model), dict[str, list[str]]()
        for given in events or ():
            name, equals, data = given.partition("=")
            is_named = equals and name in loaded.spec.events  # a path may have an equals sign too
            named.setdefault(name if is_named else "", []).append(data if is_named else given)
        result = loaded.update(named.pop("", None), _pairs("--table", table), named, _format(settings))
        loaded.save(out := out or model)
    if as_json:
        print(json.dumps({"model": str(out)} | result))
        return
    for name, rows in result["tables"].items():
        print(printable(f"Replaced the table {name!r}: {rows:,} rows"))
    if events:
        known = f"; {result['known_events']:,} were in the history already" * bool(result["known_events"])
        print(f"Took in {result['events']:,} events{known}")
    print(printable(f"Saved {out}"))


def main() -> None:
    gc.set_threshold(100_000)  # at the default, collecting takes a fifth of the time that imports do
    atexit.register(gc.freeze)  # and a last collection of all that JAX made would delay the exit
    app(prog_name="widedeep")


def _names(lists: list[str] | None) -> list[str] | None:
    return [name.strip() for names in lists for name in names.split(",") if name.strip()] if lists else None


def _settings(settings: list[str] | None) -> dict[str, Any]:
    from widedeep.spec import parse_setting

    return dict(map(parse_setting, settings or ()))


def _pairs(option: str, given: list[str] | None) -> dict[str, str]:
    pairs = {}
    for each in given or ():
        name, equals, value = each.partition("=")
        if not equals or name.strip() in pairs:
            raise InputError(f"{option} {each!r} must be NAME=VALUE, with each name given once.")
        pairs[name.strip()] = value
    return pairs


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
    names = dict.fromkeys(name for metrics in columns.values() for name in metrics if name != "warnings")
    _print_table(["", *columns], [[name, *(metrics.get(name) for metrics in columns.values())] for name in names])


def _print_table(titles: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    def cell(value: Any) -> str:
        if isinstance(value, str):
            return printable(value).replace("\n", "\\n")
        return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.6g}"

    lines = [list(map(cell, row)) for row in ([titles, *rows] if any(titles) else rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *others in lines:
        print(first.ljust(widths[0]) + "".join(text.rjust(w + 3) for text, w in zip(others, widths[1:], strict=True)))
