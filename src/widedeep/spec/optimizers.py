"""The optimizers' settings.

Every optimizer is given the gradient of the loss *summed* over a batch's rows. A rate, an L1 or an
accumulator therefore means the same at any batch size. `slots` are what it keeps for each weight.
"""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from widedeep.spec.base import NonNegative, Options, Positive, Share


class Ftrl(Options):
    """Follow the regularised leader (McMahan et al. 2013). Its L1 gives exact zeros."""

    slots: ClassVar = ("accumulator", "linear")
    name: Literal["ftrl"] = "ftrl"
    rate: Positive
    """Learning rate."""
    l1: NonNegative = 1.0
    """A weight is zero until its gradients add up to more than this. One row adds at most 1 to a classifier's."""
    l2: NonNegative = 0.0
    """Shrinks each weight as a penalty of `l2 * weight^2` on the whole run's loss does."""
    beta: NonNegative = 1.0
    """Damps a weight's first steps."""
    initial_accumulator: NonNegative = 0.1
    """Where the sum of squared gradients starts."""


class Adagrad(Options):
    """Adagrad (Duchi et al. 2011)."""

    slots: ClassVar = ("accumulator",)
    name: Literal["adagrad"] = "adagrad"
    rate: Positive
    """Learning rate."""
    initial_accumulator: NonNegative = 0.1
    """Where the sum of squared gradients starts."""
    epsilon: Positive = 1e-7
    """Added to the root of that sum."""


class Adam(Options):
    """Adam (Kingma and Ba 2015), or AdamW with a weight decay. A table row rests while it is untouched."""

    slots: ClassVar = ("mean", "square")
    name: Literal["adam", "adamw"] = "adam"
    rate: Positive
    """Learning rate."""
    beta1: Share = 0.9
    """Decay of the gradient's running mean."""
    beta2: Share = 0.999
    """Decay of the squared gradient's running mean."""
    epsilon: Positive = 1e-7
    """Added to the root of the latter."""
    weight_decay: NonNegative = Field(default_factory=lambda given: 0.01 * (given.get("name") == "adamw"))
    """Each step shrinks a weight by `rate * weight_decay` of itself. 0 for `adam`, 0.01 for `adamw`."""


class Sgd(Options):
    """Stochastic gradient descent."""

    slots: ClassVar = ("velocity",)
    name: Literal["sgd"] = "sgd"
    rate: Positive
    """Learning rate, for each row."""
    momentum: Share = 0.0
    """Decay of the velocity."""
    nesterov: bool = False
    """Whether to look one step ahead."""


Optimizer = Annotated[Ftrl | Adagrad | Adam | Sgd, Field(discriminator="name")]

TABLE_RATES = {"ftrl": 0.03, "adagrad": 0.05, "adam": 0.005, "adamw": 0.005, "sgd": 0.001}
LAYER_RATES = {"ftrl": 0.02, "adagrad": 0.01, "adam": 0.002, "adamw": 0.002, "sgd": 0.0001}


def defaulting_to(name: str, rates: dict[str, float]) -> BeforeValidator:
    """Let an optimizer be given as a bare name, or as a table that leaves out its name or its rate."""

    def complete(given: Any) -> Any:
        if isinstance(given, str):
            given = {"name": given}
        if not isinstance(given, dict):
            return given
        chosen = str(given.get("name", name)).lower()
        return {"rate": rates.get(chosen), **given, "name": chosen}

    return BeforeValidator(complete)
