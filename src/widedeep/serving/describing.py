"""What the served model takes and gives: for `/v1/model`, as OpenAPI, and as a page that needs no network."""

import json
from collections.abc import Sequence
from html import escape
from typing import Any

from widedeep.data.blocks import AsKeys, AsTimes, Reading
from widedeep.data.vectors import AsVectors
from widedeep.data.words import AsWords
from widedeep.model.requests import MAX_ENCODED, MAX_LIST_LENGTH, MAX_ROWS, MAX_WORDS
from widedeep.serving.following import Served

MAX_BODY_BYTES = 8 << 20
SCHEMAS: dict[str, dict[str, Any]] = {
    "number": {"type": ["number", "string", "boolean", "null"]},
    "category": {"type": ["string", "number", "boolean", "null"]},
    "time": {"type": ["string", "number", "null"], "examples": ["2024-03-25T14:30:00Z"]},
    "list": {"type": ["array", "string", "null"], "items": {"type": ["string", "number"]}, "maxItems": MAX_LIST_LENGTH},
    "text": {"type": ["string", "null"]},
    "image": {"type": ["string", "null"], "contentEncoding": "base64"},
    "vector": {"type": ["array", "null"], "items": {"type": "number"}},
}
EXAMPLES = {"number": 1, "category": "a", "time": "2024-03-25T14:30:00Z", "list": ["a", "b"], "text": "Some words."}


def _kind(reading: Reading) -> str:
    if type(reading) is AsKeys:
        return "list" if reading.separator else "category"
    if isinstance(reading, AsVectors):
        return reading.encoder.content if reading.encoder else "vector"
    if isinstance(reading, AsWords):
        return "text"
    return "time" if isinstance(reading, AsTimes) else "number"


def model_card(served: Served) -> dict[str, Any]:
    answerer, scorer = served.answerer, served.answerer.scorer
    columns = {r.column: {"kind": _kind(r), "required": r != answerer.time} for r in answerer.readings}
    return {
        "version": served.version,
        "label": scorer.label.column,
        "task": scorer.label.task,
        "classes": scorer.label.classes,
        "item": scorer.encoder.spec.log.item,
        "columns": columns,
        "limits": {"body_bytes": MAX_BODY_BYTES, "rows": MAX_ROWS, "list_length": MAX_LIST_LENGTH, "words": MAX_WORDS}
        | {f"encoded_{content}s": limit for content, limit in MAX_ENCODED.items()},
    }


Schema = dict[str, Any]
NUMBER, WHOLE, TEXT = {"type": "number"}, {"type": "integer"}, {"type": "string"}
VERSION = {"type": ["integer", "string"]}


def openapi(served: Served, has_token: bool) -> dict[str, Any]:
    card = model_card(served)
    fields = {"type": "object", "properties": {name: SCHEMAS[each["kind"]] for name, each in card["columns"].items()}}
    # A column such as `device.os` may also be sent within an object, so its own name can't be required.
    row = fields | {
        "required": [name for name, each in card["columns"].items() if each["required"] and "." not in name]
    }
    some = {"$ref": "#/components/schemas/Fields"}
    candidate = (
        {"anyOf": [some, {"type": ["string", "integer"], "description": "An item's id."}]} if card["item"] else some
    )
    health = _record(status=TEXT, version=VERSION)
    return {
        "openapi": "3.1.0",
        "info": {"title": f"widedeep: {card['label']}", "version": str(served.version)},
        "paths": {
            "/v1/predict": _post(
                "predict",
                "Score rows.",
                _record(["explain"], rows=_many({"$ref": "#/components/schemas/Row"}), explain={"type": "boolean"}),
                _predict_answer(card),
            ),
            "/v1/rank": _post(
                "rank",
                "Rank candidates in a context. Each field goes in one or the other.",
                _record(["context", "k"], context=some, candidates=_many(candidate), k=WHOLE | {"minimum": 1}),
                _record(ranking=_many(_record(index=WHOLE, score=NUMBER)), version=VERSION),
            ),
            "/v1/model": {"get": _get("describeModel", "The model's version, columns and limits.", _card_schema())},
            "/healthz": {"get": _get("checkHealth", "Whether a model is being served.", health) | {"security": []}},
            "/metrics": {"get": _get("readMetrics", "Prometheus metrics.", TEXT, "text/plain")},
        },
        "components": {
            "schemas": {"Row": row, "Fields": fields},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if has_token else [],
    }


def _predict_answer(card: dict[str, Any]) -> Schema:
    by_column = {"type": "object", "additionalProperties": NUMBER}
    explanation = _record(baseline=NUMBER, wide=NUMBER, deep=NUMBER, contributions=by_column)
    answer = {"scores": _many(NUMBER), "explanations": _many(explanation), "version": VERSION}
    if card["task"] == "multiclass":
        answer["predictions"] = _many({"enum": list(card["classes"])})
        answer["class_scores"] = _many({"type": "array", "items": NUMBER, "description": "In the classes' order."})
    return _record(["explanations"], **answer)


def _card_schema() -> Schema:
    column = _record(kind={"enum": list(SCHEMAS)}, required={"type": "boolean"})
    return _record(
        version=VERSION,
        label=TEXT,
        task=TEXT,
        classes={"type": "array"},
        item={"type": ["string", "null"]},
        columns={"type": "object", "additionalProperties": column},
        limits={"type": "object", "additionalProperties": WHOLE},
    )


def _post(name: str, summary: str, request: Schema, answer: Schema) -> dict[str, Any]:
    error = _record(["row", "field"], error=TEXT, row=WHOLE, field=TEXT)
    responses = {
        "200": _body(answer, "The answer."),
        "4XX": _body(error, "A bad request."),
        "503": _body(error, "Too many requests are waiting."),
    }
    request_body = _body(request, summary) | {"required": True}
    return {"post": {"operationId": name, "summary": summary, "requestBody": request_body, "responses": responses}}


def _get(name: str, summary: str, answer: Schema, media_type: str = "application/json") -> dict[str, Any]:
    return {"operationId": name, "summary": summary, "responses": {"200": _body(answer, summary, media_type)}}


def _body(schema: Schema, description: str, media_type: str = "application/json") -> dict[str, Any]:
    return {"description": description, "content": {media_type: {"schema": schema}}}


def _record(optional: Sequence[str] = (), /, **properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": [key for key in properties if key not in optional]}


def _many(items: Schema) -> Schema:
    return {"type": "array", "items": items, "maxItems": MAX_ROWS}


def docs_page(served: Served) -> str:
    card, paths = model_card(served), openapi(served, False)["paths"]
    example = json.dumps(
        {"rows": [{name: EXAMPLES.get(each["kind"]) for name, each in card["columns"].items()}]}, indent=1
    )

    def table(*rows: tuple[str, ...]) -> str:
        return (
            "<table>"
            + "".join("<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
            + "</table>"
        )

    routes = [
        (method.upper(), path, each["summary"]) for path, methods in paths.items() for method, each in methods.items()
    ]
    columns = [(name, each["kind"], "" if each["required"] else "optional") for name, each in card["columns"].items()]
    title = escape(f"{card['label']}, version {served.version}")
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
        "<style>body{font:16px system-ui;max-width:50em;margin:2em auto}td{padding:0 1.5em .2em 0}</style>"
        f'<h1>{title}</h1><p>The schema is <a href="openapi.json">openapi.json</a>.</p><h2>Routes</h2>{table(*routes)}'
        f"<h2>Columns</h2>{table(*columns)}<h2>A request to /v1/predict</h2><pre>{escape(example)}</pre></html>"
    )
