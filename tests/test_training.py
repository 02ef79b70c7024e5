"""Learning planted structure, and the loop's promises."""

import re
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tables import QUICK, fitted, scores, shoppers

import widedeep
from widedeep.fitting import teaching
from widedeep.network.architecture import Network, initial_weights
from widedeep.training.feed import Feed, Lesson
from widedeep.training.loop import run_epochs
from widedeep.training.state import State, plan_and_dials
from widedeep.training.step import _random_bits, train_steps

CATEGORY, NUMBER = {"kind": "category"}, {"kind": "number"}


def train(rows, features, settings=None, **options):
    return widedeep.train(rows, "y", {"features": features}, settings=settings, verbose=False, **options)


def checkerboard(rows, seed=0):
    a, b = np.random.default_rng(seed).integers(0, 6, (2, rows))
    return pd.DataFrame({"a": a, "b": b, "y": (a + b) % 2})


def test_each_half_learns_an_interaction_in_its_own_way():
    rows, test, plain = checkerboard(3000), checkerboard(500, 1), {"a": CATEGORY, "b": CATEGORY}
    wide, deep = {"deep.enabled": False, "training.epochs": 5}, {"wide.enabled": False, "training.epochs": 5}
    assert train(rows, plain, wide).evaluate(test)["auc"] < 0.6
    assert train(rows, {"ab": {"kind": "cross", "of": ["a", "b"]}}, wide).evaluate(test)["auc"] == 1
    assert train(rows, plain, deep).evaluate(test)["accuracy"] == pytest.approx(1)


def test_installed_apps_crossed_with_the_shown_app_give_a_named_sparse_rule():
    random, apps = np.random.default_rng(0), ["maps", "chess", "news", "radio", "bank", "chat"]
    installed = [list(random.choice(apps, k, replace=False)) for k in random.integers(0, 5, 6000)]
    shown = random.choice(apps, 6000)
    match = np.array(["radio" in apps for apps in installed]) & (shown == "news")
    rows = {"installed": installed, "shown": shown, "y": random.random(6000) < np.where(match, 0.9, 0.1)}
    settings = {"deep.enabled": False, "wide.optimizer": {"rate": 0.2, "l1": 60}, "training.epochs": 1}
    model = train(rows, {"pair": {"kind": "cross", "of": ["installed", "shown"]}}, settings)
    weights = model.wide_weights("pair").to_pandas().sort_values("weight")
    assert weights.iloc[-1].tolist()[:3] == ["radio", "news", match.sum()]
    assert (weights.weight == 0).mean() > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", ["ftrl", "adagrad", "adam", "adamw", "sgd"])
def test_every_optimizer_trains_every_group_at_its_default_rate(optimizer):
    settings = {f"{group}.optimizer": optimizer for group in ("wide", "embeddings", "deep")}
    features = {"age": NUMBER, "city": CATEGORY, "tags": CATEGORY | {"separator": "|"}}
    rows, test = (shoppers(3000, seed).rename(columns={"bought": "y"}) for seed in (0, 1))
    assert train(rows, features, settings | {"training.epochs": 8}).evaluate(test)["auc"] > 0.83


@pytest.mark.parametrize("settings", [{}, {"deep.batch_norm": True, "deep.activation": "gelu", "embeddings.l2": 0.01}])
def test_regression_in_the_labels_own_units(settings):
    x = np.random.default_rng(0).uniform(-3, 3, 2000)
    rows = {"x": x, "y": 1e9 + 1e3 * np.sin(x)}
    assert train(rows, {"x": NUMBER}, settings | {"training.epochs": 15}).evaluate(rows)["rmse"] < 150


def test_multiclass():
    rows = checkerboard(2000).assign(y=lambda rows: np.array(["red", "green", "blue"])[rows.a % 3])
    result = train(rows, {"a": CATEGORY}, {"training.epochs": 5}).predict(rows)
    assert list(result) == ["prediction", "score", "score_blue", "score_green", "score_red"]
    assert_array_equal(result.prediction, rows.y)
    assert_allclose(result.iloc[:, 2:].sum(axis=1), 1)


def test_row_weights_move_the_scores_and_their_scale_does_not():
    rows = checkerboard(4000).assign(w=lambda rows: np.where((rows.a < 3) & (rows.y == 1), 9.0, 1.0))
    settings = {"weight": "w", "training.epochs": 10, "training.validation": 0}
    weighted = scores(train(rows, {"a": CATEGORY}, settings), {"a": [0, 5]})
    assert_allclose(weighted, [0.9, 0.5], atol=0.06)
    assert_allclose(scores(train(rows.assign(w=rows.w * 1024), {"a": CATEGORY}, settings), {"a": [0, 5]}), weighted)


def test_l2_shrinks_the_layers():
    rows, settings = checkerboard(1000).assign(y=lambda rows: rows.a > 2), {"training.epochs": 10, "deep.gates": False}
    free, shrunk = (scores(train(rows, {"a": NUMBER}, settings | {"deep.l2": l2}), rows) for l2 in (0, 1))
    assert shrunk.std() < 0.2 * free.std()


def test_dropout_is_fair_and_differs_by_step_and_layer():
    masks = [
        _random_bits(jnp.uint32(0), jnp.int32(s), k, jnp.arange(256), 128) < 2**30 for s, k in [(0, 0), (1, 0), (0, 1)]
    ]
    assert_allclose([mask.mean() for mask in masks], 0.25, atol=0.01)
    assert_allclose([(masks[0] & other).mean() for other in (*masks[1:], jnp.roll(masks[0], 1))], 0.25**2, atol=0.01)


