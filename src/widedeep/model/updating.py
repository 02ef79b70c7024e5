"""New side tables and new events for a model, whose weights stay as they are."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from widedeep.data.clock import day_name
from widedeep.data.opening import DataLike
from widedeep.data.rows import Rows
from widedeep.data.scratch import Scratch
from widedeep.data.source import reading_warnings
from widedeep.errors import InputError, listing
from widedeep.features.label import as_logged
from widedeep.model.digests import LEARNED, Stamped, record_of
from widedeep.model.fingerprints import fingerprints_of, sketch
from widedeep.model.scoring import FormatLike, Scorer
from widedeep.model.store import check_whole
from widedeep.model.trained import Trained
from widedeep.model.watching import Gaps, table_jumps
from widedeep.spec import Format, revise


def updated(
    trained: Trained, events: Mapping[str | None, DataLike], tables: Mapping[str, DataLike], format: FormatLike
) -> tuple[Trained, dict[str, Any]]:
    """The new model, and what changed. The log's events are under None. They are joined to the new tables."""
    check_whole(trained)
    spec = trained.encoder.spec
    report: dict[str, Any] = {"tables": {}, "events": 0, "known_events": 0, "warnings": []}
    if not (events or tables):
        raise InputError("Nothing to update with. Pass --events DATA, or --table NAME=DATA.")
    for kind, given, known in ("table", tables, spec.tables), ("event table", events, spec.events):
        if unknown := [name for name in given if name is not None and name not in known]:
            raise InputError(f"The model has no {kind} {unknown[0]!r}. It has {listing(known) or 'none'}.")

    for name, data in tables.items():
        options = revise(Format, spec.tables[name].model_dump(include=set(Format.KEPT)), format or {}, at="data.")
        before, readings = trained.tables.tables[name], trained.encoder.all_readings
        trained = replace(trained, tables=trained.tables.with_table(name, data, options, readings, trained.usual))
        report["tables"][name] = len(trained.tables.tables[name])
        report["warnings"] += table_jumps(name, before, trained.tables.tables[name])
    for source, data in events.items():
        trained = _with_events(trained, source, data, format, report)
    return trained, report


def _with_events(
    trained: Trained, name: str | None, data: DataLike, format: FormatLike, report: dict[str, Any]
) -> Trained:
    encoder, tables, scorer = trained.encoder, trained.tables, Scorer(trained)
    if trained.summary.exported:
        raise InputError(
            "This model is an export. Give the events to the model that it was made from, and export again."
        )
    if not (encoder.remembering(name) or (not name and trained.logbook.seen)):
        raise InputError(
            f"No feature of this model keeps a history of {name or 'the log'}, so events add nothing to it."
        )
    reader, readings = scorer.reader(format, name), encoder.delivered_readings(name)
    sources = reader.open(data, readings)
    rows = Rows(reader.blocks(sources, readings), Scratch())
    rows = rows if name else as_logged(rows, encoder.spec, encoder.label)
    if rows and encoder.clock and not name:
        encoder.clock.check_span(rows.column(encoder.clock.times), trained.logbook.last_time)
    if not rows and reader.options.where:
        report["warnings"].append(
            f"No row meets the model's condition {reader.options.where!r}. Change it with --set data.where=true."
        )
    stamped, digests, record = Stamped.of(encoder, tables, name, rows), trained.logbook.digests, record_of(name)
    new = rows.where(unknown := digests.unknown(record, stamped))
    if stamped.is_timed and (amid := np.count_nonzero(digests.held_at(record, stamped)[unknown])) > 0.01 * len(new) + 1:
        report["warnings"].append(
            f"{amid:,} of the new events are at times that history has other events for. If they repeat those with "
            "changed values, such as late conversions, both now count."
        )
    digests = digests.adding(record, stamped, unknown)
    # With no time, a row whose label is in history can't be trained on any more.
    logbook = replace(trained.logbook, digests=digests if encoder.clock else digests.adding(LEARNED, stamped))
    report["events"] += len(new)
    report["known_events"] += len(rows) - len(new)
    report["warnings"] += reading_warnings(sources)
    if not new:
        return trained
    trained = replace(trained, encoder=encoder.with_events({name: new}), logbook=logbook)
    if name:
        report["warnings"] += Gaps(encoder).with_events({name: new}).jumps(trained.gaps)
        return trained

    trained = replace(trained, logbook=logbook.with_log(encoder, tables, new))
    report["warnings"] += Gaps(encoder, new.sample.blocks).jumps(trained.gaps)
    if encoder.clock:
        known, first = encoder.clock.days(np.array([logbook.last_time, new.column(encoder.clock.times).min()]))
        if first > known + 1:
            report["warnings"].append(f"History has no events between {day_name(known)} and {day_name(first)}.")
        return trained
    # With no time to keep them apart, these rows' labels are now in their own inputs, as training rows' are.
    fingerprints = [trained.fingerprints, fingerprints_of(encoder, tables, new)]
    return replace(trained, fingerprints=sketch(fingerprints))
