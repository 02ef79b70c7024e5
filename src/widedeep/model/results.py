"""From logits to what users get: a table of predictions, or metrics."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from widedeep.data.frames import is_a
from widedeep.errors import InputError
from widedeep.features.label import Label
from widedeep.training.metrics import Metrics, compute_metrics, log_softmax, sigmoid


def evaluate_logits(
    label: Label, logits: np.ndarray, values: np.ndarray, weights: np.ndarray, *, brief: bool = False
) -> Metrics:
    if not weights.any():
        raise InputError(f"Every weight in column {label.weight!r} is zero in the rows to evaluate. Weight some rows.")
    return compute_metrics(label.task, label.in_own_units(logits), values, weights, brief)


def scores_of(label: Label, logits: np.ndarray) -> np.ndarray:
    """For a task with one output: the positive class's probability, or the value."""
    values = label.in_own_units(logits)[:, 0]
    return sigmoid(values) if label.task == "binary" else values


def prediction_table(
    label: Label,
    logits: np.ndarray,
    kept: dict[str, pa.Array],
    added: dict[str, np.ndarray] | None = None,
    schema: pa.Schema | None = None,
) -> pa.Table:
    """The kept columns, then `prediction`, `score` and those `added`. A multiclass `score` is the predicted class's."""
    if label.task == "regression":
        columns = dict.fromkeys(["prediction", "score"], scores_of(label, logits))
    elif label.task == "binary":
        chosen = (logits[:, 0] > 0).astype(np.int8)
        columns = {"prediction": pa.array(label.classes).take(chosen), "score": scores_of(label, logits)}
    else:
        scores = np.exp(log_softmax(label.in_own_units(logits)))
        columns = {"prediction": pa.array(label.classes).take(logits.argmax(axis=1)), "score": scores.max(axis=1)}
        columns |= {f"score_{value}": scores[:, k] for k, value in enumerate(label.classes)}
    columns |= added or {}
    if clash := kept.keys() & columns.keys():
        raise InputError(f"Can't keep the column {min(clash)!r}: the result has one of that name. Rename it first.")
    try:
        return pa.table(kept | columns, schema=schema)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise InputError(f"A kept column's type differs between the files ({error}). Score them one by one.") from None


def as_frame_like(data: Any, table: pa.Table, indexed: bool = True, kept: Sequence[str] = ()) -> Any:
    """The table as a pandas or a Polars frame, if `data` is one.

    If it is `indexed`, its rows are the frame's. It then has that index, and the `kept` columns are the frame's own.
    """
    is_frame = is_a(data, "pandas", "DataFrame") or is_a(data, "polars", "DataFrame")
    own = {column: position for position, column in enumerate(kept) if is_frame and column in data.columns}
    if is_a(data, "pandas", "DataFrame"):
        frame = table.to_pandas(integer_object_nulls=True)  # as floats, large ids would merge
        frame = frame.set_axis(data.index) if indexed else frame
        for column, position in own.items():
            frame.isetitem(position, data[column].array.copy())
        return frame
    if is_a(data, "polars", "DataFrame"):
        return sys.modules["polars"].from_arrow(table).with_columns(data[column] for column in own)
    return table
