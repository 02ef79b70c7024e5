"""Ranking metrics, `recommend`, logs of positives, and the commands for them."""

import runpy
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from logs import QUICK, ROLES, shop, train, train_shop
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from tables import ROOT, scores, slow

import widedeep
from widedeep import InputError
from widedeep.data.blocks import AsKeys
from widedeep.fitting.prepare import prepare
from widedeep.fitting.survey import Inputs
from widedeep.model import ranking
from widedeep.spec import build_spec
from widedeep.training.ranking import logged_metrics


@pytest.fixture(scope="module")
def tables():
    return shop()


@pytest.fixture(scope="module")
def clicks(tables):
    return train_shop(tables)


def top_k(relevant, total, k):
    """One user's metrics, from whether each item of their ranking is relevant."""
    hits, discounts = np.array(relevant[:k], bool), 1 / np.log2(np.arange(2, k + 2))
    precisions = hits.cumsum() / np.arange(1, len(hits) + 1)
    values = (
        discounts[: len(hits)] @ hits / discounts[:total].sum(),
        precisions @ hits / min(total, k),
        hits.sum() / total,
    )
    return dict(
        zip([f"{name}_at_{k}" for name in ("ndcg", "map", "recall", "hit_rate")], [*values, hits.any()], strict=True)
    )


def test_metrics_of_logged_rankings():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"user": random.integers(0, 60, 400), "item": random.integers(0, 300, 400)})
    rows = rows.assign(score=random.normal(size=400), y=random.random(400) < 0.3, weight=random.random(400))
    ranked = [each.sort_values("score", ascending=False) for _, each in rows.groupby("user")]
    judged = [each for each in ranked if each.y.nunique() == 2]
    expected = pd.DataFrame([top_k(list(each.y), each.y.sum(), 3) for each in judged]).mean().to_dict()
    assert expected["ndcg_at_3"] == pytest.approx(np.mean([metrics.ndcg_score([e.y], [e.score], k=3) for e in judged]))
    expected["coverage_at_3"] = pd.concat(each[:3] for each in ranked).item.nunique() / rows.item.nunique()
    assert logged_metrics(*(rows[c].to_numpy() for c in rows), 3) == pytest.approx(
        expected | {"users": len(judged), "gauc": gauc(judged, lambda each: each.score)}
    )
    tied = logged_metrics(*(rows.assign(score=rows.score.round())[c].to_numpy() for c in rows), 3)
    assert tied["gauc"] == pytest.approx(gauc(judged, lambda each: each.score.round()))


def gauc(users, score):
    aucs = [metrics.roc_auc_score(each.y, score(each), sample_weight=each.weight) for each in users]
    return np.average(aucs, weights=[each.weight.sum() for each in users])


def test_tied_scores_gain_nothing_from_the_files_order():
    users, positive = np.repeat(np.arange(500), 4), np.arange(2000) % 4 == 0
    result = logged_metrics(users, None, np.zeros(2000), positive, np.ones(2000), 1)
    assert result["gauc"] == 0.5 and result["hit_rate_at_1"] == pytest.approx(0.25, abs=0.06)


@pytest.mark.parametrize("by", ["page", "category", "time"])
def test_a_slice_is_measured_as_its_rows_alone_are(tables, clicks, by):
    rows = tables["log"][-1500:]
    values = {"page": rows.page, "time": rows.time.dt.strftime("%F")}
    values["category"] = rows.item.map(tables["items"].set_index("item").category)
    slices = clicks.evaluate(rows, by=by, k=2)["slices"]
    assert list(slices) == sorted(values[by].unique())
    name = values[by].iloc[0]
    alone = clicks.evaluate(rows[values[by] == name], k=2)
    assert slices[name] == pytest.approx({key: alone[key] for key in slices[name]}, abs=1e-6)
    rate = alone["label_mean"]
    assert alone["normalised_entropy"] == pytest.approx(
        alone["log_loss"] / metrics.log_loss([0, 1], [rate] * 2, sample_weight=[1 - rate, rate])
    )


def by_predict(model, context, items, k):
    rows = pd.DataFrame({"item": items}).assign(**context)
    return rows.assign(score=scores(model, rows)).sort_values("score", ascending=False, kind="stable")[:k]


@pytest.mark.parametrize("time", [{}, {"time": "2024-03-05 10:00"}])
def test_recommendations_are_predicts_best_unseen_items(tables, clicks, time, monkeypatch):
    for limit, size in {"ITEMS_AT_ONCE": 128, "PAIRS_AT_ONCE": 100, "USERS_AT_ONCE": 2}.items():
        monkeypatch.setattr(ranking, limit, size)
    users = pd.DataFrame({"user": ["u3", "nobody", "u1"], "page": ["home", "email", "search"]})
    log = tables["log"][tables["log"].time <= time.get("time", "2030")]
    for result in clicks.recommend(users=users, k=5, context=time), clicks.recommend(users=users.assign(**time), k=5):
        assert list(result.user) == list(users.user.repeat(5)) and list(result["rank"]) == [1, 2, 3, 4, 5] * 3
        for context in users.to_dict("records"):
            unseen = sorted(set(tables["items"].item) - set(log[log.user == context["user"]].item))
            expected, own = by_predict(clicks, context | time, unseen, 5), result[result.user == context["user"]]
            assert list(own.item) == list(expected.item)
            assert_allclose(own.score, expected.score, rtol=1e-4)


