"""`train`, `init` and `tune`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import widedeep
from widedeep.cli import options as o
from widedeep.cli.printing import metrics_table, reporting, show

app = typer.Typer()
Valid = Annotated[list[str] | None, Option(metavar="DATA", help="Rows that choose when to stop.")]
Test = Annotated[list[str] | None, Option(metavar="DATA", help="Rows to evaluate the model on.")]


@app.command()
@o.with_overrides
def train(
    out: Annotated[Path, Option(metavar="MODEL", help="The folder to write. It may replace only a model.")],
    data: o.TrainingData = None,
    label: o.Label = None,
    spec: o.SpecFile = None,
    valid: Valid = None,
    test: Test = None,
    warm_start: Annotated[Path | None, Option(metavar="MODEL", help="Go on from this model.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from OUT.checkpoint, if a stopped run left one.")] = False,
    checkpoint_every: Annotated[float, Option(metavar="SECONDS", help="One is also written at Ctrl-C.")] = 300,
    workers: Annotated[int, Option(metavar="N", help="Train on this many Ray workers.")] = 1,
    ray_address: Annotated[str | None, Option(metavar="ADDRESS", help="A cluster, in place of a local Ray.")] = None,
    split_tables: Annotated[bool, Option("--split-tables", help="Give each worker a part of the tables.")] = False,
    scratch: Annotated[
        Path | None, Option(metavar="DIR", help="For rows that outgrow memory. By default TMPDIR.")
    ] = None,
    as_json: o.AsJson = False,
    **given: Any,
) -> None:
    """Train a model and save it."""
    with reporting(as_json):
        given = o.overrides(**given)
        given |= {"warm_start": warm_start, "resume": resume, "checkpoint_every": checkpoint_every, "scratch": scratch}
        given |= {"workers": workers, "ray_address": ray_address, "split_tables": split_tables}
        summary = widedeep.train(
            data or None, label, spec, valid=valid or None, test=test or None, out=out, **given
        ).summary
    measured = {name: metrics for name in ("valid", "test") if (metrics := getattr(summary, name))}
    show(as_json, {"model": out} | asdict(summary), metrics_table(measured), f"Saved {out}")


@app.command()
@o.with_overrides
def init(
    out: Annotated[Path, Option(metavar="FILE", help="The new TOML file to write.")],
    data: o.TrainingData = None,
    label: o.Label = None,
    spec: o.SpecFile = None,
    valid: Valid = None,
    test: Test = None,
    as_json: o.AsJson = False,
    **given: Any,
) -> None:
    """Write the inferred spec, to read and edit."""
    with reporting(as_json):
        given = o.overrides(**given)
        complete = widedeep.init(data or None, label, spec, valid=valid or None, test=test or None, out=out, **given)
    show(as_json, {"out": out, "spec": complete.model_dump(mode="json", exclude_none=True)}, f"Wrote {out}")


@app.command()
@o.with_overrides
def tune(
    out: Annotated[Path, Option(metavar="FILE", help="The new TOML file. Trials are kept beside it, to go on from.")],
    data: o.TrainingData = None,
    label: o.Label = None,
    spec: o.SpecFile = None,
    trials: Annotated[int | None, Option(metavar="N", help="How many in all. 30, unless --seconds is given.")] = None,
    seconds: Annotated[float | None, Option(metavar="N", help="Start no trial after this long.")] = None,
    valid: Valid = None,
    test: Annotated[list[str] | None, Option(metavar="DATA", help="Named in the spec, and never read.")] = None,
    as_json: o.AsJson = False,
    **given: Any,
) -> None:
    """Search for better settings, and write a spec for `train`. What --set gives is held."""
    with reporting(as_json):
        given = o.overrides(**given) | {"trials": trials, "seconds": seconds, "valid": valid or None}
        result = widedeep.tune(data or None, label, spec, test=test or None, out=out, **given)
    show(
        as_json,
        {"out": out} | vars(result) | {"spec": result.spec.model_dump(mode="json", exclude_none=True)},
        f"Validation loss {result.loss:.5g} after trial {len(result.trials)}, from {result.default_loss:.5g}",
        *(f"  {key} = {json.dumps(value)}" for key, value in result.changes.items()),
        f"Wrote {out}",
    )
