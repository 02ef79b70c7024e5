"""The options of each feature kind. `widedeep.features` has a module of the same name for each."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from widedeep.spec.base import Count, Names, Options, Positive, Windows

Bins = Annotated[int, Field(ge=2, le=4096)]
Float32 = Annotated[float, Field(ge=-3e38, le=3e38)]
DatePart = Literal["instant", "day_of_year", "day", "weekday", "hour", "age"]
OF_FOLDER, OF_FUNCTION = "folder:", "function:"
"""How the revision of an encoder begins, if it isn't from a hub."""

MAX_KEYS = 2_000_000


class Feature(Options):
    @property
    def parts(self) -> tuple[str, ...]:
        """The features that must be fitted before it."""
        return ()

    @property
    def needs_time(self) -> bool:
        return False


class OfColumn(Feature):
    """A feature that reads one column."""

    column: str | None = None
    """The column to read. By default, the one with the feature's name."""


class OfNumbers(OfColumn):
    """A feature that reads a column of numbers or of dates."""

    date_part: DatePart | None = None
    """Read the column as dates or times, and take this from each. `instant` is days since 1970, and `age`
    days until the row's `log.time`."""
    last_year: Annotated[int, Field(ge=101, le=9999)] | None = None
    """For dates: the latest year that two digits can stand for. By default it follows from the training dates."""

    @property
    def needs_time(self) -> bool:
        return self.date_part == "age"


class OfFeatures(Feature):
    """A feature that combines the values of others."""

    of: tuple[str, ...]
    """Names of features or, where no feature has the name, of columns."""
    bins: Bins = 16
    """Into how many equal-frequency buckets a `number` feature among them is cut."""

    @property
    def parts(self) -> tuple[str, ...]:
        return self.of


class OfEvents(Feature):
    """A feature that remembers events."""

    events: str | None = None
    """The name of the event table to read. By default the log."""
    where: str | None = None
    """Only the events that meet this SQL condition."""
    positives: bool = False
    """Only the log's events whose label is positive or, in a regression, above the mean."""

    @model_validator(mode="after")
    def _only_the_log_has_labels(self) -> Self:
        if self.events and self.positives:
            raise ValueError("other `events` have no label, so no `positives`; use `where`")
        return self


class Discrete(Feature):
    """A feature whose values become ids."""

    wide: bool = True
    """Whether each value has a weight on the wide half."""
    deep: Literal["embedding", "indicator", "none"] = "none"
    """How the deep half sees a value: as a learned vector, as a one-hot (for lists, a count) or not at all."""
    dimension: Annotated[int, Field(ge=1, le=4096)] | None = None
    """Width of the embedding. By default `embeddings.dimension`."""
    pooling: Literal["mean", "sum", "sqrtn"] = "mean"
    """How a list's embeddings become one. The wide half always sums."""

    @model_validator(mode="after")
    def _dimension_needs_an_embedding(self) -> Self:
        if self.dimension and self.deep != "embedding":
            raise ValueError('`dimension` needs `deep = "embedding"`')
        return self


class Keyed(Discrete):
    """A discrete feature with an open set of values, which is learned or hashed."""

    hash_buckets: Annotated[int, Field(ge=1, le=2**31 - 1)] | None = None
    """Hash the values into this many ids, as TensorFlow does, and keep no vocabulary."""
    min_count: Count = 2
    """A learned vocabulary leaves out values seen fewer times. They share one embedding with unseen values."""
    max_keys: Count = MAX_KEYS
    """The most values that a learned vocabulary keeps. They are the commonest."""


class Number(OfNumbers):
    """A quantity: scaled for the deep half, and cut into bins for the wide half."""

    kind: Literal["number"] = "number"
    scale: Literal["standard", "min_max", "log", "quantile", "none"] = "standard"
    """Normalisation. `log` standardises `sign(x) * log(1 + |x|)`; `quantile` is the rank among the training values."""
    missing: Literal["median", "mean", "most_frequent"] | Float32 = "median"
    """What fills an empty cell: a statistic of the training values, or a constant."""
    missing_indicator: bool | None = None
    """Whether the deep half is told that a cell was empty. By default, if any training cell was."""
    clip: Positive | None = None
    """Clip values that lie more than this many interquartile ranges outside the quartiles. 1.5 is Tukey's."""
    pieces: Annotated[int, Field(ge=0, le=256)] = 0
    """Also give the deep half a piecewise-linear encoding with up to this many pieces."""
    bins: tuple[Bins, ...] = ()
    """For each number here, the wide half gets a set of up to that many bins."""
    binning: Literal["label", "quantile"] = "label"
    """Where the wide half's bins are cut: where the label changes most, or at equal frequencies."""
    flag: bool = False
    """Whether `t`, `yes` and `y` are read as 1, and their opposites as 0. `true` and `false` always are."""


class Buckets(Discrete, OfNumbers):
    """A number cut into ranges. A value on a boundary is in the upper one; empty cells have their own."""

    kind: Literal["buckets"] = "buckets"
    boundaries: Annotated[tuple[Float32, ...], Field(min_length=1)] | None = None
    """The cuts, in increasing order."""
    count: Bins = 16
    """Without `boundaries`, learn up to this many buckets of equal frequency."""

    @model_validator(mode="after")
    def _boundaries_increase(self) -> Self:
        if any(low >= high for low, high in pairwise(self.boundaries or ())):
            raise ValueError("`boundaries` must be in increasing order, without repeats")
        return self


