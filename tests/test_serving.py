"""The server: its scores are `predict`'s, it compiles nothing for a request, it refuses clearly, and it follows."""

import asyncio
import json
import re
import shutil
import subprocess
import sys
import threading
import time

import httpx
import jsonschema
import logs
import numpy as np
import pytest
from days import SPEC, day, week
from numpy.testing import assert_allclose
from servers import records, serving
from tables import QUICK, scores, shoppers, slow

import widedeep
from widedeep.model.answering import Answerer
from widedeep.model.requests import Fields
from widedeep.network.inference import _logits
from widedeep.serving.app import Server

PLAIN = {
    "age": {"kind": "number", "scale": "min_max"},
    "spent": {"kind": "number", "scale": "log", "clip": 1.5},
    "spent_again": {"kind": "number", "column": "spent", "scale": "log", "missing_indicator": False},
    "city": {"kind": "category", "deep": "indicator"},
    "some": {"kind": "category", "column": "city", "vocabulary": ["Oslo", "Lima"], "deep": "indicator"},
    "user_id": {"kind": "category", "min_count": 25},
    "hashed": {"kind": "category", "column": "user_id", "hash_buckets": 7, "dimension": 3},
    "tags": {"kind": "category", "separator": "|"},
    "crossed": {"kind": "cross", "of": ["tags", "some", "age"]},
}


@pytest.fixture(scope="module", params=["inferred", *slow("listed")])
def served(request, rows, model, tmp_path_factory, every_request_size):
    if request.param == "listed":
        model = widedeep.train(rows, spec={"label": "bought", "features": PLAIN}, settings=QUICK, verbose=False)
    with every_request_size:
        return model, serving(model, tmp_path_factory.mktemp("served"))


def test_served_scores_are_predicts_and_nothing_compiles(served):
    (model, client), new = served, shoppers(1100, seed=1).astype({"age": float})
    new.loc[:5, ["city", "user_id", "age", "tags"]] = [" OSLO", 999, 1e30, "z|a"]
    new.loc[6:9, ["city", "age", "tags"]] = None
    new.loc[20:29, "tags"] = "|".join("abc" * 300)
    expected, compiled = scores(model, new), _logits._cache_size()
    for size in 0, 1, 2, 9, 30, 200, 513, 1100:
        answer = client.post("/v1/predict", json={"rows": records(new[:size])}).json()
        assert_allclose(answer["scores"], expected[:size], rtol=1e-5)
    assert _logits._cache_size() == compiled


def test_values_may_come_in_any_form(served):
    row = {"age": 30, "spent": 5, "city": "Oslo", "user_id": 12, "tags": "a|b", "seen": "2024-03-25"}
    others = [
        row | {"age": "30", "spent": "$5", "user_id": 12.0, "tags": ["a", "b"]},
        row | {"user_id": " 12", "x": {}},
    ]
    answers = [
        served[1].post("/v1/predict", json={"rows": rows}).json()["scores"]
        for rows in ([row, *others], [{k.upper(): v for k, v in row.items()}])
    ]
    assert_allclose([*answers[0], *answers[1]], scores(served[0], [row])[0], rtol=1e-5)


def test_rank_is_predict_with_the_context_in_every_row(served):
    (model, client), new = served, shoppers(40, seed=2)
    context = {"age": 44, "tags": ["a", "c"], "city": "Lima"}
    candidates = records(new.drop(columns=list(context)))
    candidates[3]["city"] = "Oslo"
    expected = scores(model, [context | candidate for candidate in candidates])
    ranking = client.post("/v1/rank", json={"context": context, "candidates": candidates, "k": 35}).json()["ranking"]
    assert [each["index"] for each in ranking] == list(np.argsort(-expected)[:35])
    assert_allclose([each["score"] for each in ranking], np.sort(expected)[::-1][:35], rtol=1e-5)


@pytest.mark.parametrize("flat", [False, True])
def test_candidates_may_be_bare_ids(tmp_path, flat):
    tables = logs.shop()
    spec = {"label": "clicked", "log": logs.ROLES | {"context": ["page", "price", "category"]}}
    model = logs.train(tables["log"].merge(tables["items"]), spec) if flat else logs.train_shop(tables)
    client, context = serving(model, tmp_path), {"user": "u1", "page": "home"}
    for given in context, context | {"time": "2024-03-05T10:00"}:
        ranking = client.post("/v1/rank", json={"context": given, "candidates": [*range(100), "new"], "k": 5}).json()[
            "ranking"
        ]
        expected = model.recommend(
            "u1",
            5,
            context={k: v for k, v in given.items() if k != "user"},
            items=[*map(str, range(100)), "new"],
            include_seen=True,
        )
        assert_allclose([each["score"] for each in ranking], expected["score"], rtol=1e-5)

    mixed = [3, {"item": "new", "price": 9, "category": "art", "time": None}, {"item": 4, "time": "2024-03-05"}]
    together, *apart = (
        client.post("/v1/rank", json={"context": context, "candidates": some}).json()["ranking"]
        for some in (mixed, *([each] for each in mixed))
    )
    assert_allclose(sorted(each["score"] for each in together), sorted(each[0]["score"] for each in apart), rtol=1e-5)
    bad = client.post("/v1/rank", json={"context": context, "candidates": [3, {"item": 4, "time": "noon"}]}).json()
    assert (bad["row"], bad["field"]) == (1, "time") and "candidates[1]" in bad["error"]


