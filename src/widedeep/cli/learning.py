"""`train` and `init`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import widedeep
from widedeep.cli import options as o
from widedeep.cli.printing import metrics_table, reporting, show

app = typer.Typer()
Valid = Annotated[list[str] | None, Option(metavar="DATA", help="Rows that choose when to stop.")]
Test = Annotated[list[str] | None, Option(metavar="DATA", help="Rows to evaluate the model on.")]


@app.command()
def train(
    out: Annotated[Path, Option(help="The folder to write. It may replace only a model.")],
    data: o.TrainingData = None,
    label: o.Label = None,
    spec: o.SpecFile = None,
    valid: Valid = None,
    test: Test = None,
    task: o.Task = None,
    categorical: o.Categorical = None,
    drop: o.Drop = None,
    positive: o.Positive = None,
    seed: o.Seed = None,
    settings: o.Settings = None,
    warm_start: Annotated[Path | None, Option(metavar="MODEL", help="Go on from this model.")] = None,
    as_json: o.AsJson = False,
) -> None:
    """Train a model and save it."""
    with reporting(as_json):
        given = o.overrides(task, positive, categorical, drop, seed, settings)
        given["warm_start"] = warm_start
        summary = widedeep.train(
            data or None, label, spec, valid=valid or None, test=test or None, out=out, **given
        ).summary
    measured = {name: metrics for name in ("valid", "test") if (metrics := getattr(summary, name))}
    show(as_json, {"model": out} | asdict(summary), metrics_table(measured), f"Saved {out}")


@app.command()
def init(
    out: Annotated[Path, Option(help="The new TOML file to write.")],
    data: o.TrainingData = None,
    label: o.Label = None,
    spec: o.SpecFile = None,
    valid: Valid = None,
    test: Test = None,
    task: o.Task = None,
    categorical: o.Categorical = None,
    drop: o.Drop = None,
    positive: o.Positive = None,
    seed: o.Seed = None,
    settings: o.Settings = None,
    as_json: o.AsJson = False,
) -> None:
    """Write the inferred spec, to read and edit."""
    with reporting(as_json):
        given = o.overrides(task, positive, categorical, drop, seed, settings)
        complete = widedeep.init(data or None, label, spec, valid=valid or None, test=test or None, out=out, **given)
    show(as_json, {"out": out, "spec": complete.model_dump(mode="json", exclude_none=True)}, f"Wrote {out}")