def test_recommending_from_a_set(tables, clicks):
    last = tables["log"][tables["log"].user == "u1"].iloc[-1]
    items = [last["item"], 9999, 9999]
    assert clicks.recommend("u1", items=items)["item"].to_pylist() == [9999]
    result = clicks.recommend("u1", items=items, include_seen=True).to_pandas()
    assert_allclose(result.score, by_predict(clicks, {"user": "u1", "page": last.page}, items[:2], 2).score, rtol=1e-4)
    with pytest.raises(InputError, match=r"no column 'pgae'. Did you mean 'page'"):
        clicks.recommend("u1", context={"pgae": "home"})


def test_updates_reach_recommendations(tables):
    model, items = train_shop(tables), tables["items"]
    best = model.recommend("u1", 3)["item"].to_pylist()
    model.update(
        tables["today"][:1].assign(user="u1", item=best[0]),
        {"items": pd.concat([items[items.item != best[1]], items[items.item == best[2]].assign(item=777)])},
    )
    after = model.recommend("u1", 1000)["item"].to_pylist()
    assert best[0] not in after and best[1] not in after and {best[2], 777} <= set(after)


def test_items_columns_in_the_log_go_with_the_item(tables):
    flat = tables["log"].merge(tables["items"])
    model = train(flat, {"label": "clicked", "log": ROLES})
    result = model.recommend("u1", 5).to_pandas()
    assert_allclose(result.score, scores(model, result.merge(tables["items"])), rtol=1e-4)


def purchases():
    """Users buy within one of ten groups of items, and the low-numbered items of a group most."""
    random = np.random.default_rng(0)
    user = np.repeat(np.arange(300), 12)
    place = np.concatenate([random.choice(30, 12, False, (p := 1 / np.arange(2, 32)) / p.sum()) for _ in range(300)])
    log = pd.DataFrame({"user": user, "item": user % 10 * 30 + place, "time": random.integers(0, 30, len(user))})
    return log.sort_values("time", kind="stable")


@pytest.mark.parametrize("roles", [*slow(ROLES), {"user": "user", "item": "item"}])
def test_a_log_of_positives(roles):
    log = purchases()
    test = log.groupby("user").tail(2)
    past = log.drop(test.index)
    model = train(past[list(roles)], {"log": roles, "negatives": {"sampled": 4}}, settings={"training.epochs": 12})
    result = model.evaluate(test, k=5, by="user")
    assert result["ndcg_at_5"] > 0.15 and "log_loss" not in result  # chance is 0.01

    first = test.groupby("user").head(1)[list(roles)].drop(columns="item")
    lists = model.recommend(users=first, k=5).groupby("user").item.agg(list)
    wanted = test.groupby("user").item.agg(set)
    expected = pd.DataFrame([top_k([item in wanted[user] for item in lists[user]], 2, 5) for user in wanted.index])
    assert {name: result[name] for name in expected} == pytest.approx(expected.mean().to_dict(), abs=0.005)
    assert result["coverage_at_5"] == pytest.approx(lists.explode().nunique() / past.item.nunique(), abs=0.01)
    assert result["slices"]["7"]["ndcg_at_5"] == pytest.approx(expected.ndcg_at_5[7])

    for_newcomer = np.array(model.recommend("new")["item"])
    assert past.item.value_counts()[for_newcomer].mean() > 1.5 * past.item.value_counts().mean()


def test_negatives_are_drawn_afresh_and_repeatably():
    prepared = prepare(build_spec({"log": ROLES, "negatives": {"sampled": 3}}), Inputs(purchases()))
    draws = [prepared.sampler.examples(prepared.rows, draw) for draw in (1, 2, 1)]
    first, second, again = (rows.column(lambda block: block[AsKeys("item")].flat) for rows in draws)
    negative = ~draws[0].column(prepared.label.positive)
    assert negative.mean() == 0.75 and (first == second)[negative].mean() < 0.05
    assert_array_equal(first, again)


def test_only_a_model_of_users_and_items_recommends(model):
    with pytest.raises(InputError, match=r"log.user and log.item"):
        model.recommend(1)


def test_the_example_through_the_commands(run, monkeypatch):
    shutil.copytree(ROOT / "examples/recommender", ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("data"))
    monkeypatch.setattr(sys, "argv", ["generate.py", "--rows", "8000", "--days", "10"])
    runpy.run_path("generate.py", run_name="__main__")
    quick = [word for key, value in QUICK.items() for word in ("--set", f"{key}={str(value).lower()}")]
    trained = run("train", "--spec", "spec.toml", "--out", "model", "--json", *quick).json
    run("init", "--spec", "spec.toml", "--out", "full/spec.toml", *quick)
    assert run("train", "--spec", "full/spec.toml", "--out", "again", "--json").json["test"] == trained["test"]

    assert "email" in run("evaluate", "model", "data/today.csv", "--by", "page").stdout
    top = run("recommend", "model", "--user", "u1", "-k", "3", "--context", "page=home", "--json").json[
        "recommendations"
    ]
    assert str(top[0]["item"]) in run("recommend", "model", "--user", "u1", "--context", "page=home").stdout
    run("recommend", "model", "--users", "data/users.csv", "-k", "3", "--context", "page=home", "--out", "top.csv")
    assert list(pd.read_csv("top.csv").query("user == 'u1'").item) == [row["item"] for row in top]
    run("recommend", "model", "--users", "data/users.csv", "--out", "data/users.csv", status=2)

    update = ["update", "model", "--events", "data/today.csv", "--events", "wishes=data/wishes.csv", "--json"]
    result = run(*update, "--table", "items=data/items.csv").json
    assert (result["events"], result["tables"]) == (len(pd.read_csv("data/today.csv")), {"items": 200})
    assert run(*update).json["events"] == 0
    assert "no table 'item'" in run("update", "model", "--table", "item=data/items.csv", status=2).stderr
    assert widedeep.load("model").spec.tables["items"].data == ()
