"""scikit-learn estimators, for pipelines, cross-validation and searches."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import widedeep.api
from widedeep.data.frames import Frame
from widedeep.data.source import name_key
from widedeep.spec import SpecLike

WEIGHT = "(weight)"


class _WideDeep(BaseEstimator):
    def __init__(
        self,
        spec: SpecLike | None = None,
        *,
        categorical: Sequence[str] | None = None,
        text: Sequence[str] | None = None,
        image: Sequence[str] | None = None,
        settings: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.spec = spec
        self.categorical = categorical
        self.text = text
        self.image = image
        self.settings = settings
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _fit(
        self, columns: dict[str, Any], name: Any, y: np.ndarray, sample_weight: Any, settings: dict[str, Any]
    ) -> Self:
        is_free = isinstance(name, str) and name_key(name) not in map(name_key, columns)
        label = name if is_free else "(label)"
        columns = columns | {label: y}
        if sample_weight is not None:
            columns[WEIGHT] = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
            if columns[WEIGHT].shape != y.shape:
                raise ValueError(f"sample_weight has shape {columns[WEIGHT].shape}, and y has {y.shape}.")
        seed = self.random_state
        self.model_ = widedeep.api.train(
            columns,
            label,
            self.spec,
            categorical=self.categorical,
            text=self.text,
            image=self.image,
            seed=int(seed.randint(2**31)) if isinstance(seed, np.random.RandomState) else seed,
            settings={
                **(self.settings or {}),
                **dict.fromkeys(["data.valid", "data.test"], ()),
                "weight": None if sample_weight is None else WEIGHT,
                "positive": None,
                **settings,
            },
            verbose=self.verbose,
        )
        return self

    def _columns(self, X: Any, reset: bool) -> dict[str, Any]:
        """A frame's columns with their types, or an array's as `x0`, `x1` and so on."""
        if not hasattr(X, "__arrow_c_stream__"):
            X = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        names = getattr(self, "feature_names_in_", [f"x{k}" for k in range(self.n_features_in_)])
        return dict(zip(names, X.T if isinstance(X, np.ndarray) else Frame(X).cells, strict=True))

    def _labels(self, X: Any, y: Any, dtype: Any) -> np.ndarray:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y", estimator=self), warn=True)
        check_consistent_length(X, y)
        if len(y) < 2:
            raise ValueError(f"{type(self).__name__} can't learn from 1 sample.")
        return y

    def _predictions(self, X: Any) -> Any:
        check_is_fitted(self)
        return self.model_.predict(self._columns(X, reset=False))


class WideDeepClassifier(ClassifierMixin, _WideDeep):
    """A Wide & Deep classifier. The arguments are `widedeep.train`'s, and the trained `Model` is `model_`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        columns, name, y = self._columns(X, reset=True), getattr(y, "name", None), self._labels(X, y, dtype=None)
        check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_[0]!r}, and a classifier needs two.")
        classes = [value if isinstance(value, int | float) else str(value) for value in self.classes_.tolist()]
        settings = {"task": "binary" if len(classes) == 2 else "multiclass", "classes": classes}
        return self._fit(columns, name, np.array(classes)[numbers], sample_weight, settings)

    def predict_proba(self, X: Any) -> np.ndarray:
        table = self._predictions(X)
        if len(self.classes_) == 2:
            return np.column_stack([1 - table["score"].to_numpy(), table["score"]])
        return np.column_stack([table[f"score_{value}"] for value in self.model_.classes])

    def predict(self, X: Any) -> np.ndarray:
        numbers = self.predict_proba(X).argmax(axis=1)
        return self.classes_[numbers]


class WideDeepRegressor(RegressorMixin, _WideDeep):
    """A Wide & Deep regressor. The arguments are `widedeep.train`'s, and the trained `Model` is `model_`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        columns, name, y = self._columns(X, reset=True), getattr(y, "name", None), self._labels(X, y, dtype=float)
        return self._fit(columns, name, y, sample_weight, {"task": "regression", "classes": None})

    def predict(self, X: Any) -> np.ndarray:
        return np.array(self._predictions(X)["score"])
