"""A spec from a TOML file, a dictionary and dotted overrides, with errors in the user's terms."""

import glob
import os
import tomllib
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from widedeep.errors import InputError, listing, suggestion
from widedeep.spec.features import OF_FOLDER
from widedeep.spec.options import Spec
from widedeep.spec.sources import is_url

SpecLike = Spec | Mapping[str, Any] | str | os.PathLike[str]


def build_spec(source: SpecLike | None = None, overrides: Mapping[str, Any] | None = None) -> Spec:
    """Make a spec from a file, a dictionary or another spec. `overrides` has dotted keys, such as `training.epochs`."""
    if source is None or isinstance(source, Spec | Mapping):
        return revise(Spec, source or {}, overrides or {})
    return revise(Spec, _read_toml(Path(source)), overrides or {}, place=str(source))


def tree_of(source: SpecLike | None) -> dict[str, Any]:
    """What a spec says, not yet checked. An option that it doesn't mention is absent, and not at its default."""
    if isinstance(source, Spec):
        said, whole = source.model_dump(exclude_unset=True, exclude_none=True), source.model_dump(exclude_none=True)
        for half in "wide", "embeddings", "deep":
            if "optimizer" in said.get(half, {}):  # its class says which it is, even if its `name` wasn't given
                said[half]["optimizer"] = whole[half]["optimizer"]
        return said | {"features": whole["features"]}
    return deepcopy(dict(source or {})) if source is None or isinstance(source, Mapping) else _read_toml(Path(source))


def revise[M: BaseModel](
    kind: type[M], base: BaseModel | Mapping[str, Any], overrides: Mapping[str, Any], place: str = "spec", at: str = ""
) -> M:
    """Validate `base` with the dotted `overrides` applied. `at` is the path of `base` within the spec."""
    tree = base.model_dump(exclude_none=True) if isinstance(base, BaseModel) else deepcopy(dict(base))
    for dotted, value in overrides.items():
        *parents, last = _split_key(dotted)
        table = tree
        for key in parents:
            inner = table.get(key, {})
            if isinstance(inner, BaseModel):
                inner = inner.model_dump(exclude_none=True)
            elif key == "optimizer" and isinstance(inner, str):
                inner = {"name": inner}
            if not isinstance(inner, dict):
                raise InputError(f"Can't set {dotted}: {key} is the value {inner!r}, not a table of options.")
            table[key] = table = inner
        table[last] = deepcopy(value)
    try:
        return kind.model_validate(tree)
    except ValidationError as error:
        # A union reports once for each of its members; the first report for a key is enough.
        problems: dict[str, str] = {}
        for details in error.errors():
            if details["type"] != "default_factory_not_called":
                path = at + _path(details, tree)
                problems.setdefault(path, _describe(details, path, kind))
        raise InputError("\n".join(f"{place}: {problem}" for problem in problems.values())) from None


def with_paths(spec: Spec, change: Callable[[tuple[str, ...]], Iterable[str]]) -> Spec:
    """The spec with each of its lists of files changed."""
    tree = spec.model_dump(exclude_none=True)
    tree["data"] |= {key: tuple(change(tree["data"][key])) for key in ("train", "valid", "test")}
    for table in [*tree["tables"].values(), *tree["events"].values()]:
        table["data"] = tuple(change(table["data"]))
    for feature in tree["features"].values():
        if feature.get("revision", "").startswith(OF_FOLDER):
            feature["encoder"] = next(iter(change((feature["encoder"],))), Path(feature["encoder"]).name)
    return Spec.model_validate(tree)


def parse_setting(setting: str) -> tuple[str, Any]:
    """Split `KEY=VALUE`. The value is read as TOML, or else as plain text."""
    key, equals, text = setting.partition("=")
    if not equals:
        raise InputError(f"--set {setting!r} has no value. Write KEY=VALUE, such as training.epochs=3.")
    try:
        return key.strip(), tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), text


