"""Metrics from logits. Every mean is weighted, and both AUCs are exact."""

from typing import Any

import numpy as np

Metrics = dict[str, Any]


def compute_metrics(
    task: str, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray, brief: bool = False
) -> Metrics:
    """`logits` are [rows, outputs]; for a regression, the predictions. What is undefined is None.

    If `brief`, so is `macro_auc`, which takes a sort for each class.
    """
    shares = weights / (weights.sum() or 1)
    if task == "multiclass":
        losses, metrics = _multiclass(logits, labels, shares, brief)
    else:
        losses, metrics = (_binary if task == "binary" else _regression)(logits, labels, shares)
    metrics |= {"average_loss": _ratio(losses @ weights, weights.sum()), "loss": losses @ weights / len(labels)}
    # Twelve digits hide the sums' rounding, which would make a perfect AUC 1.0000000000000002.
    rounded = {name: None if value is None else float(f"{value:.12g}") for name, value in metrics.items()}
    return {"rows": len(labels)} | rounded


def skill(metrics: Metrics) -> float | None:
    """The share of the best constant prediction's loss that the model saves."""
    return metrics.get("r2") if metrics.get("normalised_entropy") is None else 1 - metrics["normalised_entropy"]


def row_losses(task: str, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    if task == "binary":
        logit = logits[:, 0]
        toward_the_wrong_class = np.where(labels == 1, -logit, logit)
        return np.logaddexp(0, toward_the_wrong_class)
    if task == "regression":
        return (logits[:, 0] - labels) ** 2
    return -log_softmax(logits)[np.arange(len(labels)), labels]


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def _binary(logits: np.ndarray, labels: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, Metrics]:
    losses, logits, positive = row_losses("binary", logits, labels), logits[:, 0], labels == 1
    predicted = logits > 0
    hits, rate = shares @ (predicted & positive), shares @ positive
    auc, auc_precision_recall = _areas(logits, positive, shares)
    expected = shares @ sigmoid(logits)
    return losses, {
        "log_loss": losses @ shares,
        "auc": auc,
        "auc_precision_recall": auc_precision_recall,
        "accuracy": shares @ (predicted == positive),
        "accuracy_baseline": max(rate, 1 - rate),
        "precision": _ratio(hits, shares @ predicted),
        "recall": _ratio(hits, rate),
        "label_mean": rate,
        "prediction_mean": expected,
        "calibration": expected / rate if auc is not None else None,
        "normalised_entropy": losses @ shares / _entropy(np.array([rate, 1 - rate])) if auc is not None else None,
    }


def _multiclass(logits: np.ndarray, labels: np.ndarray, shares: np.ndarray, brief: bool) -> tuple[np.ndarray, Metrics]:
    logs, predicted, classes = log_softmax(logits), logits.argmax(axis=1), logits.shape[1]
    losses = -logs[np.arange(len(labels)), labels]
    actual, claimed = np.bincount(labels, shares, classes), np.bincount(predicted, shares, classes)
    hits = np.bincount(labels, shares * (predicted == labels), classes)
    met = np.flatnonzero(actual + claimed)
    aucs = [auc for k in met if not brief and (auc := _areas(logs[:, k], labels == k, shares)[0]) is not None]
    return losses, {
        "log_loss": losses @ shares,
        "accuracy": hits.sum(),
        "accuracy_baseline": actual.max(),
        "normalised_entropy": losses @ shares / _entropy(actual) if np.count_nonzero(actual) > 1 else None,
        "macro_auc": np.mean(aucs) if aucs else None,
        "macro_precision": np.mean([_ratio(hits[k], claimed[k]) for k in met]),
        "macro_recall": np.mean([_ratio(hits[k], actual[k]) for k in met]),
        "macro_f1": np.mean(2 * hits[met] / (actual + claimed)[met]),
    }


def _regression(logits: np.ndarray, labels: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, Metrics]:
    errors, mean = logits[:, 0] - labels, shares @ labels
    return errors**2, {
        "rmse": np.sqrt(shares @ errors**2),
        "mae": shares @ np.abs(errors),
        "r2": 1 - shares @ errors**2 / (shares @ (labels - mean) ** 2) if np.ptp(labels[shares > 0]) else None,
        "label_mean": mean,
        "prediction_mean": shares @ logits[:, 0],
    }


def _areas(scores: np.ndarray, positive: np.ndarray, shares: np.ndarray) -> tuple[float | None, float | None]:
    """The areas under the ROC and precision-recall curves, with a threshold at every distinct score.

    Between thresholds, true positives grow linearly with predicted ones (Davis and Goadrich 2006).
    """
    counted = np.flatnonzero(shares)
    order = counted[np.argsort(-scores[counted])]
    starts = np.flatnonzero(np.append(True, np.diff(scores[order]) != 0))
    gained = np.add.reduceat((shares * positive)[order], starts)
    lost = np.add.reduceat((shares * ~positive)[order], starts)
    if not gained.any():
        return None, None
    true_before = gained.cumsum() - gained
    roc = lost @ (true_before + gained / 2) / (gained.sum() * lost.sum()) if lost.any() else None

    added = gained + lost
    before, slope = added.cumsum() - added, gained / added
    growth = np.log1p(np.divide(added, before, out=np.zeros_like(added), where=before > 0))
    return roc, slope @ (gained + (true_before - slope * before) * growth) / gained.sum()


def _entropy(shares: np.ndarray) -> float:
    """The log loss of always predicting the classes' shares."""
    return -shares[shares > 0] @ np.log(shares[shares > 0])


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0
