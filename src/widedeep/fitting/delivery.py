"""New data for a model that exists: parsed, and with the rows that the model has taken in already told apart."""

from dataclasses import dataclass, replace

import numpy as np

from widedeep.data.opening import fill_optional
from widedeep.data.reader import Reader
from widedeep.data.rows import Rows
from widedeep.data.scratch import Scratch
from widedeep.data.source import name_key
from widedeep.data.tables import SideTables
from widedeep.errors import InputError, listing
from widedeep.features.encoder import Encoder
from widedeep.features.label import as_logged
from widedeep.fitting.loading import Loader, without_unread_columns
from widedeep.fitting.prepare import with_features, without_dropped
from widedeep.fitting.survey import Inputs, survey
from widedeep.model.digests import LEARNED, Digests, Stamped, record_of
from widedeep.model.fingerprints import fingerprints_of, overlap
from widedeep.model.logbook import Logbook
from widedeep.model.store import check_whole
from widedeep.model.trained import Trained
from widedeep.spec import Spec, build_spec


@dataclass(frozen=True)
class Delivery:
    spec: Spec
    tables: SideTables
    events: dict[str | None, Rows]
    """All the rows that were given, by table. The log's are under None."""
    unremembered: dict[str | None, np.ndarray]
    """Which of those history lacks."""
    unlearned: np.ndarray
    """Which of the log's the weights haven't learned from."""
    repeated: np.ndarray
    """Which of the log's are in files that were given twice."""
    digests: Digests
    """The model's, once it has taken them all in."""
    parent_can_read: bool
    """False if the parent needs a column that the new spec doesn't, and that the data no longer has."""
    valid: Rows | None
    test: Rows | None
    warnings: list[str]

    @property
    def log(self) -> Rows:
        return self.events[None]

    def other_new_events(self) -> dict[str, Rows]:
        """The rows of the event tables that history lacks."""
        return {name: rows.where(self.unremembered[name]) for name, rows in self.events.items() if name}

    def once_remembered(self) -> Delivery:
        return replace(self, unremembered={name: np.zeros_like(each) for name, each in self.unremembered.items()})


def receive(parent: Trained, spec: Spec, inputs: Inputs) -> Delivery:
    old, label = parent.encoder, parent.encoder.label
    check_whole(parent)
    if parent.summary.exported:
        raise InputError("That model is an export, which can't learn. Start from the model that it was made from.")
    inputs = inputs.or_from(spec, may_lack=True)
    read = set(map(name_key, spec.feature_columns()))  # the first day's --drop may be repeated, and has had its effect
    spec = build_spec(spec, {"search.drop": [column for column in spec.search.drop if name_key(column) in read]})
    spec = _completed(without_dropped(spec), parent, inputs)
    label = replace(label, column=spec.label, weight=spec.weight)
    encoder, reader = Encoder(spec, label), Reader(spec.data, usual=parent.usual)
    hints = [reading.column for each in (encoder, old) for reading in each.log_readings()]
    files = [] if inputs.train is None else reader.files(inputs.train, hints)

    theirs = SideTables(spec.tables).own(old.log_readings())
    for file in files:
        fill_optional(file, [reading.column for reading in theirs], parent.usual)
    can_read = all(
        file.has(r.column) or reader.gives(file, r.column) or r in label.readings for file in files for r in theirs
    )
    loader = Loader(spec, inputs, [encoder, old] if can_read else [encoder], parent.usual, parent.tables)
    for name, needed in loader.tables.needs(encoder.all_readings).items():
        held = loader.tables.tables[name].cells.column_names if name in loader.tables.tables else None
        if name and (held is None or any(reading.stored not in held for reading in needed)):
            raise InputError(f"The model lacks columns of the table {name!r} that are needed now. Give its `data`.")
    log = as_logged(loader.log(files, may_be_empty=True), spec, label) if files else Rows((), Scratch())
    if log and encoder.clock:
        encoder.clock.check_span(log.column(encoder.clock.times), parent.logbook.last_time)
    events: dict[str | None, Rows] = {None: log}
    events |= {name: loader.events(name) for name in inputs.events if encoder.remembering(name)}

    # A file is known by the columns that the parent read of it, and from now on by those that are read now.
    digests, unknown, repeated = parent.logbook.digests, {}, {}
    for name, rows in events.items():
        readers = [old] if can_read and (name is None or old.remembering(name)) else []
        readers += [encoder] if not readers or old.delivered_readings(name) != encoder.delivered_readings(name) else []
        found = [Stamped.of(each, loader.tables, name, rows) for each in readers]
        repeated[name] = found[0].repeated
        for record in [record_of(name), *([] if name else [LEARNED])]:
            masks = [parent.logbook.digests.unknown(record, stamped) for stamped in found]
            unknown[record] = masks[0]
            for stamped, mask in zip(found, masks, strict=True):
                digests = digests.adding(record, stamped, mask)
    unremembered, unlearned = {name: unknown[record_of(name)] for name in events}, unknown[LEARNED]
    if can_read and (seen := overlap(parent.fingerprints, fingerprints_of(old, loader.tables, log.where(unlearned)))):
        loader.warnings.append(
            f"{seen:.0%} of the new rows equal rows that the model has learned. They count again: if this data "
            "repeats an earlier file's with changes, pass only what is new."
        )
    valid, test = (None if data is None else loader.like_log(data, label) for data in (inputs.valid, inputs.test))
    spec, tables = without_unread_columns(spec, label, loader.tables)
    return Delivery(
        spec, tables, events, unremembered, unlearned, repeated[None], digests, can_read, valid, test, loader.warnings
    )