def test_a_seed_repeats_exactly(rows, model):
    again, other = (widedeep.train(rows, "bought", settings=QUICK, seed=seed, verbose=False) for seed in (0, 1))
    assert_array_equal(scores(again, rows), scores(model, rows))
    assert (scores(other, rows) != scores(model, rows)).all()


def test_early_stopping_keeps_the_best_epoch():
    random = np.random.default_rng(0)
    rows, valid = ({"id": random.integers(0, 200, 600), "y": random.integers(0, 2, 600)} for _ in range(2))
    model = train(rows, {"id": CATEGORY}, {"training.patience": 3}, valid=valid)
    losses = [record["valid"]["log_loss"] for record in model.summary.history]
    assert len(losses) == np.argmin(losses) + 1 + 3 == model.summary.epochs + 3
    assert model.evaluate(valid)["log_loss"] == pytest.approx(min(losses)) != losses[-1]


def test_held_out_rows_are_learned_in_the_end(rows, model):
    assert model.summary.valid["rows"] > 200
    assert model.summary.rows == len(rows)
    assert sum(model.wide_weights("city")["rows"].to_pylist()) == len(rows)


def test_a_refit_stops_before_it_memorises(monkeypatch):
    """Here the first run is made to choose far too many epochs, at a loss that only guessing gives."""
    first_run = iter([lambda run: replace(run, epoch=30, history=[{"train_loss": 0.69}] * 30)])
    monkeypatch.setattr(
        teaching, "run_epochs", lambda *arguments: next(first_run, lambda run: run)(run_epochs(*arguments))
    )
    random = np.random.default_rng(0)
    rows, test = ({"id": random.integers(0, 500, 2000), "y": random.integers(0, 2, 2000)} for _ in range(2))
    model = train(rows, {"id": CATEGORY})
    assert model.summary.epochs < 30
    assert model.evaluate(test)["log_loss"] < 0.72


def test_a_diverging_run_says_why():
    rows = {"x": np.arange(500) * 1e3, "y": np.arange(500.0)}
    with pytest.raises(widedeep.DivergedError, match=r"epoch 1.*deep\.optimizer\.rate = 5.*scale.*\(x\)"):
        train(rows, {"x": NUMBER | {"scale": "none"}}, {"deep.optimizer": {"name": "sgd", "rate": 5}})


@pytest.mark.parametrize("rows", [2, 31, 33, 65])
def test_no_row_is_dropped(rows):
    settings = {"training": {"epochs": 1, "batch_size": 32}, "wide.optimizer.l1": 0, "deep.batch_norm": True}
    model = train({"id": range(rows), "y": np.arange(rows) % 2}, {"id": CATEGORY | {"min_count": 1}}, settings)
    weights = model.wide_weights("id").to_pandas()
    assert len(weights) == rows
    assert_array_equal(np.sign(weights.weight), weights.id.astype(int) % 2 * 2 - 1)


@pytest.fixture
def parts():
    """A model with 100,000 table rows, Adam on all of them, and one stack of steps."""
    features = {"a": CATEGORY | {"hash_buckets": 100_000}}
    optimizers = {"wide.optimizer": "adamw", "embeddings.optimizer": "adamw"}
    encoder, block = fitted(features, {"a": np.arange(64) % 9}, **optimizers)
    network = Network.of(encoder)
    feed = Feed(
        Lesson(encoder.encode([block]), np.arange(64) % 2, np.ones(64), np.zeros(64)), network.architecture.tables, 16
    )
    state = State.start(initial_weights(network.architecture, encoder), encoder.spec)
    return *plan_and_dials(network, encoder.spec), state, next(feed.epoch(0, 1)).examples, feed.steps


def test_only_touched_rows_change(parts):
    before = parts[2].weights["embeddings/8"].copy()
    after = train_steps(*parts)[0].weights["embeddings/8"]
    assert (before != after).any(axis=1).sum() == 9


def test_the_compiled_step_makes_no_pass_over_a_table(parts):
    compiled, rows = train_steps.lower(*parts).compile(), len(parts[2].weights["wide"])
    operations = set(re.findall(rf"= f32\[{rows}[,\]]\S* ([\w-]+)\(", compiled.as_text()))
    assert "scatter" in operations
    assert operations <= {"parameter", "get-tuple-element", "bitcast", "scatter", "fusion"}
    assert compiled.memory_analysis().temp_size_in_bytes < rows * 4


@pytest.mark.parametrize("buckets", [50, 100_000])
def test_the_feed_gives_each_row_once_with_its_own_ids(buckets):
    random = np.random.default_rng(0)
    columns = {"a": random.integers(0, 99, 500), "b": [list(range(k)) for k in random.integers(0, 40, 500)]}
    encoder, block = fitted({name: CATEGORY | {"hash_buckets": buckets} for name in columns}, columns)
    encoded, seen = encoder.encode([block]), []
    for examples, masses in Feed(
        Lesson(encoded, np.arange(500), np.ones(500), np.zeros(500)), encoder.layout.tables, 12
    ).epoch(0, 1):
        for step in range(len(masses)):
            rows = np.where(examples.present[step, :, 0], examples.targets[step], 500).astype(int)
            seen += rows[rows < 500].tolist()
            for name, expected in encoded.batches(rows[None]).lookups.items():
                touched, lookups = examples.touched[name][step], examples.batch.lookups[name]
                assert len(set(touched) - {0}) == np.count_nonzero(touched)
                assert_array_equal(touched[lookups.single[step]], expected.single[0])
                assert_array_equal(np.trim_zeros(touched[lookups.items[step]]), np.trim_zeros(expected.items[0]))
    assert seen != sorted(seen) == list(range(500))
