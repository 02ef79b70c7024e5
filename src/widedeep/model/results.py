"""From logits to what users get: a table of predictions, or metrics."""

import sys
from typing import Any

import numpy as np
import pyarrow as pa

from widedeep.errors import InputError
from widedeep.features.label import Label
from widedeep.training.metrics import Metrics, compute_metrics, log_softmax, sigmoid


def evaluate_logits(label: Label, logits: np.ndarray, values: np.ndarray, weights: np.ndarray) -> Metrics:
    if not weights.any():
        raise InputError(f"Every weight in column {label.weight!r} is zero in the rows to evaluate. Weight some rows.")
    return compute_metrics(label.task, label.in_own_units(logits), values, weights)


def prediction_table(
    label: Label, logits: np.ndarray, kept: dict[str, pa.Array], schema: pa.Schema | None = None
) -> pa.Table:
    """The kept columns, then `prediction` and `score`. A multiclass `score` is that of the predicted class."""
    logits = label.in_own_units(logits)
    if label.task == "regression":
        columns = {"prediction": logits[:, 0], "score": logits[:, 0]}
    elif label.task == "binary":
        chosen = (logits[:, 0] > 0).astype(np.int8)
        columns = {"prediction": pa.array(label.classes).take(chosen), "score": sigmoid(logits[:, 0])}
    else:
        scores = np.exp(log_softmax(logits))
        columns = {"prediction": pa.array(label.classes).take(logits.argmax(axis=1)), "score": scores.max(axis=1)}
        columns |= {f"score_{value}": scores[:, k] for k, value in enumerate(label.classes)}
    if clash := kept.keys() & columns.keys():
        raise InputError(f"Can't keep the column {min(clash)!r}: the result has one of that name. Rename it first.")
    try:
        return pa.table(kept | columns, schema=schema)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise InputError(f"A kept column's type differs between the files ({error}). Score them one by one.") from None


def as_frame_like(data: Any, table: pa.Table) -> Any:
    """The table as a pandas frame, with the same index, or as a Polars frame, if `data` is one."""
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        return table.to_pandas().set_axis(data.index)
    if (polars := sys.modules.get("polars")) and isinstance(data, polars.DataFrame):
        return polars.from_arrow(table)
    return table
