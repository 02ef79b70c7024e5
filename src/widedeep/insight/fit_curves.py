"""How scores stand against labels, as the charts and tables that suit each task. All are weighted."""

from typing import Any

import numpy as np

from widedeep.features.label import Label
from widedeep.insight.comparing import Scored
from widedeep.model.trained import Summary
from widedeep.pages.charts import Chart, Series
from widedeep.training.metrics import log_softmax

POINTS, MOST_CLASSES = 200, 15
FLAGGED = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75)


def fit_of(scored: Scored, label: Label, summary: Summary) -> dict[str, Any]:
    fit = {"binary": _binary, "multiclass": _multiclass, "regression": _regression}[scored.task](scored, label)
    return fit | {"charts": fit["charts"] + _learning(summary, label)}


def _learning(summary: Summary, label: Label) -> list[Chart]:
    if len(history := summary.history) < 2:
        return []
    epochs, unit = [each["epoch"] for each in history], label.spread**2 if label.task == "regression" else 1
    losses = {"training": [each["train_loss"] * unit for each in history]}
    losses |= {"validation": [each["valid"]["average_loss"] for each in history]} if "valid" in history[0] else {}
    power, measure = (0.5, "RMSE") if label.task == "regression" else (1, "Log loss")
    series = [Series(epochs, np.power(values, power), name) for name, values in losses.items()]
    marks = [(epoch, str(epoch)) for epoch in epochs[:: len(epochs) // 7 + 1]]
    return [Chart("Learning", "Epoch", measure, series, marks)]


def _binary(scored: Scored, label: Label) -> dict[str, Any]:
    order = np.argsort(-scored.logits[:, 0], kind="stable")
    order = order[scored.weights[order] > 0]
    scores, shares = scored.predictions[order], scored.weights[order] / scored.weights.sum()
    last = np.append(np.diff(scores) != 0, True)  # of the rows that tie
    flagged, hits = shares.cumsum()[last], (shares * scored.labels[order]).cumsum()[last]
    calibration = _calibration(scored.predictions, scored.labels, scored.weights, "Mean score", "Rate of positives")
    if len(np.unique(scored.labels[order])) < 2:
        return {"charts": [calibration]}
    rate, thresholds = hits[-1], scores[last]
    columns = {
        "threshold": thresholds,
        "flagged": flagged,
        "precision": hits / flagged,
        "recall": hits / rate,
        "false_alarms": (flagged - hits) / (1 - rate),
        "f1": 2 * hits / (flagged + rate),
        "lift": hits / flagged / rate,
    }
    # Points are spaced along both axes, so that the few rows of a rare class get their share.
    shown = np.unique((columns["recall"] + flagged).searchsorted(np.linspace(0.01, 2, POINTS)).clip(max=len(hits) - 1))
    at = {name: values[shown] for name, values in columns.items()}
    roc = Series(np.append(0, at["false_alarms"]), np.append(0, at["recall"]))
    charts = [
        Chart("ROC", "False alarms", "Recall", [roc, Series([0, 1], [0, 1], "chance", "guide")]),
        Chart(
            "Precision and recall",
            "Recall",
            "Precision",
            [Series(at["recall"], at["precision"]), _level(rate)],
            y_span=(0, 1),
        ),
        calibration,
        Chart(
            "Lift", "Share of rows flagged", "Times the overall rate", [Series(at["flagged"], at["lift"]), _level(1)]
        ),
    ]
    rows = np.append(
        flagged.searchsorted(np.array(FLAGGED) - 1e-9), [columns["f1"].argmax(), np.sum(thresholds > 0.5) - 1]
    )
    table = [{name: float(values[row]) for name, values in columns.items()} for row in np.unique(rows[rows >= 0])]
    return {"charts": charts, "thresholds": table}


def _multiclass(scored: Scored, label: Label) -> dict[str, Any]:
    predicted, counts = scored.logits.argmax(axis=1), np.bincount(scored.labels, minlength=label.outputs)
    kept = np.sort(np.argsort(-counts, kind="stable")[:MOST_CLASSES])
    names = [label.classes[k] for k in kept] + ["(the rest)"] * (len(kept) < label.outputs)
    places = np.full(label.outputs, len(kept))
    places[kept] = np.arange(len(kept))
    matrix = np.bincount(places[scored.labels] * len(names) + places[predicted], minlength=len(names) ** 2)
    confidence = np.exp(log_softmax(scored.logits).max(axis=1))
    chart = _calibration(
        confidence, predicted == scored.labels, scored.weights, "Score of the predicted class", "Accuracy"
    )
    return {"charts": [chart], "confusion": {"classes": names, "counts": matrix.reshape(len(names), -1).tolist()}}


def _regression(scored: Scored, label: Label) -> dict[str, Any]:
    predictions, residuals = scored.predictions, scored.labels - scored.predictions
    some = np.random.default_rng(0).permutation(len(residuals))[:600]
    ends = predictions[some].min(), predictions[some].max()
    mass, edges = np.histogram(residuals, 30, tuple(np.quantile(residuals, [0.005, 0.995])), weights=scored.weights)
    steps = Series(np.repeat(edges, 2), np.pad(np.repeat(mass / scored.weights.sum(), 2), 1), style="area")
    dots = [Series(predictions[some], residuals[some], style="dots"), Series(ends, [0, 0], style="guide")]
    return {
        "charts": [
            _calibration(predictions, scored.labels, scored.weights, "Mean prediction", "Mean label"),
            Chart("Residuals", "Prediction", "Label less prediction", dots),
            Chart("Spread of residuals", "Label less prediction", "Share of rows", [steps]),
        ]
    }


def _calibration(scores: np.ndarray, outcomes: np.ndarray, weights: np.ndarray, x_title: str, y_title: str) -> Chart:
    bins = np.quantile(scores, np.linspace(0.1, 0.9, 9)).searchsorted(scores)
    mass = np.bincount(bins, weights)
    x, y = (np.bincount(bins, weights * each)[mass > 0] / mass[mass > 0] for each in (scores, outcomes))
    return Chart(
        "Calibration",
        f"{x_title}, by tenths",
        y_title,
        [Series(x, y), Series(x[[0, -1]], x[[0, -1]], "ideal", "guide")],
    )


def _level(value: float) -> Series:
    return Series([0, 1], [value, value], "chance", "guide")
