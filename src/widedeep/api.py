"""The Python calls. Each command of the shell is one of these."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

from widedeep.console import ConsoleProgress
from widedeep.data.files import is_paths
from widedeep.data.opening import DataLike, PathLike
from widedeep.data.publishing import check_writable, locked, publishing
from widedeep.errors import InputError, RefusedError, needing, warn
from widedeep.fitting.describe import describe
from widedeep.fitting.prepare import Prepared, prepare
from widedeep.fitting.resources import Resources, scratch_in
from widedeep.fitting.survey import Inputs
from widedeep.lifecycle.registry import Registry, is_registry, read_live
from widedeep.model import folder, store
from widedeep.model.trained import Trained
from widedeep.progress import Progress
from widedeep.spec import Spec, SpecLike, build_spec, is_url
from widedeep.spec.inheriting import inherited_spec
from widedeep.spec.writing import to_toml

if TYPE_CHECKING:
    from widedeep.fitting.tuning import Tuning
    from widedeep.model.model import Model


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
    text: Sequence[str] | None = None,
    image: Sequence[str] | None = None,
    text_encoder: PathLike | None = None,
    image_encoder: PathLike | None = None,
    drop: Sequence[str] | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    warm_start: "Model | PathLike | None" = None,
    resume: bool = False,
    checkpoint_every: float = 300,
    workers: int = 1,
    ray_address: str | None = None,
    split_tables: bool = False,
    scratch: PathLike | None = None,
    verbose: bool = True,
) -> "Model":
    """Train a model, from scratch or from the model `warm_start`, and save it to the folder `out` if that is given.

    `spec` is a TOML file, a dictionary or a `Spec`, and the other arguments override it. `settings`
    has dotted keys, such as `{"training.epochs": 3}`. What is left open is inferred from the data.
    `tables` and `events` give the data of the spec's side tables and event tables, by name. With `out`, a
    checkpoint is kept beside it until the model is saved, and `resume` goes on from that.
    """
    overrides = _overrides(
        label, task, positive, categorical, text, image, text_encoder, image_encoder, drop, seed, settings
    )
    inputs = Inputs(data, valid, test, tables or {}, events or {})
    if out is not None:
        folder.check_destination(Path(out))
    resources = Resources(Path(out) if out else None, resume, checkpoint_every, workers, ray_address, split_tables)
    # A model that goes on learning in place mustn't be changed by another writer meanwhile, or that change is lost.
    is_in_place = (
        out and isinstance(warm_start, str | os.PathLike) and Path(warm_start).resolve() == Path(out).resolve()
    )
    with locked(Path(out)) if out and is_in_place else nullcontext():
        with scratch_in(Path(scratch) if scratch else None), _running(verbose) as progress:
            trained = _train(spec, overrides, inputs, warm_start, resources, progress)
        from widedeep.model.model import Model

        model = Model(trained)
        warn(model.summary.warnings)  # again, where a long run's output can't bury them
        if out is not None:
            model.save(out)
    if resources.checkpoint:
        resources.checkpoint.unlink(missing_ok=True)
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
    full = build_spec(spec, _overrides(label, **overrides))
    inputs = Inputs(data, valid, test, tables or {}, events or {})
    _check_new(out)
    with _running(verbose) as progress:
        prepared = _prepare(full, inputs, progress)
    return _written(prepared, inputs, out)


def tune(
    data: DataLike = None,
    label: str | None = None,
    spec: SpecLike | None = None,
    *,
    trials: int | None = None,
    seconds: float | None = None,
    valid: DataLike = None,
    test: DataLike = None,
    tables: Mapping[str, DataLike] | None = None,
    events: Mapping[str, DataLike] | None = None,
    out: PathLike | None = None,
    verbose: bool = True,
    **overrides: Any,
) -> "Tuning":
    """Search for better settings, for 30 `trials` unless told otherwise. Those in `settings` are held as they are.

    The best spec goes to the new file `out`, and the trials to `OUT.trials`, from which a later call goes on.
    `test` is only named in the spec, and never read.
    """
    full = build_spec(spec, _overrides(label, **overrides))
    inputs = Inputs(data, valid, test, tables or {}, events or {})
    if any(budget is not None and not budget > 0 for budget in (trials, seconds)):
        raise InputError("--trials and --seconds must be above zero.")
    _check_new(out)
    with needing("tune", "Tuning"):
        from widedeep.fitting.tuning import Tuner
    with _running(verbose) as progress:
        prepared = _prepare(build_spec(full, {"data.test": ()}), replace(inputs, test=None), progress)
        tuner = Tuner(prepared, list(overrides.get("settings") or ()), Path(f"{out}.trials") if out else None, progress)
        result = tuner.run(trials or (None if seconds else 30), seconds)
    best = replace(prepared, spec=build_spec(result.spec, {"data.test": full.data.test}))
    note = f"Tuned up to trial {len(result.trials)}: validation loss {result.loss:.5g}, from {result.default_loss:.5g}"
    return replace(result, spec=_written(best, inputs, out, note))


def load(path: PathLike, for_scoring: bool = False) -> "Model":
    """Open a model folder, or a registry's live version. `for_scoring` is faster, but that model can only score."""
    from widedeep.model.model import Model

    return read_live(Path(path), lambda model, _: Model.load(model, for_scoring))


