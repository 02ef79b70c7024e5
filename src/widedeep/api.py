"""The Python calls. Each command of the shell is one of these."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

from widedeep.console import ConsoleProgress
from widedeep.data.opening import DataLike, paths_in
from widedeep.data.publishing import check_writable, publishing
from widedeep.errors import InputError
from widedeep.fitting.describe import describe
from widedeep.fitting.prepare import Prepared, prepare
from widedeep.fitting.survey import Inputs
from widedeep.model import store
from widedeep.spec import Spec, SpecLike, build_spec
from widedeep.spec.writing import to_toml
from widedeep.training.progress import Progress

if TYPE_CHECKING:
    from widedeep.model.model import Model

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]


def train(
    data: DataLike = None,
    label: str | None = None,
    spec: SpecLike | None = None,
    *,
    valid: DataLike = None,
    test: DataLike = None,
    tables: Mapping[str, DataLike] | None = None,
    events: Mapping[str, DataLike] | None = None,
    out: PathLike | None = None,
    task: str | None = None,
    positive: Any = None,
    categorical: Sequence[str] | None = None,
    drop: Sequence[str] | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    verbose: bool = True,
) -> "Model":
    """Train a model, always from scratch, and save it to the folder `out` if that is given.

    `spec` is a TOML file, a dictionary or a `Spec`, and the other arguments override it. `settings`
    has dotted keys, such as `{"training.epochs": 3}`. What is left open is inferred from the data.
    `tables` and `events` give the data of the spec's side tables and event tables, by name.
    """
    full = _spec(spec, label, task, positive, categorical, drop, seed, settings)
    if out is not None:
        store.check_destination(Path(out))
    with _running(verbose) as progress, ThreadPoolExecutor(1) as background:
        fitting = background.submit(import_module, "widedeep.fitting.fit")  # JAX loads while the data is read
        prepared = _prepare(full, Inputs(data, valid, test, tables or {}, events or {}), progress)
        for warning in prepared.warnings:
            progress.say(f"Warning: {warning}")
        model = fitting.result().fit(prepared, progress)
    _warn(model.summary.warnings)  # again, where a long run's output can't bury them
    if out is not None:
        model.save(out)
    return model


def init(
    data: DataLike = None,
    label: str | None = None,
    spec: SpecLike | None = None,
    *,
    valid: DataLike = None,
    test: DataLike = None,
    tables: Mapping[str, DataLike] | None = None,
    events: Mapping[str, DataLike] | None = None,
    out: PathLike | None = None,
    verbose: bool = True,
    **overrides: Any,
) -> Spec:
    """The complete spec that `train` would use with these arguments, written to the new file `out` if that is given."""
    full = _spec(spec, label, **overrides)
    if out is not None:
        check_writable(Path(out))
        if Path(out).exists():
            raise InputError(f"{out} exists, and may hold your edits. Remove it, or choose another --out.")
    with _running(verbose) as progress:
        prepared = _prepare(full, Inputs(data, valid, test, tables or {}, events or {}), progress)
    given = {"data.train": data, "data.valid": valid, "data.test": test}
    for kind, named in ("tables", tables), ("events", events):
        given |= {f'{kind}."{name}".data': each for name, each in (named or {}).items()}
    complete = build_spec(prepared.spec, {key: _patterns(each) for key, each in given.items() if each is not None})
    _warn(prepared.warnings)
    if out is not None:
        with publishing(Path(out)) as draft:
            notes = [*describe(prepared), *(f"WARNING: {warning}" for warning in prepared.warnings)]
            draft.write_text(to_toml(complete, Path(out).resolve().parent, notes), "utf-8")
    return complete


def load(path: PathLike) -> "Model":
    """Open a model folder."""
    from widedeep.model.model import Model

    return Model(store.load(Path(path)))


def _spec(
    spec: SpecLike | None,
    label: str | None,
    task: str | None = None,
    positive: Any = None,
    categorical: Sequence[str] | None = None,
    drop: Sequence[str] | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Spec:
    named = {"label": label, "task": task, "positive": positive, "training.seed": seed}
    named |= {"search.categorical": categorical, "search.drop": drop}
    return build_spec(spec, {key: value for key, value in named.items() if value is not None} | dict(settings or {}))


@contextmanager
def _running(verbose: bool) -> Iterator[Progress]:
    # NumPy's products are small here, and its idle BLAS threads would spin on the cores that the step needs.
    with threadpool_limits(1, "blas"), ConsoleProgress() if verbose else Progress() as progress:
        yield progress


def _prepare(spec: Spec, inputs: Inputs, progress: Progress) -> Prepared:
    prepared = prepare(spec, inputs)
    for line in describe(prepared):
        progress.say(line)
    return prepared


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        log.warning("%s", warning)


def _patterns(data: DataLike) -> list[str]:
    if paths_in(data) is None:
        return []
    return [str(Path(pattern).absolute()) for pattern in (data if isinstance(data, list | tuple) else [data])]
