"""From a partial spec and data to a complete spec and parsed rows. All bad input is refused here, before training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from widedeep.data.blocks import Reading
from widedeep.data.conventions import Convention
from widedeep.data.opening import DataLike
from widedeep.data.reader import Reader
from widedeep.data.rows import Rows
from widedeep.data.scratch import Scratch
from widedeep.data.source import Source, empty_row_warnings, name_key
from widedeep.data.tables import SideTables, Table
from widedeep.errors import InputError, listing
from widedeep.features.encoder import Encoder
from widedeep.features.label import Label
from widedeep.fitting.columns import Proposal, complete_features, infer_task, propose_features
from widedeep.fitting.discovery import Findings, discover
from widedeep.fitting.examples import Catalogue, Sampler
from widedeep.fitting.history import add_cycles, add_history, windows_for
from widedeep.fitting.schedule import held_out_share, with_schedule
from widedeep.fitting.splits import hold_out, split_log
from widedeep.fitting.survey import Inputs, Survey, no_rows, survey, with_types
from widedeep.model.logbook import log_readings
from widedeep.model.pairs import Pairing
from widedeep.spec import Cross, Spec, Tally, build_spec

LEAST_ROWS_TO_SEARCH = 30
LEAST_JOINED = 0.02


@dataclass(frozen=True)
class Prepared:
    spec: Spec
    label: Label
    log: Rows
    """All of the training data."""
    rows: Rows
    """The part of it to learn from."""
    train: Rows
    """Those rows less the ones held out."""
    valid: Rows | None
    test: Rows | None
    events: dict[str | None, Rows]
    """What history holds. The log is under None, unless only the rows that are trained on may be remembered."""
    tables: SideTables
    sampler: Sampler
    left_out: dict[str, str]
    warnings: list[str]


def prepare(spec: Spec, inputs: Inputs) -> Prepared:
    spec, inputs = _without_dropped(spec), inputs.or_from(spec)
    search = None if spec.features else spec.search
    seen = survey(spec, inputs)
    spec, proposal = _with_features(seen, inputs)
    loader = _Loader(spec, inputs)
    log = loader.log(seen.files)
    label = _with_classes(Label.unfitted(spec), spec, log)
    if spec.negatives.logged < 1:
        log = Rows((label.with_negatives_weighted(block, spec.negatives.logged) for block in log.blocks), log.scratch)
    rows, test, history = split_log(spec, log, label)

    sampler = _sampler(spec, label, rows, loader.tables)
    examples = replace(sampler, spec=build_spec(spec, {"negatives.keep": 1})).examples(rows)
    sampler = replace(sampler, label=(label := label.fit(examples)))
    share = held_out_share(spec, len(rows), inputs.valid is not None)
    train, valid = hold_out(spec, rows, label, share) if share else (rows, None)

    findings, settled = Findings(), dict[str, Any]({"training.validation": share})
    if spec.log.time and spec.log.windows is None:
        settled["log.windows"] = windows_for(spec, log, rows)
    if search and spec.log.time:
        add_cycles(proposal, spec, rows)
        spec = build_spec(spec, {"features": proposal.features})
    if search and len(train) >= LEAST_ROWS_TO_SEARCH:
        findings = discover(Encoder(spec, label), sampler.examples(train), list(proposal.on_trial), search.crosses)
    settled["features"] = _with_findings(proposal, findings)
    if label.classes:
        settled |= {"classes": label.classes} if label.task == "multiclass" else {"positive": label.classes[1]}
    size = len(examples) if spec.negatives.keep == 1 else len(sampler.examples(rows))
    spec = with_schedule(build_spec(spec, settled), size, inputs.valid is not None or share > 0, findings.noise)

    valid = valid if inputs.valid is None else loader.like_log(inputs.valid, label, log.convention)
    test = test if inputs.test is None else loader.like_log(inputs.test, label, log.convention)
    events: dict[str | None, Rows] = {None: history} if history else {}
    events |= {name: loader.events(name) for name in spec.events if Encoder(spec, label).remembering(name)}
    spec, tables = _without_unread_columns(spec, label, loader.tables)
    warnings = loader.warnings + findings.warnings
    return Prepared(spec, label, log, rows, train, valid, test, events, tables, sampler, proposal.left_out, warnings)


class _Loader:
    """Parses a run's data, with all that its candidate features read."""

    def __init__(self, spec: Spec, inputs: Inputs) -> None:
        self._spec, self._inputs, self._scratch = spec, inputs, Scratch()
        self._encoder, self.tables = Encoder(spec, Label.unfitted(spec)), SideTables(spec.tables)
        self.warnings: list[str] = []
        for name, options in spec.tables.items():
            self.tables = self.tables.with_table(name, inputs.tables[name], options, self._encoder.all_readings)

    def log(self, files: Sequence[Source]) -> Rows:
        reader, readings = Reader(self._spec.data, self._spec.log.time_zone, self.tables), log_readings(self._encoder)
        rows = self._read(reader, reader.queried(files, [r.column for r in self.tables.own(readings)]), readings)
        for name, needed in self.tables.needs(readings).items():
            if name and needed:
                self._check_join(name, self.tables.tables[name], rows.sample)
        return rows

    def like_log(self, data: DataLike, label: Label, usual: Convention) -> Rows:
        """Rows that are only scored, so they need no feedback."""
        reader = Reader(self._spec.data, self._spec.log.time_zone, self.tables, usual)
        readings = log_readings(Encoder(self._spec, label), remembered=False)
        return self._read(reader, reader.open(data, readings), readings)

    def events(self, name: str) -> Rows:
        reader = Reader(self._spec.events[name], self._spec.log.time_zone, self.tables)
        readings = self._encoder.event_readings(name)
        return self._read(reader, reader.open(self._inputs.events[name], readings), readings)

    def _read(self, reader: Reader, sources: Sequence[Source], readings: Sequence[Reading]) -> Rows:
        if not (rows := Rows(reader.blocks(sources, readings), self._scratch)):
            raise no_rows(sources, reader.options)
        self.warnings += empty_row_warnings(sources)
        return rows

    def _check_join(self, name: str, table: Table, rows: Rows) -> None:
        """Keys that are written differently on the two sides would train without complaint, on nothing."""
        found = float(np.mean(rows.column(table.find) < len(table)))
        if found < LEAST_JOINED:
            theirs = table.cells.column(0)[:3].to_pylist()
            ours = rows.blocks[0][key := table.key_readings[0]]
            problem = (
                f"The table {name!r} matches {found:.1%} of the rows on {listing(table.on)}. Its keys begin "
                f"{listing(theirs)}, and the rows' {listing(key.cells(ours)[:3].to_pylist())}. Check that they agree."
            )
            if not found:
                raise InputError(problem)
            self.warnings.append(problem)


