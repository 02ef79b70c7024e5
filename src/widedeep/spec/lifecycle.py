"""The options for keeping a model fresh: how it learns a new day, and what the gate asks of the result."""

from typing import Annotated

from pydantic import Field

from widedeep.spec.base import Count, Options, Positive


class WarmStart(Options):
    """Learning new rows, starting from an earlier model."""

    epochs: Count = 1
    """Passes over the new rows."""
    expire_after: Count = 90
    """An id is forgotten once it has been absent for this many days of the log or, with no time, warm starts."""


class Gate(Options):
    """What `refresh` asks of a candidate before it goes live."""

    held_out: Annotated[float, Field(gt=0, le=0.5)] = 0.2
    """Share of the new rows, the newest, that judge the candidate unless `--valid` is given. At most 100,000 do."""
    least_rows: Count = 200
    """With fewer rows to judge on, the candidate is refused."""
    loss_margin: Positive = 0.01
    """How much higher than the live model's its loss may be, as a share of that."""
    auc_margin: Positive = 0.005
    """How much lower its AUC may be. Its GAUC may be lower by twice this."""
    calibration_margin: Positive = 0.1
    """How far its mean score may be from the mean label: as a share of that, or in a regression of the deviation."""
    strict: bool = False
    """Refuse a candidate unless it is shown to be within the margins."""
