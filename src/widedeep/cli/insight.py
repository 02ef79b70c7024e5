"""`explain` and `report`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import widedeep
from widedeep.cli import options as o
from widedeep.cli.printing import reporting, show, table

app = typer.Typer()
BARS = "▁▂▃▄▅▆▇█"


@app.command()
def explain(
    model: o.ModelPath,
    data: Annotated[list[str] | None, Argument(help="Rows to explain. Without them, the model's rules.")] = None,
    top: Annotated[int, Option(metavar="N", help="How many rules and curves, or rows, to show.")] = 20,
    out: Annotated[Path | None, Option(metavar="FILE", help="A table file, for every row's contributions.")] = None,
    keep: o.Keep = None,
    settings: o.Format = None,
    as_json: o.AsJson = False,
) -> None:
    """Show what a model has learned, or what each column adds to rows' scores."""
    with reporting(as_json):
        result = widedeep.explain(
            model, data or None, top, out=out, keep=o.names(keep) or (), format=o.file_format(settings)
        )
    sections = list(_of_rows(result) if data else _of_model(result, top))
    show(as_json, result, "\n\n".join(sections + [f"Wrote {result.get('rows', 0):,} rows to {out}"] * bool(out)))


@app.command()
def report(
    model: o.ModelPath,
    data: o.Data,
    out: Annotated[Path, Option(metavar="FILE", help="The .html file to write.")],
    by: Annotated[list[str] | None, Option(metavar="A,B", help="Columns to slice by, besides the main ones.")] = None,
    settings: o.Format = None,
    as_json: o.AsJson = False,
) -> None:
    """Write one page on a model and labelled rows, which works offline."""
    with reporting(as_json):
        result = widedeep.report(model, data, out, o.names(by) or (), format=o.file_format(settings))
    rows = [[name, *each.values()] for name, each in result["headline"].items()]
    show(as_json, {"out": out} | result, table(["", "value", "95% from", "to"], rows), f"Wrote {out}")


def _of_model(result: dict[str, Any], top: int) -> Iterator[str]:
    rules = [
        [r["rule"] + (f" -> {r['class']}" if "class" in r else ""), f"{r['weight']:+.3g}", r["rows"]]
        for r in result["rules"]
    ]
    yield table(["Strongest rules", "weight", "rows"], rules) if rules else "The wide half has no rule with a name."
    if curves := [_curve(curve) for curve in result["curves"].values()][:top]:
        yield table(["Numbers", "from", "effect", "to", "lowest", "highest"], curves)
    counts = [(name, each["weights"], each["zeros"]) for name, each in result["sparsity"].items() if each["weights"]]
    if counts:
        yield table(["Wide half", "weights", "zero"], [[name, n, f"{zeros / n:.0%}"] for name, n, zeros in counts])


def _curve(curve: dict[str, Any]) -> list[str]:
    """Among several classes, the curve of the one that moves most."""
    effects, title = curve["effects"], curve["of"]
    if "classes" in curve:
        value, effects = max(
            zip(curve["classes"], zip(*effects, strict=True), strict=True), key=lambda c: max(c[1]) - min(c[1])
        )
        title += f" -> {value}"
    low, high = min(effects), max(effects)
    line = "".join(BARS[round((effect - low) / (high - low or 1) * 7)] for effect in effects)
    return [title, curve["labels"][0], line, curve["labels"][-1], f"{low:+.3g}", f"{high:+.3g}"]


def _of_rows(result: dict[str, Any]) -> Iterator[str]:
    total = sum(result["importance"].values()) or 1
    columns = [[name, f"{size:.3g}", f"{size / total:.1%}"] for name, size in result["importance"].items()]
    yield table([f"Importance in {result['rows']:,} rows", "mean size", "share"], columns)
    rows = [
        [" ".join(map(str, list(row.values())[: list(row).index("prediction")] or [number]))[:40]]
        + [str(row["prediction"])[:20], f"{row['score']:.4g}"]
        + [f"{row[part]:+.3g}" for part in ("baseline", "wide", "deep")]
        + [", ".join(f"{name} {share:+.2g}" for name, share in list(row["contributions"].items())[:3])]
        for number, row in enumerate(result["explanations"], start=1)
    ]
    if rows:
        yield table(["Row", "prediction", "score", "baseline", "wide", "deep", "largest contributions"], rows)
