"""Every option, declared once. TOML, `--set` and Python all build the same `Spec`."""

from widedeep.spec.building import SpecLike, build_spec, parse_setting, revise
from widedeep.spec.features import Buckets, Category, Cross, FeatureOptions, Number, Tally
from widedeep.spec.optimizers import Adagrad, Adam, Ftrl, Optimizer, Sgd
from widedeep.spec.options import Data, Deep, Embeddings, Format, Search, Spec, Task, Training, Wide

__all__ = [
    "Adagrad", "Adam", "Buckets", "Category", "Cross", "Data", "Deep", "Embeddings", "FeatureOptions", "Format",
    "Ftrl", "Number", "Optimizer", "Search", "Sgd", "Spec", "SpecLike", "Tally", "Task", "Training", "Wide",
    "build_spec", "parse_setting", "revise",
]  # fmt: skip
