"""Weights carried from one model to another by feature name and key. Warm starts, expiry and export all do this."""

from collections.abc import Container

import numpy as np

from widedeep.features.discrete import Discrete
from widedeep.features.encoder import Encoder
from widedeep.features.keyed import Keyed
from widedeep.features.tally import Tally
from widedeep.network.architecture import Weights


class Remapping:
    def __init__(self, old: Encoder, new: Encoder, features: Container[str]) -> None:
        """`features` are those that mean the same in both."""
        self.features = features
        self.ids = {
            name: was.find(feature.state["keys"])
            for name, feature in new.features.items()
            if name in features and isinstance(was := old.features[name], Keyed) and "keys" in was.state
        }
        """For each vocabulary, the old id of each new one, or -1."""
        self.retimed = {
            name: np.array([was.meanings.index(each) if each in was.meanings else -1 for each in feature.meanings])
            for name, feature in new.features.items()
            if name in features and isinstance(feature, Tally) and isinstance(was := old.features[name], Tally)
            if feature.meanings != was.meanings
        }
        """For each tally whose windows have changed, the old position of each of its values, or -1."""
        self._owners = {name: each.owner.name for name, each in new.features.items() if isinstance(each, Discrete)}

    def carry(self, old: Weights, new: Weights, as_unknown: bool = True) -> set[str]:
        """Write `old`'s arrays into `new`'s views, where they fit, and return those names. Both are `by_name`.

        On the deep half a new id starts `as_unknown`, which is how it was scored until now.
        """
        carried = set()
        for name, view in new.items():
            half, _, rest = name.partition("/")
            feature, _, part = (rest, "", "") if half == "gates" else rest.rpartition("/")
            if name not in old or (
                half in ("wide", "embeddings", "first_layer", "gates", "vectors") and feature not in self.features
            ):
                continue
            source, ids = old[name], self.ids.get(self._owners.get(feature, ""))
            if ids is not None and (half, part) in [
                ("wide", "ids"),
                ("embeddings", "embedding"),
                ("first_layer", "indicator"),
            ]:
                if source.shape[1:] != view.shape[1:]:
                    continue
                unknown = len(source) - 1
                if len(view) > len(ids):
                    ids = np.concatenate([np.where(ids < 0, unknown if as_unknown else -1, ids), [unknown]])
                view[ids >= 0] = source[ids[ids >= 0]]
            elif half == "first_layer" and (positions := self.retimed.get(feature)) is not None:
                view[positions >= 0] = source[positions[positions >= 0]]
                if as_unknown:  # these are weights, not an optimizer's state, and a new window starts with no say
                    view[positions < 0] = 0
            elif source.shape == view.shape:
                view[:] = source
            else:
                continue
            carried.add(name)
        return carried
