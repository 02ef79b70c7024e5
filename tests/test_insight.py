"""Explanations, the report and tuning."""

import re
from html.parser import HTMLParser
from pathlib import Path

import logs
import numpy as np
import pandas as pd
import pytest
from days import SPEC, day, week
from numpy.testing import assert_allclose
from servers import records, serving
from tables import QUICK, hostile, shoppers, slow

import widedeep
from widedeep import InputError


def planted(rows, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {name: random.choice([f"{name[0]}{k}" for k in range(8)], rows) for name in ("job", "town", "hat")}
    )
    table = table.assign(
        x=random.uniform(-2, 2, rows), static=random.normal(size=rows), ticket_id=random.integers(0, 200, rows)
    )
    logits = 3 * ((table.job == "j1") & (table.town == "t2")) - 3 * ((table.job == "j5") & (table.town == "t0"))
    return table.assign(y=random.logistic(size=rows) < logits + table.x.abs() - 1)


@pytest.fixture(scope="module")
def learner():
    return widedeep.train(planted(30_000), "y", verbose=False)


@pytest.mark.slow
def test_planted_rules_and_columns_come_out_on_top(learner):
    rules = {frozenset(each["rule"].split(" and ")): each for each in learner.explain(top=2)["rules"]}
    up, down = (rules[frozenset([f"job = {job}", f"town = {town}"])] for job, town in [("j1", "t2"), ("j5", "t0")])
    assert up["weight"] > 0 > down["weight"]
    assert up["rows"] == len(planted(30_000).query("job == 'j1' and town == 't2'"))
    importance = learner.explain(planted(3000, seed=1))["importance"]
    assert set(list(importance)[:3]) == {"x", "job", "town"}
    assert max(importance[noise] for noise in ("hat", "static", "ticket_id")) < 0.1 * importance["x"]


def test_a_numbers_curve_is_the_planted_one(learner):
    curves = learner.explain()["curves"]
    errors = np.array(curves["x"]["effects"]) - np.abs(curves["x"]["values"])
    assert np.abs(errors - errors.mean()).max() < 0.3
    assert np.ptp(curves["static"]["effects"]) < 0.15


def test_sparsity_counts_the_zeros(model):
    weights = model.wide_weights("user_id")["weight"].to_numpy()
    assert model.explain()["sparsity"]["user_id"] == {"weights": len(weights), "zeros": np.sum(weights == 0)}


@pytest.mark.parametrize(
    ("label", "settings"),
    [
        ("bought", {}),
        ("city", {}),
        *slow(("age", {"deep.batch_norm": True})),
        *slow(("bought", {"deep.enabled": False}), ("bought", {"wide.enabled": False})),
    ],
)
def test_contributions_add_up(rows, label, settings, tmp_path):
    model, new = widedeep.train(rows, label, settings=QUICK | settings, verbose=False), shoppers(300, seed=1)
    table = model.contributions(new)
    logits = table.score if label == "age" else np.log(table.score / (1 - table.score))
    if label == "city":
        logits = np.log(table.score) - np.log(table.filter(like="score_")).mean(axis=1)
    assert_allclose(table.baseline + table.filter(like="contribution_").sum(axis=1), logits, atol=1e-4, rtol=1e-5)
    assert_allclose(table.baseline + table.wide + table.deep, logits, atol=1e-4, rtol=1e-5)
    for half in "wide", "deep":
        assert (table[half].abs().max() > 1e-4) == settings.get(f"{half}.enabled", True)

    model.export(tmp_path / "export")  # and a row's don't depend on the rows beside it
    alone = widedeep.load(tmp_path / "export").contributions(new[:3]).iloc[:, 1:]
    assert_allclose(alone, table[alone.columns][:3], atol=1e-4, rtol=1e-4)
    answer = serving(model, tmp_path).post("/v1/predict", json={"rows": records(new[:3]), "explain": True}).json()
    assert_allclose(answer["scores"], table.score[:3], rtol=1e-5)
    assert_allclose(
        [each["contributions"]["tags"] for each in answer["explanations"]], table.contribution_tags[:3], atol=1e-4
    )


def test_a_linear_models_contributions_are_its_weights_less_their_mean(rows):
    spec = {"label": "bought", "features": {name: {"kind": "category"} for name in ("city", "user_id")}}
    model = widedeep.train(rows, spec=spec, settings=QUICK | {"deep.enabled": False}, verbose=False)
    weights = rows.city.map(model.wide_weights("city").to_pandas().set_index("city").weight)
    assert_allclose(model.contributions(rows).contribution_city, weights - weights.mean(), atol=1e-5)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data + " "