def test_many_classes_and_numbers(rows, tmp_path):
    for label in "city", "age":
        model = widedeep.train(rows, label, settings=QUICK, verbose=False)
        answer = (client := serving(model, tmp_path)).post("/v1/predict", json={"rows": records(rows[:5])}).json()
        check_openapi(client, records(rows[:5]))
        assert_allclose(answer["scores"], scores(model, rows[:5]), rtol=1e-5)
        assert label == "age" or answer["predictions"] == list(model.predict(rows[:5]).prediction)


GOOD = records(shoppers(2))


@pytest.mark.parametrize(
    ("route", "body", "status", "message"),
    [
        (
            "predict",
            {"rows": [GOOD[0], GOOD[1] | {"spent": "lots"}]},
            422,
            r"rows\[1\], field 'spent': 'lots' isn't a number",
        ),
        (
            "predict",
            {"rows": [GOOD[0], GOOD[1] | {"city": ["Oslo"]}]},
            422,
            r"rows\[1\], field 'city'.*isn't one value",
        ),
        ("predict", {"rows": [GOOD[0], {"age": 3}]}, 422, r"rows\[1\] has no field"),
        ("predict", {"rows": [GOOD[0] | {"user_id": 1e22}]}, 422, "'user_id'.*Send it as text"),
        ("predict", {"rows": [GOOD[0], 3]}, 422, r"rows\[1\] must be an object"),
        ("predict", {"rows": [GOOD[0] | {"tags": ["a"] * 1001}]}, 413, "'tags'.*1,001 items"),
        ("predict", {"rows": [{}] * 10_001}, 413, "limit is 10,000"),
        ("predict", {"row": []}, 422, "takes 'rows' as a list"),
        ("predict", [], 422, "JSON object"),
        ("predict", b'{"rows": [{"age": NaN}]}', 400, "isn't JSON"),
        ("predict", b" " * (8 << 20 | 1), 413, "8 MB"),
        ("rank", {"context": GOOD[0] | {"age": "old"}, "candidates": [{}]}, 422, "context, field 'age'"),
        ("rank", {"context": GOOD[0], "candidates": [1]}, 422, "log.item"),
        ("rank", {"candidates": GOOD, "k": 0}, 422, "k must be"),
        ("nothing", {}, 404, "/docs"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_requests(served, route, body, status, message):
    answer = served[1].post(f"/v1/{route}", content=body if isinstance(body, bytes) else json.dumps(body))
    assert answer.status_code == status and re.search(message, answer.json()["error"]), answer.text


def test_token_docs_and_metrics(tmp_path):
    model = widedeep.train(week().rename(columns={"site": "<b>site"}), "click", settings=QUICK, verbose=False)
    client = serving(model, tmp_path, token="secret")
    assert client.get("/healthz").status_code == 200
    for headers in {}, {"Authorization": "Bearer secre"}:
        assert client.post("/v1/predict", json={"rows": []}, headers=headers).status_code == 401
        assert client.get("/v1/model", headers=headers).status_code == 401
    client.headers["Authorization"] = "Bearer secret"
    client.post("/v1/predict", json={"rows": records(day(5, 3).rename(columns={"site": "<b>site"}))})
    assert "<b>site" in client.get("/openapi.json").json()["components"]["schemas"]["Row"]["required"]
    assert "&lt;b&gt;site" in (page := client.get("/docs").text) and "<b>" not in page
    assert 'widedeep_rows_total{route="predict"} 3.0' in client.get("/metrics").text


def test_overload_is_refused(model, tmp_path):
    model.save(tmp_path / "model")
    transport = httpx.ASGITransport(Server(tmp_path / "model", queue=4).app())

    async def burst():
        async with httpx.AsyncClient(transport=transport, base_url="http://test") as client:
            return await asyncio.gather(*(client.post("/v1/predict", json={"rows": GOOD}) for _ in range(10)))

    assert sorted(answer.status_code for answer in asyncio.run(burst())) == [200] * 4 + [503] * 6


def test_a_broken_version_is_skipped(tmp_path, caplog):
    widedeep.refresh(tmp_path, week(), spec=SPEC, verbose=False)
    follower = Server(tmp_path).follower
    widedeep.refresh(tmp_path, day(5), verbose=False)
    (tmp_path / "versions/2/weights.safetensors").write_bytes(b"")
    follower.look()
    follower.look()
    assert (follower.served.version, follower.failures) == (1, 1) and "damaged" in caplog.text
    widedeep.rollback(tmp_path)
    widedeep.refresh(tmp_path, day(5), verbose=False)
    follower.look()
    assert follower.served.version == 3


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_the_command_swaps_under_load(tmp_path, workers):
    widedeep.refresh(tmp_path, week(), spec=SPEC, verbose=False)
    widedeep.refresh(tmp_path, day(5), verbose=False)
    rows = records(day(6, 20))
    expected = {number: scores(widedeep.load(tmp_path / "versions" / str(number)), rows) for number in (1, 2)}
    command = [sys.executable, "-m", "widedeep", "serve", tmp_path, "--port=0", "--poll=0.02", f"--workers={workers}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url, answers, done = re.search(r"http://127.0.0.1:\d+", server.stderr.readline())[0], [], threading.Event()

            def load():
                with httpx.Client(timeout=120, trust_env=False) as client:
                    while not done.is_set():
                        answers.append(client.post(f"{url}/v1/predict", json={"rows": rows}).json())

            (thread := threading.Thread(target=load)).start()
            for version in [2, *[1, 2] * (10 // workers**2)]:
                widedeep.rollback(tmp_path, version)
                while thread.is_alive() and not (answers and answers[-1].get("version") == version):
                    time.sleep(0.01)
            assert thread.is_alive()
            done.set()
            thread.join()
            counted = f'widedeep_requests_total{{route="predict",status="200"}} {len(answers)}.0'
            assert counted in httpx.get(f"{url}/metrics", timeout=120, trust_env=False).text
        finally:
            server.terminate()
    for answer in answers:
        assert_allclose(answer["scores"], expected[answer["version"]], rtol=1e-5)


def test_a_number_that_is_an_id_too_is_the_same_however_it_is_written(tmp_path):
    amounts = np.random.default_rng(0).integers(10, 70, 3000) * 100
    model = widedeep.train({"amount": amounts, "y": amounts % 300 == 0}, "y", settings=QUICK, verbose=False)
    assert "amount_as_id" in model.spec.features
    client, (expected, missing) = serving(model, tmp_path), scores(model, {"amount": [1200, None]})
    for cell, score in [*((each, expected) for each in (1200, 1200.0, "1 200", "1.2e3", "$1,200.00")), ("NA", missing)]:
        assert scores(model, {"amount": [cell]}) == pytest.approx([score])
        assert client.post("/v1/predict", json={"rows": [{"amount": cell}]}).json()["scores"] == pytest.approx(
            [score], rel=1e-5
        )


def test_a_registry_that_is_built_anew_is_followed_though_its_version_has_the_same_number(tmp_path):
    widedeep.refresh(registry := tmp_path / "registry", week(), spec=SPEC, verbose=False)
    follower, rows = Server(registry).follower, records(day(6, 5))
    before = follower.served.answerer.logits(rows)
    shutil.rmtree(registry)
    widedeep.refresh(registry, week(), spec=SPEC, seed=1, verbose=False)
    follower.look()
    assert follower.served.version == 1 and not np.allclose(follower.served.answerer.logits(rows), before)


@pytest.mark.parametrize(
    "context", [{"city": "x " * 10_000}, {"tags": [f"tag{k}" for k in range(1000)]}], ids=["text", "list"]
)
def test_a_large_context_is_not_copied_for_every_candidate(served, context, monkeypatch):
    (model, client), parsed = served, []
    parse = Fields.parse
    monkeypatch.setattr(Fields, "parse", lambda self, rows, place: parsed.extend(rows) or parse(self, rows, place))
    own = {"city": "Lima", "tags": ["a"]}
    body = {"context": GOOD[0] | context, "candidates": [*[{}] * 1500, own]}
    ranking = {each["index"]: each["score"] for each in client.post("/v1/rank", json=body).json()["ranking"]}
    assert_allclose(
        [ranking[0], ranking[1499], ranking[1500]], scores(model, [body["context"]] * 2 + [GOOD[0] | own]), rtol=1e-4
    )
    assert sum(len(json.dumps(row)) for row in parsed) < 500_000


def test_the_health_check_is_answered_during_a_large_request(served, monkeypatch):
    is_scoring, is_checked, logits = threading.Event(), threading.Event(), Answerer.logits

    def waiting(*arguments, **options):
        is_scoring.set()
        assert is_checked.wait(20)
        return logits(*arguments, **options)

    async def both():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(served[1].app), base_url="http://test") as client:
            large = asyncio.create_task(client.post("/v1/predict", json={"rows": GOOD * 600}))
            await asyncio.to_thread(is_scoring.wait, 20)
            health = await client.get("/healthz")
            is_checked.set()
            return health.status_code, (await large).status_code

    monkeypatch.setattr(Answerer, "logits", waiting)
    assert asyncio.run(both()) == (200, 200)


def check_openapi(client, rows):
    """Each route has a name, and every key of its answer is in its schema."""
    described = client.get("/openapi.json").json()
    operations = [each for methods in described["paths"].values() for each in methods.values()]
    assert len({each["operationId"] for each in operations}) == len(operations)
    answers = {"/v1/predict": client.post("/v1/predict", json={"rows": rows, "explain": True})}
    answers |= {path: client.get(path) for path in ("/v1/model", "/healthz")}
    for path, answer in answers.items():
        (operation,) = described["paths"][path].values()
        schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema.validate(answer.json(), schema | {"additionalProperties": False})
