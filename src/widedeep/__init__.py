"""Wide & Deep models, from a raw table to scores.

model = widedeep.train("clicks.csv", label="click")
model.evaluate("tomorrow.csv")
model.save("model")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from widedeep.errors import DivergedError, InputError, RefusedError
from widedeep.version import __version__ as __version__

if TYPE_CHECKING:
    from widedeep.api import (
        compare,
        explain,
        export,
        init,
        load,
        refresh,
        report,
        rollback,
        serve,
        train,
        tune,
        update,
        versions,
    )
    from widedeep.estimators import WideDeepClassifier, WideDeepRegressor
    from widedeep.model.model import Model
    from widedeep.pretrained.encoders import add_encoder
    from widedeep.spec import Spec

__all__ = [
    "DivergedError", "InputError", "Model", "RefusedError", "Spec", "WideDeepClassifier", "WideDeepRegressor",
    "add_encoder", "compare", "explain", "export", "init", "load", "refresh", "report", "rollback", "serve", "train",
    "tune", "update", "versions",
]  # fmt: skip

# Imported on first use: `--help` shouldn't wait for JAX, nor scoring for scikit-learn.
_HOMES = {"Spec": "spec", "Model": "model.model", "WideDeepClassifier": "estimators", "WideDeepRegressor": "estimators"}
_HOMES["add_encoder"] = "pretrained.encoders"


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'widedeep' has no attribute {name!r}")
    return getattr(import_module(f"widedeep.{_HOMES.get(name, 'api')}"), name)
