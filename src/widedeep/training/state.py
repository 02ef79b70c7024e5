"""All that changes while a model trains, and the settings that don't."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from widedeep.network.architecture import Architecture, Constants, Network, Weights, optimizer_group
from widedeep.network.products import has_bfloat16
from widedeep.spec import Adam, Optimizer, Spec
from widedeep.training.optimizers import Settings, Slots, initial_slots, settings_of

BFLOAT16_BATCH = 512
GATES_OPTIMIZER = Adam(rate=0.04)
"""Gates must open and close sooner than the layers can memorise noise, whatever the layers' own optimizer."""


def optimizers_of(spec: Spec) -> dict[str, Optimizer]:
    chosen = {group: getattr(spec, group).optimizer for group in ("wide", "embeddings", "deep")}
    return chosen | {"gates": GATES_OPTIMIZER}


class State(NamedTuple):
    step: Any
    weights: Weights
    slots: dict[str, Slots]
    averages: Weights
    """Running averages of the layers. Tables have none: it would cost a pass over them, and FTRL's zeros."""

    @classmethod
    def start(cls, weights: Weights, spec: Spec) -> State:
        groups = {name: group for name in weights if (group := optimizer_group(name))}
        slots = {name: initial_slots(optimizers_of(spec)[group], weights[name]) for name, group in groups.items()}
        averages = {
            name: weights[name].copy() for name in groups if groups[name] in ("deep", "gates") and spec.deep.averaging
        }
        return cls(np.int32(0), weights, slots, averages)

    @property
    def scoring_weights(self) -> Weights:
        return self.weights | self.averages


@dataclass(frozen=True)
class Plan:
    """The choices that the step is compiled for."""

    architecture: Architecture
    optimizers: tuple[tuple[str, str], ...]  # each group, and its rule
    dropout: bool
    embeddings_l2: bool
    bfloat16: bool = False
    workers: int = 1
    split: bool = False
    """Whether each worker holds only every so-manyth row of the tables."""


class Dials(NamedTuple):
    """The numbers that the compiled step takes as arguments."""

    constants: Constants
    optimizers: dict[str, Settings]
    seed: Any
    averaged_from: Any  # the step that the averages count from
    dropout: Any
    layers_l2: Any
    gates_l1: Any
    embeddings_l2: Any
    fusion_l2: Any
    batch_norm_momentum: Any  # negative to follow the last quarter of the run


def plan_and_dials(network: Network, spec: Spec, averaged_from: int = 0) -> tuple[Plan, Dials]:
    optimizers, deep = optimizers_of(spec), spec.deep
    momentum = -1 if deep.batch_norm_momentum is None else deep.batch_norm_momentum
    numbers = deep.dropout, deep.l2 or 0, deep.gates_l1 or 0, spec.embeddings.l2, spec.fusion.l2 or 0, momentum
    rules = tuple((group, optimizer.name) for group, optimizer in optimizers.items())
    bfloat16 = spec.training.bfloat16 and (spec.training.batch_size or 0) >= BFLOAT16_BATCH and has_bfloat16()
    plan = Plan(network.architecture, rules, bool(deep.dropout), bool(spec.embeddings.l2), bfloat16)
    settings = {group: settings_of(optimizer) for group, optimizer in optimizers.items()}
    return plan, Dials(
        network.constants, settings, np.uint32(spec.training.seed), np.int32(averaged_from), *map(np.float32, numbers)
    )