class Category(Keyed, OfColumn):
    """A word or an id, or a list of them. An empty cell is the value `""`, or an empty list."""

    kind: Literal["category"] = "category"
    deep: Literal["embedding", "indicator", "none"] = "embedding"
    """How the deep half sees a value: as a learned vector, as a one-hot (for lists, a count) or not at all."""
    vocabulary: Annotated[tuple[str | int, ...], Field(min_length=1)] | None = None
    """The values that count; any other adds nothing to a score. By default they are learned."""
    separator: Annotated[str, Field(min_length=1)] | None = None
    """Makes the column a list, split here where it is text. Columns stored as lists need none."""
    ignore_case: bool | None = None
    """Whether `Yes` and `yes` are one value. By default true for words, and false for ids and for hashing."""
    flag: bool | None = None
    """Whether `true`, `1`, `t`, `yes` and `y` are one value, and their opposites another. By default true if the
    training rows have only such values."""
    ignore_zeros: bool | None = None
    """Whether `1.50` and `1.5` are one value. By default true for numbers with fractions, unless that would merge
    two of the training rows' values."""
    numeric: bool = False
    """Whether its cells are numbers, so that `1 000` and `1e3` are one value, and `NA` is an empty cell."""
    shares: str | None = None
    """Another category feature, whose vocabulary and embedding this one uses: the item's, for a list of items."""
    length: bool = False
    """Whether the deep half is told how long a list is."""
    weighted: bool = False
    """Whether a list's items have weights, as in `news:0.3|sport:0.9`. An item counts as many times as its weight."""
    weight_unit: Positive | None = None
    """The weight that counts as one item. By default the root mean square of the training rows' weights."""

    @property
    def parts(self) -> tuple[str, ...]:
        return (self.shares,) if self.shares else ()

    @model_validator(mode="after")
    def _one_source_of_ids(self) -> Self:
        if bool(self.vocabulary) + bool(self.hash_buckets) + bool(self.shares) > 1:
            raise ValueError("give only one of `vocabulary`, `hash_buckets` and `shares`")
        if self.numeric and self.separator:
            raise ValueError("a list can't be `numeric`")
        if self.weighted and not self.separator:
            raise ValueError('`weighted` is for a list; give it a `separator`, such as "|"')
        return self


class Cross(Keyed, OfFeatures):
    """The combination of two or more features' values. Lists give every combination."""

    kind: Literal["cross"] = "cross"
    of: Annotated[tuple[str, ...], Field(min_length=2)]
    """Names of features or, where no feature has the name, of columns."""


class Tally(OfEvents, OfFeatures):
    """How often a value or a combination was seen, and with what labels. A row never sees its own label."""

    kind: Literal["tally"] = "tally"
    of: Annotated[tuple[str, ...], Field(min_length=1)]
    """Names of features or, where no feature has the name, of columns."""
    smoothing: Positive = 5.0
    """A value's mean label is pulled towards the overall mean as if by this many more rows."""
    max_keys: Count = MAX_KEYS
    """The most values that are tallied: the commonest. It doesn't apply with `log.time` or `positives`."""
    actions: Names = ()
    """Columns or SQL expressions whose sums and rates are kept too. An empty cell counts as 0."""
    windows: Windows | None = None
    """Days to count over, besides all time. By default `log.windows`."""

    @property
    def needs_time(self) -> bool:
        return bool(self.windows)


class Recent(Discrete, OfEvents):
    """A list of the values that a feature had in the user's latest events. It shares that feature's embedding."""

    kind: Literal["recent"] = "recent"
    of: str
    """A category feature or column: the item, for the latest items; its tag, for the user's taste in tags."""
    by: Names = ()
    """Whose events: features or columns. By default `log.user`."""
    count: Annotated[int, Field(ge=1, le=10_000)] = 30
    """The most values in the list."""
    wide: bool = False
    """Whether each value has a weight on the wide half."""
    deep: Literal["embedding", "indicator", "none"] = "embedding"
    """How the deep half sees the list: as pooled embeddings, as each value's share of it, or not at all."""

    @property
    def parts(self) -> tuple[str, ...]:
        return (self.of, *self.by)

    @property
    def needs_time(self) -> bool:
        return True


class Match(OfFeatures):
    """The share of a list's values that another feature has in this row: how well a user's taste fits the item."""

    kind: Literal["match"] = "match"
    of: Annotated[tuple[str, ...], Field(min_length=2, max_length=2)]
    """The list, then the feature to look for in it."""
    read_alike: bool = True
    """Whether a difference that one of the two ignores, such as case, is ignored in both for the comparison."""


class Text(Keyed, OfColumn):
    """Free text, as a list of its words and of its pairs of neighbouring words. Each counts once in a row."""

    kind: Literal["text"] = "text"
    deep: Literal["embedding", "indicator", "none"] = "embedding"
    """How the deep half sees the text: as pooled embeddings, as a count of each term, or not at all."""
    pairs: bool = True
    """Whether pairs of words are terms too."""


class Vector(OfColumn):
    """A list of numbers or, with an `encoder`, a text that it turns into one. `[fusion]` says how it is used."""

    kind: Literal["vector"] = "vector"
    encoder: str | None = None
    """A Hugging Face name, a folder, or the name of a function given to `widedeep.add_encoder`."""
    revision: str | None = None
    """A branch, tag or commit on the hub. The exact one is recorded, and used from then on."""
    output: Annotated[int, Field(ge=0)] | None = None
    """Which of an ONNX file's outputs to take, counted from 0. By default the first that isn't a task's logits."""


class Image(Vector):
    """An image, as a path relative to the data file or as bytes. Its `encoder` turns it into a vector."""

    kind: Literal["image"] = "image"  # type: ignore[assignment]
    encoder: str = "facebook/dinov2-small"
    """A Hugging Face name, a folder, or the name of a function given to `widedeep.add_encoder`."""


FeatureOptions = Annotated[
    Number | Buckets | Category | Cross | Tally | Recent | Match | Text | Vector | Image, Field(discriminator="kind")
]
