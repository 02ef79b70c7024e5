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

from widedeep.spec.options import Spec

TABLES = ("data", "wide", "embeddings", "deep", "training")


def to_toml(spec: Spec, folder: Path, notes: Sequence[str] = ()) -> str:
    """The text of a spec file in `folder`. `notes` head it as comments."""
    paths = {
        key: [os.path.relpath(path, folder) for path in getattr(spec.data, key)] for key in ("train", "valid", "test")
    }
    spec = spec.model_copy(update={"data": spec.data.model_copy(update=paths)})
    lines = [*(line for note in notes for line in _comment(note)), "", *_options(spec, (*TABLES, "features", "search"))]
    lines += ["", *_comment("One line for each feature. Options that are left out have their defaults."), "[features]"]
    for name, feature in spec.features.items():
        lines.append(f"{_key(name)} = {_value({'kind': feature.kind} | feature.model_dump(exclude_defaults=True))}")
    for table in TABLES:
        options = getattr(spec, table)
        lines += ["", *_comment(inspect.getdoc(options) or ""), f"[{table}]", *_options(options)]
    return "\n".join(lines).lstrip() + "\n"


def _options(options: BaseModel, skipped: Sequence[str] = ()) -> list[str]:
    lines = []
    for name, value in options:
        if name not in skipped and value not in (None, [], {}):
            lines += [*_comment(type(options).model_fields[name].description or ""), f"{name} = {_value(value)}"]
    return lines


def _comment(text: str) -> list[str]:
    return ["# " + line for line in textwrap.wrap("".join(c if c.isprintable() else " " for c in text), 116)]


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _value(value: Any) -> str:
    """On one line: `tomli_w` has no inline tables."""
    if isinstance(value, BaseModel | dict):
        return "{ " + ", ".join(f"{_key(k)} = {_value(v)}" for k, v in dict(value).items() if v is not None) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_value, value)) + "]"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").rstrip("\n")
