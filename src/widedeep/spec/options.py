"""The spec: all that decides a model. An option left as `None` is worked out from the data."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from widedeep.spec.base import Count, Names, NonNegative, Options, Positive, Share
from widedeep.spec.features import Category, FeatureOptions, OfEvents, OfFeatures, Recent, Tally
from widedeep.spec.lifecycle import Gate, WarmStart
from widedeep.spec.logs import Log, Negatives, Split
from widedeep.spec.optimizers import LAYER_RATES, TABLE_RATES, Optimizer, defaulting_to
from widedeep.spec.sources import Data, Events, Table

Task = Literal["binary", "multiclass", "regression"]
Class = str | int | bool | float
STEERING = ("categorical", "text", "image", "text_encoder", "image_encoder")
"""The options of `search` that mean nothing once the features are settled."""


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
    dots: tuple[tuple[str, str], ...] | None = None
    """Pairs of features whose embeddings' dot product is added to the logit. Layers are slow to learn one."""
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


class Fusion(Options):
    """How the vectors of texts and images, and ready-made ones, reach the logits. `deep.optimizer` trains it."""

    method: Literal["linear", "attention", "layers"] = "layers"
    """Each vector adds a linear logit. With `attention` they also attend to each other, as tokens, and then add. With
    `layers` they are also joined to the deep half's output, and pass through two more layers."""
    width: Annotated[int, Field(ge=4, le=4096, multiple_of=4)] = 64
    """Of the tokens, or of those layers."""
    l2: NonNegative | None = None
    """Each row's loss gains this times the sum of the fusion's squared weights. By default it falls as rows grow."""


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
    class_weights: Literal["balanced"] | dict[str, Positive] | None = None
    """How much each class's rows count in training, or `balanced`. It is undone in the scores."""
    calibrate: bool = True
    """In a binary task with `log.time`, shift the trained logits so that the latest rows' mean score is their rate."""
    start_at_mean: bool = True
    """Add a constant to the logits, so that an untrained model predicts the mean label."""
    bfloat16: bool = True
    """With batches of 512 or more, on a CPU with AVX-512 BF16, round the operands of large layers' products to
    bfloat16, which is faster. Weights and scoring stay in float32."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Decides the held-out rows, the starting weights, the shuffling and dropout."""


class Search(Options):
    """How features are inferred when the spec lists none."""

    categorical: Names = ()
    """Columns to read as categories, whatever they look like."""
    text: Names = ()
    """Columns to read as free text, whatever they look like."""
    image: Names = ()
    """Columns of images."""
    text_encoder: str | None = None
    """A pretrained encoder that gives each text a vector, besides its words. By default there is none."""
    image_encoder: str | None = None
    """The encoder of the images. By default that of an `image` feature."""
    drop: Names = ()
    """Columns to leave out. Of listed features, all that read these columns are removed."""
    crosses: Annotated[int, Field(ge=0, le=256)] = 16
    """The most pairs of columns to cross. A pair is kept only if it helps on held-out rows."""


