"""`evaluate`, `compare`, `predict` and `recommend`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import widedeep
from widedeep.cli import options as o
from widedeep.cli.printing import metrics_table, reporting, show, table
from widedeep.errors import InputError

app = typer.Typer()
OUT = "A .csv, .tsv, .parquet or .jsonl file to write."
SLICED = {"rows", "log_loss", "auc", "gauc", "ndcg", "recall", "calibration", "accuracy", "rmse", "mae", "label_mean"}


@app.command()
def evaluate(
    model: o.ModelPath,
    data: o.Data,
    columns: Annotated[
        list[str] | None, Option("--by", metavar="COL", help="Also measure each value of this column apart.")
    ] = None,
    k: o.TopK = 10,
    user: Annotated[str | None, Option(metavar="COL", help="Whose rankings to judge, if not log.user's.")] = None,
    settings: o.Format = None,
    as_json: o.AsJson = False,
) -> None:
    """Measure a model on labelled rows."""
    with reporting(as_json):
        by, *others = columns or [""]
        if others:
            raise InputError("`evaluate` slices by one column. Run it for each, or pass them all to `report`.")
        loaded = widedeep.load(model, for_scoring=True)
        metrics = loaded.evaluate(data, by=by or None, k=k, user=user, format=o.file_format(settings))
    shown = [name for name in metrics if name.removesuffix(f"_at_{k}") in SLICED]
    slices = [[value, *map(each.get, shown)] for value, each in metrics.get("slices", {}).items()]
    show(as_json, metrics, metrics_table({"": metrics}), "\n" + table([by, *shown], slices) if by else "")


@app.command()
def compare(
    first: o.ModelPath, second: o.ModelPath, data: o.Data, settings: o.Format = None, as_json: o.AsJson = False
) -> None:
    """Measure two models on the same rows, with 99% intervals for the second less the first."""
    with reporting(as_json):
        result = widedeep.compare(first, second, data, format=o.file_format(settings))
    rows = [[name, *result[name].values()] for name in ("loss", "auc", "gauc") if name in result]
    show(as_json, result, table([f"{result['rows']:,} rows", *result["loss"]], rows))


@app.command()
def predict(
    model: o.ModelPath,
    data: o.Data,
    out: Annotated[Path, Option(metavar="FILE", help=OUT)],
    keep: o.Keep = None,
    settings: o.Format = None,
    as_json: o.AsJson = False,
) -> None:
    """Write a prediction and a score for each row, in the rows' order."""
    with reporting(as_json):
        loaded = widedeep.load(model, for_scoring=True)
        result = loaded.predict_to(data, out, o.names(keep) or (), format=o.file_format(settings))
    show(as_json, {"out": out} | result, f"Wrote {result['rows']:,} rows to {out}")


@app.command()
def recommend(
    model: o.ModelPath,
    user: Annotated[list[str] | None, Option(metavar="ID", help="A user.")] = None,
    users: Annotated[str | None, Option(metavar="DATA", help="A row for each user, with any context.")] = None,
    k: o.TopK = 10,
    context: Annotated[list[str] | None, Option(metavar="COL=VALUE", help="The context, or the time.")] = None,
    items: Annotated[str | None, Option(metavar="DATA", help="The items to choose from. By default all.")] = None,
    include_seen: Annotated[bool, Option("--include-seen", help="Allow items that the user has met.")] = False,
    out: Annotated[Path | None, Option(metavar="FILE", help=OUT)] = None,
    settings: o.Format = None,
    as_json: o.AsJson = False,
) -> None:
    """List the best items for users."""
    with reporting(as_json):
        result = widedeep.load(model, for_scoring=True).recommend(
            user or None,
            k,
            users=users,
            context=o.pairs("--context", context),
            items=items,
            include_seen=include_seen,
            out=out,
            format=o.file_format(settings),
        )
    if out:
        show(as_json, {"out": out} | result, f"Wrote {result['rows']:,} rows to {out}")
    else:
        rows = [[*map(str, list(row.values())[:3]), row["score"]] for row in result.to_pylist()]
        show(as_json, {"recommendations": result.to_pylist()}, table(result.column_names, rows))
