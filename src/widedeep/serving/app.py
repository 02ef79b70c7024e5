"""The routes.

A usual request is scored on the event loop itself: it takes about a millisecond, which a hop to a thread would add
much to. Large requests, encoders and explanations run on another thread. More cores are used by more workers.
"""

import asyncio
import hmac
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import prometheus_client as prometheus
from prometheus_client import multiprocess
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from widedeep.errors import listing
from widedeep.model.ranking import best
from widedeep.model.requests import RequestError
from widedeep.model.results import prediction_table, scores_of
from widedeep.serving.describing import MAX_BODY_BYTES, docs_page, model_card, openapi
from widedeep.serving.following import Follower, Served

SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1)
LARGE_BYTES, LARGE_ROWS = 1 << 18, 1000
"""A request past either would hold up the health check, and all other requests, for too long."""
UPLOAD_SECONDS = 60
Handler = Callable[[Request], Awaitable[Response]]
Answer = Callable[[Served, dict[str, Any]], dict[str, Any]]


def predict(served: Served, body: dict[str, Any]) -> dict[str, Any]:
    _check(body := {"explain": False} | body, rows=list, explain=bool)
    scorer, label = served.answerer.scorer, served.answerer.scorer.label
    logits, answer = served.answerer.logits(body["rows"], explained=body["explain"]), {}
    if body["explain"]:
        logits, shares = np.hsplit(logits, [label.outputs])
        answer["explanations"] = scorer.contributions.records(shares)
    if label.task != "multiclass":
        return {"scores": scores_of(label, logits).tolist()} | answer
    predictions, scores, *by_class = prediction_table(label, logits, {}).to_pydict().values()
    return {"scores": scores, "predictions": predictions, "class_scores": list(zip(*by_class, strict=True))} | answer


def rank(served: Served, body: dict[str, Any]) -> dict[str, Any]:
    _check(body := {"context": {}, "k": None} | body, candidates=list, context=dict, k=int | None)
    label, k = served.answerer.scorer.label, body["k"]
    if k is not None and (k < 1 or k is True):
        raise RequestError("k must be a whole number from 1 up. Leave it out to rank all the candidates.", field="k")
    if label.task == "multiclass":
        raise RequestError("A multiclass model has no one score to rank by. Use /v1/predict.")
    logits = served.answerer.logits(body["candidates"], body["context"])
    top = best(logits[:, 0], k or len(logits))
    ranked = zip(top.tolist(), scores_of(label, logits[top]).tolist(), strict=True)
    return {"ranking": [{"index": index, "score": score} for index, score in ranked]}


def _check(body: dict[str, Any], **kinds: Any) -> None:
    for field in [*kinds, *body]:
        if field not in kinds or not isinstance(body.get(field), kinds[field]):
            wanted = {"context": "an object", "k": "a whole number", "explain": "true or false"}.get(field, "a list")
            problem = f"takes {field!r} as {wanted}" if field in kinds else f"has an unknown field, {listing([field])}"
            raise RequestError(f"The body {problem}. Its fields are {listing(kinds)}.", field=field)


