"""`refresh`, `update`, `versions`, `rollback`, `export` and `serve`."""

import glob
import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import widedeep
from widedeep.cli import options as o
from widedeep.cli.printing import reporting, show, table
from widedeep.errors import RefusedError
from widedeep.insight.versions import timeline

app = typer.Typer()


@app.command()
@o.with_overrides
def refresh(
    registry: o.RegistryPath,
    data: o.TrainingData = None,
    label: o.Label = None,
    spec: o.SpecFile = None,
    valid: Annotated[list[str] | None, Option(metavar="DATA", help="Rows for the gate. By default the newest.")] = None,
    from_scratch: Annotated[bool, Option("--from-scratch", help="Refit everything, on DATA alone.")] = False,
    force: Annotated[bool, Option("--force", help="Go live even if the gate refuses. It is recorded.")] = False,
    keep: Annotated[int | None, Option(metavar="N", help="Versions to keep from now on. At first 10.")] = None,
    as_json: o.AsJson = False,
    **given: Any,
) -> None:
    """Learn new rows, and go live if the gate passes the result. Exits with 3 if it doesn't."""
    with reporting(as_json):
        given = o.overrides(**given)
        given |= {"from_scratch": from_scratch, "force": force, "keep": keep}
        try:
            result = widedeep.refresh(registry, data or None, label, spec, valid=valid or None, **given)
        except RefusedError as refusal:
            result = refusal.result
    checks = result.get("verdict", {}).get("checks", [])
    ending = {
        "live": "Version {version} is live" + ", by force" * bool(result.get("forced")) + ".",
        "refused": "Refused. Version {version} stays live, and has taken in nothing.",
        "unchanged": "No new rows ({known_rows:,} were taken in before). Version {version} stays live.",
    }[result["status"]]
    lines = dict.fromkeys(f"{each['outcome']:14}{each['check']:13}{each['reason']}" for each in checks)
    show(as_json, result, *lines, ending.format(**result))
    raise typer.Exit(3 if result["status"] == "refused" else 0)


@app.command()
def update(
    model: o.ModelPath,
    events: Annotated[
        list[str] | None, Option(metavar="[NAME=]DATA", help="New rows of the log, or of a named event table.")
    ] = None,
    table: Annotated[list[str] | None, Option(metavar="NAME=DATA", help="A side table's replacement.")] = None,
    out: Annotated[Path | None, Option(metavar="MODEL", help="Where to save the result. By default in place.")] = None,
    settings: o.Format = None,
    as_json: o.AsJson = False,
) -> None:
    """Give a model new events or side tables, with the same weights."""
    named: dict[str, list[str]] = {}
    for given in events or ():
        name, equals, data = given.partition("=")
        is_named = equals and "/" not in name and not glob.glob(given)  # noqa: PTH207 (a path may have a = too)
        named.setdefault(name if is_named else "", []).append(data if is_named else given)
    with reporting(as_json):
        tables = o.pairs("--table", table)
        result = widedeep.update(model, named.pop("", None), tables, named, out=out, format=o.file_format(settings))
    known = f"; {result['known_events']:,} were in the history already" * bool(result["known_events"])
    show(
        as_json,
        result,
        *(f"Replaced the table {name!r}: {rows:,} rows" for name, rows in result["tables"].items()),
        f"Took in {result['events']:,} events{known}" * bool(events),
        f"Version {result['version']} is live." if "version" in result else f"Saved {result['model']}",
    )


@app.command()
def versions(registry: o.RegistryPath, as_json: o.AsJson = False) -> None:
    """List a registry's versions, and the candidates that it refused."""
    with reporting(as_json):
        result = widedeep.versions(registry)
    titles = ["created", "kind", "parent", "rows", "loss", "auc", "verdict"]
    show(
        as_json,
        result,
        table(["version", *titles], [[each["name"], *map(each.get, titles)] for each in timeline(result)]),
    )


@app.command()
def rollback(
    registry: o.RegistryPath,
    version: Annotated[int | None, Argument(help="By default the live version's parent.")] = None,
    as_json: o.AsJson = False,
) -> None:
    """Make another of a registry's versions the live one."""
    with reporting(as_json):
        live = widedeep.rollback(registry, version)
    show(as_json, {"version": live}, f"Version {live} is live.")


@app.command()
def export(
    model: o.ModelPath,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")],
    as_json: o.AsJson = False,
) -> None:
    """Write a smaller copy for serving, which scores the same."""
    with reporting(as_json):
        result = widedeep.export(model, out)
    share = result["zero_weights"] / (result["wide_weights"] or 1)
    lists = {"No longer computed": result["features_dropped"], "Columns no longer needed": result["columns_not_needed"]}
    show(
        as_json,
        {"out": out} | result,
        "{zero_weights:,} of {wide_weights:,} wide weights are zero ({:.1%}); {keys_dropped:,} keys went".format(
            share, **result
        ),
        *(f"{title}: {', '.join(names)}" for title, names in lists.items() if names),
        f"Saved {out}: {result['bytes'] / 1e6:,.1f} MB",
    )


@app.command()
def serve(
    model: o.ModelPath,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(help="0 takes a free one.")] = 8000,
    workers: Annotated[int, Option(metavar="N", help="Processes, each with the model.")] = 1,
    token: Annotated[str | None, Option(envvar="WIDEDEEP_TOKEN", help="Ask for this bearer token.")] = None,
    queue: Annotated[int, Option(metavar="N", help="Requests that may wait for a worker. More get 503.")] = 128,
    poll: Annotated[float, Option(metavar="SECONDS", help="How often to look for a new version.")] = 1,
    as_json: o.AsJson = False,
) -> None:
    """Serve a model over HTTP, following its registry."""
    os.environ.setdefault("JAX_PLATFORMS", "cpu")  # a request is too small to gain from a GPU
    with reporting(as_json):
        widedeep.serve(model, host, port, workers=workers, token=token, queue=queue, poll=poll)
    show(as_json, {"status": "stopped"})