def remembering(parent: Trained, delivery: Delivery) -> Trained:
    """The parent, with the new events in its history. With no time to keep a row from its own label, they wait."""
    old = parent.encoder
    if not old.clock:
        return parent
    new = {name: rows.where(delivery.unremembered[name]) for name, rows in delivery.events.items()}
    readable = old.features if delivery.parent_can_read else Encoder(delivery.spec, old.label).fitting(old)
    return replace(parent, encoder=old.with_events(new, readable))


def _completed(spec: Spec, parent: Trained, inputs: Inputs) -> Spec:
    """The data is surveyed only if there are new features, or new tables, to complete."""
    old, label = parent.encoder.spec, parent.encoder.label
    positive = spec.positive is None or label.task != "binary" or label.position(spec.positive) == 1
    if spec.task != old.task or not positive or (spec.classes or old.classes) != old.classes:
        raise InputError(
            f"The earlier model is {label.task}{f', with the classes {listing(label.classes)}' * bool(label.classes)}, "
            "and a warm start can't change that. Train from scratch."
        )
    if list(map(name_key, spec.log.roles)) != list(map(name_key, old.log.roles)):
        raise InputError("A warm start can't change log.user, log.item or log.time. Train from scratch.")
    spec = build_spec(spec, {f"log.{role}": getattr(old.log, role) for role in ("user", "item", "time")})
    same_sql = (spec.label, spec.data.where) == (old.label, old.data.where)
    if (
        same_sql
        and spec.tables.keys() <= old.tables.keys()
        and all(each == old.features.get(name) for name, each in spec.features.items())
    ):
        tables = {
            name: each.model_copy(update={"on": old.tables[name].on, "columns": old.tables[name].columns})
            for name, each in spec.tables.items()
        }
        return build_spec(spec, {"tables": tables})
    if inputs.train is None:
        raise InputError("The spec has changed, and its new parts need rows to be fitted on. Name the files.")
    open_tables = {
        name: each.model_copy(update={"columns": None}) if name in inputs.tables else each
        for name, each in spec.tables.items()
    }
    return with_features(survey(build_spec(spec, {"tables": open_tables}), inputs, parent.usual), inputs)[0]


def logbook_after(parent: Trained, encoder: Encoder, delivery: Delivery) -> Logbook:
    new = delivery.log.where(delivery.unremembered[None])
    book = replace(parent.logbook, digests=delivery.digests)
    return book.with_log(encoder, delivery.tables, new) if new else book
