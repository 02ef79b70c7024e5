"""scikit-learn's own checks of an estimator, which train some hundred models."""

import pytest
from sklearn.utils.estimator_checks import check_estimator

from widedeep import WideDeepClassifier, WideDeepRegressor


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [WideDeepClassifier, WideDeepRegressor])
def test_scikit_learns_checks(estimator):
    reason = "A weight of 2 can't equal a repeated row when rows are dealt into minibatches."
    check_estimator(estimator(), expected_failed_checks={"check_sample_weight_equivalence_on_dense_data": reason})
