"""A run's data, parsed: the side tables, the log, rows to measure on, and other event tables."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from widedeep.data.blocks import Reading
from widedeep.data.conventions import Usual
from widedeep.data.opening import DataLike
from widedeep.data.reader import Reader
from widedeep.data.rows import Rows
from widedeep.data.scratch import Scratch
from widedeep.data.source import Source, reading_warnings
from widedeep.data.tables import SideTables, Table
from widedeep.errors import InputError, listing
from widedeep.features.encoder import Encoder
from widedeep.features.label import Label
from widedeep.fitting.survey import Inputs, no_rows, options_in
from widedeep.spec import Queried, Spec, build_spec

LEAST_JOINED = 0.5


class Loader:
    """It reads all that any of the `encoders` does. A side table with no data in `inputs` is one of those `kept`."""

    def __init__(
        self, spec: Spec, inputs: Inputs, encoders: Sequence[Encoder], usual: Usual, kept: SideTables | None = None
    ) -> None:
        self._spec, self._inputs, self._encoders, self._scratch = spec, inputs, encoders, Scratch()
        self.usual, self.warnings = usual, list[str]()
        held = {name: table for name, table in (kept.tables if kept else {}).items() if name in spec.tables}
        self.tables, readings = SideTables(spec.tables, held), [r for each in encoders for r in each.all_readings]
        for name, data in inputs.tables.items():
            with options_in(f"tables.{name}"):
                self.tables = self.tables.with_table(name, data, spec.tables[name], readings, usual)

    def log(self, files: Sequence[Source], may_be_empty: bool = False) -> Rows:
        reader, readings = self._reader(self._spec.data), [r for each in self._encoders for r in each.log_readings()]
        sources = reader.queried(files, [reading.column for reading in self.tables.own(readings)])
        rows = self._read(reader, sources, readings, may_be_empty)
        for name, needed in self.tables.needs(readings).items():
            if name and name in self._inputs.tables and needed and rows:
                self._check_join(name, self.tables.tables[name], rows.sample)
        return rows

    def like_log(self, data: DataLike, label: Label) -> Rows:
        """Rows that are only scored, so they need no feedback."""
        reader = self._reader(self._spec.data)
        readings = [*label.readings, *(r for each in self._encoders for r in each.log_readings(remembered=False))]
        return self._read(reader, reader.open(data, readings), readings)

    def events(self, name: str) -> Rows:
        reader = self._reader(self._spec.events[name])
        readings = [r for each in self._encoders if name in each.spec.events for r in each.event_readings(name)]
        with options_in(f"events.{name}"):
            return self._read(reader, reader.open(self._inputs.events[name], readings), readings)

    def _reader(self, options: Queried) -> Reader:
        return Reader(options, self._spec.log.time_zone, self.tables, self.usual)

    def _read(
        self, reader: Reader, sources: Sequence[Source], readings: Sequence[Reading], may_be_empty: bool = False
    ) -> Rows:
        if not (rows := Rows(reader.blocks(sources, readings), self._scratch)) and not may_be_empty:
            raise no_rows(sources, reader.options)
        self.warnings += reading_warnings(sources)
        pa.default_memory_pool().release_unused()  # or reading's buffers would stay through all of training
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


def without_unread_columns(spec: Spec, label: Label, tables: SideTables) -> tuple[Spec, SideTables]:
    """The model keeps no more of a side table than it reads."""
    needs = tables.needs(Encoder(spec, label).all_readings)
    options = {
        name: each.model_copy(update={"columns": tuple(dict.fromkeys(reading.column for reading in needs[name]))})
        for name, each in spec.tables.items()
    }
    kept = {name: table.only(needs[name]) for name, table in tables.tables.items()}
    return build_spec(spec, {"tables": options}), SideTables(options, kept)
