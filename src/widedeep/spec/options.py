"""The spec: all that decides a model. An option left as `None` is worked out from the data."""

import codecs
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from widedeep.spec.base import Count, NonNegative, Options, Share
from widedeep.spec.features import FeatureOptions, OfFeatures
from widedeep.spec.optimizers import LAYER_RATES, TABLE_RATES, Optimizer, defaulting_to

Task = Literal["binary", "multiclass", "regression"]
Class = str | int | bool | float
Names = Annotated[tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]


class Format(Options):
    """How files are written. What is left out is read off each file."""

    names: tuple[str, ...] | None = None
    """Column names for files that have no header."""
    separator: Annotated[str, Field(pattern=r"^[\t -!#-~]$")] | None = None
    """The character between cells. By default whichever of `,` `;` tab and `|` fits the file."""
    encoding: str = "utf-8"
    """The text encoding, such as `cp1252` or `utf-16`. It is never guessed."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Needed only where the numbers can be read both ways, as `1,234` can."""
    day_first: bool | None = None
    """Whether `01/02/2024` is in February. Needed only where no date in the file settles it."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError("no such text encoding; try utf-8, cp1252, latin-1 or utf-16") from None
        return codecs.lookup(name).name


class Data(Format):
    """Where the rows are, and how their files are written. Paths are relative to the spec."""

    train: Names = ()
    """Files, folders or globs to train on."""
    valid: Names = ()
    """Rows that choose when to stop, and are never trained on. By default some training rows are held out."""
    test: Names = ()
    """Rows to evaluate the finished model on."""


class Wide(Options):
    """The linear half, which memorises."""

    enabled: bool = True
    """Whether the model has this half."""
    optimizer: Annotated[Optimizer, defaulting_to("ftrl", TABLE_RATES)] = Field(default="ftrl", validate_default=True)
    """For the wide weights and their bias."""


class Embeddings(Options):
    """The deep half's learned vectors."""

    dimension: Annotated[int, Field(ge=1, le=4096)] | None = None
    """Width of each embedding that doesn't set its own. By default it grows with the number of rows."""
    initial_scale: NonNegative = 0.1
    """Values start truncated normal, with a deviation of this over the root of the dimension."""
    l2: NonNegative = 0.0
    """Each row's loss gains this times the squared length of the embeddings that it reads."""
    optimizer: Annotated[Optimizer, defaulting_to("adagrad", TABLE_RATES)] = Field(
        default="adagrad", validate_default=True
    )
    """For the embedding tables."""


class Deep(Options):
    """The feed-forward half, which generalises. A layer is dense, activation, dropout, batch norm."""

    enabled: bool = True
    """Whether the model has this half."""
    layers: tuple[Annotated[int, Field(ge=1, le=65536)], ...] | None = None
    """Units in each hidden layer. By default they follow the number of rows."""
    activation: Literal["relu", "leaky_relu", "gelu", "silu", "elu", "selu", "tanh", "sigmoid"] = "relu"
    """Applied after each hidden layer."""
    dropout: Share = 0.1
    """Share of hidden units silenced in each training row."""
    l2: NonNegative | None = None
    """Each row's loss gains this times the sum of the layers' squared weights. By default it falls as rows grow."""
    gates: bool = True
    """Multiply each feature's inputs by a learned gate, which lets the layers shut out a useless column."""
    gates_l1: NonNegative | None = None
    """Each row's loss gains this times the sum of the gates. By default it falls as rows grow."""
    batch_norm: bool = False
    """Whether each hidden layer's output is normalised."""
    batch_norm_momentum: Share | None = None
    """Decay of batch norm's running statistics. By default they follow the last quarter of the run, however short."""
    averaging: bool = True
    """Score with the layers' average over the last quarter of the run, which is steadier than their last value."""
    optimizer: Annotated[Optimizer, defaulting_to("adamw", LAYER_RATES)] = Field(default="adamw", validate_default=True)
    """For the layers."""


class Training(Options):
    """The schedule."""

    epochs: Count | None = None
    """Passes over the rows; with validation, the most that may be made."""
    batch_size: Annotated[int, Field(ge=1, le=2**20)] | None = None
    """The most rows in a step. An epoch's rows are spread evenly over its steps."""
    validation: Share | None = None
    """Share of the rows held out to choose when to stop, unless `data.valid` is given. 0 runs every epoch."""
    patience: Count | None = None
    """Stop after this many epochs without a better validation loss, and keep the best epoch's weights."""
    refit: bool = True
    """Having chosen the epochs on held-out rows, train again on all rows."""
    start_at_mean: bool = True
    """Add a constant to the logits, so that an untrained model predicts the mean label."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Decides the held-out rows, the starting weights, the shuffling and dropout."""


class Search(Options):
    """How features are inferred when the spec lists none."""

    categorical: Names = ()
    """Columns to read as categories, whatever they look like."""
    drop: Names = ()
    """Columns to leave out. Of listed features, all that read these columns are removed."""
    crosses: Annotated[int, Field(ge=0, le=256)] = 16
    """The most pairs of columns to cross. A pair is kept only if it helps on held-out rows."""


class Spec(Options):
    """What to predict, from what, and how."""

    label: str
    """The column to predict."""
    task: Task | None = None
    """By default it follows from the label's values."""
    positive: Class | None = None
    """The class whose probability is `score`. By default the one that means yes, the larger number or the rarer."""
    classes: Annotated[tuple[Class, ...], Field(min_length=2)] | None = None
    """The classes, in order. By default those in the training rows, ignoring case and a final full stop."""
    weight: str | None = None
    """A column of row weights, for training and for metrics. Only their ratios matter to training."""
    data: Data = Field(default_factory=Data)
    features: dict[str, FeatureOptions] = Field(default_factory=dict)
    """The model's features, by name. If none is listed they are inferred."""
    columns: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """For inferred features: options of a `number`, `buckets` or `category` feature to set for a column."""
    search: Search = Field(default_factory=Search)
    wide: Wide = Field(default_factory=Wide)
    embeddings: Embeddings = Field(default_factory=Embeddings)
    deep: Deep = Field(default_factory=Deep)
    training: Training = Field(default_factory=Training)

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if not (self.wide.enabled or self.deep.enabled):
            raise ValueError("`wide.enabled` and `deep.enabled` are both false; a model needs one half")
        if self.positive is not None and self.task not in (None, "binary"):
            raise ValueError(f"`positive` is for binary tasks, and this one is {self.task}")
        if self.classes and self.task == "regression":
            raise ValueError("a regression has no `classes`")
        if self.weight == self.label:
            raise ValueError("`weight` and `label` must be different columns")
        if self.features and (self.columns or self.search.categorical):
            raise ValueError(
                "`columns` and `categorical` steer inferred features, but this spec lists its `features`; "
                "change those instead"
            )
        for name in self.features:
            self._check_parts(name, ())
        return self

    def _check_parts(self, name: str, within: tuple[str, ...]) -> None:
        options = self.features.get(name)
        if name in within:
            raise ValueError(f"feature {name!r} is made of itself; give it a name that its parts don't have")
        if isinstance(options, OfFeatures):
            for part in options.of:
                self._check_parts(part, (*within, name))

    def feature_columns(self, *names: str) -> list[str]:
        """The columns that these features read; by default, that all the listed ones do."""
        columns = []
        for name in names or self.features:
            options = self.features.get(name)
            if isinstance(options, OfFeatures):
                columns += self.feature_columns(*options.of)
            else:
                columns.append((options and options.column) or name)
        return list(dict.fromkeys(columns))
