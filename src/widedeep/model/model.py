"""The model as users hold it: raw rows in, scores and metrics out."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from widedeep import pages
from widedeep.data.blocks import Reading
from widedeep.data.cells import records
from widedeep.data.files import find_files, is_paths
from widedeep.data.frames import held
from widedeep.data.opening import DataLike, PathLike
from widedeep.data.publishing import locked
from widedeep.data.writing import write_tables
from widedeep.errors import InputError, listing, warn
from widedeep.features.keyed import Keyed
from widedeep.features.match import Match
from widedeep.features.remembering import Remembering
from widedeep.model import folder, store
from widedeep.model.contributions import Importance
from widedeep.model.evaluation import Evaluation
from widedeep.model.exporting import exported
from widedeep.model.learned import learned, overview, strongest_rules
from widedeep.model.recommending import Recommender, is_ids
from widedeep.model.results import as_frame_like, prediction_table
from widedeep.model.scoring import FormatLike, Scorer, Watch
from widedeep.model.trained import Summary, Trained
from widedeep.model.updating import updated
from widedeep.network.inference import compute_logits
from widedeep.spec import Spec
from widedeep.training.metrics import Metrics


class Model:
    """A trained Wide & Deep model. Get one from `widedeep.train` or `widedeep.load`.

    Where a method takes `format`, that is options of the spec's `data` table, such as `{"encoding": "cp1252"}`.
    """

    def __init__(self, trained: Trained) -> None:
        self.scorer = Scorer(trained)
        self._identities: dict[Path, str] = {}
        """For each folder that it was loaded from or saved to, the identity of the model that was there then."""
        self._is_updated = False

    @classmethod
    def load(cls, path: Path, for_scoring: bool = False) -> Model:
        """Open a model folder. `widedeep.load` also takes a registry."""
        with folder.opened(path) as snapshot:
            model = cls(store.from_snapshot(snapshot, for_scoring))
        model._identities[path.resolve()] = snapshot.identity
        return model

    @property
    def spec(self) -> Spec:
        """The spec that trained it, with all that was inferred filled in."""
        return self.scorer.encoder.spec

    @property
    def summary(self) -> Summary:
        return self.scorer.trained.summary

    @property
    def classes(self) -> tuple[Any, ...]:
        """In order; for a binary task the positive class is second."""
        return self.scorer.label.classes

    def save(self, path: PathLike) -> None:
        """Write the model folder. It replaces a model or an empty folder, and nothing else.

        After `update`, it won't replace what another program has saved there since this model was loaded.
        """
        folder.check_destination(path := Path(path))
        with locked(path):
            expected = self._identities.get(path.resolve()) if self._is_updated else None
            if expected and folder.is_model(path) and folder.identity(path) != expected:
                raise InputError(
                    f"{path} has changed since this model was loaded, and saving would lose that change. "
                    "Use widedeep.update(path, ...), which loads, updates and saves in one step."
                )
            self._identities[path.resolve()] = store.save(self.scorer.trained, path)

    def predict(self, data: DataLike, keep: Sequence[str] = (), *, format: FormatLike = None) -> Any:
        """`prediction` and `score` for each row, in order, after the `keep` columns.

        A pandas or Polars frame gives one of its kind, and any other data an Arrow table.
        """
        return self._frame_of_predictions(data, keep, format, explained=False)

    def predict_to(
        self, data: DataLike, out: PathLike, keep: Sequence[str] = (), *, format: FormatLike = None
    ) -> dict[str, Any]:
        """As `predict`, but streamed to a CSV, TSV, Parquet or JSON Lines file. Returns the `rows` and `warnings`."""
        warnings: list[str] = []
        return {"rows": _write(self._predictions(data, keep, format, warnings), out, data), "warnings": warnings}

    def evaluate(
        self, data: DataLike, *, by: str | None = None, k: int = 10, user: str | None = None, format: FormatLike = None
    ) -> Metrics:
        """The metrics on labelled rows, as a flat dictionary. With `by`, `slices` has them for each of its values.

        Each user's top `k` are judged if the model has a `log.user`, or if `user` names the column.
        """
        if not isinstance(by, str | None):
            raise InputError(f"`by` is {by!r}, and must be one column's name.")
        metrics = Evaluation(self.scorer, _checked(k), by, user).of_data(data, format)
        warn(metrics["warnings"])
        return metrics

    def recommend(
        self,
        user: Any = None,
        k: int = 10,
        *,
        users: DataLike = None,
        context: Mapping[str, Any] | None = None,
        items: DataLike = None,
        include_seen: bool = False,
        out: PathLike | None = None,
        format: FormatLike = None,
    ) -> Any:
        """The best `k` items for a `user`, or for each of `users`: a table of user, `rank`, item and `score`.

        `users` and `items` are lists of ids, or data with that column. With `out` the table is streamed to
        that file, and its `rows` and the `warnings` are returned instead.
        """
        if (user is None) == (users is None):
            raise InputError("Say whom to recommend for: one --user ID, or --users DATA.")
        users = users if is_ids(users) else held(users)
        recommender = Recommender(self.scorer, _checked(k), context or {}, items, include_seen, format)
        warnings: list[str] = []
        tables = recommender.tables(users if user is None else user if is_ids(user) else [user], warnings)
        if out is None:
            result = as_frame_like(users, pa.concat_tables(tables, promote_options="permissive"), indexed=False)
        else:
            result = {
                "rows": _write(tables, out, *(each for each in (users, items) if not is_ids(each))),
                "warnings": warnings,
            }
        warn(warnings)
        return result

    def update(
        self,
        events: DataLike = None,
        tables: Mapping[str, DataLike] | None = None,
        other_events: Mapping[str, DataLike] | None = None,
        *,
        format: FormatLike = None,
    ) -> dict[str, Any]:
        """Replace side `tables`, and add the log's new `events` and other tables' to history. No weight changes.

        Returns each table's rows, and how many events were new or known. The folder changes only on `save`.
        """
        given: dict[str | None, DataLike] = {} if events is None else {None: events}
        given.update((other_events or {}).items())
        trained, report = updated(self.scorer.trained, given, tables or {}, format)
        self.scorer, self._is_updated = Scorer(trained), True
        warn(report["warnings"])
        return report

    def export(self, path: PathLike) -> dict[str, Any]:
        """Write the copy for serving, which scores the same. Returns what was left out, and its `bytes`."""
        trained, report = exported(self.scorer.trained)
        store.save(trained, Path(path))
        return report | {"bytes": sum(file.stat().st_size for file in Path(path).glob("[!.]*.*"))}

    def history(self, data: DataLike, *, format: FormatLike = None) -> Any:
        """What each row sees of the past, in columns named `FEATURE/VALUE`: the values that `predict` starts from."""
        scorer, data, tables = self.scorer, held(data), []
        for block in scorer.read(data, (), format, warnings := list[str]()):
            columns = {
                f"{name}/{part}": values
                for name, feature in scorer.encoder.features.items()
                if isinstance(feature, Remembering | Match)
                for part, values in feature.history(block, scorer.label).items()
            }
            if not columns:
                raise InputError("This model has no tally, recent or match feature, so it reads no history.")
            tables.append(pa.table(columns))
        warn(warnings)
        return as_frame_like(data, pa.concat_tables(tables) if tables else pa.table({}))

    def explain(
        self,
        data: DataLike = None,
        top: int = 20,
        *,
        out: PathLike | None = None,
        keep: Sequence[str] = (),
        format: FormatLike = None,
    ) -> dict[str, Any]:
        """With no data: the `top` strongest `rules`, the numbers' `curves`, and each feature's `sparsity`.

        With data: each column's `importance`, and the `explanations` of the first `top` rows. All rows' go to `out`.
        """
        if top < 0 or (data is None and (out or keep)):
            raise InputError(f"--top is {top}, and can't be negative." if top < 0 else "--out and --keep need DATA.")
        if data is None:
            store.check_whole(self.scorer.trained)
            return learned(self.scorer, top)
        contributions, warnings, first, sums = self.scorer.contributions, list[str](), list[Any](), Importance()
        result: dict[str, Any] = {}

        def noted() -> Iterator[pa.Table]:
            for table in self._predictions(data, keep, format, warnings, explained=True):
                shares = np.column_stack(table.columns[-len(contributions.titles) :])
                sums.add(shares)
                wanted = top - len(first)
                scored = records(table[:wanted].select(range(table.column_names.index("score") + 1)))
                first.extend(a | b for a, b in zip(scored, contributions.records(shares[:wanted]), strict=True))
                yield table
            result.update(sums.result(contributions))  # which refuses data with no rows, before `out` is replaced

        _write(noted(), out, data) if out else deque(noted(), 0)
        return result | {"explanations": first, "warnings": warnings}

    def contributions(self, data: DataLike, keep: Sequence[str] = (), *, format: FormatLike = None) -> Any:
        """`predict`'s table, then each row's `baseline`, `wide`, `deep` and a `contribution_COLUMN` for each column."""
        return self._frame_of_predictions(data, keep, format, explained=True)

    def wide_weights(self, feature: str) -> pa.Table:
        """A category's or an exact cross's values, each with its `rows` in training and its wide `weight`."""
        encoder, weights = self.scorer.encoder, self.scorer.trained.wide
        named = {
            name: each
            for name, each in encoder.features.items()
            if isinstance(each, Keyed) and each.spellings and f"{name}/ids" in weights
        }
        if feature not in named:
            raise InputError(f"{feature!r} has no wide weights with names. These features do: {listing(named, 30)}.")
        found, weight = named[feature], weights[f"{feature}/ids"]
        titles = [f"weight_{value}" for value in self.classes] if weight.shape[1] > 1 else ["weight"]
        return pa.table([*found.spellings, found.state["counts"], *weight.T], [*found.leaves, "rows", *titles])

    def _frame_of_predictions(self, data: DataLike, keep: Sequence[str], format: FormatLike, explained: bool) -> Any:
        table = pa.concat_tables(self._predictions(data := held(data), keep, format, [], explained))
        return as_frame_like(data, table, kept=_distinct(keep))

    def _predictions(
        self, data: DataLike, keep: Sequence[str], format: FormatLike, warnings: list[str], explained: bool = False
    ) -> Iterator[pa.Table]:
        kept = [Reading(column) for column in _distinct(keep)]
        scorer, watch, schema = self.scorer, Watch(self.scorer), None
        if joined := [reading.column for reading in kept if scorer.trained.tables.home(reading.column)]:
            raise InputError(f"Can't keep {joined[0]!r}: it is a side table's column. Keep the table's key instead.")
        titles = scorer.contributions.titles if explained else []
        for block, encoded in scorer.encoded(scorer.read(data, kept, format, warnings)):
            watch.add(block)
            copied = {reading.column: block[reading] for reading in kept}
            added = dict(zip(titles, scorer.contributions.of(encoded).T, strict=True)) if explained else {}
            table = prediction_table(scorer.label, compute_logits(scorer.network, encoded), copied, added, schema)
            schema = table.schema
            yield table
        if schema is None:
            nothing = {reading.column: pa.array([], pa.string()) for reading in kept}
            yield prediction_table(
                scorer.label, np.zeros((0, scorer.label.outputs)), nothing, dict.fromkeys(titles, np.zeros(0))
            )
        warnings += watch.warnings()
        warn(warnings)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.scorer.trained,)

    def __repr__(self) -> str:
        label, features = self.scorer.label, len(self.spec.features)
        return f"<widedeep.Model: {label.task} {label.column!r}, {features} features, {self.summary.rows:,} rows>"

    def _repr_html_(self) -> str:
        return pages.render("summary.html", **overview(self.scorer), rules=strongest_rules(self.scorer, 5))


def _write(tables: Iterator[pa.Table], out: PathLike, *inputs: DataLike) -> int:
    """Returns the number of rows."""
    out, sizes = Path(out), []
    files = (file.local for data in inputs if is_paths(data) for file in find_files(data))
    if out.exists() and any(file and file.exists() and out.samefile(file) for file in files):
        raise InputError(f"{out} is among the input files, and would be lost. Choose another --out.")
    if folder.is_part_of_model(out):
        raise InputError(f"{out} is part of a model, and would be lost. Choose another --out.")

    def counted() -> Iterator[pa.Table]:
        for table in tables:
            sizes.append(table.num_rows)
            yield table

    write_tables(counted(), out)
    return sum(sizes)


def _distinct(columns: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([columns] if isinstance(columns, str) else columns))


def _checked(k: int) -> int:
    if not isinstance(k, Integral) or k < 1:
        raise InputError(f"k is {k!r}, and a ranking needs a whole number of items, at least one.")
    return k