class Spec(Options):
    """What to predict, from what, and how."""

    label: str
    """The column to predict, or an SQL expression such as `rating >= 4`. A log of positives needs none."""
    task: Task | None = None
    """By default it follows from the label's values."""
    positive: Class | None = None
    """The class whose probability is `score`. By default the one that means yes, the larger number or the rarer."""
    classes: Annotated[tuple[Class, ...], Field(min_length=2)] | None = None
    """The classes, in order. By default those in the training rows, ignoring case and a final full stop."""
    weight: str | None = None
    """A column of row weights, for training and for metrics. Only their ratios matter to training."""
    data: Data = Field(default_factory=Data)
    log: Log = Field(default_factory=Log)
    split: Split = Field(default_factory=Split)
    negatives: Negatives = Field(default_factory=Negatives)
    tables: dict[str, Table] = Field(default_factory=dict)
    """Side tables, by name."""
    events: dict[str, Events] = Field(default_factory=dict)
    """Other event tables, by name."""
    features: dict[str, FeatureOptions] = Field(default_factory=dict)
    """The model's features, by name. If none is listed they are inferred."""
    columns: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """For inferred features: the `kind` of a column's feature, and any of its options."""
    search: Search = Field(default_factory=Search)
    wide: Wide = Field(default_factory=Wide)
    embeddings: Embeddings = Field(default_factory=Embeddings)
    deep: Deep = Field(default_factory=Deep)
    fusion: Fusion = Field(default_factory=Fusion)
    training: Training = Field(default_factory=Training)
    warm_start: WarmStart = Field(default_factory=WarmStart)
    gate: Gate = Field(default_factory=Gate)

    @model_validator(mode="before")
    @classmethod
    def _positives_need_no_label(cls, given: Any) -> Any:
        negatives = given.get("negatives") if isinstance(given, dict) else None
        sampled = negatives.get("sampled") if isinstance(negatives, dict) else getattr(negatives, "sampled", 0)
        return {"label": "true"} | given if sampled else given

    @field_validator("features")
    @classmethod
    def _recent_by_user(cls, features: dict[str, Any], given: ValidationInfo) -> dict[str, Any]:
        by = {"by": (user,) if (user := getattr(given.data.get("log"), "user", None)) else ()}
        return {k: f.model_copy(update=by) if isinstance(f, Recent) and not f.by else f for k, f in features.items()}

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
        if self.features and (self.columns or any(getattr(self.search, key) for key in STEERING)):
            raise ValueError(
                "`columns`, `categorical`, `text`, `image` and their encoders steer inferred features, but this spec "
                "lists its `features`; change those instead"
            )
        for name in self.features:
            self._check_parts(name, ())
        return self

    @model_validator(mode="after")
    def _log_has_what_is_asked_of_it(self) -> Self:
        log, features = self.log, self.features.items()
        needs = [
            ("`split`", self.split != Split(), ["time"]),
            ("`split.latest`", self.split.latest, ["user"]),
            ("`negatives.sampled`", self.negatives.sampled, ["user", "item"]),
            ("`events`", self.events, ["time"]),
            ("`log.windows`", log.windows, ["time"]),
            *((f"feature {name!r}", each.needs_time, ["time"]) for name, each in features),
            *((f"feature {name!r}", isinstance(each, Recent) and not each.by, ["user"]) for name, each in features),
        ]
        for what, asked, roles in needs:
            if asked and (lacking := [f"log.{role}" for role in roles if not getattr(log, role)]):
                raise ValueError(f"{what} needs {' and '.join(lacking)}; name the column there")
        if len(set(log.roles)) < len(log.roles):
            raise ValueError("log.user, log.item and log.time must be different columns")
        for name, each in features:
            if isinstance(each, OfEvents) and each.events and each.events not in self.events:
                raise ValueError(f"feature {name!r} reads the events {each.events!r}; add [events.{each.events}]")
        if self.negatives != Negatives() and self.task not in (None, "binary"):
            raise ValueError(f"`negatives` are for binary tasks, and this one is {self.task}")
        if self.training.class_weights and self.task == "regression":
            raise ValueError("a regression has no `class_weights`")
        if (self.split.test_days or self.split.latest) and self.data.test:
            raise ValueError("`split` and `data.test` both give test rows; keep one")
        return self

    def _check_parts(self, name: str, within: tuple[str, ...]) -> None:
        if name in within:
            raise ValueError(f"feature {name!r} is made of itself; give it a name that its parts don't have")
        for part in self.features[name].parts if name in self.features else ():
            self._check_parts(part, (*within, name))

    @property
    def only_remembered(self) -> dict[str, str | None]:
        """The parts whose values a `recent` lists, but that are no inputs themselves, each with its event table."""
        recents = sorted((f for f in self.features.values() if isinstance(f, Recent)), key=lambda f: not f.events)
        parts = {each.of: each.events for each in recents}
        return {
            name: events
            for name, events in parts.items()
            if not isinstance(part := self.features.get(name), Category) or not (part.wide or part.deep != "none")
        }

    def feature_columns(self, *names: str, of_rows: bool = False) -> list[str]:
        """The columns that these features, or all, read. `of_rows` leaves out those read only of past events."""
        columns, skipped = [], self.only_remembered if of_rows and not names else {}
        for name in names or [name for name in self.features if name not in skipped]:
            options = self.features.get(name)
            parts = options.by if of_rows and isinstance(options, Recent) else options.parts if options else ()
            columns += self.feature_columns(*parts, of_rows=of_rows) if parts else []
            if not isinstance(options, OfFeatures | Recent):
                columns.append((options and options.column) or name)
        return list(dict.fromkeys(columns))

    def event_columns(self, events: str | None = None) -> list[str]:
        """The columns and expressions that history reads of the log's events, or another table's, besides keys."""
        columns: list[str] = []
        for options in self.features.values():
            if isinstance(options, OfEvents) and options.events == events:
                columns += [options.where] if options.where else []
                columns += options.actions if isinstance(options, Tally) else []
        return list(dict.fromkeys(columns))
