"""The objects within a request's rows, whose fields a model reads as columns such as `device.os`."""

from collections.abc import Container, Iterable
from typing import Any

from widedeep.data.objects import flattened, parsed_object
from widedeep.data.source import name_key
from widedeep.model.requests import Row


class Nesting:
    """Knows which keys of a row may hold objects with the model's columns in them."""

    def __init__(self, columns: Iterable[str]) -> None:
        self._fields: dict[str, dict[str, str]] = {}
        """For each such key, the columns by their paths within the object. Keys and paths are `name_key`s."""
        for column in columns:
            for dot in (position for position, letter in enumerate(column) if letter == "."):
                self._fields.setdefault(name_key(column[:dot]), {})[name_key(column[dot + 1 :])] = column

    def __bool__(self) -> bool:
        return bool(self._fields)

    def flat(self, row: Row, context: Container[str] = ()) -> Row:
        """The row with its objects' fields beside them. One that an object lacks is null, unless the context has it."""
        added: dict[str, Any] = {}
        for key, value in row.items():
            if not (fields := self._fields.get(name_key(key))):
                continue
            if type(value) is str and (parsed := parsed_object(value or "{}")) is not None:
                value = parsed
            if value is None or type(value) is dict:
                found = {name_key(path): inner for path, inner in flattened(value or {}).items()}
                added |= {
                    column: found.get(path) for path, column in fields.items() if path in found or column not in context
                }
        return {**added, **row} if added else row
