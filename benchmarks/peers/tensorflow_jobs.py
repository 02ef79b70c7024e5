"""The headline benchmark's work on TensorFlow 2.15's Estimator, with tuned input pipelines.

python tensorflow_jobs.py ONEDNN census|steps|train|score ARGUMENT...
"""

import csv
import gzip
import json
import os
import sys
import time
import tomllib
from pathlib import Path

import numpy as np

os.environ["TF_ENABLE_ONEDNN_OPTS"] = sys.argv.pop(1)
import tensorflow as tf

EXAMPLES = Path(__file__).parents[2] / "examples"
COUNTS, IDS = [f"i{k}" for k in range(1, 14)], [f"c{k}" for k in range(1, 27)]
fc = tf.feature_column
legacy = tf.keras.optimizers.legacy
# Nothing is logged or written before the last step.
QUIET = tf.estimator.RunConfig(save_summary_steps=0, log_step_count_steps=None, save_checkpoints_secs=10**6)


def census(folder):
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

    model.train(lambda: batches(EXAMPLES / "adult/adult.data.gz", spec["training"]["epochs"], 256))
    return {"auc": float(model.evaluate(lambda: batches(EXAMPLES / "adult/adult.test.gz", 1, 4096))["auc"])}


def estimator(folder, ids, numbers, width, layers, wide_optimizer, deep_rate):
    return tf.estimator.DNNLinearCombinedClassifier(
        model_dir=folder,
        config=QUIET,
        linear_feature_columns=ids,
        dnn_feature_columns=numbers
        + [
            fc.embedding_column(column, width, initializer=tf.initializers.truncated_normal(0, 0.1 / width**0.5))
            for column in ids
        ],
        dnn_hidden_units=layers,
        linear_optimizer=wide_optimizer,
        dnn_optimizer=lambda: legacy.Adagrad(deep_rate),
        loss_reduction=tf.keras.losses.Reduction.SUM,
    )


def scores_of(model, batches):
    return np.concatenate(
        [each["logistic"][:, 0] for each in model.predict(batches, "logistic", yield_single_examples=False)]
    )


class Stopwatch(tf.estimator.SessionRunHook):
    def __init__(self):
        self.ends = []

    def after_run(self, context, values):
        self.ends.append(time.perf_counter())


def steps(rows, scores, shape):
    rows, shape, watch = dict(np.load(rows)), json.loads(shape), Stopwatch()
    ids = [fc.categorical_column_with_identity(f"c{k}", shape["size"]) for k in range(shape["columns"])]
    numbers = [fc.numeric_column("numbers", len(COUNTS))]

    def batches(prefix="", passes=1):
        """Cut and kept beforehand, and not shuffled."""
        columns = {f"c{k}": each.astype(np.int64) for k, each in enumerate(rows[f"{prefix}ids"].T)}
        data = columns | {"numbers": rows[f"{prefix}numbers"]}, rows[f"{prefix}labels"].astype(np.int32)
        return tf.data.Dataset.from_tensors(data).rebatch(shape["batch_size"]).cache().repeat(passes).prefetch(8)

    model = estimator(
        f"{scores}.model", ids, numbers, shape["width"], shape["layers"], lambda: legacy.Adagrad(0.05), 0.01
    )
    model.train(batches)
    np.save(scores, scores_of(model, lambda: batches("test_")))
    model.train(lambda: batches(passes=shape["epochs"] + 1), [watch])
    return {"seconds": np.diff(np.reshape(watch.ends, (shape["epochs"] + 1, -1))[:, -1]).min()}


def click_model(folder):
    """Ids are hashed, which spares TensorFlow the pass that learns vocabularies."""
    ids = [fc.categorical_column_with_hash_bucket(name, 20_000) for name in IDS]
    numbers = [fc.numeric_column(name, normalizer_fn=lambda x: tf.math.log1p(x) / 2 - 1) for name in COUNTS]
    return estimator(
        folder, ids, numbers, 16, [256, 128], lambda: legacy.Ftrl(0.05, l1_regularization_strength=1.0, beta=1.0), 0.01
    )


def click_batches(path, size):
    """Parse whole batches, in parallel, ahead of the step. Rows are left in file order."""

    def parse(lines):
        click, _day, *cells = tf.io.decode_csv(lines, [[0], [0]] + [[0.0]] * 13 + [[""]] * 26, use_quote_delim=False)
        return dict(zip(COUNTS + IDS, cells, strict=True)), click

    lines = tf.data.TextLineDataset(path, buffer_size=1 << 22).skip(1).batch(size)
    return lines.map(parse, num_parallel_calls=tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)


def train(path, folder):
    click_model(folder).train(lambda: click_batches(path, 2048))


def score(folder, path, out):
    scores = scores_of(click_model(folder), lambda: click_batches(path, 8192))
    tf.io.write_file(out, "score\n" + tf.strings.reduce_join(tf.strings.as_string(scores, 8), separator="\n"))


if __name__ == "__main__":
    print(json.dumps({"census": census, "steps": steps, "train": train, "score": score}[sys.argv[1]](*sys.argv[2:])))
