"""The update rules.

Each is elementwise, so the same function serves a whole layer and the rows that a batch gathered
from a table. Settings are traced values: a new rate needs no new compile.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from widedeep.spec import Adagrad, Ftrl, Optimizer

Slots = dict[str, Any]
Settings = dict[str, Any]
Rule = Callable[[Array, Array, Slots, Settings, Array], tuple[Array, Slots]]


def ftrl(weight: Array, gradient: Array, slots: Slots, settings: Settings, step: Array) -> tuple[Array, Slots]:
    """FTRL-Proximal (McMahan et al. 2013, algorithm 1). The weight is rebuilt from its slots at each step."""
    rate, l1 = settings["rate"], settings["l1"]
    accumulator = slots["accumulator"] + gradient**2
    linear = slots["linear"] + gradient - (jnp.sqrt(accumulator) - jnp.sqrt(slots["accumulator"])) / rate * weight
    curvature = (jnp.sqrt(accumulator) + settings["beta"]) / rate + 2 * settings["l2"]
    at_zero = (jnp.abs(linear) <= l1) | (curvature == 0)
    weight = jnp.where(at_zero, 0, (jnp.sign(linear) * l1 - linear) / curvature)
    return weight, {"accumulator": accumulator, "linear": linear}


def adagrad(weight: Array, gradient: Array, slots: Slots, settings: Settings, step: Array) -> tuple[Array, Slots]:
    accumulator = slots["accumulator"] + gradient**2
    change = gradient / (jnp.sqrt(accumulator) + settings["epsilon"])
    return weight - settings["rate"] * change, {"accumulator": accumulator}


def adam(weight: Array, gradient: Array, slots: Slots, settings: Settings, step: Array) -> tuple[Array, Slots]:
    """With decoupled weight decay (Loshchilov and Hutter 2019), and epsilon where TensorFlow has it."""
    beta1, beta2 = settings["beta1"], settings["beta2"]
    mean = beta1 * slots["mean"] + (1 - beta1) * gradient
    square = beta2 * slots["square"] + (1 - beta2) * gradient**2
    unbias = jnp.sqrt(1 - beta2 ** (step + 1.0)) / (1 - beta1 ** (step + 1.0))
    change = unbias * mean / (jnp.sqrt(square) + settings["epsilon"]) + settings["weight_decay"] * weight
    return weight - settings["rate"] * change, {"mean": mean, "square": square}


def sgd(weight: Array, gradient: Array, slots: Slots, settings: Settings, step: Array) -> tuple[Array, Slots]:
    push = -settings["rate"] * gradient
    velocity = settings["momentum"] * slots["velocity"] + push
    change = jnp.where(settings["nesterov"], settings["momentum"] * velocity + push, velocity)
    return weight + change, {"velocity": velocity}


RULES: dict[str, Rule] = {"ftrl": ftrl, "adagrad": adagrad, "adam": adam, "adamw": adam, "sgd": sgd}


def settings_of(optimizer: Optimizer) -> Settings:
    return {name: np.float32(value) for name, value in optimizer if name != "name"}


def initial_slots(optimizer: Optimizer, weight: np.ndarray) -> Slots:
    if isinstance(optimizer, Ftrl):
        # The linear term from which the rule would rebuild this weight; from zero it would forget it.
        curvature = (optimizer.initial_accumulator**0.5 + optimizer.beta) / optimizer.rate + 2 * optimizer.l2
        linear = -weight * curvature - np.sign(weight) * optimizer.l1
        return {"accumulator": np.full_like(weight, optimizer.initial_accumulator), "linear": linear}
    if isinstance(optimizer, Adagrad):
        return {"accumulator": np.full_like(weight, optimizer.initial_accumulator)}
    return {name: np.zeros_like(weight) for name in optimizer.slots}