def _without_dropped(spec: Spec) -> Spec:
    """Remove the listed features that read a dropped column, themselves or through their parts."""
    if not (spec.features and spec.search.drop):
        return spec
    dropped = {name_key(column) for column in spec.search.drop}
    if unread := dropped - set(map(name_key, spec.feature_columns())):
        raise InputError(f"No feature reads {listing(unread)}, so it can't be dropped. Check the name.")
    kept = {
        name: each
        for name, each in spec.features.items()
        if dropped.isdisjoint(map(name_key, spec.feature_columns(name)))
    }
    if not kept:
        raise InputError("Every feature reads a dropped column. Drop fewer, or list more features.")
    dots = spec.deep.dots and [pair for pair in spec.deep.dots if not (spec.features.keys() - kept).intersection(pair)]
    return build_spec(spec, {"features": kept, "search": {}, "deep.dots": dots})


def _with_features(seen: Survey, inputs: Inputs) -> tuple[Spec, Proposal]:
    """The spec with its task, and with the features that its columns' profiles call for."""
    spec = seen.spec
    task = spec.task or infer_task(spec, seen.label)
    if spec.features:
        proposal = Proposal(complete_features(spec, seen.columns))
    else:
        proposal = propose_features(spec, seen.columns)
        add_history(proposal, seen)
        if not (spec.log.user or spec.log.item):
            proposal.left_out |= dict.fromkeys(seen.feedback, "feedback, or part of the label")
    inferred: dict[str, Any] = {"task": task, "features": proposal.features, "columns": {}, "search": {}}
    if proposal.dots and spec.deep.dots is None:
        inferred["deep.dots"] = proposal.dots
    spec = build_spec(spec, inferred)
    events = {
        name: with_types(options, Reader(options).files(inputs.events[name], spec.log.roles), spec.event_columns(name))
        for name, options in spec.events.items()
    }
    return build_spec(
        spec, {"data": with_types(spec.data, seen.files, spec.event_columns()), "events": events}
    ), proposal


def _with_classes(label: Label, spec: Spec, log: Rows) -> Label:
    if spec.negatives.sampled and {name.lower() for name in label.spellings(log)} <= {"1", "true"}:
        return replace(label, classes=(False, True))
    return label.with_classes(log, spec.positive)


def _sampler(spec: Spec, label: Label, rows: Rows, tables: SideTables) -> Sampler:
    if not spec.negatives.sampled:
        return Sampler(spec, label)
    encoder = Encoder(spec, label)
    pairing = Pairing(spec, tables, encoder.readings)
    logged = Table.latest(rows.blocks, pairing.item.column, pairing.of_item, encoder.clock)
    if len(ids := pairing.catalogue(logged)) < 2:
        raise InputError(f"The catalogue has {len(ids)} items, so there are no negatives to draw. Check log.item.")
    return Sampler(spec, label, Catalogue(pairing, pairing.items(ids, logged), rows.where(rows.column(label.positive))))


def _with_findings(proposal: Proposal, findings: Findings) -> dict[str, Any]:
    failed = {name for trial, names in proposal.on_trial.items() if trial not in findings.ids for name in names}
    kept = Proposal({name: feature for name, feature in proposal.features.items() if name not in failed})
    for pair in findings.pairs:
        name = kept.add("_x_".join(pair.of), Cross(of=pair.of, bins=pair.bins))
        if not any(isinstance(each, Tally) and set(each.of) == set(pair.of) for each in kept.features.values()):
            kept.add(f"{name}_tally", Tally(of=(name,), windows=()))
    return kept.features


def _without_unread_columns(spec: Spec, label: Label, tables: SideTables) -> tuple[Spec, SideTables]:
    """The model keeps no more of a side table than it reads."""
    needs = tables.needs(Encoder(spec, label).all_readings)
    options = {
        name: each.model_copy(update={"columns": tuple(dict.fromkeys(reading.column for reading in needs[name]))})
        for name, each in spec.tables.items()
    }
    kept = {name: table.only(needs[name]) for name, table in tables.tables.items()}
    return build_spec(spec, {"tables": options}), SideTables(options, kept)