class Server:
    def __init__(self, path: Path, token: str | None = None, queue: int = 128, poll: float = 1) -> None:
        self.follower, self._poll, self._thread = Follower(path), poll, ThreadPoolExecutor(1)
        self._token, self._queue, self._waiting = token and f"bearer {token}".encode(), queue, 0
        self._registry = registry = prometheus.CollectorRegistry()
        self._requests = prometheus.Counter(
            "widedeep_requests", "Scoring requests.", ["route", "status"], registry=registry
        )
        self._rows = prometheus.Counter("widedeep_rows", "Rows and candidates scored.", ["route"], registry=registry)
        self._seconds = prometheus.Histogram(
            "widedeep_request_seconds", "Time to answer.", ["route"], buckets=SECONDS, registry=registry
        )
        self._state = {
            name: prometheus.Gauge(f"widedeep_{name}", text, multiprocess_mode=mode, registry=registry)  # type: ignore[arg-type]
            for name, text, mode in [
                ("version", "The registry's version that is served.", "livemostrecent"),
                ("load_failures", "Versions that couldn't be loaded.", "livemax"),
            ]
        }

    def app(self) -> ASGIApp:
        @asynccontextmanager
        async def lifespan(app: Starlette) -> AsyncIterator[None]:
            self.follower.start(self._poll)
            yield
            self.follower.stop()

        def shown(view: Callable[[Served], Response], is_open: bool = False) -> Handler:
            async def handler(request: Request) -> Response:
                try:
                    if not is_open:
                        self._authorise(request)
                except RequestError as error:
                    return _refusal(error)
                return view(self.follower.served)

            return handler

        scoring = {"/v1/rank": self._scoring("rank", rank), "/v1/predict": self._scoring("predict", predict)}
        routes = [
            *(Route(path, handler, methods=["POST"]) for path, handler in scoring.items()),
            Route("/healthz", shown(lambda served: _json({"status": "ok", "version": served.version}), is_open=True)),
            Route("/v1/model", shown(lambda served: _json(model_card(served)))),
            Route("/metrics", shown(self._metrics)),
            Route("/openapi.json", shown(lambda served: _json(openapi(served, bool(self._token))))),
            Route("/docs", shown(lambda served: HTMLResponse(docs_page(served)))),
        ]
        routed = Starlette(routes=routes, lifespan=lifespan, exception_handlers={HTTPException: _no_route})

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            """Scoring goes round the router and its middleware, which would be a tenth of a row's time."""
            handler = scope.get("method") == "POST" and scoring.get(scope["path"])
            await (await handler(Request(scope, receive)) if handler else routed)(scope, receive, send)

        return app

    def _scoring(self, route: str, answer: Answer) -> Handler:
        seconds = self._seconds.labels(route)
        rows = self._rows.labels(route)
        answered = self._requests.labels(route, 200)

        async def handler(request: Request) -> Response:
            started = time.perf_counter()
            try:
                self._authorise(request)
                body = await self._in_turn(content := await _body(request))
                served, count = self.follower.served, _count(body)
                is_large = len(content) > LARGE_BYTES or count > LARGE_ROWS
                is_slow = is_large or served.answerer.is_slow or body.get("explain")
                result = await self._aside(answer, served, body) if is_slow else answer(served, body)
                response = _json(result | {"version": served.version})
            except RequestError as error:
                self._requests.labels(route, error.status).inc()
                return _refusal(error)
            answered.inc()
            rows.inc(count)
            seconds.observe(time.perf_counter() - started)
            return response

        return handler

    async def _in_turn(self, content: bytes) -> dict[str, Any]:
        """Every request that has arrived passes here before the next is scored, so the count is the queue's length."""
        if self._waiting >= self._queue:
            raise RequestError(f"{self._waiting} requests are waiting already. Try again, or add workers.", 503)
        self._waiting += 1
        try:
            await asyncio.sleep(0)
        finally:
            self._waiting -= 1
        try:
            body = orjson.loads(content)
        except orjson.JSONDecodeError as error:
            raise RequestError(f"The body isn't JSON: {error}. A missing value is null, not NaN.", 400) from None
        if not isinstance(body, dict):
            raise RequestError("The body must be a JSON object. See /docs.")
        return body

    async def _aside(self, answer: Answer, served: Served, body: dict[str, Any]) -> dict[str, Any]:
        """On another thread, so that what arrives meanwhile is answered."""
        self._waiting += 1
        try:
            return await asyncio.wrap_future(self._thread.submit(answer, served, body))
        finally:
            self._waiting -= 1

    def _authorise(self, request: Request) -> None:
        if self._token:
            given = request.headers.get("authorization", "").encode("latin-1")
            if not hmac.compare_digest(given[:7].lower() + given[7:], self._token):
                raise RequestError("Send the token, in the header `Authorization: Bearer TOKEN`.", 401)

    def _metrics(self, served: Served) -> Response:
        self._state["version"].set(served.version if isinstance(served.version, int) else np.nan)
        self._state["load_failures"].set(self.follower.failures)
        registry = self._registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:  # the sums of all the workers'
            multiprocess.MultiProcessCollector(registry := prometheus.CollectorRegistry())
        return Response(prometheus.generate_latest(registry), media_type=prometheus.CONTENT_TYPE_LATEST)


async def _body(request: Request) -> bytes:
    chunks, size = [], int(request.headers.get("content-length", 0))
    try:
        if size <= MAX_BODY_BYTES:
            size = 0
            async with asyncio.timeout(UPLOAD_SECONDS):
                async for chunk in request.stream():
                    chunks.append(chunk)
                    if (size := size + len(chunk)) > MAX_BODY_BYTES:
                        break
    except TimeoutError:
        raise RequestError(f"The body didn't arrive within {UPLOAD_SECONDS} seconds, the limit.", 408) from None
    except ClientDisconnect:
        raise RequestError("The connection closed before the body ended.", 400) from None
    if size > MAX_BODY_BYTES:
        raise RequestError(f"The body is over the limit of {MAX_BODY_BYTES >> 20} MB. Send fewer rows at once.", 413)
    return b"".join(chunks)


def _count(body: dict[str, Any]) -> int:
    rows = body.get("rows") or body.get("candidates")
    return len(rows) if isinstance(rows, list) else 0


def _json(content: dict[str, Any], status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(orjson.dumps(content), status, headers, "application/json")


def _refusal(error: RequestError) -> Response:
    place = {key: value for key, value in [("row", error.row), ("field", error.field)] if value is not None}
    headers = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 503: {"Retry-After": "1"}}.get(
        error.status
    )
    return _json({"error": str(error)} | place, error.status, headers)


def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return _json({"error": f"{error.detail}. /docs lists the routes."}, error.status_code, dict(error.headers or {}))
