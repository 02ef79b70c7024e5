"""The scikit-learn estimators."""

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tables import QUICK

from widedeep import WideDeepClassifier, WideDeepRegressor
from widedeep.training.step import train_steps


def test_raw_frames_searches_and_joblib(rows, tmp_path):
    X, y = rows.drop(columns="bought"), rows.bought
    search = GridSearchCV(WideDeepClassifier(settings=QUICK), {"random_state": [0, 1]}, scoring="roc_auc", cv=2).fit(
        X, y
    )
    assert search.best_score_ > 0.7
    joblib.dump(search.best_estimator_, tmp_path / "model.joblib")
    assert_array_equal(joblib.load(tmp_path / "model.joblib").predict_proba(X), search.predict_proba(X))
    assert set(search.predict(X)) == {"no", "yes"}
    assert search.best_estimator_.model_.evaluate(rows)["accuracy"] == pytest.approx(np.mean(search.predict(X) == y))


@pytest.mark.slow
def test_folds_share_one_compiled_step():
    X, y = make_friedman1(1500, random_state=0)
    before = train_steps._cache_size()
    results = cross_val_score(make_pipeline(StandardScaler(), WideDeepRegressor(settings={"deep.layers": [40]})), X, y)
    assert np.min(results) > 0.9
    assert train_steps._cache_size() - before == 1
