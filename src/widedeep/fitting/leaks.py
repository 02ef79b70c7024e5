"""Columns that give the label away."""

import numpy as np

from widedeep.data.rows import Rows
from widedeep.features.base import Feature
from widedeep.features.label import Label
from widedeep.features.number import Number

GIVES_AWAY = 0.95
CHECKED_ROWS = 20_000


def leak_warnings(features: dict[str, Feature], explained: dict[str, float], rows: Rows, label: Label) -> list[str]:
    """`explained` is the share of the label that each feature's values or bins explain on held-out rows."""
    every = slice(None, None, len(rows) // CHECKED_ROWS + 1)
    numbers = {name: each.sample(rows)[every] for name, each in features.items() if isinstance(each, Number)}
    labels = rows.column(label.values)[every]
    if label.task != "multiclass":  # bins blur a long tail, and ranks don't
        order = _ranks(labels)
        for name, values in numbers.items():
            explained = explained | {
                name: max(explained[name], min(1, (_ranks(values) @ order / (order @ order or 1)) ** 2))
            }

    def column(name: str) -> str:
        return repr(features[name].readings[0].column)

    advice = "Use --drop on any column that isn't known when a prediction is needed."
    if label.task == "regression" and len(terms := _linear_terms(numbers, labels)) > 1:
        names = " and ".join(map(column, terms))
        return [f"Columns {names} give the label away: {label.column!r} is a weighted sum of them. {advice}"]
    return [
        f"Column {name} gives the label away: alone, it explains {share:.1%} of {label.column!r}. {advice}"
        for name, share in {column(name): share for name, share in explained.items() if share >= GIVES_AWAY}.items()
    ]


def _ranks(values: np.ndarray) -> np.ndarray:
    """Centred on zero. Ties share their middle rank."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[codes] - len(values) / 2


def _linear_terms(numbers: dict[str, np.ndarray], labels: np.ndarray) -> list[str]:
    """The few numbers of which the labels are an exact linear function, if there are such."""
    if not 0 < 10 * len(numbers) < len(labels):
        return []
    table = np.nan_to_num(np.stack([*numbers.values(), labels], axis=1, dtype=float), posinf=0, neginf=0)
    table = (table - table.mean(axis=0)) / (table.std(axis=0) + 1e-30)
    inputs, target = table[:, :-1], table[:, -1]
    slopes = np.linalg.lstsq(inputs.T @ inputs, inputs.T @ target)[0]
    terms = [name for name, slope in zip(numbers, slopes, strict=True) if abs(slope) > 0.01]
    return terms if np.mean((inputs @ slopes - target) ** 2) < 1e-4 and len(terms) <= 8 else []