def _split_key(dotted: str) -> list[str]:
    """Split at the dots that are outside double quotes: `columns."emp.rate".scale` has three parts."""
    parts = [""]
    for index, stretch in enumerate(dotted.split('"')):
        first, *others = [stretch] if index % 2 else stretch.split(".")
        parts[-1:] = [parts[-1] + first, *others]
    return parts


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        tree = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Can't read the spec {path}: {error.strerror}. Check the path.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} isn't valid TOML in UTF-8: {error}.") from None

    def beside_spec(pattern: Any) -> Any:
        if not isinstance(pattern, str):
            return [beside_spec(each) for each in pattern] if isinstance(pattern, list) else pattern
        if is_url(pattern):
            return pattern
        is_glob = glob.has_magic(pattern) and not (path.parent / pattern).exists()
        return str(Path(glob.escape(str(path.parent)) if is_glob else path.parent, Path(pattern).expanduser()))

    if isinstance(data := tree.get("data"), dict):
        data |= {key: beside_spec(data[key]) for key in ("train", "valid", "test") if key in data}
    for tables in tree.get("tables"), tree.get("events"):
        for table in tables.values() if isinstance(tables, dict) else ():
            if isinstance(table, dict) and "data" in table:
                table["data"] = beside_spec(table["data"])
    named = [
        table for key in ("features", "columns") if isinstance(tree.get(key), dict) for table in tree[key].values()
    ]
    for table in (each for each in (*named, tree.get("search")) if isinstance(each, dict)):
        for key in "encoder", "text_encoder", "image_encoder":
            if isinstance(name := table.get(key), str) and (path.parent / name).is_dir():
                table[key] = str(path.parent / name)
    return tree


def _path(details: ErrorDetails, tree: Any) -> str:
    """The dotted key of an error, without the union tags that pydantic puts in its location."""
    keys = []
    for depth, key in enumerate(details["loc"], start=1):
        is_tag = isinstance(tree, dict) and key in (tree.get("kind"), tree.get("name")) and key not in tree
        if isinstance(tree, dict) and key in tree and not is_tag:
            keys.append(str(key))
            tree = tree[key]
        elif details["type"] == "missing" and depth == len(details["loc"]):
            keys.append(str(key))
    return ".".join(keys)


def _describe(details: ErrorDetails, path: str, kind: type[BaseModel]) -> str:
    match details["type"]:
        case "extra_forbidden":
            known, key = _keys_beside(details, kind), str(details["loc"][-1])
            tables = {name: field.annotation for name, field in kind.model_fields.items() if path == key}
            homes = [f"{name}.{key}" for name, table in tables.items() if key in getattr(table, "model_fields", ())]
            hint = f" Did you mean {' or '.join(homes)}?" if homes else suggestion(key, known)
            return f"unknown key {path!r}.{hint} Known here: {listing(known, 20)}."
        case "missing" if path == "label":
            return "no label. Name the column to predict with --label, or with `label` in the spec."
        case "string_type" if path == "label":
            return "label must be a column's name. For separate X and y, use WideDeepClassifier or WideDeepRegressor."
        case "tuple_type":
            return f'{path} = {details["input"]!r} must be a list, as in [64, 32] or ["a", "b"].'
        case "missing":
            return f"{path} is required."
        case "union_tag_not_found":
            return f"{path} needs a `kind`, such as number, category, text or cross."
        case "union_tag_invalid":
            return f"{path} can't be {details['ctx']['tag']!r}. Choose from {details['ctx']['expected_tags']}."
        case "value_error":
            return f"{path}: {details['ctx']['error']}.".removeprefix(": ")
    return f"{path} = {details['input']!r}: {details['msg'].replace('tuple', 'list').replace('Tuple', 'List')}."


def _keys_beside(details: ErrorDetails, kind: type[BaseModel]) -> list[str]:
    """The valid keys of the table that holds an unknown key, found by walking the JSON schema."""
    node = schema = kind.model_json_schema()
    for key in details["loc"][:-1]:
        if "discriminator" in node:
            node = {"$ref": node["discriminator"]["mapping"][key]}
        else:
            node = node.get("properties", {}).get(key) or node["additionalProperties"]
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
    return list(node["properties"])
