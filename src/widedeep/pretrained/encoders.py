"""Which encoder a name stands for: a Python function, a local folder, or a model on the Hugging Face Hub.

A model records a name and a revision, and nothing that could be run. A function exists only where
its user has added it, and of a hub's files only weights and settings are fetched.
"""

import hashlib
import inspect
import os
import runpy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from widedeep.errors import InputError, needing
from widedeep.machine import cache_folder
from widedeep.pretrained.cache import short_hash
from widedeep.pretrained.networks import ONNX_FILES, Function, embedding_output, image_network, onnx_file, text_network
from widedeep.spec.features import OF_FOLDER, OF_FUNCTION

Content = Literal["text", "image"]
SETTINGS, WEIGHTS = ["*.json"], ["model*.safetensors", "*.txt", "*.model"]
READ = {".json", ".onnx", ".onnx_data", ".safetensors", ".txt", ".model"}


class _Added(NamedTuple):
    function: Function
    revision: str
    source: str


_ADDED: dict[str, _Added] = {}


def add_encoder(name: str, function: Callable[[list[Any]], Any], revision: str) -> None:
    """Let specs and models name a function from a list of texts, or of RGB Pillow images, to a matrix.

    Its vectors are cached, and a model asks for the `revision` that it was trained with. Change that whenever they do.
    """
    source = ""
    with suppress(OSError, TypeError):  # so that an edited function misses the cache, even if its revision is forgotten
        source = inspect.getsource(function)
    _ADDED[name] = _Added(function, f"{OF_FUNCTION}{revision}", source)


@dataclass(frozen=True)
class Pretrained:
    content: Content
    name: str
    revision: str
    output: int = 0
    """Which of an ONNX file's outputs is taken."""

    @classmethod
    def pinned(cls, content: Content, name: str, revision: str | None) -> Pretrained:
        """With the exact revision that the name, or a hub's branch or tag, has now."""
        if revision and revision.startswith((OF_FOLDER, OF_FUNCTION)):
            return cls(content, name, revision)
        if added := _added(name):
            return cls(content, name, added.revision)
        if (folder := Path(name).expanduser()).is_dir():
            digest = _digest(folder := folder.resolve())
            _whereabouts(digest).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _whereabouts(digest).write_bytes(os.fsencode(folder))
            return cls(content, str(folder), digest)
        return cls(content, name, _download(content, name, revision, SETTINGS, ["config.json"]).name)

    def embedding_output(self) -> int:
        """The `output` that holds the vectors. An ONNX file that has none is refused."""
        if self.content != "text" or self.revision.startswith(OF_FUNCTION):
            return 0
        folder = _folder_of(self)
        with _loading(self):
            return embedding_output(folder, self.name)

    @property
    def identity(self) -> str:
        """Equal for encoders that give equal vectors, wherever a folder has moved to."""
        name = self.name if self.revision.startswith(OF_FUNCTION) else ""
        return short_hash(self.content, self.revision, name, *([str(self.output)] if self.output else []))

    @property
    def cache_name(self) -> str:
        added = _added(self.name) if self.revision.startswith(OF_FUNCTION) else None
        return short_hash(self.identity, added.source) if added else self.identity

    def load(self) -> Function:
        if not self.revision.startswith(OF_FUNCTION):
            return _network(self)
        if not (added := _added(self.name)) or added.revision != self.revision:
            wanted = self.revision.removeprefix(OF_FUNCTION)
            raise InputError(
                f"The encoder {self.name!r} is a Python function, and its revision {wanted!r} hasn't been added. Call "
                "widedeep.add_encoder first or, for a command, name a .py file that does in WIDEDEEP_ENCODERS."
            )
        return added.function

    def __call__(self, values: list[Any]) -> np.ndarray:
        """float32 [values, width]."""
        given, problem = self.load()(values), "something that isn't a matrix"
        with suppress(TypeError, ValueError):
            vectors = np.asarray(given, np.float32)
            if vectors.ndim == 2 and len(vectors) == len(values) and vectors.size and np.isfinite(vectors).all():
                return vectors
            problem = f"the shape {vectors.shape}" + ", with NaN or infinity" * (not np.isfinite(vectors).all())
        raise InputError(
            f"The encoder {self.name!r} must give a row of finite numbers for each of its {len(values)} values, "
            f"and gave {problem}."
        )


