"""A registry's index, `registry.json`. It decides which versions are deleted, so a damaged one is never acted on."""

import hashlib
import json
import logging
from pathlib import Path
from typing import Any

from widedeep.data.publishing import REGISTRY, publishing
from widedeep.errors import InputError

log = logging.getLogger(__name__)

FORMAT, FORMAT_VERSION = "widedeep-registry", 2
"""Format 2 is format 1 with a checksum. An index is brought up to it when it is next written."""
SECOND_COPY = f".{REGISTRY}"
KEEP = 10
Record = dict[str, Any]


def new_index() -> Record:
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "live": None,
        "keep": KEEP,
        "versions": [],
        "refusals": [],
    }


def is_untouched(index: Record) -> bool:
    return not (index["versions"] or index["refusals"])


def read_index(folder: Path) -> Record:
    try:
        index = _parsed((folder / REGISTRY).read_bytes())
    except OSError as error:
        problem = f"can't read {REGISTRY} there ({error.strerror})"
        raise InputError(f"No registry at {folder}: {problem}. Pass a folder that `refresh` wrote.") from None
    if not index and (folder / SECOND_COPY).is_file() and (index := _parsed((folder / SECOND_COPY).read_bytes())):
        log.warning("%s is damaged, so its second copy was read. The next change mends it.", folder / REGISTRY)
    if not index:
        raise InputError(f"{folder / REGISTRY} is damaged. Restore it; the models in versions/ still load.")
    if index["format_version"] > FORMAT_VERSION:
        raise InputError(f"{folder} has registry format {index['format_version']}. Upgrade widedeep.")
    return index


def write_index(folder: Path, index: Record) -> None:
    """The second copy goes first. If the writer is then killed, that copy names nothing that isn't on disk."""
    index = index | {"format_version": FORMAT_VERSION}
    text = json.dumps(index | {"checksum": _checksum(index)}, indent=1) + "\n"
    for name in SECOND_COPY, REGISTRY:
        with publishing(folder / name) as draft:
            draft.write_text(text)


def remove_index(folder: Path) -> None:
    for name in REGISTRY, SECOND_COPY:
        (folder / name).unlink()


def _parsed(content: bytes) -> Record | None:
    """None if it is damaged."""
    try:
        index = json.loads(content)
        is_whole = index["checksum"] == _checksum(index) if "checksum" in index else _is_whole_in_format_1(index)
    except ValueError, KeyError, TypeError, AttributeError:
        return None
    return index if is_whole else None


def _checksum(index: Record) -> str:
    content = {key: value for key, value in index.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _is_whole_in_format_1(index: Record) -> bool:
    """With no checksum, all that can be checked is that its parts are there and agree."""
    numbers = [record["version"] for record in index["versions"]]
    return (
        (index["format"], index["format_version"]) == (FORMAT, 1)
        and all(type(number) is int for number in (*numbers, index["keep"]))
        and index["keep"] >= 2
        and numbers == sorted(set(numbers))
        and index["live"] in (numbers or [None])
        and all({"parent", "created"} <= record.keys() for record in index["versions"] + index["refusals"])
    )
