"""CatBoost and LightGBM on one task, as their users would run them. Prints one JSON object.

Run by `benchmarks/quality.py` in the peers' environment.

    python boosted_trees.py catboost|lightgbm TASKS_FOLDER TASK
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics, model_selection


def load(folder, name):
    """Train and test rows, with lists as 0/1 columns, dates as numbers, and ids and words as categories."""
    task = json.loads((folder / "tasks.json").read_text())[name]
    train, test = (pd.read_parquet(folder / name / f"{part}.parquet") for part in ("train", "test"))
    rows = pd.concat([train, test], ignore_index=True).drop(columns=task.get("text", []) + task.get("image", []))
    labels = rows.pop(task["label"])
    for column in list(rows):
        cells = rows[column]
        if isinstance(cells.dropna().iloc[0], np.ndarray):
            joined = cells.map(lambda items: "" if items is None else "|".join(map(str, items)))
            rows = rows.drop(columns=column).join(joined.str.get_dummies().add_prefix(f"{column}_"))
        elif pd.api.types.is_datetime64_any_dtype(cells) or hasattr(cells.dropna().iloc[0], "year"):
            rows[column] = pd.to_datetime(cells).astype("int64")
        elif column in task["categorical"] or not pd.api.types.is_numeric_dtype(cells):
            rows[column] = pd.Categorical(pd.factorize(cells, use_na_sentinel=False)[0])
    rows.columns = [f"column_{k}" for k in range(rows.shape[1])]
    labels = labels.to_numpy() if task["task"] == "regression" else pd.factorize(labels, sort=True)[0]
    return task["task"], rows[: len(train)], labels[: len(train)], rows[len(train) :], labels[len(train) :]


def catboost(is_regression):
    """At its defaults."""
    import catboost

    model = (catboost.CatBoostRegressor if is_regression else catboost.CatBoostClassifier)(
        verbose=0, allow_writing_files=False
    )
    return lambda rows, labels: model.fit(rows, labels, cat_features=list(rows.select_dtypes("category")))


def lightgbm(is_regression):
    """At a rate of 0.05, stopping early on a tenth of the rows."""
    import lightgbm

    model = (lightgbm.LGBMRegressor if is_regression else lightgbm.LGBMClassifier)(
        learning_rate=0.05, n_estimators=5000, verbose=-1
    )

    def fit(rows, labels):
        rows, held, labels, answers = model_selection.train_test_split(rows, labels, test_size=0.1, random_state=0)
        return model.fit(
            rows, labels, eval_set=[(held, answers)], callbacks=[lightgbm.early_stopping(50, verbose=False)]
        )

    return fit


if __name__ == "__main__":
    peer, folder, name = sys.argv[1:]
    task, rows, labels, test, answers = load(Path(folder), name)
    fit = {"catboost": catboost, "lightgbm": lightgbm}[peer](task == "regression")
    started = time.perf_counter()
    model = fit(rows, labels)
    result = {"seconds": time.perf_counter() - started}
    if task == "regression":
        result["rmse"] = metrics.root_mean_squared_error(answers, model.predict(test))
    else:
        result["log_loss"] = metrics.log_loss(answers, scores := model.predict_proba(test))
        if task == "binary":
            result["auc"] = metrics.roc_auc_score(answers, scores[:, 1])
    print(json.dumps(result))
