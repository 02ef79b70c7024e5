"""Every option, declared once. TOML, `--set` and Python all build the same `Spec`."""

from widedeep.spec.building import SpecLike, build_spec, parse_setting, revise, with_paths
from widedeep.spec.features import (
    Buckets,
    Category,
    Cross,
    FeatureOptions,
    Image,
    Match,
    Number,
    Recent,
    Tally,
    Text,
    Vector,
)
from widedeep.spec.lifecycle import Gate, WarmStart
from widedeep.spec.logs import Log, Negatives, Split
from widedeep.spec.optimizers import Adagrad, Adam, Ftrl, Optimizer, Sgd
from widedeep.spec.options import Deep, Embeddings, Fusion, Search, Spec, Task, Training, Wide
from widedeep.spec.sources import Data, Events, Format, Queried, Table, is_url

__all__ = [
    "Adagrad",
    "Adam",
    "Buckets",
    "Category",
    "Cross",
    "Data",
    "Deep",
    "Embeddings",
    "Events",
    "FeatureOptions",
    "Format",
    "Ftrl",
    "Fusion",
    "Gate",
    "Image",
    "Log",
    "Match",
    "Negatives",
    "Number",
    "Optimizer",
    "Queried",
    "Recent",
    "Search",
    "Sgd",
    "Spec",
    "SpecLike",
    "Split",
    "Table",
    "Tally",
    "Task",
    "Text",
    "Training",
    "Vector",
    "WarmStart",
    "Wide",
    "build_spec",
    "is_url",
    "parse_setting",
    "revise",
    "with_paths",
]  # fmt: skip
