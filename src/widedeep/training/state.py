"""All that changes while a model trains, and the settings that don't."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from widedeep.network.architecture import Architecture, Constants, Network, Weights, optimizer_group
from widedeep.spec import Spec
from widedeep.training.optimizers import Settings, Slots, initial_slots, settings_of

GROUPS = ("wide", "embeddings", "deep")


class State(NamedTuple):
    step: Any
    weights: Weights
    slots: dict[str, Slots]
    averages: Weights
    """Running averages of the layers. Tables have none: it would cost a pass over them, and FTRL's zeros."""

    @classmethod
    def start(cls, weights: Weights, spec: Spec) -> "State":
        groups = {name: group for name in weights if (group := optimizer_group(name))}
        slots = {name: initial_slots(getattr(spec, group).optimizer, weights[name]) for name, group in groups.items()}
        averages = {name: weights[name].copy() for name in groups if groups[name] == "deep" and spec.deep.averaging}
        return cls(np.int32(0), weights, slots, averages)

    @property
    def scoring_weights(self) -> Weights:
        return self.weights | self.averages


@dataclass(frozen=True)
class Plan:
    """The choices that the step is compiled for."""

    architecture: Architecture
    optimizers: tuple[str, ...]  # one for each of GROUPS
    dropout: bool
    embeddings_l2: bool


class Dials(NamedTuple):
    """The numbers that the compiled step takes as arguments."""

    constants: Constants
    optimizers: dict[str, Settings]
    seed: Any
    dropout: Any
    layers_l2: Any
    embeddings_l2: Any
    batch_norm_momentum: Any  # negative to follow the last tenth of the run


def plan_and_dials(network: Network, spec: Spec) -> tuple[Plan, Dials]:
    optimizers = {group: getattr(spec, group).optimizer for group in GROUPS}
    momentum = spec.deep.batch_norm_momentum
    numbers = spec.deep.dropout or 0, spec.deep.l2, spec.embeddings.l2, -1 if momentum is None else momentum
    plan = Plan(
        network.architecture,
        tuple(o.name for o in optimizers.values()),
        bool(spec.deep.dropout),
        bool(spec.embeddings.l2),
    )
    settings = {group: settings_of(optimizer) for group, optimizer in optimizers.items()}
    return plan, Dials(network.constants, settings, np.uint32(spec.training.seed), *map(np.float32, numbers))
