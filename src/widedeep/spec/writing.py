"""A spec as commented TOML, for a person to read and edit."""

import inspect
import os
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel

from widedeep.spec.building import with_paths
from widedeep.spec.options import Spec
from widedeep.spec.sources import is_url

TABLES = ("data", "wide", "embeddings", "deep", "training")
OPTIONAL_TABLES = ("log", "split", "negatives", "fusion", "warm_start", "gate")
"""Written only where they are used."""


def to_toml(spec: Spec, folder: Path, notes: Sequence[str] = ()) -> str:
    """The text of a spec file in `folder`. `notes` head it as comments."""
    spec = with_paths(spec, lambda paths: (path if is_url(path) else os.path.relpath(path, folder) for path in paths))
    lines = [line for note in notes for line in _comment(note)]
    lines += ["", *_options(spec, (*TABLES, *OPTIONAL_TABLES, "tables", "events", "features", "search"))]
    lines += ["", *_comment("One line for each feature. Options that are left out have their defaults."), "[features]"]
    for name, feature in spec.features.items():
        lines.append(f"{_key(name)} = {_value({'kind': feature.kind} | feature.model_dump(exclude_defaults=True))}")
    tables = {table: options for table in OPTIONAL_TABLES if (options := getattr(spec, table)) != type(options)()}
    tables |= {f"{kind}.{_key(name)}": each for kind in ("tables", "events") for name, each in dict(spec)[kind].items()}
    for table, options in (tables | {table: getattr(spec, table) for table in TABLES}).items():
        lines += ["", *_comment(inspect.getdoc(options) or ""), f"[{table}]", *_options(options)]
    return "\n".join(lines).lstrip() + "\n"


def _options(options: BaseModel, skipped: Sequence[str] = ()) -> list[str]:
    lines = []
    for name, value in options:
        field = type(options).model_fields[name]
        if name not in skipped and value not in (None, {}) and (value != () or field.default != ()):
            lines += [*_comment(field.description or ""), f"{name} = {_value(value)}"]
    return lines


def _comment(text: str) -> list[str]:
    return [
        "# " + line
        for line in textwrap.wrap(" ".join("".join(c if c.isprintable() else " " for c in text).split()), 116)
    ]


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _value(value: Any) -> str:
    """On one line: `tomli_w` has no inline tables."""
    if isinstance(value, BaseModel | dict):
        return "{ " + ", ".join(f"{_key(k)} = {_value(v)}" for k, v in dict(value).items() if v is not None) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_value, value)) + "]"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").rstrip("\n")