def compare(
    first: "Model | PathLike", second: "Model | PathLike", data: DataLike, *, format: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Two models' `loss`, `auc` and `gauc` on the same rows, and the second's less the first's with a 99% interval."""
    from widedeep.insight import comparing

    result = comparing.compare(_as_model(first, True).scorer, _as_model(second, True).scorer, data, format)
    warn(result["warnings"])
    return result


def explain(
    model: "Model | PathLike",
    data: DataLike = None,
    top: int = 20,
    *,
    out: PathLike | None = None,
    keep: Sequence[str] = (),
    format: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """`Model.explain`, on a model or its folder."""
    return _as_model(model, data is not None).explain(data, top, out=out, keep=keep, format=format)


def report(
    model: "Model | PathLike",
    data: DataLike,
    out: PathLike,
    by: Sequence[str] = (),
    *,
    format: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Write one HTML page on a model and labelled rows, and return its `headline` metrics and `warnings`."""
    from widedeep.insight.report import write_report

    if Path(out).suffix.lower() not in (".html", ".htm") or Path(out).is_dir():
        raise InputError(f"Can't write a report to {out}. Name a file that ends in .html.")
    check_writable(Path(out))
    listing = versions(model) if isinstance(model, str | os.PathLike) and is_registry(Path(model)) else None
    result = write_report(
        _as_model(model).scorer, data, format, [by] if isinstance(by, str) else by, listing, Path(out)
    )
    warn(result["warnings"])
    return result


def export(model: "Model | PathLike", out: PathLike) -> dict[str, Any]:
    """Write the copy for serving to another folder."""
    if isinstance(model, str | os.PathLike) and Path(out).resolve() == Path(model).resolve():
        raise InputError(f"An export can't go on learning, so it mustn't replace {model}. Choose another --out.")
    return _as_model(model).export(out)


def update(
    path: PathLike,
    events: DataLike = None,
    tables: Mapping[str, DataLike] | None = None,
    other_events: Mapping[str, DataLike] | None = None,
    *,
    out: PathLike | None = None,
    format: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """`Model.update` on a saved model: in place, to `out`, or as a new version of a registry."""
    path = Path(path)
    if out is not None or not is_registry(path):
        folder.check_destination(target := Path(out or path))
        with locked(target):
            result = (model := load(path)).update(events, tables, other_events, format=format)
            model.save(target)
        return {"model": str(target)} | result
    with Registry.locked(path) as registry:
        result = (model := load(path)).update(events, tables, other_events, format=format)
        if result["events"] or result["tables"]:
            store.save_draft(model.scorer.trained, registry.draft("update"))
            registry.promote(
                registry.draft("update"), {"kind": "update", "rows": result["events"], "tables": result["tables"]}
            )
        return {"model": str(path), "version": registry.live} | result


def refresh(
    registry: PathLike,
    data: DataLike = None,
    label: str | None = None,
    spec: SpecLike | None = None,
    *,
    valid: DataLike = None,
    tables: Mapping[str, DataLike] | None = None,
    events: Mapping[str, DataLike] | None = None,
    from_scratch: bool = False,
    force: bool = False,
    keep: int | None = None,
    verbose: bool = True,
    **overrides: Any,
) -> dict[str, Any]:
    """Learn new rows, and make the result the registry's live version if the gate passes it.

    Returns the version's record. Raises `RefusedError` if the gate refuses. The `overrides` are `train`'s.
    """
    from widedeep.fitting.teaching import Teacher
    from widedeep.lifecycle.refresh import Refresh

    inputs, overrides = Inputs(data, valid, None, tables or {}, events or {}), _overrides(label, **overrides)
    with Registry.locked(Path(registry), create=True) as opened, _running(verbose) as progress:
        if keep is not None:
            opened.keep(keep)
        prepare = partial(_prepare, progress=progress)
        result = Refresh(opened, spec, overrides, inputs, from_scratch, force, prepare, Teacher(progress)).run()
    warn(result["warnings"])
    if result["status"] == "refused":
        raise RefusedError(result)
    return result


def versions(registry: PathLike) -> dict[str, Any]:
    """The `live` version's number, the records of the `versions` that are kept, and the latest `refusals`."""
    return Registry(Path(registry)).listing()


def rollback(registry: PathLike, version: int | None = None) -> int:
    """Make a version live, by default the live one's parent, and return its number."""
    with Registry.locked(Path(registry)) as opened:
        return opened.roll_back(version)


def serve(
    path: PathLike,
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    workers: int = 1,
    token: str | None = None,
    queue: int = 128,
    poll: float = 1,
) -> None:
    """Answer HTTP requests with a model, or with a registry's live version as that changes, until interrupted."""
    from widedeep.serving import running

    running.serve(Path(path), host, port, workers, token, queue, poll)


def _as_model(model: "Model | PathLike", for_scoring: bool = False) -> "Model":
    return load(model, for_scoring) if isinstance(model, str | os.PathLike) else model


def _train(
    spec: SpecLike | None,
    overrides: Mapping[str, Any],
    inputs: Inputs,
    warm_start: "Model | PathLike | None",
    resources: Resources,
    progress: Progress,
) -> Trained:
    with ThreadPoolExecutor(1) as background:
        jax = background.submit(import_module, "widedeep.fitting.fit")  # it loads while the data is read
        if warm_start is None:
            prepared = _prepare(build_spec(spec, overrides), inputs, progress)
            learn = partial(jax.result().fit, prepared)
        else:
            jax.result()
            parent = _as_model(warm_start).scorer.trained
            learn = _warm(parent, inherited_spec(parent.encoder.spec, spec, overrides), inputs)
    with resources.teacher(progress) as teacher:
        return learn(teacher)


def _warm(parent: Trained, spec: Spec, inputs: Inputs) -> partial[Trained]:
    from widedeep.fitting.delivery import receive, remembering
    from widedeep.fitting.warm import warm_start

    delivery = receive(parent, spec, inputs)
    rows = delivery.log.where(delivery.unlearned)
    return partial(warm_start, remembering(parent, delivery), delivery, rows, valid=delivery.valid)


def _overrides(
    label: str | None,
    task: str | None = None,
    positive: Any = None,
    categorical: Sequence[str] | None = None,
    text: Sequence[str] | None = None,
    image: Sequence[str] | None = None,
    text_encoder: PathLike | None = None,
    image_encoder: PathLike | None = None,
    drop: Sequence[str] | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    named = {"label": label, "task": task, "positive": positive, "training.seed": seed}
    named |= {"search.categorical": categorical, "search.text": text, "search.image": image, "search.drop": drop}
    named |= {"search.text_encoder": text_encoder and str(text_encoder)}
    named |= {"search.image_encoder": image_encoder and str(image_encoder)}
    return {key: value for key, value in named.items() if value is not None} | dict(settings or {})


@contextmanager
def _running(verbose: bool) -> Iterator[Progress]:
    # NumPy's products are small here, and its idle BLAS threads would spin on the cores that the step needs.
    with threadpool_limits(1, "blas"), ConsoleProgress("Reading") if verbose else Progress() as progress:
        yield progress


def _prepare(spec: Spec, inputs: Inputs, progress: Progress) -> Prepared:
    prepared = prepare(spec, inputs)
    for line in describe(prepared):
        progress.say(line)
    for warning in prepared.warnings:
        progress.say(f"Warning: {warning}")
    return prepared


def _check_new(spec_file: PathLike | None) -> None:
    if spec_file is not None:
        check_writable(Path(spec_file))
        if Path(spec_file).exists():
            raise InputError(f"{spec_file} exists, and may hold your edits. Remove it, or choose another --out.")


def _written(prepared: Prepared, inputs: Inputs, out: PathLike | None, *notes: str) -> Spec:
    """The complete spec, with the paths of the inputs that have some."""
    given = {"data.train": inputs.train, "data.valid": inputs.valid, "data.test": inputs.test}
    for kind, named in ("tables", inputs.tables), ("events", inputs.events):
        given |= {f'{kind}."{name}".data': each for name, each in named.items()}
    complete = build_spec(prepared.spec, {key: _patterns(each) for key, each in given.items() if each is not None})
    warn(prepared.warnings)
    if out is not None:
        with publishing(Path(out)) as draft:
            lines = [*describe(prepared), *notes, *(f"WARNING: {warning}" for warning in prepared.warnings)]
            draft.write_text(to_toml(complete, Path(out).resolve().parent, lines), "utf-8")
    return complete


def _patterns(data: DataLike) -> list[str]:
    if not is_paths(data):
        return []
    places = map(os.fspath, data if isinstance(data, list | tuple) else [data])
    return [place if is_url(place) else str(Path(place).absolute()) for place in places]
