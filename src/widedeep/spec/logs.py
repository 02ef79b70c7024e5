"""The options for rows that are events: who was shown what and when, how they are split, and their negatives."""

from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from widedeep.spec.base import Count, Names, Options, Windows
from widedeep.spec.sources import TimeUnit


class Log(Options):
    """What the columns of an event log mean."""

    user: str | None = None
    """The column that says who."""
    item: str | None = None
    """The column that says what was shown, bought or rated."""
    time: str | None = None
    """The column, or SQL expression, that says when. With it, history and validation follow time."""
    time_unit: TimeUnit | None = None
    """What a time that is a number counts, from 1970. By default its size tells, and `20220501` is a date."""
    time_zone: str = "UTC"
    """Where days begin, and where a time that names no zone is. An IANA name, such as `Asia/Shanghai`."""
    period: Literal["day", "hour", "minute", "second"] = "day"
    """A row sees the events before the start of its period. Choose no finer than serving will be updated."""
    context: Names | None = None
    """The log's other columns that are known before the outcome, and may be features. `*` is a wildcard."""
    feedback: Names | None = None
    """Columns that are known only afterwards, and feed history alone. In a log with a `user` or an `item`, by
    default all but the `context`."""
    item_columns: Names | None = None
    """The `context` columns that describe the item, and change with it. By default those that the log shows to."""
    windows: Windows | None = None
    """Days of history to count over. By default 3, 7, 15, 30 and 90, less those that hold the whole log."""

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            return name if name == "UTC" else ZoneInfo(name).key
        except KeyError, ValueError, OSError:
            raise ValueError("no such time zone; use a name such as UTC, Europe/Paris or Asia/Shanghai") from None

    @property
    def roles(self) -> list[str]:
        """The columns that are named as the user, the item and the time."""
        return [column for column in (self.user, self.item, self.time) if column]


class Split(Options):
    """Which of the log's rows to train and test on."""

    train_days: Count | None = None
    """Train on this many days before the test days. Older days only feed history. By default all train."""
    test_days: Count | None = None
    """Test on the log's last so many days."""
    latest: Annotated[float, Field(gt=0)] | None = None
    """Or test on each user's latest events: this share of them or, from 1 up, this many."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.latest and (self.train_days or self.test_days):
            raise ValueError("split by days or by each user's `latest` events, not both")
        if self.latest and self.latest > 1 and self.latest % 1:
            raise ValueError("`latest` is a share below 1, or a whole number of events")
        return self


class Negatives(Options):
    """For binary tasks whose negatives are absent, or too many."""

    sampled: Annotated[int, Field(ge=0, le=1000)] = 0
    """For a log of positives: pair each with this many items drawn from the catalogue, afresh in every epoch.
    Scores then only rank."""
    keep: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Train on this share of the negative rows. Scores stay probabilities."""
    logged: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The share of all negatives that the training files hold, if they were sampled before they were saved."""

    @model_validator(mode="after")
    def _sampled_or_real(self) -> Self:
        if self.sampled and self.keep * self.logged < 1:
            raise ValueError("`keep` and `logged` are for real negatives, and `sampled` replaces those")
        return self
