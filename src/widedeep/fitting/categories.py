"""The features of a column of words, ids or lists, and the options that are inferred for them."""

from typing import Any

import numpy as np
import pyarrow as pa

from widedeep.data.hashing import sorted_distinct
from widedeep.data.keys import EMPTY, Folding
from widedeep.features.category import folding_of
from widedeep.fitting.profile import Profile
from widedeep.fitting.proposal import Proposal, given_options
from widedeep.spec import Category, Match, Tally

FEW_VALUES = 24
"""A category with no more values than this is a one-hot. One with more has an embedding and a tally."""
MIN_COUNT = 5
SMALL_TABLE = 5_000
"""Under this many rows, a value that is seen twice earns its id: the rest would be too much of the table."""
AS_ID = {"ignore_case": False, "flag": False, "ignore_zeros": False}
"""The options under which different texts are different values, as they are for the keys of joins."""


def min_count_for(profile: Profile) -> int:
    return 2 if profile.total_rows < SMALL_TABLE and profile.home == "data" else MIN_COUNT


def add_category(
    proposal: Proposal, profile: Profile, given: dict[str, Any], profiles: dict[str, Profile], item: str | None
) -> str | None:
    """Returns the reason if the column is left out."""
    separator = given.get("separator", profile.separator)
    weights = profile.weights(separator) if separator and "weighted" not in given else None
    is_weighted = weights is not None and bool((weights % 1).any())
    defaults = {"separator": separator, "weighted": is_weighted, "min_count": min_count_for(profile)}
    feature = given_options(Category, defaults, given, profile.name)
    reason = _add_feature(proposal, profile.name, feature, profile, given, profiles, item)
    if weights is not None and not is_weighted:  # the 12 of `news:12` may be a count, or part of an id
        name = proposal.add(f"{profile.name}_weighted", feature, profiles)
        feature = feature.model_copy(update={"column": profile.name, "weighted": True, "length": False})
        _add_feature(proposal, name, feature, profile, given | {"length": False}, profiles, item)
        return None
    return reason


def _add_feature(
    proposal: Proposal,
    name: str,
    feature: Category,
    profile: Profile,
    given: dict[str, Any],
    profiles: dict[str, Profile],
    item: str | None,
) -> str | None:
    """Add a category with its remaining options inferred, and its tally or its match if it calls for one."""
    feature = with_weight_unit(with_folding(feature, profile), profile)
    keys = profile.keys(feature.separator, folding_of(feature), feature.weighted)
    if not given and profile.may_be_images and (keys is None or len(keys.distinct) > FEW_VALUES):
        return "images, which --image would learn from"
    if keys is None and not given and not profile.can_be_keys(feature.separator):
        return f"of type {profile.cells.type}, which isn't read"
    if keys is None and feature.separator:  # a cell is bad or past a limit, and reading will say which
        proposal.features[name] = feature
        return None
    flat = keys.flat if keys else profile.codes.astype(np.uint64)
    distinct, present = len(sorted_distinct(flat)), flat[flat != EMPTY] if keys else flat[profile.is_filled]
    if not given:
        if distinct <= (feature.separator is None) and keys:
            return "constant"
        repeats = (len(present) - len(sorted_distinct(present))) * profile.total_rows / len(profile.cells)
        if len(present) >= 20 and repeats < 0.05 * len(present):
            return "different in nearly every row"
    if feature.separator and "length" not in given:
        feature = feature.model_copy(update={"length": True})
    if not given and feature.separator and item in profiles and _holds_items(present, distinct, profiles[item]):
        proposal.features[name] = feature.model_copy(update={"shares": item, "wide": False})
        proposal.add(f"{name}_match", Match(of=(name, item)), profiles)
        return None
    if distinct <= FEW_VALUES and not given.keys() & {"deep", "dimension", "hash_buckets", "pooling"}:
        feature = feature.model_copy(update={"deep": "indicator"})
    proposal.features[name] = feature
    if distinct > FEW_VALUES and feature.deep != "none":
        proposal.add(f"{name}_tally", Tally(of=(name,)), profiles)
    return None


def _holds_items(values: np.ndarray, distinct: int, item: Profile) -> bool:
    """Small numbers may be both items' ids and tags, so a list must also have about a catalogue's values."""
    items = sorted_distinct(keys.flat) if (keys := item.keys()) else np.zeros(0)
    return distinct >= max(FEW_VALUES, len(items) / 4) and bool(np.isin(values, items).mean() >= 0.8)


def with_folding(feature: Category, profile: Profile, is_id: bool = False) -> Category:
    """With `ignore_case`, `flag` and `ignore_zeros` settled.

    An id keeps every difference. So does a hashed value, to have TensorFlow's hash, unless it is `True` or `False`.
    """
    if is_id or feature.hash_buckets or feature.numeric:
        inferred = AS_ID | {"flag": not feature.numeric and profile.is_flag({"true", "false"})}
    else:
        inferred = {
            "ignore_case": feature.ignore_case is None and profile.has_words(feature.separator),
            "flag": profile.is_flag(),
            "ignore_zeros": profile.has_optional_zeros,
        }
    listed = pa.array({str(value) for value in feature.vocabulary or ()}, pa.string())
    for option in inferred:  # a vocabulary that has both `a` and `A` tells them apart
        inferred[option] &= len(Folding(**{option: True}).applied(listed).unique()) == len(listed)
    return feature.model_copy(update={key: value for key, value in inferred.items() if getattr(feature, key) is None})


def with_weight_unit(feature: Category, profile: Profile) -> Category:
    if not feature.weighted or feature.weight_unit:
        return feature
    keys = profile.keys(feature.separator, weighted=True)
    weights = keys.weights if keys and keys.weights is not None else np.zeros(0)
    unit = np.sqrt(np.mean(weights.astype(float) ** 2)) if weights.any() else 1
    return feature.model_copy(update={"weight_unit": float(f"{unit:.2g}")})
