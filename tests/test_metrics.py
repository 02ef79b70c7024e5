"""Metrics against TensorFlow's counts and means, and against scikit-learn's."""

import numpy as np
import pytest
from pytest import approx
from sklearn import metrics as reference
from tables import cases

from widedeep.training.metrics import compute_metrics


def measured(case):
    labels = np.array(case["labels"])
    return compute_metrics(
        "binary", np.array(case["logits"])[:, None], labels, np.array(case["weights"] or labels**0.0)
    )


@pytest.mark.parametrize("case", cases("metrics"))
def test_binary_metrics_follow_tensorflow(case):
    case = cases("metrics")[case]
    ours, theirs = measured(case), case["metrics"]
    for name in "accuracy", "accuracy_baseline", "average_loss", "label/mean", "prediction/mean", "precision", "recall":
        assert ours[name.replace("/", "_")] == approx(theirs[name], abs=1e-5), name
    assert ours["log_loss"] == approx(ours["average_loss"])
    if case["batch_size"] >= len(case["labels"]):  # otherwise TensorFlow's depends on where its batches end
        assert ours["loss"] == approx(theirs["loss"], abs=1e-5)
    if case["name"] != "saturated":  # there the reference ties scores that float32 rounds together
        assert ours["auc"] == approx(case["exact_auc_not_from_tensorflow"])


@pytest.mark.parametrize("case", ["ties", "ties_weighted", "all_half", "perfect"])
def test_precision_recall_area_is_tensorflows_where_its_thresholds_suffice(case):
    case = cases("metrics")[case]
    assert measured(case)["auc_precision_recall"] == approx(case["metrics"]["auc_precision_recall"], abs=1e-5)


def test_multiclass_metrics():
    random = np.random.default_rng(0)
    labels, weights = random.integers(0, 4, 300), random.random(300)
    logits = random.normal(size=(300, 4)) + np.eye(4)[labels]
    shares, chosen = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True), logits.argmax(axis=1)
    ours = compute_metrics("multiclass", logits, labels, weights)
    macro = reference.precision_recall_fscore_support(labels, chosen, average="macro", sample_weight=weights)
    assert [ours["macro_precision"], ours["macro_recall"], ours["macro_f1"]] == approx(macro[:3])
    assert ours["log_loss"] == approx(reference.log_loss(labels, shares, sample_weight=weights))
    assert ours["accuracy"] == approx(reference.accuracy_score(labels, chosen, sample_weight=weights))
    assert ours["macro_auc"] == approx(
        reference.roc_auc_score(labels, shares, multi_class="ovr", sample_weight=weights)
    )


def test_regression_metrics():
    labels, predicted, weights = np.random.default_rng(0).random((3, 100))
    ours = compute_metrics("regression", predicted[:, None], labels, weights)
    assert ours["rmse"] == approx(reference.root_mean_squared_error(labels, predicted, sample_weight=weights))
    assert ours["mae"] == approx(reference.mean_absolute_error(labels, predicted, sample_weight=weights))
    assert ours["r2"] == approx(reference.r2_score(labels, predicted, sample_weight=weights))
