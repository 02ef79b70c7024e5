"""The spec of a warm start: the parent's, with whatever the user says now laid over it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from widedeep.errors import InputError
from widedeep.spec.building import SpecLike, build_spec, tree_of
from widedeep.spec.options import STEERING, Spec

INFERRED = ("ignore_case", "flag", "ignore_zeros", "separator", "weight_unit", "last_year", "read_alike", "output")


def inherited_spec(parent: Spec, source: SpecLike | None, overrides: Mapping[str, Any]) -> Spec:
    """If the user lists no features, the parent's are kept, and nothing is searched for."""
    given, old = tree_of(source), parent.model_dump(exclude_none=True)
    tree = _laid_over(old, given)
    if listed := given.get("features"):
        tree["features"] = {name: _completed(options, old["features"].get(name)) for name, options in listed.items()}
        for kind in "tables", "events":
            tree[kind] = {name: tree[kind][name] for name in given.get(kind, tree[kind])}
        if parent.deep.dots and "dots" not in given.get("deep", {}):
            tree["deep"]["dots"] = [pair for pair in parent.deep.dots if set(pair) <= set(listed)]
    # These steered the inference of the features, which is done. What was dropped then isn't among them.
    tree |= {"columns": {}, "search": given.get("search", {}) if listed else {}}
    _check_encoders(parent, given.get("search", {}), overrides)
    steering = ("columns.", *(f"search.{key}" for key in STEERING))
    overrides = {key: value for key, value in overrides.items() if not key.startswith(steering)}
    if "training.epochs" in overrides:
        overrides["warm_start.epochs"] = overrides["training.epochs"]
    spec = build_spec(tree, overrides)

    unlisted = {part for feature in spec.features.values() for part in feature.parts} - set(spec.features)
    features = spec.features | {part: each for part, each in parent.features.items() if part in unlisted}
    return build_spec(spec, {"features": features})


def _check_encoders(parent: Spec, search: Mapping[str, Any], overrides: Mapping[str, Any]) -> None:
    """The first day's options may be repeated. Another encoder would be passed over without a word."""
    used = {_short(getattr(feature, "encoder", None)) for feature in parent.features.values()}
    for key in "text_encoder", "image_encoder":
        if (name := overrides.get(f"search.{key}", search.get(key))) and _short(name) not in used:
            raise InputError(
                f"The earlier model doesn't use the encoder {name!r}. To add it, list it among the `features` of a "
                "spec, or train from scratch."
            )


def _short(encoder: str | None) -> str:
    """A model keeps only the last part of a folder's path."""
    return Path(encoder or "").name


def _laid_over(old: dict[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(old)
    for key, value in new.items():
        is_table = isinstance(value, dict) and isinstance(old.get(key), dict) and key not in ("optimizer", "split")
        merged[key] = _laid_over(old[key], value) if is_table else value
    return merged


def _completed(options: Any, old: dict[str, Any] | None) -> Any:
    """What was inferred for a feature isn't inferred again, since another day's rows might say otherwise."""
    if not (isinstance(options, dict) and old and old["kind"] == options.get("kind")):
        return options
    if (
        "revision" in old
        and "revision" not in options
        and _short(options.get("encoder")) in ("", _short(old["encoder"]))
    ):
        options = options | {"encoder": old["encoder"], "revision": old["revision"]}
    if options.get("revision") != old.get("revision"):  # another encoder's outputs may be others
        return options
    return {key: old[key] for key in INFERRED if key in old} | options
