"""The arguments that several commands take, and their values as the Python calls want them."""

from collections.abc import Callable
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from widedeep.errors import InputError

_DATA = "CSV, TSV, Parquet or JSON Lines files, folders or globs."
_ENCODER = "a Hugging Face name or a folder."
Columns = list[str] | None
Data = Annotated[list[str], Argument(metavar="DATA...", help=_DATA)]
TrainingData = Annotated[list[str] | None, Argument(help=f"{_DATA} Replaces the spec's.")]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model folder, or a registry.")]
RegistryPath = Annotated[Path, Argument(metavar="REGISTRY", help="A folder of versions.")]
Label = Annotated[str | None, Option(metavar="COL", help="The column to predict.")]
SpecFile = Annotated[Path | None, Option(metavar="FILE", help="A TOML spec. The other options override it.")]
Format = Annotated[list[str] | None, Option("--set", metavar="data.KEY=VALUE", help="How the files are written.")]
Keep = Annotated[list[str] | None, Option(metavar="A,B", help="Columns to copy to the result.")]
TopK = Annotated[int, Option("-k", metavar="N", help="How many of a user's best items.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object on stdout.")]


def overrides(
    task: Annotated[str | None, Option(metavar="KIND", help="binary, multiclass or regression.")] = None,
    categorical: Annotated[Columns, Option(metavar="A,B", help="Columns to read as categories.")] = None,
    text: Annotated[Columns, Option(metavar="A,B", help="Columns to read as free text.")] = None,
    image: Annotated[Columns, Option(metavar="A,B", help="Columns of images, as paths or bytes.")] = None,
    text_encoder: Annotated[str | None, Option(metavar="NAME", help=f"For texts: {_ENCODER}")] = None,
    image_encoder: Annotated[str | None, Option(metavar="NAME", help=f"For images: {_ENCODER}")] = None,
    drop: Annotated[Columns, Option(metavar="A,B", help="Columns to leave out.")] = None,
    positive: Annotated[str | None, Option(metavar="VALUE", help="The class that the score is for.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="The same seed and data give the same model.")] = None,
    keys: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any option of a spec.")] = None,
) -> dict[str, Any]:
    lists = {"categorical": names(categorical), "text": names(text), "image": names(image), "drop": names(drop)}
    encoders = {"text_encoder": text_encoder, "image_encoder": image_encoder}
    return {"task": task, "positive": positive, "seed": seed, "settings": settings(keys), **lists, **encoders}


def with_overrides(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `overrides`, which it takes as `**given`."""
    *own, as_json, _ = signature(command).parameters.values()
    shared = signature(overrides).parameters.values()
    command.__signature__ = Signature([*own, *shared, as_json])  # type: ignore[attr-defined]
    return command


def names(lists: list[str] | None) -> list[str] | None:
    return [name.strip() for each in lists for name in each.split(",") if name.strip()] if lists else None


def settings(given: list[str] | None) -> dict[str, Any]:
    from widedeep.spec import parse_setting

    return dict(map(parse_setting, given or ()))


def file_format(given: list[str] | None) -> dict[str, Any]:
    return {key.removeprefix("data."): value for key, value in settings(given).items()}


def pairs(option: str, given: list[str] | None) -> dict[str, str]:
    found = {}
    for each in given or ():
        name, equals, value = each.partition("=")
        if not equals or name.strip() in found:
            raise InputError(f"{option} {each!r} must be NAME=VALUE, with each name given once.")
        found[name.strip()] = value
    return found
