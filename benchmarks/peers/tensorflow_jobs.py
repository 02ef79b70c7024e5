"""The census and click-log jobs on TensorFlow 2.15's Estimator, with tuned input pipelines.

Run by `benchmarks/whole_jobs.py` in an environment of its own. Prints one JSON object.

    python tensorflow_jobs.py census|click_log TRAIN TEST MODEL_DIR
"""

import csv
import gzip
import json
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
import tensorflow as tf

EXAMPLES = Path(__file__).parents[2] / "examples"
fc = tf.feature_column
legacy = tf.keras.optimizers.legacy
# Nothing is logged or written before the last step.
QUIET = tf.estimator.RunConfig(save_summary_steps=0, log_step_count_steps=None, save_checkpoints_secs=10**6)


def census(train, test, folder):
    """Return the seconds spent after training that the comparison leaves out, and the test metrics."""
    spec = tomllib.loads((EXAMPLES / "adult/classic.toml").read_text())
    numbers = ["age", "education_num", "capital_gain", "capital_loss", "hours_per_week"]
    lists = {f.get("column", name): f["vocabulary"] for name, f in spec["features"].items() if "vocabulary" in f}
    words = [fc.categorical_column_with_vocabulary_list(name, values) for name, values in lists.items()]
    occupation = fc.categorical_column_with_hash_bucket("occupation", 1000)
    age = fc.bucketized_column(fc.numeric_column("age"), spec["features"]["age_bucket"]["boundaries"])
    crosses = [
        fc.crossed_column(keys, 1000) for keys in (["education", "occupation"], [age, "education", "occupation"])
    ]
    model = tf.estimator.DNNLinearCombinedClassifier(
        model_dir=folder,
        config=QUIET,
        linear_feature_columns=[*words, occupation, age, *crosses],
        dnn_feature_columns=[
            *map(fc.numeric_column, numbers),
            *map(fc.indicator_column, words),
            fc.embedding_column(occupation, 8),
        ],
        dnn_hidden_units=[100, 50],
        linear_optimizer="Ftrl",
        dnn_optimizer="Adagrad",
    )

    def batches(path, passes, size):
        """Parse once, keep the columns in memory and gather whole batches."""
        with gzip.open(path, "rt") as file:
            rows = [row for row in csv.reader(file, skipinitialspace=True) if len(row) > 1]
        cells = dict(zip(spec["data"]["names"], np.array(rows).T, strict=True))
        columns = {name: cells[name].astype(np.float32) for name in numbers}
        columns |= {name: cells[name] for name in [*lists, "occupation"]}
        data = tf.nest.map_structure(tf.constant, (columns, np.char.startswith(cells["income"], ">")))
        order = tf.data.Dataset.range(passes).map(lambda _: tf.random.shuffle(tf.range(len(rows)))).rebatch(size)
        return order.map(lambda index: tf.nest.map_structure(lambda c: tf.gather(c, index), data)).prefetch(8)

    model.train(lambda: batches(train, spec["training"]["epochs"], 256))
    return 0.0, model.evaluate(lambda: batches(test, 1, 4096))


def click_log(train, test, folder):
    """As `census`. Ids are hashed, which spares TensorFlow the pass that learns vocabularies."""
    counts, ids = [f"i{k}" for k in range(1, 14)], [f"c{k}" for k in range(1, 27)]
    hashed = [fc.categorical_column_with_hash_bucket(name, 20_000) for name in ids]
    scaled = [fc.numeric_column(name, normalizer_fn=lambda x: tf.math.log1p(x) / 2 - 1) for name in counts]
    model = tf.estimator.DNNLinearCombinedClassifier(
        model_dir=folder,
        config=QUIET,
        linear_feature_columns=hashed,
        dnn_feature_columns=scaled + [fc.embedding_column(column, 16) for column in hashed],
        dnn_hidden_units=[256, 128],
        linear_optimizer=lambda: legacy.Ftrl(0.05, l1_regularization_strength=1.0, beta=1.0),
        dnn_optimizer=lambda: legacy.Adagrad(0.01),
        loss_reduction=tf.keras.losses.Reduction.SUM,
    )

    def parse(lines):
        click, _day, *cells = tf.io.decode_csv(lines, [[0], [0]] + [[0.0]] * 13 + [[""]] * 26, use_quote_delim=False)
        return dict(zip(counts + ids, cells, strict=True)), click

    def batches(path):
        """Parse whole batches, in parallel, ahead of the step. Rows are left in file order."""
        lines = tf.data.TextLineDataset(path, buffer_size=1 << 22).skip(1).batch(2048)
        return lines.map(parse, num_parallel_calls=tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)

    model.train(lambda: batches(train))
    saved = time.perf_counter()
    metrics = model.evaluate(lambda: batches(test))
    return time.perf_counter() - saved, metrics


if __name__ == "__main__":
    started = time.perf_counter()
    untimed, metrics = {"census": census, "click_log": click_log}[sys.argv[1]](*sys.argv[2:])
    result = {name: float(metrics[name]) for name in ("auc", "accuracy")}
    print(json.dumps(result | {"untimed": untimed, "after_imports": time.perf_counter() - started - untimed}))
