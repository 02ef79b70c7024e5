"""The copy of a model for serving: the same scores, without what L1 zeroed and what only training needs."""

from dataclasses import replace
from typing import Any

import numpy as np

from widedeep.features.base import Feature, Lookup
from widedeep.features.encoder import Encoder
from widedeep.features.keyed import Keyed
from widedeep.model.logbook import Logbook
from widedeep.model.remapping import Remapping
from widedeep.model.trained import Trained
from widedeep.network.architecture import Network, zero_weights
from widedeep.network.naming import by_name
from widedeep.spec import build_spec


def exported(trained: Trained) -> tuple[Trained, dict[str, Any]]:
    """Also returns what was saved. A key goes only if no embedding needs it."""
    old, named = trained.encoder, by_name(trained.weights, trained.encoder.layout)
    wide = {name: weights.any(axis=1) for name, weights in trained.wide.items()}

    def counts(feature: Feature) -> bool:
        inputs = old.used.get(feature, {}).values()
        return any(wide[each.name].any() if each.name in wide else True for each in inputs)

    scoring = [feature for feature in old.features.values() if counts(feature)] or list(old.used)[:1]
    needed = set(scoring)
    for feature in reversed(old.features.values()):  # parts come first
        needed |= set(feature.parts) if feature in needed else set()
    lenders = {each.owner for each in needed if getattr(each, "owner", each) is not each}  # type: ignore[attr-defined]
    prunable = {
        name
        for name, each in old.features.items()
        if isinstance(each, Keyed) and f"{name}/ids" in wide and "keys" in each.state and each not in lenders
        and not getattr(each.options, "vocabulary", None)
        and all(isinstance(input, Lookup) and not input.dimension for input in old.used[each].values())
    }  # fmt: skip
    options = {name: each for name, each in old.spec.features.items() if old.features[name] in needed}
    options |= {
        name: options[name].model_copy(update={"wide": False})
        for name in prunable & options.keys()
        if old.features[name] not in scoring
    }
    new = Encoder(build_spec(old.spec, {"features": options}), old.label)
    for name, feature in new.features.items():
        feature.state, feature.spellings = old.features[name].state, old.features[name].spellings
        if name in prunable:
            kept = np.flatnonzero(wide[f"{name}/ids"])
            feature.state = {part: array[kept] for part, array in feature.state.items()}
            feature.spellings = [text.take(kept) for text in feature.spellings]
    weights = zero_weights(Network.of(new).architecture)
    Remapping(old, new, new.features).carry(named, by_name(weights, new.layout))

    def columns(encoder: Encoder) -> dict[str, None]:
        return dict.fromkeys(reading.column for reading in trained.tables.own(encoder.readings))

    report = {
        "wide_weights": sum(map(len, wide.values())),
        "zero_weights": sum(int(np.sum(~nonzero)) for nonzero in wide.values()),
        "keys_dropped": sum(int(np.sum(~wide[f"{name}/ids"])) for name in prunable),
        "features_dropped": [name for name, each in old.features.items() if each in old.used and each not in scoring],
        "columns_not_needed": [column for column in columns(old) if column not in columns(new)],
    }
    pruned = {old.features[name].readings[0].column for name in prunable if not old.features[name].parts}
    gaps = {
        column: shares | {"unknown": 1.0} if column in pruned else shares for column, shares in trained.gaps.items()
    }
    book = trained.logbook
    logbook = Logbook(book.latest, book.seen, last_time=book.last_time)
    summary = replace(trained.summary, exported=True)
    return replace(
        trained, encoder=new, weights=weights, optimizer={}, summary=summary, gaps=gaps, logbook=logbook
    ), report
