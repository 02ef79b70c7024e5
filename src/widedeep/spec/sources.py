"""The options that say where data is and how it is written: the rows, side tables and other event tables."""

import codecs
import re
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from widedeep.spec.base import Names, Options

TimeUnit = Literal["day", "s", "ms", "us", "ns"]
SqlType = Literal["number", "time", "text", "list"]


def is_url(place: str) -> bool:
    """Whether a place of data is in an object store, as `s3://bucket/rows.csv` is."""
    return bool(re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", place))


class Format(Options):
    """How files are written. What is left out is read off each file."""

    KEPT: ClassVar = frozenset({"names", "missing"})
    """The options that a model keeps for later files. The others describe one file, and could misread the next."""

    names: tuple[str, ...] | None = None
    """Column names for files that have no header."""
    separator: Annotated[str, Field(pattern=r"^[\x01\t -!#-~]$")] | None = None
    """The character between cells. By default whichever of `,` `;` tab and `|` fits the file."""
    quotes: bool | None = None
    """Whether `"` encloses cells. By default it does, but for a stray one that would make rows of the wrong width."""
    encoding: str = "utf-8"
    """The text encoding, such as `cp1252` or `utf-16`. It is never guessed."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Needed only where the numbers can be read both ways, as `1,234` can."""
    day_first: bool | None = None
    """Whether `01/02/2024` is in February. Needed only where no date in the file settles it."""
    missing: Names = ()
    """More words that stand for a missing number or date, besides the usual ones such as `NA`."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError("no such text encoding; try utf-8, cp1252, latin-1 or utf-16") from None
        return codecs.lookup(name).name


class Queried(Format):
    """Rows that SQL expressions may read."""

    where: str | None = None
    """An SQL condition. Other rows are passed over, as if they weren't there, by everything but `predict`."""
    types: dict[str, SqlType] = Field(default_factory=dict)
    """Whether SQL sees a column as a `number`, a `time`, `text` or a `list`. By default as what it holds."""


class Data(Queried):
    """Where the rows are, and how their files are written. Paths are relative to the spec."""

    train: Names = ()
    """Files, folders, globs or URLs to train on."""
    valid: Names = ()
    """Rows that choose when to stop, and are never trained on. By default some training rows are held out."""
    test: Names = ()
    """Rows to evaluate the finished model on."""


class Table(Format):
    """A side table, with one row for each key. The model keeps it, and joins it to every row that it reads."""

    data: Names = ()
    """Its files, folders or globs."""
    key: Annotated[Names, Field(min_length=1)]
    """The column, or the columns, that tell its rows apart."""
    on: Names = ()
    """The columns that hold the key in the log, or in a table listed earlier. By default those of the same names."""
    columns: Names | None = None
    """The columns to join. By default all. One whose name is taken is called `TABLE.COLUMN`."""

    @model_validator(mode="after")
    def _keys_pair_up(self) -> Self:
        if self.on and len(self.on) != len(self.key):
            raise ValueError("`on` and `key` must list as many columns as each other")
        return self


class Events(Queried):
    """Another table of events, such as searches or purchases. It only feeds history."""

    data: Names = ()
    """Its files, folders or globs."""
    rename: dict[str, str] = Field(default_factory=dict)
    """The log's names for its columns, where they differ, as in `{ uid = "user_id", sent_at = "time" }`."""
    time_unit: TimeUnit | None = None
    """As `log.time_unit`."""
