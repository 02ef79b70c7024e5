"""New side tables and new events for a model, whose weights stay as they are."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from widedeep.data.opening import DataLike
from widedeep.data.rows import Rows
from widedeep.data.scratch import Scratch
from widedeep.data.source import empty_row_warnings
from widedeep.errors import InputError, listing
from widedeep.model.logbook import log_readings
from widedeep.model.scoring import FormatLike, Scorer, Watch
from widedeep.model.trained import Trained
from widedeep.model.watching import row_fingerprints, sketch, table_jumps
from widedeep.spec import Format, revise


def updated(
    trained: Trained, events: Mapping[str | None, DataLike], tables: Mapping[str, DataLike], format: FormatLike
) -> tuple[Trained, dict[str, Any]]:
    """The new model, and what changed. The log's events are under None. They are joined to the new tables."""
    spec = trained.encoder.spec
    report: dict[str, Any] = {"tables": {}, "events": 0, "known_events": 0, "warnings": []}
    if not (events or tables):
        raise InputError("Nothing to update with. Pass --events DATA, or --table NAME=DATA.")
    for kind, given, known in ("table", tables, spec.tables), ("event table", events, spec.events):
        if unknown := [name for name in given if name is not None and name not in known]:
            raise InputError(f"The model has no {kind} {unknown[0]!r}. It has {listing(known) or 'none'}.")

    for name, data in tables.items():
        options = revise(Format, {"names": spec.tables[name].names}, format or {}, at="data.")
        before, readings = trained.tables.tables[name], trained.encoder.all_readings
        trained = replace(trained, tables=trained.tables.with_table(name, data, options, readings))
        report["tables"][name] = len(trained.tables.tables[name])
        report["warnings"] += table_jumps(name, before, trained.tables.tables[name])
    for source, data in events.items():
        trained = _with_events(trained, source, data, format, report)
    return trained, report


def _with_events(
    trained: Trained, name: str | None, data: DataLike, format: FormatLike, report: dict[str, Any]
) -> Trained:
    encoder, tables, scorer = trained.encoder, trained.tables, Scorer(trained)
    if not (encoder.remembering(name) or (not name and trained.logbook.seen)):
        raise InputError(
            f"No feature of this model keeps a history of {name or 'the log'}, so events add nothing to it."
        )
    reader, readings = scorer.reader(format, name), encoder.event_readings(name) if name else log_readings(encoder)
    sources = reader.open(data, readings)
    blocks = reader.blocks(sources, readings)
    if not name and (logged := encoder.spec.negatives.logged) < 1:
        blocks = (encoder.label.with_negatives_weighted(block, logged) for block in blocks)
    rows = Rows(blocks, Scratch())
    logbook, new = trained.logbook.taking(encoder, tables, name, rows) if rows else (trained.logbook, rows)
    report["events"] += len(new)
    report["known_events"] += len(rows) - len(new)
    report["warnings"] += empty_row_warnings(sources)
    if not new:
        return trained
    trained = replace(trained, encoder=encoder.with_events({name: new}), logbook=logbook)
    if name:
        return trained

    if encoder.clock and (repeats := np.count_nonzero(new.column(encoder.clock.times) == logbook.last_time)) > 1:
        report["warnings"].append(
            f"{repeats:,} of the new events have the very time at which history ended. If this file repeats rows of "
            "an earlier one among others of that time, those now count twice. Pass whole days, or exact times."
        )
    trained = replace(trained, logbook=logbook.with_log(encoder, tables, new))
    watch = Watch(Scorer(trained))
    for block in new.sample.blocks:
        watch.add(block)
    report["warnings"] += watch.warnings()
    if encoder.clock:
        return trained
    # With no time to keep them apart, these rows' labels are now in their own inputs, as training rows' are.
    fingerprints = [trained.fingerprints, *(row_fingerprints(encoder, tables, block) for block in new.blocks)]
    return replace(trained, fingerprints=sketch(fingerprints))