@cache
def _network(encoder: Pretrained) -> Function:
    folder = _folder_of(encoder)
    with _loading(encoder):
        return text_network(folder, encoder.output) if encoder.content == "text" else image_network(folder)


def _folder_of(encoder: Pretrained) -> Path:
    """Where its files are, once they have been fetched. A text encoder's ONNX file spares its other weights."""
    content, name, revision = encoder.content, encoder.name, encoder.revision
    if revision.startswith(OF_FOLDER):
        return _find_folder(name, revision)
    if content == "text":
        folder = _download(content, name, revision, SETTINGS + ONNX_FILES, ONNX_FILES + WEIGHTS[:1])
        if onnx_file(folder):
            return folder
    return _download(content, name, revision, SETTINGS + WEIGHTS, WEIGHTS[:1])


@contextmanager
def _loading(encoder: Pretrained) -> Iterator[None]:
    content, name = encoder.content, encoder.name
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # these libraries raise every kind, for files that aren't what they expect
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Can't load {name!r} as an encoder of {content}s: {cause.rstrip('.')}. It must be a model of {content}s, "
            "with ONNX or safetensors weights and no code of its own."
        ) from None


def _download(content: Content, name: str, revision: str | None, patterns: list[str], signs: list[str]) -> Path:
    """The folder with the hub's files of these `patterns`.

    The hub isn't asked if the cache has them. An old cache has no list of them, so one of `signs` must be there.
    """
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # the client reads this as it is imported
    with needing(content, f"The encoder {name!r}"):
        from huggingface_hub import snapshot_download, utils
    with suppress(OSError, ValueError):
        folder = Path(snapshot_download(name, revision=revision, allow_patterns=patterns, local_files_only=True))
        if any(any(folder.glob(sign)) for sign in signs):
            return folder
    try:
        with utils.disable_progress_bars():
            return Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
    except Exception as error:  # the hub's client raises its own kinds, and its HTTP library's
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"The encoder {name!r} is no folder or added function, and the Hugging Face Hub didn't give it: {cause}"
        ) from None


def _listed() -> list[Path]:
    return [Path(each) for each in os.environ.get("WIDEDEEP_ENCODERS", "").split(os.pathsep) if each]


def _added(name: str) -> _Added | None:
    for file in _listed():
        if file.suffix == ".py":
            _run(file)
    return _ADDED.get(name)


@cache
def _run(file: Path) -> None:
    if not file.is_file():
        raise InputError(f"WIDEDEEP_ENCODERS names {file}, and there is no such file.")
    runpy.run_path(str(file))


def _find_folder(name: str, digest: str) -> Path:
    trained_from = [Path(os.fsdecode(_whereabouts(digest).read_bytes()))] if _whereabouts(digest).exists() else []
    for folder in *_listed(), *trained_from, Path(name):
        if (folder / "config.json").is_file() and _digest(folder) == digest:
            return folder
    raise InputError(
        f"The encoder {Path(name).name!r} was a local folder, and it has moved or changed. Name a copy of it in "
        "WIDEDEEP_ENCODERS."
    )


def _whereabouts(digest: str) -> Path:
    """The file that holds a folder's path on this machine. A model holds none."""
    return cache_folder() / f"folder-{short_hash(digest)}"


def _digest(folder: Path) -> str:
    if not (folder / "config.json").is_file():
        raise InputError(f"The encoder's folder {folder} has no config.json. Name one that holds a saved model.")
    hashes = []
    for file in sorted(folder.rglob("*")):
        if file.suffix in READ and not (name := file.relative_to(folder).as_posix()).startswith("."):
            with file.open("rb") as content:
                hashes += [name, hashlib.file_digest(content, "sha256").hexdigest()]
    return OF_FOLDER + short_hash(*hashes)