@pytest.mark.parametrize(
    ("label", "sections"),
    [("bought", ["ROC", "Lift", "Thresholds"]), ("age", ["Residuals"]), ("<img src=x>", ["Confusion"])],
)
def test_the_report_and_users_text(run, label, sections):
    hostile(900).to_csv("rows.csv", index=False)
    hostile(300, seed=1).assign(spent=lambda rows: rows.spent * 3).to_csv("new.csv", index=False)
    model = widedeep.train("rows.csv", label, settings=QUICK, out="model", verbose=False)
    headline = run("report", "model", "new.csv", "--out", "report.html", "--by", "user_id", "--json").json["headline"]
    metrics = model.evaluate("new.csv")
    assert all(each["low"] < each["value"] == metrics[name] < each["high"] for name, each in headline.items())
    page = Page(Path("report.html").read_text("utf-8"))
    assert all(title in page.text for title in [*sections, "Calibration", "Learning", "<img src=x>", "<script>"])
    assert re.search(r"Unknown\s+spent\s", page.text)  # the first in the table of drift
    assert not (page.tags | Page(model._repr_html_()).tags) & {"img", "script"}
    assert all(link.startswith(("#", "data:")) for link in page.links)
    for arguments in [], ["new.csv"]:
        assert "\x1b" not in run("explain", "model", *arguments, "--top", 100).stdout


def test_intervals_are_as_wide_as_the_usual_formulas(learner, tmp_path):
    accuracy = widedeep.report(learner, planted(5000, seed=1), tmp_path / "report.html")["headline"]["accuracy"]
    usual = 1.96 * (accuracy["value"] * (1 - accuracy["value"]) / 5000) ** 0.5
    assert accuracy["high"] - accuracy["value"] == pytest.approx(usual, rel=0.4)


@pytest.mark.parametrize("size", [1, 2, 30])
def test_a_report_on_few_rows(model, size, tmp_path):
    assert widedeep.report(model, shoppers(size, seed=2), tmp_path / "report.html")["headline"]["log_loss"]["value"] > 0


def test_the_report_of_a_ranker_and_of_a_registry(tmp_path):
    tables = logs.shop()
    ranker = logs.train_shop(tables, **{"negatives.sampled": 2})
    assert "ndcg_at_10" in widedeep.report(ranker, tables["today"], tmp_path / "ranker.html")["headline"]

    registry = tmp_path / "registry"
    widedeep.refresh(registry, week(), spec=SPEC, verbose=False)
    widedeep.refresh(registry, day(7), verbose=False)
    with pytest.raises(widedeep.RefusedError):
        widedeep.refresh(registry, day(8).assign(click=lambda rows: 1 - rows.click), verbose=False)
    widedeep.report(registry, day(9), tmp_path / "registry.html")
    text = Page((tmp_path / "registry.html").read_text("utf-8")).text
    assert "2 (live)" in text and "Are labels flipped" in text
    with pytest.raises(InputError, match=r"ends in \.html"):
        widedeep.report(registry, day(9), registry / "registry.json")


def test_a_words_rule_is_its_effect_in_an_average_text():
    random = np.random.default_rng(0)
    word, kind = random.choice(["great", "plain"], 4000), random.choice(["a", "b"], 4000)
    rows = {"t": word, "c": kind, "y": random.logistic(size=4000) < 3 * (word == "great") + (kind == "a") - 2}
    model = widedeep.train(
        rows, "y", text=["t"], settings={"deep.enabled": False, "columns.t.pairs": False}, verbose=False
    )
    weights = {each["rule"]: each["weight"] for each in model.explain()["rules"]}
    assert weights['t has "great"'] - weights['t has "plain"'] == pytest.approx(3, abs=0.3)


def test_a_long_logs_days_are_sliced_in_runs(tmp_path):
    rows = shoppers(1240).assign(seen=np.arange("2020-01-01", "2030-01-01", dtype="datetime64[D]")[:1240])
    model = widedeep.train(rows, "bought", settings=QUICK | {"log.time": "seen"}, verbose=False)
    widedeep.report(model, rows, tmp_path / "report.html")
    runs = re.findall(r"\d{4}-\d\d-\d\d to \d{4}-\d\d-\d\d", (tmp_path / "report.html").read_text())
    assert len(runs) == 31 and runs[0] == "2020-01-01 to 2020-02-09"
