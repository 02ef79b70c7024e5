"""What the served model takes and gives: for `/v1/model`, as OpenAPI, and as a page that needs no network."""

import json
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


def openapi(served: Served, has_token: bool) -> dict[str, Any]:
    card = model_card(served)

    def record(required: list[str], **properties: Any) -> dict[str, Any]:
        return {"type": "object", "properties": properties, "required": required}

    def many(items: dict[str, Any]) -> dict[str, Any]:
        return {"type": "array", "items": items, "maxItems": MAX_ROWS}

    def body(schema: dict[str, Any], description: str) -> dict[str, Any]:
        return {"description": description, "content": {"application/json": {"schema": schema}}}

    def post(summary: str, request: dict[str, Any], **answer: Any) -> dict[str, Any]:
        error = record(["error"], error={"type": "string"}, row={"type": "integer"}, field={"type": "string"})
        responses = {
            "200": body(record([*answer, "version"], **answer, version={"type": ["integer", "string"]}), "The answer."),
            "4XX": body(error, "A bad request."),
            "503": body(error, "Too many requests are waiting."),
        }
        return {
            "post": {
                "summary": summary,
                "requestBody": body(request, summary) | {"required": True},
                "responses": responses,
            }
        }

    def get(summary: str) -> dict[str, Any]:
        return {"get": {"summary": summary, "responses": {"200": {"description": summary}}}}

    fields = {"type": "object", "properties": {name: SCHEMAS[each["kind"]] for name, each in card["columns"].items()}}
    row = fields | {"required": [name for name, each in card["columns"].items() if each["required"]]}
    some, number, whole = {"$ref": "#/components/schemas/Fields"}, {"type": "number"}, {"type": "integer"}
    candidate = (
        {"anyOf": [some, {"type": ["string", "integer"], "description": "An item's id."}]} if card["item"] else some
    )
    return {
        "openapi": "3.1.0",
        "info": {"title": f"widedeep: {card['label']}", "version": str(served.version)},
        "paths": {
            "/v1/predict": post(
                "Score rows.",
                record(["rows"], rows=many({"$ref": "#/components/schemas/Row"}), explain={"type": "boolean"}),
                scores=many(number),
            ),
            "/v1/rank": post(
                "Rank candidates in a context. Each field goes in one or the other.",
                record(["candidates"], context=some, candidates=many(candidate), k=whole | {"minimum": 1}),
                ranking=many(record(["index", "score"], index=whole, score=number)),
            ),
            "/v1/model": get("The model's version, columns and limits."),
            "/healthz": get("Whether a model is being served."),
            "/metrics": get("Prometheus metrics."),
        },
        "components": {
            "schemas": {"Row": row, "Fields": fields},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if has_token else [],
    }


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
