"""The features that have been inferred so far."""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any

from widedeep import spec as options
from widedeep.spec import revise

PIECES, ALL_PIECES = 16, 2048
"""For one number, and for all of a table's together."""


@dataclass
class Proposal:
    features: dict[str, Any] = field(default_factory=dict)
    on_trial: dict[str, list[str]] = field(default_factory=dict)
    """Whole numbers that may be ids: a category for each, and the features to remove with it if it doesn't help."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Columns, each with the reason."""
    pieces: int = PIECES
    dots: list[tuple[str, str]] = field(default_factory=list)

    def add(self, name: str, feature: options.FeatureOptions, taken: Container[str] = ()) -> str:
        """Add a feature under this name or, if a feature or a column has it, a near one."""
        while name in self.features or name in taken:
            name += "_"
        self.features[name] = feature
        return name


def given_options(kind: type, defaults: dict[str, Any], given: dict[str, Any], column: str) -> Any:
    return revise(kind, defaults | given, {}, at=f"columns.{column}.")
