"""What the step is given."""

from typing import Any, NamedTuple

from widedeep.data.encoded import Batch


class Examples(NamedTuple):
    """One step's input, or several steps' stacked."""

    batch: Batch
    """Its ids are positions in `touched`, so that differentiation sums the gradients of a repeated id."""
    touched: dict[str, Any]  # for each table, the distinct ids, padded with 0. Empty if the step is to find them
    targets: Any
    weights: Any
    offsets: Any
    present: Any
    places: Any = None
    """Where workers share a batch, each row's place in it, which its dropout follows."""
